"""Decodes a stretch of the video into files, and works out whose fault a failure is."""

import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from fractions import Fraction
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.bench import Bench
from transcoder.jobtypes.transcode.recipe import Recipe, Rethink
from transcoder.jobtypes.transcode.reconciling import reconcile_tags
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.filters import video as video_filters
from transcoder.media.filters.tonemap import table_for
from transcoder.media.filters.video import Chunk, FilterOutput
from transcoder.media.probe.decode import Decoded, decode
from transcoder.media.probe.seek import may_have_outliers, seek_point
from transcoder.media.streams import Shape, TimeRange
from transcoder.media.timeline import FORGIVEN_SECONDS
from transcoder.media.verify import accounting
from transcoder.media.verify.accounting import VideoAccount
from transcoder.media.verify.checks import OutputInvalid

UNTAGGED = ("-map_metadata", "-1", "-map_chapters", "-1")

_SHORTFALL_SECONDS = FORGIVEN_SECONDS - 0.1


async def cut_of(
    bench: Bench, recipe: Recipe, start: Fraction, end: Fraction, is_last: bool = False
) -> Chunk:
    source, origin = recipe.source, recipe.timeline.origin
    assert source.video is not None
    seek = (
        None if recipe.lessons.one_task else await seek_point(bench.source, source, origin + start)
    )
    return Chunk(
        video=source.video,
        origin=origin,
        start=start,
        end=end,
        seek=seek,
        has_outliers=may_have_outliers(source),
        reads_to_end=is_last and recipe.keeps_end,
    )


async def render(
    bench: Bench,
    recipe: Recipe,
    cut: Chunk,
    outputs: Sequence[tuple[FilterOutput, Sequence[str]]],
    *,
    threads: int,
    watch: Callable[[Progress], None] | None = None,
    accelerator: Accelerator | None = None,
    before: Sequence[str] = (),
) -> tuple[Log, VideoAccount]:
    """Run one FFmpeg that sends each tap to the output that its arguments describe."""
    track, taps = cut.video.track, [tap for tap, _ in outputs]
    if track.hdr and not all(tap.keep_hdr for tap in taps):
        draft = anyio.Path(bench.path(".cube"))
        await draft.write_text(await run_sync(table_for, track))
        await draft.replace(
            draft.with_name(video_filters.TONE_TABLE)
        )  # Another run may be reading it.
    largest = max((tap.size for tap in taps), key=lambda size: size.area)
    arguments = [
        *(*before, "-filter_complex_threads", str(threads)),
        *bench.source.input(
            *video_filters.clock_options(cut.origin, cut.seek),
            *video_filters.decoder_options(track, bench.capabilities.decoders),
            *video_filters.shortcut_options(cut.video, largest),
            *(accelerator.decoder_options() if accelerator else ()),
            *("-threads", str(min(threads, 16)), *bench.source.pixel_guard),
        ),
        *("-filter_complex", video_filters.graph(cut, taps, accelerator)),
    ]
    for tap, output in outputs:
        arguments += ["-map", f"[{tap.label}]", "-fps_mode", "passthrough", *UNTAGGED, *output]
    # Nothing is reported while the frames before the cut, or between thumbnails, are decoded.
    entered = cut.video.span.start if cut.seek is None else cut.seek
    unseen = cut.origin + cut.start - entered + min(float(t.grid.time(t.every)) for t in taps)
    report = bench.path(".log")
    log = await bench.runner.ffmpeg(
        arguments, watch=watch, timeout_factor=max(1, unseen / 30), report=report
    )
    if cut.seek is not None and LogFlag.CORRUPT in log.flags:
        # Some streams decode rightly only from their start, which tells of their encoder's quirks.
        raise Rethink(recipe.lessons, one_task=True)
    account = await run_sync(_read_account, report, recipe, cut)
    reconcile_tags(recipe, account)
    return log, account


def _read_account(report: Path, recipe: Recipe, cut: Chunk) -> VideoAccount:
    video, grid = cut.video, recipe.timeline.grid
    is_first = cut.start == 0 and recipe.keeps_start
    # The result states how a constant rate is thinned, so its frames are counted before that.
    is_even = video.timing.constant or video.track.telecined
    account = accounting.read_video(
        report,
        rate=video.stored_rate if is_even else grid.rate.exact,
        phase=video.span.start - cut.origin if is_even else 0,
        kept=cut.kept,
        output=TimeRange(0, grid.seconds),
        own=TimeRange(
            -math.inf if is_first else float(cut.start),
            math.inf if cut.reads_to_end else min(float(cut.end), grid.seconds),
        ),
    )
    report.unlink(missing_ok=True)
    return account


@asynccontextmanager
async def diagnosed(bench: Bench, recipe: Recipe, cut: Chunk) -> AsyncIterator[None]:
    """If the block fails and the source alone does too, the fault is not this attempt's."""
    try:
        yield
    except (RunFailed, OutputInvalid):
        decoded = await _decode(bench, cut)
        _notice_shapes(recipe, decoded)
        frame = 1 / float(cut.video.timing.rate)
        wanted = min(cut.origin + float(cut.end), cut.video.timing.last_frame)
        late = cut.seek is not None and decoded.first > cut.origin + float(cut.start) + frame / 2
        # In a variable rate, the next frame may come long after this stretch.
        normalize = cut.video.timing.constant or wanted == cut.video.timing.last_frame
        short = normalize and decoded.last < wanted - _SHORTFALL_SECONDS
        if late or decoded.mostly_lost or (short and decoded.first <= decoded.last):
            raise _blame(bench, recipe, cut) from None
        raise


async def review(bench: Bench, recipe: Recipe, cut: Chunk, log: Log) -> bool:
    """Act on what a good run has logged, and say whether it met damaged frames."""
    if LogFlag.RESIZED in log.flags:
        _notice_shapes(recipe, await _decode(bench, cut, "-skip_frame", "nokey"))
    many_errors = log.errors > max(2, len(cut.frames(recipe.timeline.grid)) / 4)
    if many_errors and (await _decode(bench, cut)).mostly_lost:
        raise _blame(bench, recipe, cut)  # The grid has filled it with frozen frames.
    # Entering an open group of videos draws complaints about frames that are not used.
    entered_midway = cut.seek is not None or cut.video.timing.hidden_frames
    return LogFlag.CORRUPT in log.flags if entered_midway else log.shows_damage


def _blame(bench: Bench, recipe: Recipe, cut: Chunk) -> JobFailed | Rethink:
    """Damage is judged on the whole file, read from its start, so that no seek is to blame."""
    unsure = not bench.alone or cut.seek is not None or not recipe.source.scanned
    if unsure and not recipe.lessons.one_task:
        return Rethink(recipe.lessons, one_task=True, scan_all=True)
    return JobFailed("input_damaged", "The video is too badly damaged to be decoded.")


def _notice_shapes(recipe: Recipe, decoded: Decoded) -> None:
    assert recipe.source.video is not None
    track = recipe.source.video.track
    if track.display_formats:  # Every keyframe has been seen.
        return
    known = (track.shape, *track.other_shapes, *recipe.lessons.shapes)
    new = [shape for shape in decoded.shapes if all(_outgrows(shape, other) for other in known)]
    pixels_differ = any(shape.pixel != track.shape.pixel for shape in decoded.shapes)
    if pixels_differ and not recipe.lessons.scan_views:
        raise Rethink(recipe.lessons, scan_views=True)
    if new and len(recipe.lessons.shapes) < 8:
        raise Rethink(recipe.lessons, shapes=(*recipe.lessons.shapes, *new))


def _outgrows(shape: Shape, other: Shape) -> bool:
    """Whether a plan made for `other` would lose detail of `shape`, or stretch it."""
    (width, height), known = (shape.size.width, shape.size.height), other.size
    stretched = abs(width * known.height / (height * known.width) - 1) > 0.03
    return stretched or shape.size.area > known.area


async def _decode(bench: Bench, cut: Chunk, *options: str) -> Decoded:
    end = cut.origin + float(cut.end) + 1
    until = None if end > cut.video.timing.last_frame else end
    return await decode(bench.source, cut.video.track.index, cut.seek, until, *options)

"""Decodes a stretch of the picture into files, and works out whose fault a failure is."""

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
from transcoder.media import accounting
from transcoder.media import picture as pictures
from transcoder.media.accounting import VideoAccount
from transcoder.media.checks import OutputInvalid
from transcoder.media.decoding import Decoded, decode
from transcoder.media.hardware import Accelerator
from transcoder.media.log import Log, Progress, Sign
from transcoder.media.picture import Cut, Tap
from transcoder.media.process import RunFailed
from transcoder.media.seeking import entry, may_stray
from transcoder.media.source import Shape, Span
from transcoder.media.timeline import FORGIVEN_SECONDS
from transcoder.media.tonemap import table_for

UNTAGGED = ("-map_metadata", "-1", "-map_chapters", "-1")

_SHORTFALL_SECONDS = FORGIVEN_SECONDS - 0.1


async def cut_of(
    bench: Bench, recipe: Recipe, start: Fraction, end: Fraction, is_last: bool = False
) -> Cut:
    source, origin = recipe.source, recipe.timeline.origin
    assert source.picture is not None
    seek = None if recipe.lessons.one_task else await entry(bench.source, source, origin + start)
    return Cut(
        picture=source.picture,
        origin=origin,
        start=start,
        end=end,
        seek=seek,
        strays=may_stray(source),
        reads_to_end=is_last and recipe.keeps_end,
    )


async def render(
    bench: Bench,
    recipe: Recipe,
    cut: Cut,
    outputs: Sequence[tuple[Tap, Sequence[str]]],
    *,
    threads: int,
    watch: Callable[[Progress], None] | None = None,
    accelerator: Accelerator | None = None,
    before: Sequence[str] = (),
) -> tuple[Log, VideoAccount]:
    """Run one FFmpeg that sends each tap to the output that its arguments describe."""
    track, taps = cut.picture.track, [tap for tap, _ in outputs]
    if track.hdr and not all(tap.keep_hdr for tap in taps):
        draft = anyio.Path(bench.path(".cube"))
        await draft.write_text(await run_sync(table_for, track))
        await draft.replace(draft.with_name(pictures.TONE_TABLE))  # Another run may be reading it.
    largest = max((tap.size for tap in taps), key=lambda size: size.area)
    arguments = [
        *(*before, "-filter_complex_threads", str(threads)),
        *bench.source.input(
            *pictures.clock_options(cut.origin, cut.seek),
            *pictures.decoder_options(track, bench.toolchain.decoders),
            *pictures.shortcut_options(cut.picture, largest),
            *(accelerator.decoder_options() if accelerator else ()),
            *("-threads", str(min(threads, 16)), *bench.source.pixel_guard),
        ),
        *("-filter_complex", pictures.graph(cut, taps, accelerator)),
    ]
    for tap, output in outputs:
        arguments += ["-map", f"[{tap.label}]", "-fps_mode", "passthrough", *UNTAGGED, *output]
    # Nothing is reported while the frames before the cut, or between thumbnails, are decoded.
    entered = cut.picture.span.start if cut.seek is None else cut.seek
    unseen = cut.origin + cut.start - entered + min(float(t.grid.time(t.every)) for t in taps)
    report = bench.path(".log")
    log = await bench.runner.ffmpeg(
        arguments, watch=watch, patience=max(1, unseen / 30), report=report
    )
    if cut.seek is not None and Sign.CORRUPT in log.signs:
        # Some streams decode rightly only from their start, which tells of their encoder's quirks.
        raise Rethink(recipe.lessons, one_task=True)
    account = await run_sync(_read_account, report, recipe, cut)
    reconcile_tags(recipe, account)
    return log, account


def _read_account(report: Path, recipe: Recipe, cut: Cut) -> VideoAccount:
    picture, grid = cut.picture, recipe.timeline.grid
    is_first = cut.start == 0 and recipe.keeps_start
    # The result states how a constant rate is thinned, so its frames are counted before that.
    is_even = picture.cadence.constant or picture.track.telecined
    account = accounting.read_video(
        report,
        rate=picture.stored_rate if is_even else grid.rate.exact,
        phase=picture.span.start - cut.origin if is_even else 0,
        kept=cut.kept,
        output=Span(0, grid.seconds),
        own=Span(
            -math.inf if is_first else float(cut.start),
            math.inf if cut.reads_to_end else min(float(cut.end), grid.seconds),
        ),
    )
    report.unlink(missing_ok=True)
    return account


@asynccontextmanager
async def diagnosed(bench: Bench, recipe: Recipe, cut: Cut) -> AsyncIterator[None]:
    """If the block fails and the source alone does too, the fault is not this attempt's."""
    try:
        yield
    except (RunFailed, OutputInvalid):
        decoded = await _decode(bench, cut)
        _notice_shapes(recipe, decoded)
        frame = 1 / float(cut.picture.cadence.rate)
        wanted = min(cut.origin + float(cut.end), cut.picture.cadence.last_frame)
        late = cut.seek is not None and decoded.first > cut.origin + float(cut.start) + frame / 2
        # In a variable rate, the next frame may come long after this stretch.
        steady = cut.picture.cadence.constant or wanted == cut.picture.cadence.last_frame
        short = steady and decoded.last < wanted - _SHORTFALL_SECONDS
        if late or decoded.mostly_lost or (short and decoded.first <= decoded.last):
            raise _blame(bench, recipe, cut) from None
        raise


async def review(bench: Bench, recipe: Recipe, cut: Cut, log: Log) -> bool:
    """Act on what a good run has logged, and say whether it met damaged frames."""
    if Sign.RESIZED in log.signs:
        _notice_shapes(recipe, await _decode(bench, cut, "-skip_frame", "nokey"))
    many_errors = log.errors > max(2, len(cut.frames(recipe.timeline.grid)) / 4)
    if many_errors and (await _decode(bench, cut)).mostly_lost:
        raise _blame(bench, recipe, cut)  # The grid has filled it with frozen frames.
    # Entering an open group of pictures draws complaints about frames that are not used.
    entered_midway = cut.seek is not None or cut.picture.cadence.hidden_frames
    return Sign.CORRUPT in log.signs if entered_midway else log.shows_damage


def _blame(bench: Bench, recipe: Recipe, cut: Cut) -> JobFailed | Rethink:
    """Damage is judged on the whole file, read from its start, so that no seek is to blame."""
    unsure = not bench.alone or cut.seek is not None or not recipe.source.scanned
    if unsure and not recipe.lessons.one_task:
        return Rethink(recipe.lessons, one_task=True, scan_all=True)
    return JobFailed("input_damaged", "The video is too badly damaged to be decoded.")


def _notice_shapes(recipe: Recipe, decoded: Decoded) -> None:
    assert recipe.source.picture is not None
    track = recipe.source.picture.track
    if track.views:  # Every keyframe has been seen.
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


async def _decode(bench: Bench, cut: Cut, *options: str) -> Decoded:
    end = cut.origin + float(cut.end) + 1
    until = None if end > cut.picture.cadence.last_frame else end
    return await decode(bench.source, cut.picture.track.index, cut.seek, until, *options)

"""Decodes a range of the video through the filter graph, and finds the cause of a failure."""

import math
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.transcode.encode.overlays import with_overlays
from transcoder.jobtypes.transcode.encode.reconcile import reconcile_tags
from transcoder.jobtypes.transcode.encode.video_clips import run_on_clips
from transcoder.jobtypes.transcode.plan.job import ClipPlan, JobPlan, Replan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.log import Log, LogFlag, Progress
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.filters import video as video_filters
from transcoder.media.filters.conversion import TONEMAP_LUT, FilterOutput
from transcoder.media.filters.tonemap import lut_for
from transcoder.media.filters.video import Chunk, Part
from transcoder.media.probe.decode import Decoded, decode
from transcoder.media.probe.seek import may_have_outliers, seek_point
from transcoder.media.streams import Shape, TimeRange
from transcoder.media.timeline import MAX_PAD_SECONDS
from transcoder.media.verify import accounting
from transcoder.media.verify.accounting import VideoDecodeStats
from transcoder.media.verify.checks import OutputInvalid

_PARALLEL_SEEKS = 4
_SHORTFALL_SECONDS = MAX_PAD_SECONDS - 0.1


async def open_chunk(
    task: TranscodeTask, start: Fraction, end: Fraction, is_last: bool = False
) -> Chunk:
    source, origin = task.job.source, task.job.timeline.origin
    assert source.video is not None
    if task.job.clips:
        parts = await _open_parts(task, start, end)
        return Chunk(video=source.video, origin=0, start=start, end=end, parts=parts)
    seek = None
    if not task.job.fallback.unchunked:
        seek = await seek_point(task.input, source, origin + start)
    return Chunk(
        video=source.video,
        origin=origin,
        start=start,
        end=end,
        seek=seek,
        has_outliers=may_have_outliers(source),
        is_last=is_last,
        reads_to_end=is_last and task.job.keeps_end,
    )


async def _open_parts(task: TranscodeTask, start: Fraction, end: Fraction) -> tuple[Part, ...]:
    grid, seeks = task.job.timeline.grid, anyio.Semaphore(_PARALLEL_SEEKS)
    first, stop = min(math.floor(start * grid.rate.exact), grid.frames - 1), grid.index(end)

    async def open_part(number: int, clip: ClipPlan) -> Part:
        frames = range(max(first - clip.first, 0), min(stop - clip.first, clip.count))
        times = grid.time(frames.start), grid.time(frames.stop)
        async with seeks:
            chunk = await open_chunk(await task.of_clip(number), *times, frames.stop == clip.count)
        return Part(clip=number, input=clip.input, chunk=chunk, grid=grid, frames=clip.frames)

    calls = [
        partial(open_part, number, clip)
        for number, clip in enumerate(task.job.clips)
        if clip.first < stop and first < clip.frames.stop
    ]
    return tuple(await gather(*calls))


async def run_video_graph(
    task: TranscodeTask,
    chunk: Chunk,
    outputs: Sequence[tuple[FilterOutput, Sequence[str]]],
    *,
    threads: int,
    watch: Callable[[Progress], None] | None = None,
    accelerator: Accelerator | None = None,
    before: Sequence[str] = (),
) -> tuple[Log, VideoDecodeStats]:
    """Run one FFmpeg that sends each filter output to the file that its arguments describe."""
    outputs = await with_overlays(task, outputs)
    if chunk.parts:
        log, reports = await run_on_clips(task, chunk, outputs, threads, watch, before)
        return log, await _stats_of_parts(task.job, log, reports)
    track, targets = chunk.video.track, [target for target, _ in outputs]
    if track.hdr and not all(target.keep_hdr for target in targets):
        table = anyio.Path(task.context.scratch / TONEMAP_LUT)
        await table.write_text(await run_sync(lut_for, track))
    arguments = [
        *(*before, "-filter_complex_threads", str(threads)),
        *task.input.input(
            *video_filters.clock_options(chunk.origin, chunk.seek),
            *video_filters.decoder_options(track, task.capabilities.decoders),
            *video_filters.deblock_options(chunk.video, targets, task.job.speed),
            *(accelerator.decoder_options() if accelerator else ()),
            *("-threads", str(min(threads, 16)), *task.input.pixel_limit),
        ),
        *("-filter_complex", video_filters.graph(chunk, targets, accelerator)),
    ]
    arguments += video_filters.output_options(outputs)
    # FFmpeg reports no progress while it decodes frames before the chunk or between thumbnails.
    unreported = chunk.preroll + min(float(t.grid.time(t.every)) for t in targets)
    report = task.path(".log")
    log = await task.runner.ffmpeg(
        arguments, watch=watch, timeout_factor=max(1, unreported / 30), report=report
    )
    stats = await _checked_stats(task.job, chunk, log, report)
    await anyio.Path(report).unlink()
    return log, stats


async def _stats_of_parts(job: JobPlan, log: Log, reports: Mapping[Part, Path]) -> VideoDecodeStats:
    all_stats = {
        part.clip: await _checked_stats(job.of_clip(part.clip), part.chunk, log, report, part)
        for part, report in reports.items()
    }
    for report in set(reports.values()):
        await anyio.Path(report).unlink()
    return VideoDecodeStats(
        clips=all_stats, transparent=any(a.transparent for a in all_stats.values())
    )


async def _checked_stats(
    job: JobPlan, chunk: Chunk, log: Log, report: Path, part: Part | None = None
) -> VideoDecodeStats:
    if chunk.seek is not None and LogFlag.CORRUPT in log.flags:
        # Some streams decode correctly only from the start, where their encoder is identified.
        raise Replan(job.fallback, unchunked=True)
    stats = await run_sync(_read_stats, report, str(part.clip) if part else "", job, chunk)
    reconcile_tags(job, stats)
    return stats


def _read_stats(report: Path, name: str, job: JobPlan, chunk: Chunk) -> VideoDecodeStats:
    video, grid = chunk.video, job.timeline.grid
    is_first = chunk.start == 0 and job.keeps_start
    # A constant rate is counted at the source rate, since its conversion is reported separately.
    is_constant = video.timing.constant or video.track.telecined
    return accounting.read_video(
        report,
        name,
        rate=video.stored_rate if is_constant else grid.rate.exact,
        phase=video.span.start - chunk.origin if is_constant else 0,
        valid=chunk.kept,
        output=TimeRange(0, grid.seconds),
        chunk=TimeRange(
            -math.inf if is_first else float(chunk.start),
            math.inf if chunk.reads_to_end else min(float(chunk.end), grid.seconds),
        ),
    )


@asynccontextmanager
async def diagnosing_video(task: TranscodeTask, chunk: Chunk) -> AsyncIterator[None]:
    """If the block fails, decodes the video alone to see whether the source is the cause."""
    try:
        yield
    except (RunFailed, OutputInvalid):
        await _diagnose(task, chunk)
        raise


async def _diagnose(task: TranscodeTask, chunk: Chunk) -> None:
    if chunk.parts:
        for part in chunk.parts:
            with task.job.naming_clip(part.clip):
                await _diagnose(await task.of_clip(part.clip), part.chunk)
        return
    decoded = await _decode(task, chunk)
    _check_shapes(task.job, decoded)
    frame = 1 / float(chunk.video.timing.rate)
    wanted = min(chunk.origin + float(chunk.end), chunk.video.timing.last_frame)
    start = chunk.origin + float(chunk.start)
    late = chunk.seek is not None and decoded.first > start + frame / 2
    # In a variable rate, the next frame may come long after this chunk.
    has_end_frame = chunk.video.timing.constant or wanted == chunk.video.timing.last_frame
    ends_early = has_end_frame and decoded.last < wanted - _SHORTFALL_SECONDS
    if late or decoded.mostly_lost or (ends_early and decoded.first <= decoded.last):
        raise _damage_error(task, chunk) from None


async def check_log(task: TranscodeTask, chunk: Chunk, log: Log) -> bool:
    """Raises on a size change or heavy damage in the log. True if it shows damaged frames."""
    if chunk.parts:  # The log does not say which clip a line is about.
        found = []
        for part in chunk.parts:
            with task.job.naming_clip(part.clip):
                found.append(await check_log(await task.of_clip(part.clip), part.chunk, log))
        return all(found)
    if LogFlag.RESIZED in log.flags:
        _check_shapes(task.job, await _decode(task, chunk, "-skip_frame", "nokey"))
    many_errors = log.errors > max(2, len(chunk.frames(task.job.timeline.grid)) / 4)
    if many_errors and (await _decode(task, chunk)).mostly_lost:
        raise _damage_error(task, chunk)  # The output is mostly duplicated frames.
    # Seeking into an open GOP logs errors for leading frames, which are discarded anyway.
    starts_mid_stream = chunk.seek is not None or chunk.video.timing.hidden_frames
    return LogFlag.CORRUPT in log.flags if starts_mid_stream else log.shows_damage


def _damage_error(task: TranscodeTask, chunk: Chunk) -> JobFailed | Replan:
    """A seek can cause decode errors, so only a decode of the whole file may fail the job."""
    unsure = not chunk.is_whole or chunk.seek is not None or not task.job.source.scanned
    if unsure and not task.job.fallback.unchunked:
        return Replan(task.job.fallback, unchunked=True, scan_all=True)
    return JobFailed("input_damaged", "The video is too badly damaged to be decoded.")


def _check_shapes(job: JobPlan, decoded: Decoded) -> None:
    assert job.source.video is not None
    track = job.source.video.track
    if track.display_formats:  # Every keyframe has been seen.
        return
    known = (track.shape, *track.other_shapes, *job.fallback.new_shapes)
    new = [shape for shape in decoded.shapes if all(_is_unplanned(shape, other) for other in known)]
    pixels_differ = any(shape.sar != track.shape.sar for shape in decoded.shapes)
    if pixels_differ and not job.fallback.scan_display:
        raise Replan(job.fallback, scan_display=True)
    if new and len(job.fallback.new_shapes) < 8:
        raise Replan(job.fallback, new_shapes=(*job.fallback.new_shapes, *new))


def _is_unplanned(shape: Shape, other: Shape) -> bool:
    """Whether a plan made for `other` would lose detail of `shape`, or stretch it."""
    (width, height), known = (shape.size.width, shape.size.height), other.size
    stretched = abs(width * known.height / (height * known.width) - 1) > 0.03
    return stretched or shape.size.area > known.area


async def _decode(task: TranscodeTask, chunk: Chunk, *options: str) -> Decoded:
    end = max(chunk.origin + float(chunk.end), chunk.video.timing.first_keyframe) + 1
    until = None if end > chunk.video.timing.last_frame else end
    return await decode(task.input, chunk.video.track.index, chunk.seek, until, *options)

"""Runs the video graph on a range of a timeline that is made of clips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from transcoder.jobtypes.transcode.task import TranscodeTask, append
from transcoder.media.colour import output_colour
from transcoder.media.ffmpeg.log import Log, Progress
from transcoder.media.filters import clips, gamut
from transcoder.media.filters import video as video_filters
from transcoder.media.filters.clips import Group
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.filters.video import Chunk, Part

# Each clip in a run has a decoder of its own, which holds about 30 frames.
_MAX_DECODERS = 16
_MAX_DECODED_PIXELS = 8 * 1920 * 1080
_LOSSLESS = ("-c:v", "libx264", "-preset", "ultrafast", "-qp", "0", "-f", "h264")


async def run_on_clips(
    task: TranscodeTask,
    chunk: Chunk,
    outputs: Sequence[tuple[FilterOutput, Sequence[str]]],
    threads: int,
    watch: Callable[[Progress], None] | None,
    before: Sequence[str],
) -> tuple[Log, dict[Part, Path]]:
    """Returns the log, and the report of each part that was decoded.

    If there are too many clips to open at once, batches of them go into a lossless file first.
    """
    groups = video_filters.grouped([out for out, _ in outputs])
    parts = [p for p in chunk.parts if any(clips.frames_of(chunk, p, g[0]) for g in groups)]
    await _write_luts(task, chunk, parts, groups)
    batches, mapped = list(_batches(parts)), video_filters.output_options(outputs)
    if len(batches) == 1:
        log, report = await _run(task, chunk, parts, groups, [*before, *mapped], threads, watch)
        return log, dict.fromkeys(parts, report)
    files, reports, logs = [task.path(".h264") for _ in groups], dict[Part, Path](), []
    for batch in batches:
        log, report = await _append_batch(task, chunk, batch, groups, files, threads)
        reports |= dict.fromkeys(batch, report)
        logs.append(log)
    inputs = [word for file in files for word in ("-f", "h264", "-i", str(file))]
    graph = clips.graph_after_batches(chunk, groups)
    log = await task.runner.ffmpeg(
        [*before, *inputs, "-filter_complex", graph, *mapped], watch=watch
    )
    for file in files:
        await anyio.Path(file).unlink()
    for earlier in logs:
        log.flags |= earlier.flags
        log.errors += earlier.errors
    return log, reports


def _batches(parts: Sequence[Part]) -> Iterator[list[Part]]:
    batch: list[Part] = []
    for part in parts:
        pixels = sum(each.chunk.video.track.shape.size.area for each in (*batch, part))
        if len(batch) >= _MAX_DECODERS or (len(batch) >= 2 and pixels > _MAX_DECODED_PIXELS):
            yield batch
            batch = []
        batch.append(part)
    yield batch


async def _write_luts(
    task: TranscodeTask, chunk: Chunk, parts: Sequence[Part], groups: Sequence[Group]
) -> None:
    for part in parts:
        for out, *_ in groups:
            track, target = part.chunk.video.track, output_colour(chunk.video.track, out.keep_hdr)
            path = anyio.Path(task.context.scratch / clips.lut_name(part, out))
            if gamut.differs(track, target) and not await path.exists():
                await path.write_text(await run_sync(gamut.lut_for, track, target))


async def _append_batch(
    task: TranscodeTask,
    chunk: Chunk,
    parts: Sequence[Part],
    groups: Sequence[Group],
    files: Sequence[Path],
    threads: int,
) -> tuple[Log, Path]:
    """Adds the frames of the first output of each group to that group's file."""
    outputs, written = [], {}
    for group, file in zip(groups, files, strict=True):
        if any(clips.frames_of(chunk, part, group[0]) for part in parts):
            captions, written[file] = any(out.captions for out in group), task.path(".h264")
            out = replace(group[0], last_filter="null", captions=captions)
            outputs.append((out, [*_LOSSLESS, "-threads", str(threads), str(written[file])]))
    alone = [[out] for out, _ in outputs]
    found = await _run(
        task, chunk, parts, alone, video_filters.output_options(outputs), threads, None
    )
    for file, more in written.items():
        await run_sync(append, file, more)
        await anyio.Path(more).unlink()
    return found


async def _run(
    task: TranscodeTask,
    chunk: Chunk,
    parts: Sequence[Part],
    groups: Sequence[Group],
    arguments: Sequence[str],
    threads: int,
    watch: Callable[[Progress], None] | None,
) -> tuple[Log, Path]:
    largest = [group[0] for group in groups]
    inputs: list[str] = []
    for part in parts:
        reader, own = (await task.of_clip(part.clip)).input, part.chunk
        inputs += reader.input(
            *video_filters.clock_options(own.origin, own.seek),
            *video_filters.decoder_options(own.video.track, task.capabilities.decoders),
            *video_filters.deblock_options(own.video, largest, task.job.speed),
            *("-an", "-threads", str(min(threads, 4)), *reader.pixel_limit),
        )
    graph = ["-filter_complex", clips.graph(chunk, parts, groups)]
    frame_gap = min(float(out.grid.time(out.every)) for group in groups for out in group)
    unreported = max(part.chunk.preroll for part in parts) + frame_gap
    report = task.path(".log")
    log = await task.runner.ffmpeg(
        ["-filter_complex_threads", str(threads), *inputs, *graph, *arguments],
        watch=watch,
        timeout_factor=max(1, unreported / 30),
        report=report,
    )
    return log, report

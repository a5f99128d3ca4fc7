"""The `chunk` step: encodes one range of the video, for all of its group's renditions at once.

A stream's `init` step encodes one frame, and a `segment` step one segment, with the same command.
"""

import math
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from loguru import logger
from msgspec.structs import replace

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import AttemptFailed
from transcoder.jobtypes.transcode.encode.reconcile import reconcile_video
from transcoder.jobtypes.transcode.encode.segments import (
    EncodedSamples,
    missing_segments,
    publish_or_check_init,
    save_segments,
)
from transcoder.jobtypes.transcode.encode.video_decoder import (
    check_log,
    diagnosing_video,
    open_chunk,
    run_video_graph,
)
from transcoder.jobtypes.transcode.plan.graph import ChunkParams, chunk_steps, video_key
from transcoder.jobtypes.transcode.plan.job import Replan
from transcoder.jobtypes.transcode.plan.renditions import Thumbnails, VideoRendition
from transcoder.jobtypes.transcode.plan.tracks import add_tracks
from transcoder.jobtypes.transcode.task import Encoded, Fragment, TranscodeTask
from transcoder.media.codecs import video as video_codecs
from transcoder.media.codecs.video import SOFTWARE
from transcoder.media.colour import output_colour
from transcoder.media.ffmpeg import hardware
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.log import Log
from transcoder.media.ffmpeg.sessions import NoSession
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.filters.video import Chunk
from transcoder.media.mp4 import boxes, fragments, spatial
from transcoder.media.probe.seek import byte_range
from transcoder.media.streams import Ratio, Size
from transcoder.media.verify.accounting import VideoDecodeStats
from transcoder.media.verify.checks import OutputInvalid, require
from transcoder.plugin import Plan

_FRAGMENT_FRAMES = 300


# The frames that a task encodes of each rendition.
_FrameRanges = dict[VideoRendition, list[range]]


@dataclass(frozen=True)
class _EncodeResult:
    log: Log
    stats: VideoDecodeStats
    video: dict[VideoRendition, list[EncodedSamples]]  # One for each range of frames.
    thumbnails: dict[Thumbnails, Path]


async def encode_chunk(task: TranscodeTask) -> Encoded | Plan:
    params, threads = task.context.params(ChunkParams), task.context.threads()
    if not params.start.exact and not params.end:  # The only chunk: other steps use little CPU.
        threads = min(2 * threads, task.context.host.cores)
    return await _or_redo_in_software(task, params, _encode_range(task, params, threads))


async def encode_init(task: TranscodeTask) -> Encoded | Plan:
    """Only the encoder can write the codec headers, and players need them before any segment."""
    task, params = task.with_low_latency(), task.context.params(ChunkParams)
    rungs = [each for each in params.video if each.segmenting]

    async def encode() -> Encoded:
        chunk = await open_chunk(task, Fraction(0), rungs[0].grid.time(1))
        async with diagnosing_video(task, chunk):
            result = await _encode(task, {each: [range(1)] for each in rungs}, (), chunk, 1, None)
        made = {}
        for rung, (encoded,) in result.video.items():
            await publish_or_check_init(task, rung, encoded)
            made[rung.id] = Fragment(init_digest=encoded.init_digest)
        return Encoded(group=params.group, fragments=made)

    return await _or_redo_in_software(task, params, encode())


async def encode_video_segment(task: TranscodeTask, params: ChunkParams, number: int) -> None:
    (rung,) = params.video
    assert rung.segmenting is not None
    start, end = (Ratio.of(rung.segmenting.time(each)) for each in (number, number + 1))
    is_last = number + 1 == rung.segmenting.count
    params = replace(params, start=start, end=None if is_last else end)
    await _encode_range(task, params, task.context.threads())


async def _encode_range(task: TranscodeTask, params: ChunkParams, threads: int) -> Encoded:
    grids = [task.job.timeline.grid, *(rendition.grid for rendition in params.video)]
    end = params.end.exact if params.end else max(grid.time(grid.frames) for grid in grids)
    packet_range = await _check_discontinuity(task, params)
    chunk = await open_chunk(task, params.start.exact, end, is_last=params.end is None)
    wanted = {r: await _missing_frames(task, r, chunk.frames(r.grid)) for r in params.video}
    async with diagnosing_video(task, chunk):
        result = await _encode_preferring_hardware(task, wanted, params.thumbnails, chunk, threads)
    damaged = await check_log(task, chunk, result.log)
    stored = await gather(*(partial(_store, task, *each) for each in result.video.items()))
    made = {
        rendition.id: fragment for rendition, fragment in zip(result.video, stored, strict=True)
    }
    made |= {r.id: Fragment(encoder=r.encoding.encoder) for r in params.video if r.segmenting}
    for thumbnails, path in result.thumbnails.items():
        made[thumbnails.id] = Fragment(file=await task.context.save(path))
    return Encoded(
        group=params.group,
        fragments=made,
        byte_range=packet_range,
        damaged=damaged,
        video_stats=result.stats,
    )


async def _missing_frames(
    task: TranscodeTask, rendition: VideoRendition, frames: range
) -> list[range]:
    """Leaves out the segments that were encoded for a viewer."""
    if not (frames and (segmenting := rendition.segmenting)):
        return [frames] if frames else []
    missing = await missing_segments(task, segmenting, segmenting.segments(frames))
    return [range(segmenting.frame(part.start), segmenting.frame(part.stop)) for part in missing]


async def _or_redo_in_software(
    task: TranscodeTask, params: ChunkParams, encoding: Awaitable[Encoded]
) -> Encoded | Plan:
    """All of the group's chunks are replaced, since those of two encoders cannot be joined."""
    try:
        return await encoding
    except AttemptFailed as error:
        if all(each.encoding.encoder in SOFTWARE.values() for each in params.video):
            raise
        logger.warning("Encoding the video again in software, since the hardware failed: {}", error)
    video = tuple(
        replace(each, encoding=replace(each.encoding, encoder=SOFTWARE[each.encoding.codec]))
        for each in params.video
    )
    steps = list(chunk_steps(task.job, replace(params, video=video)))
    add_tracks(task.context, task.job, steps)
    return Plan(steps, replaces=(video_key(params.group),))


async def _check_discontinuity(
    task: TranscodeTask, params: ChunkParams
) -> tuple[int | None, int | None]:
    """A transport stream that was only sampled may have a discontinuity, so each chunk lists
    its own packets. Returns their byte range, which packaging compares with the next chunk's."""
    source, origin = task.job.source, task.job.timeline.origin
    if source.scanned or source.container != "mpegts" or not source.video:
        return None, None
    start = origin + float(params.start) if params.start.exact else None
    end = origin + float(params.end) if params.end else None
    found = await byte_range(task.input, source.video.track.index, start, end)
    if found.discontinuities:
        raise Replan(task.job.fallback, scan_all=True)
    return found.first, found.after


async def _encode_preferring_hardware(
    task: TranscodeTask,
    wanted: _FrameRanges,
    thumbnails: Sequence[Thumbnails],
    chunk: Chunk,
    threads: int,
) -> _EncodeResult:
    accelerator = task.accelerator
    if accelerator and accelerator.can_decode(chunk.video.track):
        try:
            return await _encode(task, wanted, thumbnails, chunk, threads, accelerator)
        except NoSession:
            raise
        except AttemptFailed as error:
            logger.warning("Decoding in software, since {} failed: {}", accelerator.family, error)
    return await _encode(task, wanted, thumbnails, chunk, threads, None)


async def _encode(
    task: TranscodeTask,
    wanted: _FrameRanges,
    thumbnails: Sequence[Thumbnails],
    chunk: Chunk,
    threads: int,
    accelerator: Accelerator | None,
) -> _EncodeResult:
    grid, frames = task.job.timeline.grid, chunk.frames(task.job.timeline.grid)
    videos = {each: task.path(".mp4") for each, ranges in wanted.items() if ranges}
    rgb_files = {each: task.path(".rgb") for each in thumbnails if each.count(frames)}
    outputs = [
        _video_output(chunk, rendition, wanted[rendition], f"v{at}", path, threads)
        for at, (rendition, path) in enumerate(videos.items())
    ]
    for at, (each, path) in enumerate(rgb_files.items()):
        raw = FilterOutput(
            label=f"t{at}", grid=grid, size=each.size, every=each.every, last_filter="format=rgb24"
        )
        outputs.append((raw, ["-f", "rawvideo", str(path)]))
    if not outputs and frames:  # Every segment is indexed. Decode only to count the frames.
        discarded = FilterOutput(label="null", grid=grid, size=Size(16, 16))
        outputs.append((discarded, ["-f", "null", "-"]))
    if not outputs:
        return _EncodeResult(Log(), VideoDecodeStats(), {}, {})

    # FFmpeg counts the frames of its first output.
    first_ranges = wanted[next(iter(videos))] if videos else [frames]
    total = max(1, sum(map(len, first_ranges)) / outputs[0][0].every)
    encoders = [rendition.encoding.encoder for rendition in videos]
    run = partial(
        run_video_graph,
        task,
        chunk,
        outputs,
        threads=threads,
        watch=lambda progress: task.context.progress(min(progress.frames / total, 1) * 0.98),
        accelerator=accelerator,
        before=hardware.device_options(encoders),
    )
    log, stats = await task.sessions.run(encoders, run, is_urgent=task.is_low_latency)
    if task.context.segment is None:  # Its tolerances are shares of a whole chunk.
        await reconcile_video(task, chunk, stats)
    for each, path in rgb_files.items():
        size = (await anyio.Path(path).stat()).st_size if await anyio.Path(path).exists() else 0
        require(size == each.count(frames) * each.size.area * 3, "thumbnails are missing")
    encoded = {
        each: await run_sync(_read_samples, path, each, wanted[each], chunk)
        for each, path in videos.items()
    }
    return _EncodeResult(log, stats, encoded, rgb_files)


def _timescale(rendition: VideoRendition) -> tuple[int, int]:
    """An MP4 timescale in which a frame's duration is an integer, and that duration."""
    rate = rendition.grid.rate
    factor = math.ceil(12_000 / rate.numerator)
    return rate.numerator * factor, rate.denominator * factor


def _video_output(
    chunk: Chunk,
    rendition: VideoRendition,
    ranges: Sequence[range],
    label: str,
    path: Path,
    threads: int,
) -> tuple[FilterOutput, list[str]]:
    track, encoding, size = chunk.video.track, rendition.encoding, rendition.size
    last_filter, frames = hardware.upload_filter(encoding.encoder), chunk.frames(rendition.grid)
    if sum(map(len, ranges)) < len(frames):
        # Whole GOPs are left out, so the keyframes stay at the segments' starts.
        kept = (f"between(n,{r.start - frames.start},{r.stop - frames.start - 1})" for r in ranges)
        last_filter = f"select='{'+'.join(kept)}',{last_filter}"
    output = FilterOutput(
        label=label,
        grid=rendition.grid,
        size=size,
        fit=rendition.fit,
        subtitles=rendition.subtitles,
        keep_hdr=encoding.keep_hdr,
        captions=encoding.captions,
        last_filter=last_filter,
    )
    colour = output_colour(track, encoding.keep_hdr)
    return output, [
        *video_codecs.arguments(
            encoding, size, rendition.grid.rate, colour, track.hdr_metadata, threads
        ),
        *(*fragments.MUXER, "-video_track_timescale", str(_timescale(rendition)[0]), str(path)),
    ]


def _read_samples(
    path: Path, rendition: VideoRendition, ranges: Sequence[range], chunk: Chunk
) -> list[EncodedSamples]:
    """Checks that the file has each of these frames once, in the planned size and order."""
    (scale, ticks), encoding = _timescale(rendition), rendition.encoding
    frames = [frame for part in ranges for frame in part]
    spatial_boxes = spatial.sample_entry_boxes(chunk.video.track, rendition.size)
    try:
        read = fragments.read(path)
        header = boxes.video_init_segment(
            read.header, encoding.reorder_delay * ticks, encoding.keep_hdr, spatial_boxes
        )
        size, file_scale = boxes.video_size(header), boxes.timescale(header)
        boxes.codecs(header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded video is incomplete") from None
    samples = read.samples
    require(len(samples) == len(frames), f"it has {len(samples)} frames instead of {len(frames)}")
    require(size == (rendition.size.width, rendition.size.height), "it has the wrong size")
    start = samples[0].pts - frames[0] * ticks  # Where the rendition's first frame would be.
    times = [sample.pts - start for sample in samples]
    require(
        file_scale == scale and sorted(times) == [frame * ticks for frame in frames],
        "its frames are off the planned grid",
    )
    require(
        all(
            time >= (n - encoding.reorder_delay) * ticks
            for n, time in zip(frames, times, strict=True)
        ),
        "its frames are reordered too far",
    )
    keyframes = range(0, len(samples), encoding.keyframe_interval) if encoding.segmented else [0]
    require(
        all(samples[at].is_keyframe and times[at] == frames[at] * ticks for at in keyframes),
        "its keyframes are not where they were planned",
    )
    shift, left = encoding.reorder_delay * ticks - start, iter(samples)
    return [
        EncodedSamples(path, header, [*islice(left, len(part))], part.start, ticks, shift)
        for part in ranges
    ]


async def _store(
    task: TranscodeTask, rendition: VideoRendition, ranges: Sequence[EncodedSamples]
) -> Fragment:
    encoder, encoded = rendition.encoding.encoder, ranges[0]
    if segmenting := rendition.segmenting:
        await publish_or_check_init(task, rendition, encoded)
        for part in ranges:
            numbers = segmenting.segments(range(part.first, part.first + len(part.samples)))
            bounds = [segmenting.frame(each) for each in range(numbers.start, numbers.stop + 1)]
            await save_segments(task, part, segmenting, numbers.start, bounds)
        return Fragment(encoder=encoder)
    path, stop = task.path(".m4s"), encoded.first + len(encoded.samples)
    await run_sync(encoded.write, path, [*range(encoded.first, stop, _FRAGMENT_FRAMES), stop])
    await anyio.Path(encoded.path).unlink()
    return Fragment(
        file=await task.context.save(path),
        init=b"" if encoded.first else encoded.init,
        init_digest=encoded.init_digest,
        encoder=encoder,
    )

"""The `chunk` step: encodes one range of the video, for all of its group's renditions at once."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from loguru import logger
from msgspec.structs import replace

from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import AttemptFailed
from transcoder.jobtypes.transcode.encode.reconcile import reconcile_video
from transcoder.jobtypes.transcode.encode.segments import EncodedSamples, index_segments
from transcoder.jobtypes.transcode.encode.video_decoder import (
    check_log,
    diagnosing_video,
    open_chunk,
    run_video_graph,
)
from transcoder.jobtypes.transcode.plan.graph import ChunkParams, chunk_steps, video_key
from transcoder.jobtypes.transcode.plan.job import JobPlan, Replan
from transcoder.jobtypes.transcode.plan.renditions import Thumbnails, VideoRendition
from transcoder.jobtypes.transcode.task import Encoded, Fragment, TranscodeTask
from transcoder.media.codecs import video as video_codecs
from transcoder.media.codecs.video import SOFTWARE
from transcoder.media.colour import output_colour
from transcoder.media.ffmpeg import hardware
from transcoder.media.ffmpeg.hardware import Accelerator
from transcoder.media.ffmpeg.log import Log
from transcoder.media.filters.conversion import FilterOutput
from transcoder.media.filters.video import Chunk
from transcoder.media.mp4 import boxes, fragments, spatial
from transcoder.media.probe.seek import byte_range
from transcoder.media.verify.accounting import VideoAccount
from transcoder.media.verify.checks import OutputInvalid, require
from transcoder.plugin import Plan

_FRAGMENT_FRAMES = 300
_FIRST_SEGMENT_NICENESS = 2


@dataclass(frozen=True)
class _Run:
    log: Log
    account: VideoAccount
    video: dict[VideoRendition, EncodedSamples]
    thumbnails: dict[Thumbnails, Path]


async def encode_chunk(task: TranscodeTask) -> Encoded | Plan:
    job, context, params = task.job, task.context, task.context.params(ChunkParams)
    grids = [job.timeline.grid, *(rendition.grid for rendition in params.video)]
    end = params.end.exact if params.end else max(grid.time(grid.frames) for grid in grids)
    threads = context.threads()
    if not params.start.exact and not params.end:  # The only chunk: other steps use little CPU.
        threads = min(2 * threads, context.host.cores)
    elif not params.start.exact and any(rendition.segmenting for rendition in params.video):
        # Playback waits for the first segment, so this chunk gets a higher CPU priority.
        runner = dataclasses.replace(task.runner, niceness=_FIRST_SEGMENT_NICENESS)
        task = dataclasses.replace(task, input=dataclasses.replace(task.input, runner=runner))
        threads = context.host.cores
    packet_range = await _check_discontinuity(task, params)
    chunk = await open_chunk(task, params.start.exact, end, is_last=params.end is None)
    async with diagnosing_video(task, chunk):
        try:
            run = await _encode_preferring_hardware(task, params, chunk, threads)
        except AttemptFailed:
            if all(r.encoding.encoder in SOFTWARE.values() for r in params.video):
                raise
            return _redo_in_software(job, params)
    damaged = await check_log(task, chunk, run.log)
    stored = await gather(*(partial(_store, task, *each) for each in run.video.items()))
    made = {rendition.id: fragment for rendition, fragment in zip(run.video, stored, strict=True)}
    for thumbnails, path in run.thumbnails.items():
        made[thumbnails.id] = Fragment(file=await context.save(path))
    return Encoded(
        group=params.group,
        fragments=made,
        byte_range=packet_range,
        damaged=damaged,
        video_account=run.account,
    )


def _redo_in_software(job: JobPlan, params: ChunkParams) -> Plan:
    """All of the group's chunks are replaced, since those of two encoders cannot be joined."""
    logger.warning("Encoding the video again in software, since the hardware encoder failed")
    video = tuple(
        replace(each, encoding=replace(each.encoding, encoder=SOFTWARE[each.encoding.codec]))
        for each in params.video
    )
    steps = chunk_steps(job, replace(params, video=video))
    return Plan(list(steps), replaces=(video_key(params.group),))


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
    task: TranscodeTask, params: ChunkParams, chunk: Chunk, threads: int
) -> _Run:
    accelerator = task.accelerator
    if accelerator and accelerator.can_decode(chunk.video.track):
        try:
            return await _encode(task, params, chunk, threads, accelerator)
        except AttemptFailed as error:
            logger.warning("Decoding in software, since {} failed: {}", accelerator.family, error)
    return await _encode(task, params, chunk, threads, None)


async def _encode(
    task: TranscodeTask,
    params: ChunkParams,
    chunk: Chunk,
    threads: int,
    accelerator: Accelerator | None,
) -> _Run:
    grid, frames = task.job.timeline.grid, chunk.frames(task.job.timeline.grid)
    videos = {each: task.path(".mp4") for each in params.video if chunk.frames(each.grid)}
    rgb_files = {each: task.path(".rgb") for each in params.thumbnails if each.count(frames)}
    outputs = [
        _video_output(chunk, rendition, f"v{at}", path, threads)
        for at, (rendition, path) in enumerate(videos.items())
    ]
    for at, (each, path) in enumerate(rgb_files.items()):
        raw = FilterOutput(
            label=f"t{at}", grid=grid, size=each.size, every=each.every, last_filter="format=rgb24"
        )
        outputs.append((raw, ["-f", "rawvideo", str(path)]))
    if not outputs:
        return _Run(Log(), VideoAccount(), {}, {})

    first_output = outputs[0][0]  # FFmpeg counts the frames of its first output.
    total = max(1, len(chunk.frames(first_output.grid)) / first_output.every)
    log, account = await run_video_graph(
        task,
        chunk,
        outputs,
        threads=threads,
        watch=lambda progress: task.context.progress(min(progress.frames / total, 1) * 0.98),
        accelerator=accelerator,
        before=hardware.device_options([rendition.encoding.encoder for rendition in videos]),
    )
    await reconcile_video(task, chunk, account)
    for each, path in rgb_files.items():
        size = (await anyio.Path(path).stat()).st_size if await anyio.Path(path).exists() else 0
        require(size == each.count(frames) * each.size.area * 3, "thumbnails are missing")
    encoded = {
        each: await run_sync(_read_samples, path, each, chunk) for each, path in videos.items()
    }
    return _Run(log, account, encoded, rgb_files)


def _timescale(rendition: VideoRendition) -> tuple[int, int]:
    """An MP4 timescale in which a frame's duration is an integer, and that duration."""
    rate = rendition.grid.rate
    factor = math.ceil(12_000 / rate.numerator)
    return rate.numerator * factor, rate.denominator * factor


def _video_output(
    chunk: Chunk, rendition: VideoRendition, label: str, path: Path, threads: int
) -> tuple[FilterOutput, list[str]]:
    track, encoding, size = chunk.video.track, rendition.encoding, rendition.size
    output = FilterOutput(
        label=label,
        grid=rendition.grid,
        size=size,
        fit=rendition.fit,
        keep_hdr=encoding.keep_hdr,
        captions=encoding.captions,
        last_filter=hardware.upload_filter(encoding.encoder),
    )
    colour = output_colour(track, encoding.keep_hdr)
    return output, [
        *video_codecs.arguments(
            encoding, size, rendition.grid.rate, colour, track.hdr_metadata, threads
        ),
        *(*fragments.MUXER, "-video_track_timescale", str(_timescale(rendition)[0]), str(path)),
    ]


def _read_samples(path: Path, rendition: VideoRendition, chunk: Chunk) -> EncodedSamples:
    """Check that the file has each of the chunk's frames once, in the planned size and order."""
    (scale, ticks), encoding = _timescale(rendition), rendition.encoding
    frames = chunk.frames(rendition.grid)
    spatial_boxes = spatial.sample_entry_boxes(chunk.video.track, rendition.size)
    try:
        read = fragments.read(path)
        header = boxes.video_init_segment(
            read.header, encoding.delay * ticks, encoding.keep_hdr, spatial_boxes
        )
        size, file_scale = boxes.video_size(header), boxes.timescale(header)
        boxes.codecs(header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded video is incomplete") from None
    samples = read.samples
    require(len(samples) == len(frames), f"it has {len(samples)} frames instead of {len(frames)}")
    require(size == (rendition.size.width, rendition.size.height), "it has the wrong size")
    start = samples[0].pts
    times = sorted(sample.pts - start for sample in samples)
    require(
        file_scale == scale and all(time == n * ticks for n, time in enumerate(times)),
        "its frames are off the planned grid",
    )
    require(
        all(s.pts - start >= (n - encoding.delay) * ticks for n, s in enumerate(samples)),
        "its frames are reordered too far",
    )
    keyframes = range(0, len(samples), encoding.keyframe_interval) if encoding.segmented else [0]
    require(
        all(samples[n].is_keyframe and samples[n].pts - start == n * ticks for n in keyframes),
        "its keyframes are not where they were planned",
    )
    shift = (frames.start + encoding.delay) * ticks - start
    return EncodedSamples(path, header, samples, frames.start, ticks, shift)


async def _store(
    task: TranscodeTask, rendition: VideoRendition, encoded: EncodedSamples
) -> Fragment:
    encoder, stop = rendition.encoding.encoder, encoded.first + len(encoded.samples)
    if segmenting := rendition.segmenting:
        first = encoded.first // segmenting.segment_frames
        is_last = stop == segmenting.grid.frames
        last = segmenting.count if is_last else stop // segmenting.segment_frames
        bounds = [segmenting.frame(segment) for segment in range(first, last + 1)]
        segments = await index_segments(
            task, encoded, segmenting, first, bounds, rendition.grid.rate.exact
        )
        return encoded.fragment(encoder, segments=segments)
    path = task.path(".m4s")
    await run_sync(encoded.write, path, [*range(encoded.first, stop, _FRAGMENT_FRAMES), stop])
    await anyio.Path(encoded.path).unlink()
    return encoded.fragment(encoder, file=await task.context.save(path))

"""The `audio` step: encodes whole files, or one run of segments, for its renditions."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync
from loguru import logger
from msgspec.structs import replace

from transcoder.jobtypes.transcode.encode.audio_decoder import (
    TOLERATED_LOST_PACKETS,
    AudioFormatChanged,
    diagnosing_audio,
    expected_audio,
    refuse_if_damaged,
    run_audio_graph,
)
from transcoder.jobtypes.transcode.encode.reconcile import reconcile_audio
from transcoder.jobtypes.transcode.encode.segments import (
    EncodedSamples,
    missing_segments,
    publish_or_check_init,
    save_segments,
)
from transcoder.jobtypes.transcode.plan.graph import AudioParams, audio_steps
from transcoder.jobtypes.transcode.plan.tracks import add_tracks
from transcoder.jobtypes.transcode.task import Encoded, Fragment, TranscodeTask
from transcoder.media.codecs.audio import AAC_FRAME, FORMATS, encoder_arguments
from transcoder.media.ffmpeg.log import Log, Progress
from transcoder.media.mp4 import boxes, fragments
from transcoder.media.probe.packets import ANY_TIME
from transcoder.media.streams import TimeRange
from transcoder.media.verify.accounting import AudioDecodeStats
from transcoder.media.verify.checks import OutputInvalid, check_media, require
from transcoder.plugin import Plan

# AAC frames that a run encodes past each end and discards. Its encoder is then in the same state
# at the join as the next run's, so the join is seamless. Rate control takes about 15 to settle.
_OVERLAP_FRAMES = 32


async def encode_audio(task: TranscodeTask) -> Encoded | Plan:
    params = task.context.params(AudioParams)
    first, stop = params.segments
    if (segmenting := params.renditions[0].segmenting) and not first and stop < segmenting.count:
        task = task.with_low_latency()  # It makes the init segments.
    numbers = sorted({rendition.encoding.audio for rendition in params.renditions})
    encode = _encode_segments if params.renditions[0].segmenting else _encode_files
    try:
        async with diagnosing_audio(task, numbers, params.normalize):
            log, all_stats, made = await encode(task, params)
    except AudioFormatChanged:
        logger.info("Encoding the audio again, from a normalized copy")
        steps = list(audio_steps(task.job, replace(params, normalize=True)))
        add_tracks(task.context, task.job, steps)
        return Plan(steps, replaces=(params.key,))
    if log.lost_packets > TOLERATED_LOST_PACKETS:
        await refuse_if_damaged(task, numbers)
    for number, stats in all_stats.items():
        await reconcile_audio(task, number, stats)
    return Encoded(
        group=params.group,
        fragments=dict(zip((rendition.id for rendition in params.renditions), made, strict=True)),
        damaged=log.lost_packets > 0,
        audio_stats=all_stats,
    )


async def encode_audio_segment(task: TranscodeTask, params: AudioParams, number: int) -> None:
    await _encode_segments(task, replace(params, segments=(number, number + 1)))


async def _encode_files(
    task: TranscodeTask, params: AudioParams
) -> tuple[Log, dict[int, AudioDecodeStats], list[Fragment]]:
    seconds, encodings = task.job.timeline.seconds, [each.encoding for each in params.renditions]
    paths = [task.path(f".{FORMATS[each.codec].extension}") for each in encodings]
    outputs = [
        (
            encoding,
            range(round(seconds * encoding.sample_rate)),
            [*encoder_arguments(encoding), *FORMATS[encoding.codec].options, str(path)],
        )
        for encoding, path in zip(encodings, paths, strict=True)
    ]
    log, all_stats = await run_audio_graph(
        task, outputs, _watch(task, seconds), counted=ANY_TIME, normalize=params.normalize
    )
    for encoding, path in zip(encodings, paths, strict=True):
        await check_media(task.runner, path, None, expected_audio(encoding, seconds))
    return log, all_stats, [Fragment(file=await task.context.save(path)) for path in paths]


async def _encode_segments(
    task: TranscodeTask, params: AudioParams
) -> tuple[Log, dict[int, AudioDecodeStats], list[Fragment]]:
    (first, stop), seconds = params.segments, task.job.timeline.seconds
    outputs, planned = [], []
    for rendition in params.renditions:
        encoding, segmenting = rendition.encoding, rendition.segmenting
        assert segmenting is not None
        rate, runs = (
            encoding.sample_rate,
            await missing_segments(task, segmenting, range(first, stop)),
        )
        if runs != [range(first, stop)]:  # Some are indexed. Their samples are still counted.
            start, end = (AAC_FRAME * segmenting.aac_frame(n, rate, seconds) for n in (first, stop))
            outputs.append((encoding, range(start, end), ["-f", "null", "-"]))
        for run in runs:
            path = task.path(".mp4")
            bounds = [
                segmenting.aac_frame(n, rate, seconds) for n in range(run.start, run.stop + 1)
            ]
            frames = range(max(0, bounds[0] - _OVERLAP_FRAMES), bounds[-1] + _OVERLAP_FRAMES)
            samples = range(frames.start * AAC_FRAME, frames.stop * AAC_FRAME)
            arguments = [*encoder_arguments(encoding), *fragments.MUXER, str(path)]
            outputs.append((encoding, samples, arguments))
            planned.append((rendition, segmenting, path, run, frames, bounds))
    assert segmenting is not None
    watch = _watch(task, float(segmenting.time(stop) - segmenting.time(first)))
    counted = TimeRange(
        float(segmenting.time(first)) if first else -math.inf,
        float(segmenting.time(stop)) if stop < segmenting.count else math.inf,
    )
    log, all_stats = await run_audio_graph(
        task, outputs, watch, counted=counted, normalize=params.normalize
    )
    made = dict.fromkeys(params.renditions, Fragment(encoder="aac"))
    for rendition, segmenting, path, run, frames, bounds in planned:
        encoded = await run_sync(_read_samples, path, frames, bounds)
        await publish_or_check_init(task, rendition, encoded)
        await save_segments(task, encoded, segmenting, run.start, bounds)
        made[rendition] = Fragment(encoder="aac", init_digest=encoded.init_digest)
    return log, all_stats, list(made.values())


def _read_samples(path: Path, encoded: range, bounds: Sequence[int]) -> EncodedSamples:
    try:
        read = fragments.read(path)
        header = boxes.audio_init_segment(read.header)
    except boxes.MalformedMp4:
        raise OutputInvalid("the encoded audio is incomplete") from None
    frames = read.samples[1:]  # The encoder's first frame only primes the decoder.
    require(len(frames) == len(encoded), "its audio has the wrong length")
    kept = frames[bounds[0] - encoded.start : bounds[-1] - encoded.start]
    return EncodedSamples(path, header, kept, bounds[0], AAC_FRAME)


def _watch(task: TranscodeTask, seconds: float) -> Callable[[Progress], None]:
    return lambda progress: task.context.progress(min(progress.seconds / seconds, 1) * 0.95)

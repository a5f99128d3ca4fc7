"""Finds the one gain that brings each audio stream to the loudness target (EBU R128)."""

import dataclasses
import math
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import anyio
from msgspec.structs import replace

from transcoder.jobtypes.transcode.encode.audio_decoder import (
    AudioFormatChanged,
    diagnosing_audio,
    run_audio_graph,
)
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import AudioEncoding

_SILENCE_LUFS = -69
_LOUDNESS_PASSES = 4


async def with_gains(task: TranscodeTask, encodings: Iterable[AudioEncoding]) -> JobPlan:
    """The task's plan, with a gain for each audio stream that `encodings` use."""
    job, gains, warnings = task.job, {}, []
    if job.loudness is None:
        return job
    for number, encoding in {encoding.audio: encoding for encoding in encodings}.items():
        try:
            gain, reached = await _find_gain(partial(_measure, task, encoding, False), job.loudness)
        except AudioFormatChanged:
            gain, reached = await _find_gain(partial(_measure, task, encoding, True), job.loudness)
        if gain is None:
            warnings.append("The sound is silent, so its loudness was left as it is.")
            continue
        gains[number] = gain
        if abs(reached - job.loudness) > 1:
            warnings.append(f"The sound's peaks kept its loudness at {reached:.1f} LUFS.")
    return replace(job, gains=gains, warnings=(*job.warnings, *warnings))


async def _find_gain(
    measure: Callable[[float], Awaitable[float]], target: float
) -> tuple[float | None, float]:
    """The limiter lowers the loudness of audio with high peaks, so each gain is measured again."""
    gain, level = 0.0, await measure(0)
    if level <= _SILENCE_LUFS:
        return None, level
    slope = 1.0
    for _ in range(_LOUDNESS_PASSES):
        if abs(level - target) <= 0.3:
            break
        step = max(-40, min((target - level) / slope, 60 - gain))
        gain, before = gain + step, level
        level = await measure(gain)
        slope = max(0.25, min((level - before) / step, 1)) if step else 1
    return gain, level


async def _measure(
    task: TranscodeTask, encoding: AudioEncoding, normalize: bool, gain: float
) -> float:
    report = task.path(".txt")
    meter = f"ebur128=metadata=1,ametadata=print:key=lavfi.r128.I:file={report.name}"
    trial = dataclasses.replace(task, job=replace(task.job, gains={encoding.audio: gain}))
    samples = range(round(task.job.timeline.seconds * encoding.sample_rate))
    output = (encoding, samples, ["-f", "null", "-"])
    async with diagnosing_audio(task, [encoding.audio], normalize):
        await run_audio_graph(trial, [output], None, meter, normalize=normalize)
    async with await anyio.open_file(report, "rb") as file:
        await file.seek(max(0, (await anyio.Path(report).stat()).st_size - 200))
        levels = re.findall(rb"r128\.I=(-?[0-9.]+)", await file.read())
    return float(levels[-1]) if levels else -math.inf

"""Cuts a transcript into tasks, each of which makes one WebVTT segment.

Segments are a fixed length, so the playlist is known from the plan. Each task's audio starts at
the best pause in the `CUT_SECONDS` before its segment, and both neighbours find the same pause.
So a segment may hold cues from just before its start, which a player that buffers ahead has loaded
in time.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from transcoder import speech
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.media.text.transcript import Caption, Word
from transcoder.plugin import Step, StoredFile, Track

# Together they are the 30 s that Whisper hears in one pass, which costs the same for less audio.
SEGMENT_SECONDS, CUT_SECONDS = 24, 6

_COST = 0.35  # For each second of audio, in seconds of one core.


class SpeechParams(Struct, frozen=True, kw_only=True):
    output: str
    audio: int  # The number of the audio stream.
    language: str | None  # Whisper's code.
    vocabulary: str
    track: Track
    number: int = 0


class Prepared(Struct, frozen=True):
    """What a `speech-model` step returns."""

    language: str | None
    audio: StoredFile | None  # All of it, decoded, if the source allows no seeking.
    failure: str | None = None  # Why the transcript is left out.


class Transcribed(Struct, frozen=True, kw_only=True):
    """What a `speech` step returns. Times are on the output's clock."""

    language: str | None
    model: str
    words: list[Word]
    captions: list[Caption]
    vocabulary_fits: bool
    failure: str | None = None  # Why the transcript is left out.


def segment_starts(seconds: float) -> list[float]:
    """With the end as a last entry. A final segment under 0.25 s joins the previous one."""
    count = max(1, math.ceil((seconds - 0.25) / SEGMENT_SECONDS))
    return [*range(0, count * SEGMENT_SECONDS, SEGMENT_SECONDS), seconds]


def segment_durations(seconds: float) -> list[float]:
    return [end - start for start, end in pairwise(segment_starts(seconds))]


def speech_key(output: str) -> str:
    return f"speech/{output}"


def segment_step(job: JobPlan, output: str) -> Step:
    """`{number}` in its key stands for the segment's number."""
    return Step(
        kind="speech",
        key=f"{speech_key(output)}/{{number}}",
        after=(f"{speech_key(output)}/model",),
        needs=(*job.needs, speech.CAPABILITY),
        phase="transcribing",
    )


def speech_steps(job: JobPlan, params: SpeechParams) -> Iterator[Step]:
    """Each ranks just behind the video and audio of the same time.

    A stream's first segment detects its language alone, since a viewer may be waiting for it.
    """
    step = segment_step(job, params.output)
    yield replace(
        step,
        kind="speech-model",
        key=step.after[0],
        after=(),
        rank=1,
        params=params,
        weight=SEGMENT_SECONDS * _COST / 2,
        phase="loading model",
    )
    for number, (start, end) in enumerate(pairwise(segment_starts(job.timeline.seconds))):
        yield replace(
            step,
            key=f"{speech_key(params.output)}/{number}",
            after=() if params.track.stream and not (number or params.language) else step.after,
            rank=round(1000 * start) + 2,
            params=replace(params, number=number),
            weight=(end - start) * _COST,
        )

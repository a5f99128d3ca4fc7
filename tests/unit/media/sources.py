"""Described sources, for the tests that need no file."""

from fractions import Fraction

import msgspec

from transcoder.jobtypes.transcode.plan.job import InputPlan
from transcoder.jobtypes.transcode.plan.planner import plan_job
from transcoder.jobtypes.transcode.request import TranscodePayload, validate_outputs
from transcoder.media.streams import (
    AudioStream,
    AudioTrack,
    FrameTiming,
    ProbedSource,
    Ratio,
    Shape,
    Size,
    TimeRange,
    VideoStream,
    VideoTrack,
)


def source(size=(1920, 1080), pixel=1, rate=30, frames=300, lead=0, tail=0, **track):
    """The sound starts `lead` seconds before the picture, and ends `tail` seconds after it."""
    video = VideoTrack(index=0, codec="mpeg4", shape=Shape(Size(*size), Ratio.of(pixel)), **track)
    rate, start = Fraction(rate), 10.0
    end = start + float(frames / rate)
    timing = FrameTiming(
        rate=Ratio.of(rate), last_frame=end - float(1 / rate), first_keyframe=start
    )
    audio = AudioTrack(index=1, codec="mp3", channels=2, sample_rate=44_100)
    return ProbedSource(
        container="mov",
        video=VideoStream(video, TimeRange(start, end), timing),
        audios=(AudioStream(audio, TimeRange(start - lead, end + tail)),),
    )


def planned(source, *outputs, chunk_seconds=30, **fields):
    """The job's plan, and each output's by its name."""
    payload = msgspec.convert(
        {"outputs": outputs or [{"kind": "video"}], **fields}, TranscodePayload
    )
    payload = msgspec.structs.replace(payload, outputs=validate_outputs(payload.outputs, 32, ""))
    return plan_job([InputPlan(source=source)], payload, chunk_seconds=chunk_seconds)

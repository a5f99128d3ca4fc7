"""Described sources, for the tests that need no file."""

from fractions import Fraction

import msgspec

from transcoder.jobtypes.transcode.payload import TranscodePayload
from transcoder.jobtypes.transcode.planner import plan
from transcoder.jobtypes.transcode.rules import settle
from transcoder.media.source import (
    AudioTrack,
    Cadence,
    Picture,
    Ratio,
    Shape,
    Size,
    Sound,
    Source,
    Span,
    VideoTrack,
)


def source(size=(1920, 1080), pixel=1, rate=30, frames=300, lead=0, tail=0, **track):
    """The sound starts `lead` seconds before the picture, and ends `tail` seconds after it."""
    video = VideoTrack(index=0, codec="mpeg4", shape=Shape(Size(*size), Ratio.of(pixel)), **track)
    rate, start = Fraction(rate), 10.0
    end = start + float(frames / rate)
    cadence = Cadence(rate=Ratio.of(rate), last_frame=end - float(1 / rate), first_keyframe=start)
    audio = AudioTrack(index=1, codec="mp3", channels=2, sample_rate=44_100)
    return Source(
        container="mov",
        picture=Picture(video, Span(start, end), cadence),
        sounds=(Sound(audio, Span(start - lead, end + tail)),),
    )


def planned(source, *outputs, **fields):
    payload = msgspec.convert(
        {"outputs": outputs or [{"kind": "video"}], **fields}, TranscodePayload
    )
    return plan(source, msgspec.structs.replace(payload, outputs=settle(payload.outputs, 32, "")))

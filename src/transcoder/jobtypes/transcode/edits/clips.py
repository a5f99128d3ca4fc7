"""`trim`, `clips` and `audioTracks`: which parts of which inputs are played, and in what order."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from transcoder.jobtypes.transcode.outputs.base import Request, Time, invalid
from transcoder.plugin import Input


class Trim(Request, frozen=True, kw_only=True):
    start: Time = 0
    end: Time | None = None


class Clip(Request, frozen=True, kw_only=True):
    """A range of `input`, or of the job's own input. With `seconds`, `input` is a still image."""

    input: Input | None = None
    start: Time = 0
    end: Time | None = None
    seconds: Annotated[float, Meta(gt=0, le=1e7)] | None = None


Clips = Annotated[tuple[Clip, ...], Meta(min_length=1)]
AudioTracks = Annotated[tuple[Annotated[int, Meta(ge=1)], ...], Meta(min_length=1, max_length=16)]


def as_clips(trim: Trim | None, clips: Sequence[Clip] | None) -> tuple[Clip, ...]:
    trim = trim or Trim()
    return tuple(clips or [Clip(start=trim.start, end=trim.end)])


def validate_clips(clips: Sequence[Clip], limit: int, field: str) -> None:
    if len(clips) > limit:
        raise invalid(field, f"must have at most {limit} entries, and has {len(clips)}")
    for at, clip in enumerate(clips):
        place = f"{field}[{at}]"
        if clip.seconds is not None and clip.input is None:
            raise invalid(f"{place}.seconds", "is for a still image, so the clip needs an `input`")
        if clip.seconds is not None and (clip.start or clip.end is not None):
            raise invalid(f"{place}.seconds", "cannot be given together with `start` or `end`")
        if clip.end is not None and clip.end <= clip.start:
            raise invalid(f"{place}.end", f"must be after `{place}.start`")


def validate_trim(trim: Trim | None, clips: Sequence[Clip] | None) -> None:
    if trim and clips:
        raise invalid("payload.trim", "cannot be given together with `payload.clips`")
    if trim and trim.end is not None and trim.end <= trim.start:
        raise invalid("payload.trim.end", "must be after `payload.trim.start`")


def validate_audio_tracks(tracks: Sequence[int], field: str) -> None:
    for at, track in enumerate(tracks):
        if track in tracks[:at]:
            raise invalid(f"{field}[{at}]", f"repeats track {track}")


def known_seconds(clips: Sequence[Clip]) -> float | None:
    """The length that the request states, if it does. Rounding to frames may change it slightly."""
    lengths = [clip.seconds if clip.end is None else clip.end - clip.start for clip in clips]
    return None if None in lengths else sum(filter(None, lengths))


def within_preset(preset: Sequence[Clip], own: Sequence[Clip]) -> tuple[Clip, ...]:
    """The job's own clips take the place of the preset's empty one."""
    return tuple(each for clip in preset for each in (own if clip == Clip() else [clip]))

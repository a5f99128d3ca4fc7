"""Finds the frame for a thumbnail: which published video, which segment, and what size."""

import math
from bisect import bisect_right
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from transcoder.domain.errors import Refused
from transcoder.domain.links import Limits, bounding_box
from transcoder.domain.segments import IndexedTrack
from transcoder.playback.published import OutputInfo, exact_rate
from transcoder.playback.selection import Selection

Fit = Literal["cover", "contain"]
Size = tuple[int, int]

_ROUNDING = 0.0005  # A frame's time is often given to the millisecond.
_POSTER_SHARE = 0.2  # Of the duration. Many videos start with black.
_MAX_ENLARGED_SIDE = 1920


class Frame(Struct, frozen=True, kw_only=True):
    paths: tuple[str, ...]  # A whole file, or an init segment and a media segment.
    seek: float = 0  # In a whole file, a time just before the frame.
    number: int = 0  # In a segment, the frame's place.
    hdr: str | None = None
    size: Size  # Of the thumbnail.


def thumbnail_path(time: float) -> str:
    return f"thumbnail.jpg?time={time!r}"


def has_frames(selection: Selection) -> bool:
    return bool(selection.tracks("video") or _video_files(selection))


def poster_time(selection: Selection) -> float:
    """The time of the job's poster, if the link covers it, or else one that is likely to do."""
    limits, published = selection.limits, selection.published
    times = [each.at for each in published.outputs if each.kind == "poster" and each.at is not None]
    if published.complete and not limits.has_range:  # A later frame may not be encoded yet.
        times.append(round((selection.seconds or 0) * _POSTER_SHARE, 3))
    return next(filter(limits.covers, times), limits.start or 0)


def find_frame(selection: Selection, time: float, width: int | None, height: int | None) -> Frame:
    """The frame on screen at `time`. A stream is preferred, since one segment is quick to read."""
    if rungs := sorted(selection.tracks("video"), key=_size_of):
        size = _thumbnail_size(_size_of(rungs[-1]), width, height, selection.limits)
        enough = (r for r in rungs if r.track.width >= size[0] and r.track.height >= size[1])
        return _in_stream(next(enough, rungs[-1]), time, size)
    file = _video_files(selection)[0]
    return _in_file(file, time, _thumbnail_size(file.size, width, height, selection.limits))


def _video_files(selection: Selection) -> list[OutputInfo]:
    return [each for each in selection.of_kind("video") if each.video]


def _size_of(indexed: IndexedTrack) -> Size:
    return indexed.track.width, indexed.track.height


def _thumbnail_size(video: Size, width: int | None, height: int | None, limits: Limits) -> Size:
    """A size past the link's resolution, or far past the video's, is scaled down."""
    aspect = video[0] / video[1]
    across = width or (height * aspect if height else video[0])
    down = height or across / aspect
    scale = min(1, max(*video, _MAX_ENLARGED_SIDE) / max(across, down))
    if limits.max_resolution is not None:
        long, short = bounding_box(limits.max_resolution)
        scale = min(scale, long / max(across, down), short / min(across, down))
    return max(1, round(across * scale)), max(1, round(down * scale))


def _in_stream(indexed: IndexedTrack, time: float, size: Size) -> Frame:
    track, starts = indexed.track, [*accumulate(indexed.seconds, initial=indexed.start)]
    _check_time(time, starts[-1])
    at = min(max(bisect_right(starts, time + _ROUNDING), 1), len(indexed.seconds)) - 1
    number = math.floor((time + _ROUNDING - starts[at]) * track.frame_rate)
    last = round(indexed.seconds[at] * track.frame_rate) - 1
    paths = (track.init_path, track.segment_path(indexed.first + at))
    return Frame(paths=paths, number=max(0, min(number, last)), size=size)


def _in_file(file: OutputInfo, time: float, size: Size) -> Frame:
    assert file.video is not None
    rate = exact_rate(file.video.frame_rate)
    _check_time(time, float(file.video.frames / rate))
    number = min(math.floor((time + _ROUNDING) * rate), file.video.frames - 1)
    seek = max(0, (number - 0.5) / rate)
    return Frame(paths=(file.path,), seek=seek, hdr=file.video.hdr, size=size)


def _check_time(time: float, end: float) -> None:
    # The audio, and so the duration that a job reports, can end a little after the last frame.
    if time > end + 0.1:
        raise Refused("invalid_request", f"`time` is past the end of the video, at {end:.3f} s.")

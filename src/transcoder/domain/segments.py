"""The segment index: the planned tracks of a job's stream, and each track's checked segments."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct


class Track(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A rendition of a stream. Stored as JSON, so a field that is added needs a default."""

    stream: str  # The stream's folder among the job's files.
    name: str  # Its own folder inside that.
    kind: Literal["video", "audio", "subtitles"]
    position: int  # Among the tracks of its kind. The first audio track is the default.
    target_duration: int  # No segment is longer, when rounded.
    max_bit_rate: int = 0
    # The queue sets these three. `revision` is part of the files' names, so that a track that is
    # planned again puts no other bytes under a path that has been served.
    revision: str = ""
    codecs: str = ""
    init_bytes: int = 0

    width: int = 0
    height: int = 0
    frame_rate: float = 0
    channels: int = 0
    language: str | None = None

    # A subtitle track is one WebVTT file, at this path among the job's files. It may also have
    # segments, which its playlist then lists.
    path: str = ""
    seconds: float = 0
    label: str = ""
    forced: bool = False
    # It turned out to have no cues. The master playlist drops it, and its files are still served.
    is_empty: bool = False

    @property
    def init_path(self) -> str:
        return f"{self.stream}/{self.name}/init{self.revision}.mp4"

    @property
    def content_type(self) -> str:
        return "text/vtt" if self.kind == "subtitles" else f"{self.kind}/mp4"

    def segment_path(self, number: int) -> str:
        """`number` counts from 0."""
        extension = "vtt" if self.kind == "subtitles" else "m4s"
        return f"{self.stream}/{self.name}/{number + 1:05}{self.revision}.{extension}"

    def segment_number(self, path: str) -> int | None:
        """The inverse of `segment_path`."""
        digits = re.match("[0-9]{5,9}", path.rpartition("/")[2])
        number = int(digits[0]) - 1 if digits else -1
        return number if number >= 0 and self.segment_path(number) == path else None


class IndexedTrack(Struct, frozen=True):
    track: Track
    seconds: Sequence[float] = ()  # Of every planned segment.
    sizes: Sequence[int] = ()  # Empty until all of them are encoded.
    # In a clip, the number and the time of the first of these segments.
    first: int = 0
    start: float = 0

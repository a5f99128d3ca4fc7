"""The segment index: the tracks of a job's stream, and each track's checked segments."""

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
    # These three are known once the first segment is encoded.
    codecs: str = ""
    init_bytes: int = 0
    init_digest: str = ""

    width: int = 0
    height: int = 0
    frame_rate: float = 0
    channels: int = 0
    language: str | None = None

    # A subtitle track has no segments. It is one WebVTT file, at this path among the job's files.
    path: str = ""
    seconds: float = 0
    label: str = ""
    forced: bool = False

    @property
    def init_path(self) -> str:
        return f"{self.stream}/{self.name}/init.mp4"

    def segment_path(self, number: int) -> str:
        return f"{self.stream}/{self.name}/{number + 1:05}.m4s"


class Segment(Struct, frozen=True):
    number: int  # From 0.
    seconds: float
    bytes: int
    init_digest: str  # Of its init segment. It is listed only if this matches the track's.


class IndexedTrack(Struct, frozen=True):
    """A track, and its segments from the first up to the first one that is missing."""

    track: Track
    seconds: Sequence[float] = ()
    sizes: Sequence[int] = ()

"""What a job has published, as far as playback needs to know."""

from collections.abc import Sequence
from fractions import Fraction

from msgspec import Struct

from transcoder.domain.segments import IndexedTrack


class VideoInfo(Struct, frozen=True, rename="camel"):
    width: int
    height: int
    frame_rate: float
    frames: int
    hdr: str | None = None


class OutputInfo(Struct, frozen=True, kw_only=True, rename="camel"):
    """An entry of `result.outputs`. Until the job completes, little more than its name is known."""

    name: str
    kind: str
    path: str = ""
    content_type: str = ""
    duration_seconds: float | None = None
    video: VideoInfo | None = None
    width: int = 0  # Of an image, or of one thumbnail in a sprite sheet.
    height: int = 0
    at: float | None = None  # A poster's time.
    language: str | None = None
    label: str | None = None
    title: str | None = None
    interval: float = 0  # Between the thumbnails of a sprite sheet.
    thumbnails: int = 0
    sheets: tuple[str, ...] = ()
    columns: int = 0
    rows: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return (self.video.width, self.video.height) if self.video else (self.width, self.height)

    @property
    def is_webvtt(self) -> bool:
        return self.path.endswith(".vtt")


class Published(Struct, frozen=True):
    outputs: Sequence[OutputInfo]
    index: Sequence[IndexedTrack]
    complete: bool

    @property
    def stream(self) -> str | None:
        """The stream's folder. It is known from the request, before the job is planned."""
        folders = (each.track.stream for each in self.index if each.track.kind != "subtitles")
        return next(folders, next((each.name for each in self.outputs if each.kind == "hls"), None))

    @property
    def stream_output(self) -> str | None:
        """The name of the output that the stream is. A plug-in's may differ from its folder."""
        named = (each.name for each in self.outputs if each.path.startswith(f"{self.stream}/"))
        return self.stream and next(named, self.stream)

    def owner(self, path: str) -> OutputInfo | None:
        """The output whose `path` this is, or else the one whose name it starts with."""
        name = path.partition("/")[0].partition(".")[0]
        by_name = next((each for each in self.outputs if each.name == name), None)
        return next((each for each in self.outputs if each.path == path), by_name)


def exact_rate(rounded: float) -> Fraction:
    """A result gives 30000/1001 as 29.97, which is a frame off after a few hours."""
    ntsc = Fraction(round(rounded * 1.001) * 1000, 1001)
    return ntsc if abs(ntsc - rounded) < 0.0005 else Fraction(rounded).limit_denominator(1000)

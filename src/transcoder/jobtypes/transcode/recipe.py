"""A planned job: all that its tasks share, and what each of them hands on."""

import math
from fractions import Fraction
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from transcoder.domain.work import StoredFile
from transcoder.jobtypes.transcode.outputs import ImageOutput
from transcoder.media.codecs.audio import AAC_FRAME, AudioEncoding
from transcoder.media.codecs.video import VideoEncoding
from transcoder.media.streams import Chapter, Ratio, Shape, Size, Source, Spatial, TimeRange
from transcoder.media.timeline import FrameGrid, Timeline
from transcoder.media.verify.accounting import AudioAccount, VideoAccount

# Raise it whenever a change makes chunks, or these structs, unfit to join an earlier release's.
RECIPE_VERSION = 2


class Lessons(Struct, frozen=True, kw_only=True):
    """What earlier plans of this job found out. They only accumulate, so replanning ends."""

    scan_all: bool = False
    one_task: bool = False
    no_copy: bool = False
    software: bool = False
    steady_sound: bool = False
    shapes: tuple[Shape, ...] = ()
    captions: bool = False
    frame_packing: Spatial | None = None  # ffprobe does not report a 3D layout that is in SEI.
    scan_views: bool = False  # The orientation changes where the probe did not look.
    strip_orientation: bool = False  # FFmpeg 5.1 rebuilds its filters when a frame states one.
    rate_doublings: int = 0  # The planned frame rate dropped too many frames.
    video_span: TimeRange | None = None  # As the decoder found it.
    video_frames: int = 0  # Set if they must be spaced evenly, as their timestamps are unusable.
    audio_ends: dict[int, float] = {}  # By the audio's number, as the decoder found it.
    audio_by_count: tuple[int, ...] = ()  # The audio tracks whose timestamps are unusable.
    squeezes: dict[str, tuple[float, ...]] = {}  # By output: each cut made to its bit rate.


class Rethink(Exception):
    """The plan cannot work, and another may. It costs the job no retry."""

    def __init__(self, lessons: Lessons, **learned: Any) -> None:
        super().__init__(", ".join(learned))
        self.lessons = replace(lessons, **learned)


class Rendition(Struct, frozen=True, kw_only=True):
    size: Size
    grid: FrameGrid
    encoding: VideoEncoding
    folder: str | None = None  # Set for a rung of the ladder.


class Movie(Struct, frozen=True, kw_only=True):
    """A `video` or an `audio` output. Each track is encoded, copied or absent."""

    name: str
    kind: str
    extension: str
    content_type: str
    rendition: int | None = None
    mix: int | None = None
    copies_picture: bool = False
    copies_sound: bool = False
    max_bytes: int | None = None
    has_chapters: bool = False


class Ladder(Struct, frozen=True, kw_only=True):
    name: str
    grid: FrameGrid
    segment_frames: int
    mixes: tuple[AudioEncoding, ...]

    @property
    def segments(self) -> int:
        """A last scrap joins the segment before: alone, its keyframe would inflate the peak."""
        return max(1, math.ceil(self.grid.frames / self.segment_frames - 0.25))

    def boundary(self, segment: int) -> int:
        """The frame at which a segment starts, or for one past the last, the end."""
        return segment * self.segment_frames if segment < self.segments else self.grid.frames

    def time(self, segment: int) -> Fraction:
        return self.grid.time(self.boundary(segment))

    def lengths(self, count: int) -> list[float]:
        """Of the first `count` segments, in seconds."""
        whole = [float(self.time(1))] * (count - 1)
        return [*whole, float(self.time(count) - self.time(count - 1))]

    def sound_boundary(self, segment: int, mix: AudioEncoding, seconds: float) -> int:
        """The same, in AAC frames."""
        if (
            not segment
            or segment * self.segment_frames < self.grid.frames - self.segment_frames / 4
        ):
            rate = self.grid.rate
            samples = segment * self.segment_frames * rate.denominator * mix.sample_rate
            return round(samples / (rate.numerator * AAC_FRAME))
        return math.ceil(seconds * mix.sample_rate / AAC_FRAME)

    def sound_folder(self, mix: AudioEncoding) -> str:
        return f"audio-{mix.audio + 1}"


class Storyboard(Struct, frozen=True, kw_only=True):
    name: str
    size: Size
    every: int  # Frames of the timeline's grid from one thumbnail to the next.
    columns: int
    rows: int


class Glimpse(Struct, frozen=True, kw_only=True):
    """A poster or a preview: a few frames, which are read for it alone."""

    name: str
    kind: str
    format: str
    size: Size
    grid: FrameGrid
    first: int | None  # None asks for a representative frame.
    frames: int = 1


class Recipe(Struct, frozen=True, kw_only=True):
    source: Source
    timeline: Timeline
    names: tuple[str, ...]  # Of the outputs, in the order asked for.
    renditions: tuple[Rendition, ...] = ()
    mixes: tuple[AudioEncoding, ...] = ()
    movies: tuple[Movie, ...] = ()
    ladder: Ladder | None = None
    storyboards: tuple[Storyboard, ...] = ()
    glimpses: tuple[Glimpse, ...] = ()
    subtitles: str | None = None  # That output's name.
    loudness: float | None = None
    gains: tuple[float | None, ...] = ()  # In dB, for each of the source's audio tracks.
    lessons: Lessons = Lessons()
    chapters: tuple[Chapter, ...] = ()  # On the output's clock.
    warnings: tuple[str, ...] = ()

    @property
    def keeps_start(self) -> bool:
        """Whether no trim has removed the start of the source."""
        return not self.timeline.trimmed or self.timeline.origin <= self.source.span.start + 0.05

    @property
    def keeps_end(self) -> bool:
        end = self.timeline.origin + self.timeline.seconds
        return not self.timeline.trimmed or end >= self.source.span.end - 0.001


class Stretch(Struct, frozen=True):
    """A chunk's share of the output's time. The last one has no end."""

    start: Ratio = Ratio(0)
    end: Ratio | None = None


class SegmentRun(Struct, frozen=True):
    first: int
    stop: int


class Piece(Struct, frozen=True, kw_only=True):
    """Part of one encoded track: a file of fragments for a movie, or the sizes of its segments."""

    header: bytes = b""  # Only in the first piece.
    digest: str
    file: StoredFile | None = None
    sizes: tuple[int, ...] = ()


class EncodedChunk(Struct, frozen=True, kw_only=True):
    stretch: Stretch
    pieces: tuple[Piece | None, ...]  # One for each rendition.
    thumbnails: tuple[StoredFile | None, ...] = ()  # One for each storyboard.
    byte_range: tuple[int | None, int | None] = (None, None)
    damaged: bool = False
    account: VideoAccount = field(default_factory=VideoAccount)


class Still(Struct, frozen=True):
    """A finished poster or preview."""

    output: ImageOutput
    transparent: bool


class SoundRun(Struct, frozen=True, kw_only=True):
    run: SegmentRun
    pieces: tuple[Piece, ...]  # One for each of the ladder's mixes.
    damaged: bool = False
    accounts: dict[int, AudioAccount] = {}  # By the audio's number. Only the last run has them.


class Mixes(Struct, frozen=True, kw_only=True):
    files: tuple[StoredFile, ...]
    damaged: bool = False
    accounts: dict[int, AudioAccount] = {}

"""The typed description of an input. Times are in seconds, on the input's own clock."""

from fractions import Fraction
from typing import Literal

from msgspec import Struct

Hdr = Literal["pq", "hlg"]
FieldOrder = Literal["tff", "bff"]

IMAGE_CONTAINER = "png_pipe"  # Of our own copy of a still image.


class Ratio(Struct, frozen=True, array_like=True):
    """A serialisable fraction."""

    numerator: int = 1
    denominator: int = 1

    @classmethod
    def of(cls, value: Fraction | int) -> "Ratio":
        return cls(value.numerator, value.denominator)

    @property
    def exact(self) -> Fraction:
        return Fraction(self.numerator, self.denominator)

    def __float__(self) -> float:
        return self.numerator / self.denominator

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


class Size(Struct, frozen=True, array_like=True):
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def turned(self) -> "Size":
        return Size(self.height, self.width)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class Region(Struct, frozen=True):
    """A rectangle of pixels, from the top left corner."""

    x: int
    y: int
    width: int
    height: int


class Shape(Struct, frozen=True):
    """A frame's coded size and sample aspect ratio."""

    size: Size
    sar: Ratio = Ratio()


class Colour(Struct, frozen=True, kw_only=True):
    """FFmpeg's names for the colour tags. None stands for a missing or reserved value."""

    matrix: str | None = None
    primaries: str | None = None
    transfer: str | None = None
    full_range: bool = False


class HdrMetadata(Struct, frozen=True, kw_only=True):
    """HDR10's static metadata."""

    chromaticities: tuple[float, ...] = ()  # x and y of green, blue, red and white.
    display_max: float = 0
    display_min: float = 0
    content_max: int = 0
    content_average: int = 0


class DisplayFormat(Struct, frozen=True):
    """How frames are displayed from `start` until the next change."""

    start: float
    shape: Shape
    rotation: int = 0
    mirrored: bool = False


class Spatial(Struct, frozen=True, kw_only=True):
    """The stereo layout and the spherical projection, by ffprobe's names."""

    stereo: str | None = None
    inverted: bool = False  # The right eye comes first.
    projection: str | None = None
    pose: tuple[float, float, float] = (0, 0, 0)  # Yaw, pitch and roll, in degrees.
    bounds: tuple[float, ...] = (0, 0, 0, 0)  # Fractions cropped: top, bottom, left, right.
    padding: int = 0  # Pixels around each face of a cubemap.


class Chapter(Struct, frozen=True):
    start: float
    end: float
    title: str


class Track(Struct, frozen=True, kw_only=True):
    index: int
    codec: str
    profile: str = ""
    language: str | None = None
    program: int = 0  # A broadcast may carry several, each on its own clock.
    default: bool = False
    decodable: bool = True
    encrypted: bool = False
    bit_rate: int = 0
    stated_packets: int = 0
    stated_seconds: float | None = None
    start: float | None = None


class VideoTrack(Track, frozen=True, kw_only=True):
    shape: Shape
    other_shapes: tuple[Shape, ...] = ()  # Its other shapes in mid-stream, none of them larger.
    crop: Size = Size(0, 0)  # The container's total horizontal and vertical crop.
    region: Region | None = None  # The part of the displayed picture that the job's `crop` keeps.
    pixel_format: str = "yuv420p"
    colour: Colour = Colour()
    hdr_metadata: HdrMetadata = HdrMetadata()
    dolby_profile: int | None = None
    rotation: int = 0  # Clockwise degrees, applied after mirroring.
    mirrored: bool = False
    oriented_by_frames: bool = False  # The rotation is in the bitstream, not the container.
    display_formats: tuple[DisplayFormat, ...] = ()  # Only if aspect ratio or orientation changes.
    # "flagged": follow each frame's interlaced flag. Otherwise the field order.
    interlacing: Literal["flagged", "tff", "bff"] | None = None
    telecined: bool = False  # 3:2 pulldown is encoded in the frames.
    captions: bool = False  # Frames carry CEA-608 data.
    spatial: Spatial = Spatial()
    alpha: bool = False
    is_still: bool = False  # Cover art or thumbnails.
    reorder_depth: int = 0
    stated_rates: tuple[Ratio, ...] = ()  # The average first. Any of them may be nonsense.

    @property
    def hdr(self) -> Hdr | None:
        if self.colour.transfer == "smpte2084":
            return "pq"
        return "hlg" if self.colour.transfer == "arib-std-b67" else None


class AudioTrack(Track, frozen=True, kw_only=True):
    channels: int
    sample_rate: int
    layout: str = ""
    partner: int | None = None  # The track that holds its right channel.
    secondary: bool = False  # A commentary or a description.


class SubtitleTrack(Track, frozen=True, kw_only=True):
    title: str | None = None
    forced: bool = False


class Header(Struct, frozen=True, kw_only=True):
    """The metadata that ffprobe reports for a file."""

    container: str
    brand: str = ""
    confidence: int = 100
    start: float = 0
    seconds: float | None = None
    videos: tuple[VideoTrack, ...] = ()
    audios: tuple[AudioTrack, ...] = ()
    subtitles: tuple[SubtitleTrack, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    tracks: int = 0
    private_tags: bool = False


class TimeRange(Struct, frozen=True):
    start: float
    end: float


class FrameTiming(Struct, frozen=True, kw_only=True):
    """A video's measured frame timing."""

    rate: Ratio  # The source's if `constant`, else the constant rate chosen for it.
    constant: bool = True
    average: float = 0  # The source's frames per second, where that differs from `rate`.
    frames: int = 0  # Or 0, if they were neither counted nor listed.
    last_frame: float
    first_keyframe: float
    keyframe_gap: float = 0
    timed: bool = True  # Every packet has a presentation time.
    hidden_frames: bool = False  # An edit list leaves some out, or no keyframe comes first.


class FramePair(Struct, frozen=True):
    """The result of comparing the fields of a frame and the next."""

    kind: FieldOrder | Literal["progressive"] | None
    repeated: Literal["top", "bottom"] | None
    moves: bool


class DuplicateRun(Struct, frozen=True):
    """Frames whose timestamps all lie in `stored`, and the times that they are given instead."""

    stored: TimeRange
    frames: int
    start: float = 0
    step: float = 0


class Retiming(Struct, frozen=True, kw_only=True):
    """Repairs to a track's timestamps. Its span and its frame rate are those after them."""

    by_count: bool = False  # The timestamps are ignored, and each frame follows the one before.
    rate: Ratio = Ratio()  # The frame rate used with `by_count`.
    assumed_rate: bool = False  # Nothing in the file states a usable frame rate.
    short_delays: bool = False  # Delays of 10 ms last 100 ms, as in a browser.
    shifts: tuple[float, ...] = ()  # Added to the timestamps after each reset of the clock.
    duplicate_runs: tuple[DuplicateRun, ...] = ()
    coarse_step: float = 0  # Seconds between other frames with duplicate timestamps (coarse clock).


class VideoStream(Struct, frozen=True):
    track: VideoTrack
    span: TimeRange
    timing: FrameTiming
    retiming: Retiming = Retiming()

    @property
    def stored_rate(self) -> Fraction:
        """The frame rate before inverse telecine."""
        return self.timing.rate.exact * (Fraction(5, 4) if self.track.telecined else 1)


class AudioStream(Struct, frozen=True):
    track: AudioTrack
    span: TimeRange
    retiming: Retiming = Retiming()


class ProbedSource(Struct, frozen=True, kw_only=True):
    """The selected tracks of an input, with their measured timing."""

    container: str
    bytes: int = 0
    video: VideoStream | None = None
    audios: tuple[AudioStream, ...] = ()  # The main one, then one for each other language.
    mixed: bool = False  # The audio streams are instead those to be mixed into one.
    subtitles: tuple[SubtitleTrack, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    scanned: bool = True  # Every packet was seen, not just a sample.
    discontinuities: bool = False  # In its timestamps.
    late_tracks: bool = False  # A track starts beyond FFmpeg's default probe size.
    demuxer_options: tuple[str, ...] = ()  # For reading past a declared length that is too short.
    has_outliers: bool = False  # Some packets are timed far outside the file's length.
    private_tags: bool = False
    warnings: tuple[str, ...] = ()
    known_span: TimeRange | None = None  # Stands in for the tracks of an earlier release's plan.

    @property
    def is_image(self) -> bool:
        return self.container == IMAGE_CONTAINER

    @property
    def retimed(self) -> bool:
        """Timestamp repairs count from the first frame, so a retimed source allows no seeking."""
        return any(part.retiming != Retiming() for part in (self.video, *self.audios) if part)

    @property
    def span(self) -> TimeRange:
        if self.known_span:
            return self.known_span
        main = self.audios if self.mixed else self.audios[:1]
        spans = [part.span for part in (self.video, *main) if part]
        return TimeRange(min(span.start for span in spans), max(span.end for span in spans))

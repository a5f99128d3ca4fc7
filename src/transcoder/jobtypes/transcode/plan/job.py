"""What every step of a job shares, and the two ways in which a plan falls back."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from transcoder.media.codecs.video import Speed
from transcoder.media.streams import Chapter, ProbedSource, Shape, Spatial, TimeRange
from transcoder.media.timeline import Timeline
from transcoder.plugin import StoredFile


class Fallback(Struct, frozen=True, kw_only=True):
    """What decoding found and the probe missed. Fields are never reset, so replans end."""

    scan_all: bool = False  # Probe every packet, and not samples.
    unchunked: bool = False  # Decode from the start, with no seek.
    new_shapes: tuple[Shape, ...] = ()  # Sizes and SARs that appeared in mid-stream.
    captions: bool = False
    frame_packing: Spatial | None = None  # ffprobe does not report a 3D layout that is in SEI.
    scan_display: bool = False  # The orientation changes where the probe did not look.
    strip_orientation: bool = False  # FFmpeg 5.1 rebuilds its filters when a frame states one.
    rate_doublings: int = 0  # The planned frame rate dropped too many frames.
    video_span: TimeRange | None = None  # As the decoder found it.
    video_frames: int = 0  # Set if they must be spaced evenly, as their timestamps are unusable.
    audio_ends: dict[int, float] = {}  # By the audio's number, as the decoder found it.
    audio_timed_by_samples: tuple[int, ...] = ()  # The audio tracks whose timestamps are unusable.


class Replan(Exception):
    """The probe was wrong, so every output is planned again. It costs the job no retry."""

    def __init__(self, fallback: Fallback, **found: Any) -> None:
        super().__init__(", ".join(found))
        self.fallback = replace(fallback, **found)


class OutputFallback(Struct, frozen=True, kw_only=True):
    """What earlier tries at one output showed."""

    no_copy: bool = False
    bit_rate_factors: tuple[float, ...] = ()  # One for each try that was over `maxBytes`.


class RedoOutput(Exception):
    """One output is planned again, and the others are left as they are. It costs no retry."""

    def __init__(self, fallback: OutputFallback) -> None:
        super().__init__(repr(fallback))
        self.fallback = fallback


class JobPlan(Struct, frozen=True, kw_only=True):
    source: ProbedSource
    timeline: Timeline
    remuxed: StoredFile | None = None  # A repaired copy of the input, which `source` describes.
    speed: Speed = "balanced"
    watermarked: bool = False
    loudness: float | None = None
    gains: dict[int, float] = {}  # In dB, by the number of the audio stream in `source`.
    chapters: tuple[Chapter, ...] = ()  # On the output's clock.
    kinds: dict[str, str] = {}  # Of the outputs that are made, by name, in the order asked for.
    hardware: dict[str, str] = {}  # The hardware encoder of each codec that has one.
    chunk_seconds: float = 0
    needs: tuple[str, ...] = ()  # The capabilities that a worker must have for any step.
    fallback: Fallback = Fallback()
    warnings: tuple[str, ...] = ()

    @property
    def keeps_start(self) -> bool:
        """Whether no trim has removed the start of the source."""
        return not self.timeline.trimmed or self.timeline.origin <= self.source.span.start + 0.05

    @property
    def keeps_end(self) -> bool:
        end = self.timeline.origin + self.timeline.seconds
        return not self.timeline.trimmed or end >= self.source.span.end - 0.001

    def names_of(self, kind: str) -> list[str]:
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

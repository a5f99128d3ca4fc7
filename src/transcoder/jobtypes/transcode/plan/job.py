"""What every step of a job shares, and the two ways in which a plan falls back."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.media.codecs.video import Speed
from transcoder.media.streams import Chapter, ProbedSource, Shape, Spatial, TimeRange
from transcoder.media.text import webvtt
from transcoder.media.text.webvtt import Cue
from transcoder.media.timeline import Timeline
from transcoder.plugin import Input, StoredFile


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
    input: int = 0  # The number of the input that all this is about. 0 is the job's own.
    others: dict[int, "Fallback"] = {}  # Those of the other inputs, by their number.

    def of_input(self, number: int) -> "Fallback":
        return self.others.get(number, Fallback(input=number)) if number else self

    def updated(self, found: "Fallback") -> "Fallback":
        return replace(self, others=self.others | {found.input: found}) if found.input else found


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


class InputPlan(Struct, frozen=True, kw_only=True):
    source: ProbedSource
    remuxed: StoredFile | None = None  # A repaired copy, which `source` describes.
    input: Input | None = None  # None for the job's own.
    field: str = ""  # Where the request first names it.


class ClipPlan(Struct, frozen=True, kw_only=True):
    input: int  # The number of its input.
    timeline: Timeline  # What it would have as a job of its own, at its own frame rate.
    first: int  # Its first frame on the job's timeline.
    count: int
    # For each audio stream of the output, the input's streams that are mixed into it.
    audios: tuple[tuple[int, ...], ...] = ()

    @property
    def frames(self) -> range:
        return range(self.first, self.first + self.count)


class ClipRange(Struct, frozen=True):
    """A clip of the request in seconds: its range in its input, and its start in the output."""

    start: float
    end: float
    at: float


class JobPlan(Struct, frozen=True, kw_only=True):
    """With `clips`, `source` only describes the output: the video of the job's own input, and the
    audio streams that the clips make together. Whatever decodes must then go through `of_clip`."""

    source: ProbedSource
    timeline: Timeline
    clips: tuple[ClipPlan, ...] = ()  # Empty for one range of one input, with no tracks to mix.
    inputs: tuple[InputPlan, ...] = ()  # With `clips`. The job's own is first.
    clip_ranges: tuple[ClipRange, ...] = ()  # For the result, if the request has `clips`.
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
        """Whether no trim has removed the first frame of the source."""
        start = (self.source.video or self.source).span.start
        return not self.timeline.trimmed or self.timeline.origin <= start + 0.001

    @property
    def keeps_end(self) -> bool:
        end = self.timeline.origin + self.timeline.seconds
        return not self.timeline.trimmed or end >= self.source.span.end - 0.001

    def of_clip(self, number: int) -> "JobPlan":
        """The plan of that clip as a job of its own, on a clock that starts with the clip."""
        clip = self.clips[number]
        return replace(
            self,
            source=self.inputs[clip.input].source,
            remuxed=self.inputs[clip.input].remuxed,
            timeline=clip.timeline,
            fallback=self.fallback.of_input(clip.input),
            clips=(),
            inputs=(),
            gains={},
        )

    @contextmanager
    def naming_clip(self, number: int) -> Iterator[None]:
        """If the block fails the job because of another input, says which."""
        try:
            yield
        except JobFailed as error:
            if field := self.inputs[self.clips[number].input].field:
                raise JobFailed(error.code, f"`{field}`: {error.reason}") from None
            raise

    def on_timeline(self, cues: Iterable[Cue], input: int = 0, offset: float = 0) -> list[Cue]:
        """Moves cues from an input's clock, less `offset`, to wherever the timeline shows them."""
        if not self.clips:
            return list(webvtt.within(cues, self.timeline.origin - offset, self.timeline.seconds))
        cues, grid, moved = list(cues), self.timeline.grid, list[Cue]()
        for clip in (each for each in self.clips if each.input == input):
            start, seconds = float(grid.time(clip.first)), float(grid.time(clip.count))
            moved += (
                dataclasses.replace(cue, start=start + cue.start, end=start + cue.end)
                for cue in webvtt.within(cues, clip.timeline.origin - offset, seconds)
            )
        return moved

    def names_of(self, kind: str) -> list[str]:
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

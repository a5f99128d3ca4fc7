"""The renditions that an output needs encoded. Outputs that need the same one share it."""

import math
from fractions import Fraction

from msgspec import Struct

from transcoder.media.codecs.audio import AAC_FRAME, AudioEncoding
from transcoder.media.codecs.video import VideoEncoding
from transcoder.media.geometry import Scaling
from transcoder.media.streams import Size
from transcoder.media.timeline import FrameGrid
from transcoder.plugin import Track

DECODE_COST = 1.5e-9  # For each pixel, in seconds of one core.


class SegmentLayout(Struct, frozen=True, kw_only=True):
    """Where a rendition is cut into segments, and its entry in the segment index."""

    grid: FrameGrid
    segment_frames: int
    track: Track

    @property
    def count(self) -> int:
        """A final segment under a quarter of the target duration is merged into the previous one,
        since its keyframe would inflate BANDWIDTH."""
        return max(1, math.ceil(self.grid.frames / self.segment_frames - 0.25))

    def frame(self, segment: int) -> int:
        """The frame at which a segment starts, or for one past the last, the end."""
        return segment * self.segment_frames if segment < self.count else self.grid.frames

    def segments(self, frames: range) -> range:
        """Those that these frames fill."""
        is_last = frames.stop == self.grid.frames
        stop = self.count if is_last else frames.stop // self.segment_frames
        return range(frames.start // self.segment_frames, stop)

    def time(self, segment: int) -> Fraction:
        return self.grid.time(self.frame(segment))

    def aac_frame(self, segment: int, sample_rate: int, seconds: float) -> int:
        """The AAC frame at which a segment starts, in audio that lasts `seconds`."""
        if segment < self.count:
            return round(self.time(segment) * sample_rate / AAC_FRAME)
        return math.ceil(seconds * sample_rate / AAC_FRAME)


class Rendition(Struct, frozen=True, kw_only=True):
    id: str = ""  # Set by the planner, and the same for equal renditions.
    segmenting: SegmentLayout | None = None


class VideoRendition(Rendition, frozen=True, kw_only=True):
    size: Size
    grid: FrameGrid
    encoding: VideoEncoding
    fit: Scaling = "contain"
    subtitles: str | None = None  # The output, or the entry of one, that is drawn into it.


class AudioRendition(Rendition, frozen=True, kw_only=True):
    encoding: AudioEncoding


class Thumbnails(Rendition, frozen=True, kw_only=True):
    """Raw RGB frames, from the same decode as the video renditions."""

    size: Size
    every: int  # Frames of the timeline's grid from one thumbnail to the next.

    def count(self, frames: range) -> int:
        return math.ceil(frames.stop / self.every) - math.ceil(frames.start / self.every)


class OutputPlan(Struct, frozen=True, kw_only=True):
    """What one output needs before it can be packaged."""

    video: tuple[VideoRendition, ...] = ()
    audio: tuple[AudioRendition, ...] = ()
    thumbnails: tuple[Thumbnails, ...] = ()
    # These describe tracks that packaging copies from the source.
    copied_video: VideoRendition | None = None
    copied_audio: AudioEncoding | None = None
    decodes_video: bool = False  # Packaging reads frames of the source itself.
    after: tuple[str, ...] = ()  # The kinds of output that are packaged before it.
    steps_key: str | None = None  # Of its own steps, which packaging waits for.
    is_text: bool = False  # It is packaged as early as it can be.
    cost: float = 0  # Of packaging, in seconds of one core.
    # Both name source content such as `subtitles` or `chapters`. `omits` maps each to a warning,
    # which is shown unless another output `extracts` it.
    extracts: tuple[str, ...] = ()
    omits: dict[str, str] = {}
    warnings: tuple[str, ...] = ()

    @property
    def renditions(self) -> tuple[Rendition, ...]:
        return (*self.video, *self.audio, *self.thumbnails)

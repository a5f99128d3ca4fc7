"""The output's timeline: a constant-rate grid of frames, aligned with the source's frames."""

import math
from fractions import Fraction

from msgspec import Struct

from transcoder.domain.errors import JobFailed
from transcoder.media.streams import ProbedSource, Ratio, VideoStream

MAX_FRAME_RATE = 60
# A decoder may lose the end of a track. Up to this much is padded; more counts as damage.
MAX_PAD_SECONDS = 1

PRIMING_SECONDS = 0.05  # Audio that leads the video by less is encoder priming.
_HOLD_SECONDS = 0.5  # If the audio outlasts the video by more, the last frame is held.
_AUDIO_ONLY_RATE = Fraction(1000)
_TOLERANCE_SECONDS = 0.001


class FrameGrid(Struct, frozen=True):
    """Frame `n` is shown from `n / rate`."""

    rate: Ratio
    frames: int

    def index(self, time: Fraction) -> int:
        """The first frame at or after `time`."""
        return min(math.ceil(time * self.rate.exact), self.frames)

    def time(self, frame: int) -> Fraction:
        return frame / self.rate.exact

    @property
    def seconds(self) -> float:
        return float(self.time(self.frames))

    def capped(self, cap: float) -> "FrameGrid":
        rate = capped_rate(self.rate.exact, cap)
        return FrameGrid(Ratio.of(rate), math.ceil(self.time(self.frames) * rate))


class Timeline(Struct, frozen=True, kw_only=True):
    origin: float  # The source's time at which the output starts.
    grid: FrameGrid
    seconds: float
    trimmed: bool = False


def capped_rate(rate: Fraction, cap: float) -> Fraction:
    """Prefers an integer divisor of `rate`, which drops frames evenly and so avoids judder."""
    if rate <= cap:
        return rate
    divided = rate / math.ceil(rate / cap - 1e-3)
    return divided if 0.75 * cap <= divided <= cap else Fraction(cap).limit_denominator(1001)


def make_timeline(
    source: ProbedSource, start: float = 0, end: float | None = None, name: str = "The trim"
) -> Timeline:
    """`start` and `end` trim it, in seconds from where a player starts the source."""
    video, span = source.video, source.span
    if span.end <= span.start:
        raise JobFailed("unsupported_media", "The file holds no video or audio.")
    rate, zero = _rate_and_origin(source, start, end) if video else (_AUDIO_ONLY_RATE, span.start)
    length = span.end - zero
    frames = _frame_count(video, zero, span.end, rate) if video else math.ceil(length * rate)
    first = math.ceil((start - _TOLERANCE_SECONDS / 2) * rate) if start else 0
    if first >= frames:
        raise JobFailed(
            "trim_out_of_range",
            f"{name} starts at {start:g} s, but the file ends at {length:.2f} s.",
        )
    if end is not None and end > length + max(_HOLD_SECONDS, float(1 / rate)):
        raise JobFailed(
            "trim_out_of_range", f"{name} ends at {end:g} s, but the file ends at {length:.2f} s."
        )
    if end is not None and end < length:
        frames = min(frames, max(first + 1, math.ceil((end - _TOLERANCE_SECONDS / 2) * rate)))
        length = float(frames / rate)
    grid, skipped = FrameGrid(Ratio.of(rate), frames - first), float(first / rate)
    return Timeline(
        origin=zero + skipped,
        grid=grid,
        seconds=max(grid.seconds, length - skipped if source.audios else 0),
        trimmed=bool(start) or end is not None,
    )


def _rate_and_origin(
    source: ProbedSource, start: float, end: float | None
) -> tuple[Fraction, float]:
    """The rate, and a time 0 that puts the source's frames on the grid."""
    video = source.video
    assert video is not None
    rate = capped_rate(video.timing.rate.exact, MAX_FRAME_RATE)
    lead = video.span.start - source.span.start
    lead = lead if lead > PRIMING_SECONDS else 0
    cuts = (lead, start, end or 0)
    if rate < 10 and any(abs(math.remainder(cut, 1 / rate)) > PRIMING_SECONDS for cut in cuts):
        rate *= math.ceil(20 / rate)  # The source's frames are too far apart for an exact trim.
    return rate, video.span.start - float(round(lead * rate) / rate)


def _frame_count(video: VideoStream, zero: float, source_end: float, rate: Fraction) -> int:
    end = source_end if source_end > video.span.end + _HOLD_SECONDS else video.span.end
    last = (video.timing.last_frame - zero) * rate
    last_index = math.floor(last + 0.1) if video.timing.rate.exact > rate else round(last)
    return max(round((end - zero) * rate), last_index + 1)

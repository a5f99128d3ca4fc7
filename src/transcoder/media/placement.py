"""Places decoded audio on the output's clock, with the same result wherever decoding began.

Counting samples from the first frame after a seek would not do: timestamps are rounded (to 1 ms in
Matroska), jitter and drift, so two decodes would disagree, and their join would click. Instead, the
audio is pinned to the clock at anchors, which are `ANCHOR_SECONDS` apart and at each end of a gap
or an overlap. An anchor is the mean of the timestamps around it, so every decode that covers it
finds the same one. Between anchors the audio is resampled to fit. With regular timestamps it fits
as it is.

Times and lengths are in samples, at the track's rate.
"""

import math
import statistics
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from transcoder.media.streams import TimeRange
from transcoder.media.verify.accounting import RESAMPLER_TOLERANCE, AudioDecodeStats, AudioFrame

ANCHOR_SECONDS = 2
_MEAN_SECONDS = 1  # An anchor averages the timestamps this far to each side.
_MARGIN_SECONDS = 2  # Covers that, and the decoder's pre-roll.
_JUMP_FRAMES = 4  # A jump that fewer frames keep to is jitter, or a damaged timestamp.
_ROUNDING_SECONDS = 0.001
_MAX_STRETCH = 0.02  # A larger difference is cut or filled, so as not to change the pitch.


@dataclass(frozen=True)
class Placement:
    """Decoded samples, and the output's samples that they become."""

    decoded: range
    output: range

    @property
    def is_stretched(self) -> bool:
        return len(self.decoded) != len(self.output)


def needed_range(start: float, end: float) -> TimeRange:
    """The seconds that must be decoded to place those from `start` to `end`."""
    return TimeRange(
        math.floor(start / ANCHOR_SECONDS) * ANCHOR_SECONDS - _MARGIN_SECONDS,
        math.ceil(end / ANCHOR_SECONDS) * ANCHOR_SECONDS + _MARGIN_SECONDS,
    )


def place(frames: Sequence[AudioFrame], rate: int, track_start: int) -> list[Placement]:
    """In decoding order. Their outputs overlap where the timestamps go backwards."""
    positions = [0, *accumulate(frame.samples for frame in frames)]
    offsets = [frame.time - position for frame, position in zip(frames, positions, strict=False)]
    placements: list[Placement] = []
    for first, stop in pairwise([0, *_jumps(offsets, rate), len(frames)] if frames else []):
        run = _Run(positions[first : stop + 1], offsets[first:stop], rate, track_start)
        for (start, start_time), (end, end_time) in pairwise(run.anchors()):
            length = end_time - start_time
            if abs(length - (end - start)) > _MAX_STRETCH * (end - start):
                length = end - start
            placements.append(Placement(range(start, end), range(start_time, start_time + length)))
    return placements


def _jumps(offsets: Sequence[int], rate: int) -> Iterator[int]:
    """The frames that follow a gap or an overlap."""
    tolerance = RESAMPLER_TOLERANCE * rate
    for at in range(1, len(offsets)):
        if abs(offsets[at] - offsets[at - 1]) > tolerance:
            before, after = offsets[max(0, at - _JUMP_FRAMES) : at], offsets[at : at + _JUMP_FRAMES]
            if max(min(after) - max(before), min(before) - max(after)) > tolerance:
                yield at


@dataclass(frozen=True)
class _Run:
    """Frames with no gap or overlap between them."""

    positions: Sequence[int]  # Of each frame among the decoded samples, and then of their end.
    offsets: Sequence[int]  # Each frame's timestamp, less its position.
    rate: int
    track_start: int

    def anchors(self) -> Iterator[tuple[int, int]]:
        """Pairs of a position and its time."""
        first, last = self.positions[0], self.positions[-1]
        start, end = first + self._offset(first), last + self._offset(last)
        step, previous, near = ANCHOR_SECONDS * self.rate, first, 0
        yield first, start
        for time in range(math.ceil(start / step) * step, end, step):
            near = self._frame_at(time, near)
            offset = self._offset(self.positions[near])
            if previous < time - offset < last:
                previous = time - offset
                yield previous, time
        yield last, end

    def _frame_at(self, time: int, earliest: int) -> int:
        """The first frame that ends after `time`, passing over any with a damaged timestamp."""
        for at in range(earliest, len(self.offsets)):
            start, end = (self.positions[n] + self.offsets[at] for n in (at, at + 1))
            if start - _MEAN_SECONDS * self.rate < time < end:
                return at
        return len(self.offsets) - 1

    def _offset(self, position: int) -> int:
        """The offset from a position to its time, by the frames around it."""
        reach = _MEAN_SECONDS * self.rate
        first = min(bisect_left(self.positions, position - reach), len(self.offsets) - 1)
        stop = bisect_left(self.positions, position + reach, hi=len(self.offsets))
        near = self.offsets[first:stop]
        median, limit = statistics.median_low(near), 2 * RESAMPLER_TOLERANCE * self.rate
        near = [offset for offset in near if abs(offset - median) <= limit]
        mean = (2 * sum(near) + len(near)) // (2 * len(near))
        if min(near) == max(near):
            return mean
        # Frames of one size, counted from the start of the track, show what was rounded away.
        size = self.positions[first + 1] - self.positions[first]
        error = round(math.remainder(self.positions[first] + mean - self.track_start, size))
        return mean - error if abs(error) <= _ROUNDING_SECONDS * self.rate else mean


def without_overlaps(placements: Sequence[Placement], valid: TimeRange) -> list[Placement]:
    """Drops what lies outside `valid` or under earlier audio, and joins what is continuous."""
    kept: list[Placement] = []
    for each in placements:
        if not valid.start <= each.output.start <= valid.end:
            continue
        if kept and (overlap := kept[-1].output.stop - each.output.start) > 0:
            dropped = overlap * len(each.decoded) // len(each.output)
            each = Placement(each.decoded[dropped:], each.output[overlap:])
        if not (each.decoded and each.output):
            continue
        if kept and _is_continuous(kept[-1], each):
            before = kept.pop()
            each = replace(
                each,
                decoded=range(before.decoded.start, each.decoded.stop),
                output=range(before.output.start, each.output.stop),
            )
        kept.append(each)
    return kept


def _is_continuous(before: Placement, after: Placement) -> bool:
    adjacent = (before.decoded.stop, before.output.stop) == (
        after.decoded.start,
        after.output.start,
    )
    return adjacent and not (before.is_stretched or after.is_stretched)


def stats(
    placements: Sequence[Placement],
    rate: int,
    valid: TimeRange,
    track: TimeRange,
    counted: TimeRange,
) -> AudioDecodeStats:
    """What became of the audio in `counted`, so that the stats of adjacent ranges add up.

    An end of `counted` is infinite if no other range lies beyond it. `track` is the track's span,
    which shows a gap that reaches past the decoded audio.
    """

    def within(start: float, end: float) -> float:
        return max(0, min(end, counted.end) - max(start, counted.start)) / rate

    found, reached = AudioDecodeStats(), None
    for each in placements:
        start, end = each.output.start, each.output.stop
        if not valid.start <= start <= valid.end:
            if counted.start <= (reached or 0) < counted.end:
                found.outliers += len(each.output) / rate
                found.read += len(each.output) / rate
            continue
        if reached is None:
            found.gaps += within(max(track.start, 0), start)
        else:
            found.gaps += within(max(reached, 0), start)
            if counted.start <= reached < counted.end:
                found.overlapping += max(0, min(reached, end) - start) / rate
        found.read += within(start, end)
        found.before += within(start, min(end, 0))
        if within(start, end):
            found.first = max(start, 0) / rate if found.first is None else found.first
            found.end = max(found.end, min(end, counted.end) / rate)
        reached = end if reached is None else max(reached, end)
    if counted.end < math.inf:
        found.gaps += within(max(track.start if reached is None else reached, 0), track.end)
    return found

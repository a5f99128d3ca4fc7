"""Which segments a viewer needs, and when: the order in which they are encoded on demand.

A segment is due when the viewer would reach it by playing on from their last seek. A player that
fills its buffer, or a downloader, thus gets one second of video each second ahead of other work,
and whatever it asks for beyond that shares the processor with the rest.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from uuid import UUID

from msgspec import Struct

WAITING_SECONDS = 1  # A viewer whose segment is due within this time counts as waiting.
_PREFETCH_SECONDS = 8  # Of video, encoded after the last segment that was requested.
_MAX_LEAD_SECONDS = 60  # No segment is due later than this.
_MAX_OVERDUE_SECONDS = 10  # A retry is due at most this long ago, or it would stay first for ever.
_MAX_DEMANDS = 8  # For one viewer's open requests, earliest first.
# A token bucket of the time that seeks wait: its capacity, and what it gains each second.
_SEEK_BURST_SECONDS, _SEEK_SHARE = 20, 0.5


class TrackSegment(Struct, frozen=True, order=True):
    """A planned segment of a track that can be encoded on demand."""

    track_id: int
    number: int
    segment_count: int  # Of the track.
    seconds: float  # Their usual duration.
    kind: str

    @property
    def start(self) -> float:
        return self.number * self.seconds

    def following(self, count: int) -> "list[TrackSegment]":
        numbers = range(self.number + 1, min(self.number + 1 + count, self.segment_count))
        return [
            TrackSegment(self.track_id, n, self.segment_count, self.seconds, self.kind)
            for n in numbers
        ]


class Demand(Struct, frozen=True, kw_only=True):
    """A missing segment that some viewer needs, and that no task is making."""

    job_id: UUID
    track_id: int
    kind: str
    number: int
    stage: int
    key: str
    due_in: float  # Seconds. Negative if the viewer is already waiting.


@dataclass
class Viewer:
    """One player's requests for one kind of track. Times are seconds on any steady clock."""

    _due: dict[TrackSegment, float] = field(default_factory=dict)
    _open: Counter[TrackSegment] = field(default_factory=Counter)
    _last: TrackSegment | None = None
    _last_due: float = -math.inf
    _has_left: bool = False
    _seek: tuple[TrackSegment, float] | None = None  # Being waited for, and since when.
    _seek_budget: float = _SEEK_BURST_SECONDS
    _refilled_at: float = -math.inf

    @property
    def open_requests(self) -> int:
        return self._open.total()

    def start_request(self, segment: TrackSegment, now: float) -> None:
        refill = (now - self._refilled_at) * _SEEK_SHARE
        self._seek_budget = min(self._seek_budget + refill, _SEEK_BURST_SECONDS)
        self._refilled_at = now
        distance = segment.number - self._last.number if self._last and not self._has_left else None
        if distance in (0, 1):  # A retry, another rung, or the next segment.
            due = self._last_due + distance * segment.seconds
        # A player that seeks aborts its request, but the new one may arrive first.
        elif self._seek_budget > 0 and self.open_requests <= 1:
            self._charge_seek(now)
            due, self._seek = now, (segment, now)
        else:
            due = self._last_due + segment.seconds
        earliest = now - _MAX_OVERDUE_SECONDS if distance == 0 else now  # A retry keeps its place.
        due = min(max(due, earliest), now + _MAX_LEAD_SECONDS)
        self._last, self._last_due, self._has_left = segment, due, False
        self._open[segment] += 1
        self._due.setdefault(segment, due)

    def end_request(self, segment: TrackSegment, now: float, *, aborted: bool) -> None:
        self._open -= Counter([segment])
        if segment in self._open:
            return
        del self._due[segment]
        if self._seek and self._seek[0] == segment:
            self._charge_seek(now)
        self._has_left |= aborted and segment == self._last

    def deadlines(self) -> dict[TrackSegment, float]:
        """When each is due. The last one that was asked for stays, as a player may ask again."""
        needed = dict(sorted(self._due.items(), key=lambda item: item[1])[:_MAX_DEMANDS])
        if (last := self._last) and not self._has_left and len(self._due) <= _MAX_DEMANDS:
            for segment in (
                last,
                *last.following(math.ceil(_PREFETCH_SECONDS / last.seconds - 0.1)),
            ):
                needed.setdefault(segment, self._last_due + segment.start - last.start)
        return needed

    def _charge_seek(self, now: float) -> None:
        if self._seek:
            self._seek_budget -= now - self._seek[1]
        self._seek = None

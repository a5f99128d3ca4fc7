"""Collects statistics from ffprobe's packet list, in bounded memory."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from transcoder.media.probe.header import number
from transcoder.media.streams import DuplicateRun, TimeRange

ENTRIES = "packet=stream_index,pts_time,dts_time,duration_time,size,pos,flags"
ENTRIES += ":packet_side_data=side_data_type"

JUMP_SECONDS = 10  # The default of FFmpeg's -dts_delta_threshold.
MAX_PAUSE_SECONDS = 900  # The longest gap or duration accepted from a single timestamp.
ANY_TIME = TimeRange(-math.inf, math.inf)
RESET_SECONDS = 0.5
SAME_TIME_SECONDS = 0.002  # A muxer may put frames that share a timestamp one tick apart.
_MAX_KEPT = 30_000
_REORDER_DEPTH = 16  # The most that H.264 and HEVC allow.
_PLAUSIBLE_DURATIONS = (1 / 241, 10)


@dataclass(frozen=True, slots=True)
class Packet:
    stream: int
    pts: float | None
    dts: float | None
    seconds: float
    bytes: int
    position: int | None
    key: bool
    hidden: bool
    encrypted: bool


def listing_options(container: str) -> list[str]:
    """An MP4's header describes its tracks fully, so ffprobe need not decode any frames."""
    return ["-nofind_stream_info"] if container == "mov" else []


def fields_of(line: str) -> dict[str, str]:
    """The values in a line of ffprobe's compact format."""
    return {key: value for key, _, value in (part.partition("=") for part in line.split("|"))}


def read_packet(line: str) -> Packet | None:
    if not line.startswith("packet|"):
        return None
    fields = fields_of(line)
    stream, position = number(fields.get("stream_index")), number(fields.get("pos"))
    if stream is None:
        return None
    flags = fields.get("flags", "")
    return Packet(
        stream=int(stream),
        pts=number(fields.get("pts_time")),
        dts=number(fields.get("dts_time")),
        seconds=max(0, number(fields.get("duration_time")) or 0),
        bytes=int(number(fields.get("size")) or 0),
        position=None if position is None else int(position),
        key="K" in flags,
        hidden="D" in flags,
        encrypted="Encryption info" in line,
    )


@dataclass(slots=True)
class Run:
    """Consecutive packets of a track, with no timestamp discontinuity."""

    start: float
    end: float
    packets: int = 0


@dataclass
class DuplicateFinder:
    """Finds frames that share a timestamp, from times that arrive in decoding order."""

    frames: int = 0  # The total in all runs.
    # Each with the times of the frames before and after it.
    found: list[tuple[float, DuplicateRun, float]] = field(default_factory=list)
    _reorder_heap: list[float] = field(default_factory=list)
    _before: float = -math.inf
    _first: float = -math.inf
    _last: float = -math.inf
    _count: int = 0

    def add(self, time: float) -> None:
        heapq.heappush(self._reorder_heap, time)
        if len(self._reorder_heap) > _REORDER_DEPTH:
            self._add_in_order(heapq.heappop(self._reorder_heap))

    def finish(self) -> None:
        for time in (*sorted(self._reorder_heap), math.inf):
            self._add_in_order(time)
        self._reorder_heap.clear()

    def _add_in_order(self, time: float) -> None:
        if not 0 <= time - self._last < SAME_TIME_SECONDS:
            if self._count > 1:
                self.frames += self._count
            if self._count > 2 and len(self.found) < _MAX_KEPT:
                run = DuplicateRun(TimeRange(self._first, self._last), self._count)
                self.found.append((self._before, run, time))
            self._before, self._first, self._count = self._last, time, 0
        self._last = time
        self._count += 1


@dataclass
class PacketStats:
    """One track's packets."""

    count: int = 0
    bytes: int = 0
    seconds: float = 0  # The sum of their durations.
    plausible_packets: int = 0  # Those whose duration could be a frame's, and the sum of those.
    plausible_seconds: float = 0
    hidden: int = 0
    untimed: int = 0
    has_outliers: int = 0
    discontinuities: int = 0
    resets: int = 0  # The jumps that go backwards.
    encrypted: bool = False
    last: float = -math.inf
    end: float = -math.inf
    pts: list[float] = field(default_factory=list)  # These three hold only the earliest.
    dts: list[float] = field(default_factory=list)
    keyframes: list[float] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    parts: list[Run] = field(default_factory=list)  # Split at each reset.
    duplicates: DuplicateFinder = field(default_factory=DuplicateFinder)
    last_dts: float | None = None
    last_keyframe: float = math.inf
    _previous: float = 0

    def add(self, packet: Packet, window: TimeRange = ANY_TIME) -> None:
        self.encrypted |= packet.encrypted
        time = packet.dts if packet.pts is None else packet.pts
        if packet.hidden:
            self.hidden += 1
            return
        seconds = packet.seconds
        if time is not None:
            if not window.start <= time <= max(window.end, self.end + JUMP_SECONDS):
                self.has_outliers += 1
                return
            if seconds > max(window.end - time, MAX_PAUSE_SECONDS):
                self.has_outliers, seconds = self.has_outliers + 1, 0
            self._extend_runs(time, seconds if seconds <= MAX_PAUSE_SECONDS else 0)
        self.count += 1
        self.bytes += packet.bytes
        self.seconds += seconds
        if _PLAUSIBLE_DURATIONS[0] <= seconds <= _PLAUSIBLE_DURATIONS[1]:
            self.plausible_packets += 1
            self.plausible_seconds += seconds
        self.untimed += packet.pts is None
        if packet.dts is not None:
            if self.last_dts is not None:
                self.discontinuities += (
                    not -RESET_SECONDS < packet.dts - self.last_dts < JUMP_SECONDS
                )
                self.resets += packet.dts - self.last_dts <= -RESET_SECONDS
            self.last_dts = packet.dts
        if time is not None:
            self._extend_parts(time, seconds)
        if packet.pts is not None:
            self.duplicates.add(packet.pts)
        if time is not None and time >= self.last:
            self.last, self.end = time, time + seconds
        if packet.key and time is not None:
            self.last_keyframe = time
        if self.count <= _MAX_KEPT:
            if packet.pts is not None:
                self.pts.append(packet.pts)
            if packet.dts is not None:
                self.dts.append(packet.dts)
            if packet.key and time is not None:
                self.keyframes.append(time)

    def _extend_parts(self, time: float, seconds: float) -> None:
        if len(self.parts) <= min(self.resets, _MAX_KEPT):
            self.parts.append(Run(time, time))
        part = self.parts[-1]
        part.start, part.end = min(part.start, time), max(part.end, time + seconds)

    def _extend_runs(self, time: float, seconds: float) -> None:
        jumped = not self.runs or abs(time - self._previous) > JUMP_SECONDS
        if jumped and len(self.runs) < _MAX_KEPT:
            self.runs.append(Run(time, time))
        run, self._previous = self.runs[-1], time
        run.start, run.end = min(run.start, time), max(run.end, time + seconds)
        run.packets += 1


class Scan:
    """Packet statistics by track. A packet that jumps out of `window` counts as an outlier."""

    def __init__(
        self,
        window: TimeRange = ANY_TIME,
        retime: Callable[[Packet], Packet] = lambda packet: packet,
    ) -> None:
        self.tracks: defaultdict[int, PacketStats] = defaultdict(PacketStats)
        self._window, self._retime = window, retime

    def add(self, line: str) -> None:
        if packet := read_packet(line):
            self.tracks[packet.stream].add(self._retime(packet), self._window)

    @property
    def end(self) -> float:
        return max((stats.end for stats in self.tracks.values()), default=-math.inf)

"""Sums up ffprobe's list of packets as it streams by, in bounded memory."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from transcoder.media.probe.header import number
from transcoder.media.streams import Bunch, TimeRange

ENTRIES = "packet=stream_index,pts_time,dts_time,duration_time,size,pos,flags"
ENTRIES += ":packet_side_data=side_data_type"

LEAP_SECONDS = 10  # Beyond this FFmpeg too takes a step in a broadcast's clock for a reset.
LONGEST_PAUSE_SECONDS = 900  # That one timestamp, with nothing to bear it out, is believed for.
ANY_TIME = TimeRange(-math.inf, math.inf)
SETBACK_SECONDS = 0.5
SAME_TIME_SECONDS = 0.002  # A muxer may put frames that share a timestamp one tick apart.
_KEPT = 30_000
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
    """An MP4's index says it all, so ffprobe need not decode frames to learn about the tracks."""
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
    """Packets of a track that are stored one after another, with no leap in their times."""

    start: float
    end: float
    packets: int = 0


@dataclass
class Bunches:
    """Finds frames that share a timestamp, from times that arrive in decoding order."""

    frames: int = 0  # In all of them.
    # Each with the times of the frames before and after it.
    found: list[tuple[float, Bunch, float]] = field(default_factory=list)
    _waiting: list[float] = field(default_factory=list)
    _before: float = -math.inf
    _first: float = -math.inf
    _last: float = -math.inf
    _count: int = 0

    def add(self, time: float) -> None:
        heapq.heappush(self._waiting, time)
        if len(self._waiting) > _REORDER_DEPTH:
            self._show(heapq.heappop(self._waiting))

    def finish(self) -> None:
        for time in (*sorted(self._waiting), math.inf):
            self._show(time)
        self._waiting.clear()

    def _show(self, time: float) -> None:
        if not 0 <= time - self._last < SAME_TIME_SECONDS:
            if self._count > 1:
                self.frames += self._count
            if self._count > 2 and len(self.found) < _KEPT:
                bunch = Bunch(TimeRange(self._first, self._last), self._count)
                self.found.append((self._before, bunch, time))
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
    jumps: int = 0
    setbacks: int = 0  # The jumps that go backwards.
    encrypted: bool = False
    last: float = -math.inf
    end: float = -math.inf
    pts: list[float] = field(default_factory=list)  # These three hold only the earliest.
    dts: list[float] = field(default_factory=list)
    keyframes: list[float] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    parts: list[Run] = field(default_factory=list)  # Split at each setback.
    bunches: Bunches = field(default_factory=Bunches)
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
            if not window.start <= time <= max(window.end, self.end + LEAP_SECONDS):
                self.has_outliers += 1
                return
            if seconds > max(window.end - time, LONGEST_PAUSE_SECONDS):
                self.has_outliers, seconds = self.has_outliers + 1, 0
            self._extend_runs(time, seconds if seconds <= LONGEST_PAUSE_SECONDS else 0)
        self.count += 1
        self.bytes += packet.bytes
        self.seconds += seconds
        if _PLAUSIBLE_DURATIONS[0] <= seconds <= _PLAUSIBLE_DURATIONS[1]:
            self.plausible_packets += 1
            self.plausible_seconds += seconds
        self.untimed += packet.pts is None
        if packet.dts is not None:
            if self.last_dts is not None:
                self.jumps += not -SETBACK_SECONDS < packet.dts - self.last_dts < LEAP_SECONDS
                self.setbacks += packet.dts - self.last_dts <= -SETBACK_SECONDS
            self.last_dts = packet.dts
        if time is not None:
            self._extend_parts(time, seconds)
        if packet.pts is not None:
            self.bunches.add(packet.pts)
        if time is not None and time >= self.last:
            self.last, self.end = time, time + seconds
        if packet.key and time is not None:
            self.last_keyframe = time
        if self.count <= _KEPT:
            if packet.pts is not None:
                self.pts.append(packet.pts)
            if packet.dts is not None:
                self.dts.append(packet.dts)
            if packet.key and time is not None:
                self.keyframes.append(time)

    def _extend_parts(self, time: float, seconds: float) -> None:
        if len(self.parts) <= min(self.setbacks, _KEPT):
            self.parts.append(Run(time, time))
        part = self.parts[-1]
        part.start, part.end = min(part.start, time), max(part.end, time + seconds)

    def _extend_runs(self, time: float, seconds: float) -> None:
        leapt = not self.runs or abs(time - self._previous) > LEAP_SECONDS
        if leapt and len(self.runs) < _KEPT:
            self.runs.append(Run(time, time))
        run, self._previous = self.runs[-1], time
        run.start, run.end = min(run.start, time), max(run.end, time + seconds)
        run.packets += 1


class Scan:
    """The tallies of all tracks. A packet that leaps out of `window` is taken for damage."""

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

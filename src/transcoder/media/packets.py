"""Sums up ffprobe's list of packets as it streams by, in bounded memory."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from transcoder.media.header import number
from transcoder.media.source import Span

ENTRIES = "packet=stream_index,pts_time,dts_time,duration_time,size,pos,flags"
ENTRIES += ":packet_side_data=side_data_type"

LEAP_SECONDS = 10  # Beyond this FFmpeg too takes a step in a broadcast's clock for a reset.
LONGEST_PAUSE_SECONDS = 900  # That one timestamp, with nothing to bear it out, is believed for.
ANY_TIME = Span(-math.inf, math.inf)
_SETBACK_SECONDS = 0.5
_KEPT = 30_000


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
class Tally:
    """One track's packets."""

    count: int = 0
    bytes: int = 0
    seconds: float = 0  # The sum of their durations.
    hidden: int = 0
    untimed: int = 0
    strays: int = 0
    jumps: int = 0
    setbacks: int = 0  # The jumps that go backwards.
    encrypted: bool = False
    last: float = -math.inf
    end: float = -math.inf
    pts: list[float] = field(default_factory=list)  # These three hold only the earliest.
    dts: list[float] = field(default_factory=list)
    keyframes: list[float] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    last_dts: float | None = None
    last_keyframe: float = math.inf
    _previous: float = 0

    def add(self, packet: Packet, window: Span = ANY_TIME) -> None:
        self.encrypted |= packet.encrypted
        time = packet.dts if packet.pts is None else packet.pts
        if packet.hidden:
            self.hidden += 1
            return
        seconds = packet.seconds
        if time is not None:
            if not window.start <= time <= max(window.end, self.end + LEAP_SECONDS):
                self.strays += 1
                return
            if seconds > max(window.end - time, LONGEST_PAUSE_SECONDS):
                self.strays, seconds = self.strays + 1, 0
            self._extend_runs(time, seconds if seconds <= LONGEST_PAUSE_SECONDS else 0)
        self.count += 1
        self.bytes += packet.bytes
        self.seconds += seconds
        self.untimed += packet.pts is None
        if packet.dts is not None:
            if self.last_dts is not None:
                self.jumps += not -_SETBACK_SECONDS < packet.dts - self.last_dts < LEAP_SECONDS
                self.setbacks += packet.dts - self.last_dts <= -_SETBACK_SECONDS
            self.last_dts = packet.dts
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

    def _extend_runs(self, time: float, seconds: float) -> None:
        leapt = not self.runs or abs(time - self._previous) > LEAP_SECONDS
        if leapt and len(self.runs) < _KEPT:
            self.runs.append(Run(time, time))
        run, self._previous = self.runs[-1], time
        run.start, run.end = min(run.start, time), max(run.end, time + seconds)
        run.packets += 1


class Scan:
    """The tallies of all tracks. A packet that leaps out of `window` is taken for damage."""

    def __init__(self, window: Span = ANY_TIME) -> None:
        self.tracks: defaultdict[int, Tally] = defaultdict(Tally)
        self._window = window

    def add(self, line: str) -> None:
        if packet := read_packet(line):
            self.tracks[packet.stream].add(packet, self._window)

    @property
    def end(self) -> float:
        return max((tally.end for tally in self.tracks.values()), default=-math.inf)

"""Decodes one track of the source, to tell a damaged input from an encoder failure."""

import math
from dataclasses import dataclass, field

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.probe.header import number, read_shape
from transcoder.media.probe.packets import fields_of
from transcoder.media.streams import Shape

_ENTRIES = (
    "packet=flags:frame=best_effort_timestamp_time,width,height,sample_aspect_ratio,"
    "channels,nb_samples,duration_time,pkt_duration_time"
)
_MAX_SHAPES = 16


@dataclass
class Decoded:
    packets: int = 0
    frames: int = 0
    samples: int = 0
    seconds: float = 0  # The sum of the frames' durations.
    end: float = -math.inf
    first: float = math.inf
    last: float = -math.inf
    shapes: set[Shape] = field(default_factory=set)
    layouts: set[str] = field(default_factory=set)
    crashed: bool = False
    had_errors: bool = False

    def add(self, line: str) -> None:
        # Packets before the first keyframe are not expected to decode.
        self.packets += line.startswith("packet|") and bool(self.packets or "flags=K" in line)
        if not line.startswith("frame|"):
            return
        fields = fields_of(line)
        self.frames += 1
        self.samples += int(number(fields.get("nb_samples")) or 0)
        self.layouts.add(fields.get("channels", ""))
        seconds = number(fields.get("duration_time") or fields.get("pkt_duration_time")) or 0
        self.seconds += seconds
        if (time := number(fields.get("best_effort_timestamp_time"))) is not None:
            self.end = max(self.end, time + seconds)
            self.first, self.last = min(self.first, time), max(self.last, time)
        if (shape := read_shape(fields)).size.area and len(self.shapes) < _MAX_SHAPES:
            self.shapes.add(shape)

    @property
    def mostly_lost(self) -> bool:
        # Under half, with room for interlaced video that takes two packets to a frame.
        too_few = self.had_errors and self.frames < 0.45 * self.packets
        return self.crashed or not self.frames or too_few


async def decode(
    reader: MediaInput, track: int, start: float | None, end: float | None, *options: str
) -> Decoded:
    """Decodes with ffprobe, so that a broken FFmpeg cannot make a valid file look damaged."""
    decoded = Decoded()
    interval = "%".join("" if time is None else f"{time:.6f}" for time in (start, end))
    finished = await reader.listing(
        _ENTRIES,
        decoded.add,
        *("-select_streams", str(track), "-skip_loop_filter", "all", *options),
        *(("-read_intervals", interval) if interval != "%" else ()),
    )
    decoded.crashed, decoded.had_errors = finished.status != 0, finished.log.shows_damage
    return decoded

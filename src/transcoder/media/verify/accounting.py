"""Counts what the decoder really read, and how much of it reached the output.

The checks of a finished file compare it with the plan, so they pass when the plan itself is wrong.
These counts come from a filter at the head of the encode's own graph, and cost no second decode.
"""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from transcoder.media.probe.packets import SAME_TIME_SECONDS
from transcoder.media.streams import Spatial, TimeRange
from transcoder.media.verify.checks import require

LOG_TRANSPARENCY = (
    "scale=256:256:flags=area,format=gbrap,alphaextract,negate,bbox=min_val=1,nullsink"
)
RESAMPLER_TOLERANCE = 0.03  # Seconds by which audio may drift before it is cut or filled.

_TIME_BASE = re.compile(r"config in time_base: (\d+)/(\d+)")
_FRAME = re.compile(r"n: *(\d+) pts: *(-?\d+|NOPTS) .* iskey:(\d)")
_ROTATION = re.compile(r"displaymatrix: rotation of (-?\d+)")
_STEREO = re.compile(r"side data - [Ss]tereo.*: type - (?!2D|unspecified)([a-z ]*[a-z])(.*)")
_SAMPLES = re.compile(
    r"n:\d+ pts:(-?\d+|NOPTS) .* channels:(\d+) .* rate:([1-9]\d*) nb_samples:(\d+)"
)


class VideoDecodeStats(Struct, kw_only=True, omit_defaults=True):
    """Decoded frames in a time range of the output. Each counts in one of the first six fields."""

    shown: int = 0
    too_close: int = 0  # Nearer to the frame before than the frame rate can show.
    same_time: int = 0
    out_of_order: int = 0  # Timed earlier than a frame before it.
    outliers: int = 0  # Timed far outside the track's length.
    outside: int = 0  # Just before or after the output, though nothing was trimmed there.
    repeats: int = 0  # Frames of the output that fill gaps between those shown.
    first: float | None = None  # The extreme times of all but the outliers, on the output's clock.
    last: float | None = None
    rotations: set[int] = set()
    captions: bool = False
    frame_packing: Spatial | None = None  # The 3D layout that the frames state.
    transparent: bool = False
    rebuilt: bool = False  # FFmpeg made a new filter graph in mid-stream.
    # With clips, each has statistics of its own here, by its number.
    clips: dict[int, "VideoDecodeStats"] = {}

    @property
    def read(self) -> int:
        return self.shown + self.lost + self.outside

    @property
    def lost(self) -> int:
        return self.too_close + self.same_time + self.out_of_order + self.outliers


class AudioDecodeStats(Struct, kw_only=True, omit_defaults=True):
    """The decoded samples of one track, in seconds."""

    read: float = 0
    overlapping: float = 0  # Dropped for overlapping earlier audio.
    outliers: float = 0
    before: float = 0  # Timed before the output starts.
    after: float = 0  # Timed after it ends, beyond a last frame's padding. Reading stops soon.
    gaps: float = 0  # Filled with silence.
    first: float | None = None
    end: float = 0
    clips: list["ClipDecodeStats"] = []  # With clips, these are in place of all of the above.

    def __add__(self, other: "AudioDecodeStats") -> "AudioDecodeStats":
        """The statistics of two ranges of the output."""
        return AudioDecodeStats(
            read=self.read + other.read,
            overlapping=self.overlapping + other.overlapping,
            outliers=self.outliers + other.outliers,
            before=self.before + other.before,
            after=self.after + other.after,
            gaps=self.gaps + other.gaps,
            first=min(
                (each.first for each in (self, other) if each.first is not None), default=None
            ),
            end=max(self.end, other.end),
            clips=self.clips + other.clips,
        )


class ClipDecodeStats(Struct, array_like=True):
    clip: int
    audio: int  # The number of the audio stream in the clip's input.
    stats: AudioDecodeStats


class AudioFrame(NamedTuple):
    time: int  # In samples.
    samples: int
    rate: int
    channels: int


def log_frames(name: str) -> str:
    """`name` tells the clips in one graph apart."""
    # User data would be logged in hexadecimal, a byte at a time.
    return f"sidedata=delete:type=SEI_UNREGISTERED,showinfo@v{name}=checksum=0"


def read_video(
    report: Path,
    name: str,
    rate: Fraction,
    phase: float,
    valid: TimeRange,
    output: TimeRange,
    chunk: TimeRange,
) -> VideoDecodeStats:
    """Frames fall on a grid of `rate` that passes through `phase`.

    Those outside `valid` are outliers. Of the rest, only those inside `chunk` count, as frames
    on either side are another chunk's. An end of `chunk` is infinite if no trim or chunk follows.
    """
    stats, step = VideoDecodeStats(), float(1 / rate)
    time_base, latest = 0.0, -math.inf
    latest_slot: int | None = None
    rotation: int | None = None
    for line in _lines(report):
        if line.startswith("[showinfo@v") and not line.startswith(f"[showinfo@v{name} @"):
            continue
        if frame := _FRAME.search(line):
            stats.rebuilt |= frame[1] == "0" and latest > -math.inf
            stats.rotations |= set() if rotation is None else {rotation}
            rotation = 0 if frame[3] == "1" else None
            time = latest if frame[2] == "NOPTS" else int(frame[2]) * time_base
            if not valid.start <= time <= valid.end:
                stats.outliers += chunk.start <= latest + step / 2 < chunk.end
                continue
            slot = math.floor((time - phase) / step + 0.500001)  # A tie rounds up, as in `fps`.
            previous, previous_slot = latest, latest_slot
            if time >= latest:
                latest, latest_slot = time, slot
            if not chunk.start <= latest + step / 2 < chunk.end:
                continue
            stats.first = time if stats.first is None else min(stats.first, time)
            stats.last = latest
            if not output.start - step / 2 <= time < output.end - SAME_TIME_SECONDS / 2:
                stats.outside += 1
            elif time < previous:
                stats.out_of_order += 1
            elif slot == previous_slot and time - previous < min(SAME_TIME_SECONDS, step / 4):
                stats.same_time += 1
            elif slot == previous_slot:
                stats.too_close += 1
            else:
                stats.shown += 1
                stats.repeats += 0 if previous_slot is None else slot - previous_slot - 1
        elif turn := _ROTATION.search(line):
            rotation = round(int(turn[1]) / 90) % 4 * 90
        elif stereo := _STEREO.search(line):
            stats.frame_packing = Spatial(stereo=stereo[1], inverted="(inverted)" in stereo[2])
        elif base := _TIME_BASE.search(line):
            time_base = int(base[1]) / max(int(base[2]), 1)
        else:
            stats.captions |= "side data - " in line and "closed captions" in line.lower()
            stats.transparent |= " crop=" in line and " drawbox=" in line
    stats.rotations |= set() if rotation is None else {rotation}
    return stats


def log_samples(name: int | str) -> str:
    return f"ashowinfo@a{name}"


def read_audio_frames(report: Path, name: int | str) -> Iterator[AudioFrame]:
    """The frames that passed `log_samples(name)`. One with no timestamp follows the one before."""
    prefix, end = f"[{log_samples(name)} @", 0
    for line in _lines(report):
        if line.startswith(prefix) and (frame := _SAMPLES.search(line)):
            time = end if frame[1] == "NOPTS" else int(frame[1])
            end = time + int(frame[4])
            yield AudioFrame(time, int(frame[4]), int(frame[3]), int(frame[2]))


def read_audio(report: Path, number: int, valid: TimeRange, seconds: float) -> AudioDecodeStats:
    """Models how `aresample` fills and drops audio, for an output that lasts `seconds`."""
    stats, longest = AudioDecodeStats(), 0.0
    for frame in read_audio_frames(report, number):
        time, length = frame.time / frame.rate, frame.samples / frame.rate
        stats.read, longest = stats.read + length, max(longest, length)
        if not valid.start <= time <= valid.end:
            stats.outliers += length
            continue
        if stats.end == 0 and time < 0:
            stats.before += min(length, -time)
            stats.first, stats.end = 0, max(time + length, 0)
        elif stats.first is None or time - stats.end > RESAMPLER_TOLERANCE:
            stats.gaps += 0 if stats.first is None else max(min(time, seconds) - stats.end, 0)
            stats.first = time if stats.first is None else stats.first
            stats.end = time + length
        elif stats.end - time > RESAMPLER_TOLERANCE:
            stats.overlapping += min(stats.end - time, length)
            stats.end = max(stats.end, time + length)
        else:
            stats.end += length
    stats.after = audio_after(stats.end, seconds, longest)
    return stats


def audio_after(end: float, seconds: float, longest_frame: float) -> float:
    """The audio past an output of `seconds` that is more than its last frame's padding."""
    return max(end - seconds - longest_frame - RESAMPLER_TOLERANCE, 0)


def _lines(report: Path) -> Iterator[str]:
    require(report.exists(), "FFmpeg wrote no report of what it read")
    with report.open(errors="replace") as file:
        yield from file

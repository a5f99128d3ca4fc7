"""Clips whose every frame carries its number and whose sound marks the time, and their readers."""

import array
import math
import re
import subprocess
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from tests.support.clips import ffmpeg, run_ffmpeg, stream

BEEP_EVERY = 2  # Seconds. The first is at 2 s.
H264 = "-c:v libx264 -preset ultrafast -bf 2 -g 25 -pix_fmt yuv420p"
_BITS = 16
_BEEPS = f"volume=0:enable='lt(t,1)+gte(mod(t+0.001,{BEEP_EVERY}),0.1)'"


def numbered(
    path,
    seconds=5,
    rate=25,
    *,
    size="128x72",
    video="null",
    audio="anull",
    options=H264,
    tone=False,
):
    """`video` and `audio` are filters. `audio=None` is silent, and `tone` sounds throughout."""
    bars = f"nullsrc=s={_BITS}x2:r={rate}:d={seconds},format=gray"
    bars += ",geq='30+190*mod(floor(N/pow(2,X)),2)'"
    bars += f",scale={size}:flags=neighbor,setsar=1,format=yuv420p"
    sine = f"sine=f=997:r=48000:d={seconds}:samples_per_frame=480,volume=4"
    run_ffmpeg(
        f"-f lavfi -i {bars}",
        f"-f lavfi -i {sine} -af {'anull' if tone else _BEEPS},{audio}" if audio else "",
        f"-vf {video} -fps_mode passthrough",
        options,
        Path(path),
    )
    return Path(path)


def frame_numbers(path):
    pixels = run_ffmpeg(
        "-i", _input(path), f"-an -vf scale={_BITS}:1:flags=area,format=gray",
        "-fps_mode passthrough -f rawvideo -",
    )  # fmt: skip
    return [
        sum((level > 125) << bit for bit, level in enumerate(pixels[at : at + _BITS]))
        for at in range(0, len(pixels), _BITS)
    ]


def samples(path, rate=8000, channels=1):
    data = run_ffmpeg("-i", _input(path), f"-vn -ac {channels} -ar {rate} -f s16le -")
    return array.array("h", data)


def beeps(path):
    """The time at which each starts."""
    found, last = [], -math.inf
    for at, level in enumerate(samples(path, 4000)):
        if abs(level) > 4000:
            if at - last > 1000:
                found.append(at / 4000)
            last = at
    return found


def sync_errors(path, source_rate, start=0):
    """For each beep, how long after the frame that belongs to it it sounds."""
    numbers, rate = frame_numbers(path), Fraction(stream(_input(path), "video")["r_frame_rate"])
    errors, at = [], 0
    first = max(1, math.ceil(start / BEEP_EVERY))
    for count, time in enumerate(beeps(path), first):
        wanted = round(count * BEEP_EVERY * Fraction(source_rate))
        while numbers[at] < wanted:
            at += 1
        errors.append(time - float(at / rate))
    return errors


def worst_click(path):
    """The largest departure from a pure 997 Hz tone, as a share of its level. Ends are left out."""
    wave = samples(path, 48_000)[9600:-9600]
    turn = 2 * math.cos(2 * math.pi * 997 / 48_000)
    worst = max(abs(a - turn * b + c) for a, b, c in zip(wave, wave[1:], wave[2:], strict=False))
    levels = [max(wave[at : at + 96]) for at in range(0, len(wave) - 96, 96)]
    return max(worst, max(abs(a - b) for a, b in pairwise(levels))) / max(wave)


def colours(path, columns, rows=1, at=0):
    """The mean RGB of the middle of each cell of a grid over one frame, row by row."""
    scale = f"scale=flags=accurate_rnd,format=rgb24,scale={3 * columns}:{3 * rows}:flags=area"
    data = run_ffmpeg(
        f"-ss {at} -i" if at else "-i", Path(path), f"-frames:v 1 -vf {scale} -f rawvideo -"
    )
    middles = (
        3 * ((3 * y + 1) * 3 * columns + 3 * x + 1) for y in range(rows) for x in range(columns)
    )
    return [tuple(data[at : at + 3]) for at in middles]


def loudness(path):
    command = [ffmpeg(), "-nostdin", "-i", path, "-vn", "-af", "ebur128", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"I: +(-?[\d.]+) LUFS", log)[-1])


def _input(path):
    return path if str(path).startswith("http") else Path(path)

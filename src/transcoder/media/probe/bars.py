"""Finds the black bars around a picture, from frames all through the video.

`cropdetect` takes any line darker than a limit for a bar, which cuts into night scenes. Here a
line is a bar only if every part of it is black in every sample, and the bars end in a straight
edge.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from uuid import uuid4

import anyio
from anyio.to_thread import run_sync

from transcoder.concurrency.task_group import gather
from transcoder.media.colour import is_rgb
from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for
from transcoder.media.filters.conversion import orientation_filter
from transcoder.media.probe.seek import can_chunk
from transcoder.media.streams import ProbedSource, Region, Size

_PARTS = 32  # Each line is averaged into this many parts, which removes noise.
_BLACK = 3  # Of 255, in full range.
_RINGING_LINES = 16  # A codec smears an edge over as much as one macroblock.
_RINGING_LEVEL = 24
_MAX_DECODED_PIXELS = 2e9  # 30 s of 1080p. Of a larger video, only keyframes are decoded.
_MAX_DECODED_SECONDS = 600
_SEEKS = 100
_SEEKS_AT_ONCE = 4


async def without_bars(reader: MediaInput, source: ProbedSource, size: Size) -> Region:
    """`size` is that of the upright picture."""
    video, limiter = source.video, anyio.CapacityLimiter(_SEEKS_AT_ONCE)
    assert video is not None
    seconds = video.span.end - video.span.start

    async def sample(skipped: str, time: float | None = None) -> bytes:
        async with limiter:
            return await _brightest(reader, source, size, skipped, time)

    pixels = size.area * seconds * float(video.timing.rate)
    if pixels <= _MAX_DECODED_PIXELS and seconds <= _MAX_DECODED_SECONDS:
        samples = [await sample("noref")]
    elif seconds <= 3 * _SEEKS * video.timing.keyframe_gap or not can_chunk(source):
        samples = [await sample("nokey")]
    else:
        times = (video.span.start + seconds * (n + 0.5) / _SEEKS for n in range(_SEEKS))
        samples = await gather(*(partial(sample, "nokey", time) for time in times))
    brightest = await run_sync(_maximum, [each for each in samples if each])
    lines = [brightest[at : at + _PARTS] for at in range(0, len(brightest), _PARTS)]
    (top, bottom), (left, right) = bars(lines[: size.height]), bars(lines[size.height :])
    return Region(left, top, size.width - left - right, size.height - top - bottom)


def _maximum(samples: Sequence[bytes]) -> bytes:
    return bytes(map(max, zip(*samples, strict=True)))


async def _brightest(
    reader: MediaInput, source: ProbedSource, size: Size, skipped: str, time: float | None
) -> bytes:
    """The highest level of each part of each row, and then of each column. Empty on failure.

    It covers the keyframe at `time`, or else every frame that is not `skipped`.
    """
    assert source.video is not None
    assert reader.runner.directory is not None
    track, path = source.video.track, anyio.Path(reader.runner.directory, f"{uuid4().hex}.pgm")
    levels = "pc" if track.colour.full_range or is_rgb(track) else "tv"
    graph = (
        f"[0:{track.index}]select='not(between(t-prev_selected_t,0,0.09))',"
        f"scale=in_range={levels}:out_range=pc,format=gray,{orientation_filter(track) or 'null'},"
        f"split[a][b];[a]scale={_PARTS}:{size.height}:flags=area[rows];"
        f"[b]scale={size.width}:{_PARTS}:flags=area,transpose[columns];"
        "[rows][columns]vstack,lagfun=decay=1"
    )
    options = ["-noautorotate", "-skip_frame", skipped, "-threads", "1", *reader.pixel_limit]
    if time is not None:
        options += ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", f"{time:.6f}", "-copyts"]
    # Damage is for the steps that encode to judge.
    with suppress(RunFailed, FileNotFoundError):
        await reader.runner.ffmpeg(
            [
                *(*reader.input(*options), "-filter_complex", graph, "-an"),
                *(() if time is None else ("-frames:v", "1")),
                *("-fps_mode", "passthrough", "-update", "1", str(path)),
            ],
            timeout_factor=timeout_factor_for(source.bytes),
        )
        return (await path.read_bytes())[-_PARTS * (size.width + size.height) :]
    return b""


def bars(lines: Sequence[bytes]) -> tuple[int, int]:
    """How many lines to remove at each end."""
    (before, is_straight), (after, is_also_straight) = _bar(lines), _bar(lines[::-1])
    if not (is_straight or is_also_straight) or before + after > len(lines) - _RINGING_LINES:
        return 0, 0
    if is_straight and is_also_straight and before and after:
        return before, after
    # The wider one is a dark part of the picture, or the narrower one has subtitles in it.
    return min(before, after), min(before, after)


def _bar(lines: Sequence[bytes]) -> tuple[int, bool]:
    """The depth of the bar that `lines` start with, and whether it ends in a straight edge."""
    depth = sum(1 for _ in takewhile(lambda line: max(line) <= _BLACK, lines))
    if 0 < depth < len(lines):
        for at in range(depth, min(depth + _RINGING_LINES, len(lines) - 1)):
            if max(lines[at]) > _RINGING_LEVEL:
                break
            if sum(lines[at + 1]) > 4 * sum(lines[at]):
                depth = at + 1
    edge = b"".join(lines[depth : depth + 2])
    lit = sum(level > _BLACK for level in edge)
    return depth, depth > 0 and lit > len(edge) / 3

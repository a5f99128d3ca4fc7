"""Finds interlacing and 3:2 pulldown in the pixels, since the flags are often missing.

FFmpeg's `idet` counts fine horizontal lines as combing, and reports only its verdicts. Here only
pixels that move count, and a frame is compared with the two weaves of it and its successor.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync
from PIL import Image, ImageChops, ImageStat

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import RunFailed
from transcoder.media.streams import Header, VideoTrack

FieldOrder = Literal["tff", "bff"]

_WIDTH = 320  # Combing is vertical detail, so every row is kept and few columns are needed.
_TALLEST = 1088  # No interlaced format has more rows.
_PLACES = (0.5, 0.2, 0.8)  # Shares of the length.
_FEW_FRAMES, _MANY_FRAMES = 6, 31  # One cycle of pulldown, and six.
_NOISE = 10  # Of 255.
_LEAST = 0.01  # The mean over a field, below which there is nothing to judge by.
_REPEATED = 0.5  # Of the other field's change. Compression makes a repeated field differ too.
_MOVED = [255 * (level > _NOISE) for level in range(256)]
_ABOVE_NOISE = [max(level - _NOISE, 0) for level in range(256)]


@dataclass(frozen=True)
class Fields:
    order: FieldOrder
    telecined: bool


@dataclass(frozen=True)
class _Pair:
    """What a frame and its successor show."""

    kind: FieldOrder | Literal["progressive"] | None
    repeated: Literal["top", "bottom"] | None
    moves: bool


async def find_fields(
    reader: MediaInput, header: Header, track: VideoTrack, seekable: bool, scratch: Path
) -> Fields | None:
    """None for progressive video, and where the flags say all that there is to know."""
    rate = float(track.stated_rates[0]) if track.stated_rates else 25
    rows = track.shape.size.height
    if not 16 <= rows <= _TALLEST or track.rotation or rate > 60 or track.pixel_format == "pal8":
        return None
    if (track.interlacing and not _is_ntsc(rate)) or (not track.interlacing and rate > 30.5):
        return None
    seconds = (header.seconds or 0) if seekable else 0
    starts = [share * seconds for share in _PLACES] if seconds > 4 else [0.0]

    async def look(start: float, frames: int) -> list[_Pair]:
        return await _sample(reader, track, start, frames, scratch)

    if not track.interlacing:  # Most video is cleared by a few frames from one place.
        for start in starts:
            kinds = Counter(pair.kind for pair in await look(start, _FEW_FRAMES))
            if kinds["tff"] or kinds["bff"]:
                break
            if kinds["progressive"] >= 3:
                return None
        else:
            if len(starts) > 1:
                return None
    frames = _MANY_FRAMES if len(starts) > 1 else len(_PLACES) * _MANY_FRAMES
    return _judge([await look(start, frames) for start in starts], _is_ntsc(rate))


def _is_ntsc(rate: float) -> bool:
    """Some files state the field rate."""
    return 29.9 < rate <= 30 or 59.8 < rate <= 60


def _judge(samples: Sequence[Sequence[_Pair]], is_ntsc: bool) -> Fields | None:
    kinds = Counter(pair.kind for pairs in samples for pair in pairs if pair.kind)
    order: FieldOrder = "tff" if kinds["tff"] >= kinds["bff"] else "bff"
    contrary = kinds["tff"] + kinds["bff"] - kinds[order]
    moves = sum(pair.moves for pairs in samples for pair in pairs)
    moving = [pairs for pairs in samples if sum(pair.moves for pair in pairs) >= 10]
    telecined = is_ntsc and bool(moving) and all(map(_has_pulldown, moving))
    # Slow film combs in few frames, and its repeated fields are evidence enough.
    if kinds[order] < max(3, 0 if telecined else moves / 4, 4 * contrary):
        return None
    return Fields(order, telecined)


def _has_pulldown(pairs: Sequence[_Pair]) -> bool:
    """Each field is repeated once in five frames. An edit may restart the cycle."""
    gaps = [
        b - a
        for field in ("top", "bottom")
        for a, b in pairwise(at for at, pair in enumerate(pairs) if pair.repeated == field)
    ]
    in_step = sum(gap % 5 == 0 for gap in gaps)
    return in_step >= max(2, 0.6 * len(gaps), 0.15 * sum(pair.moves for pair in pairs))


async def _sample(
    reader: MediaInput, track: VideoTrack, start: float, frames: int, path: Path
) -> list[_Pair]:
    width, height = min(track.shape.size.width, _WIDTH), track.shape.size.height - track.crop.height
    seek = ("-noaccurate_seek", "-ss", f"{start:.3f}") if start else ()
    # `il` stacks the top field above the bottom one.
    filters = f"scale={width}:{height}:flags=neighbor,format=gray,il=l=d"
    try:
        await reader.runner.ffmpeg(
            [
                *reader.input(*seek, "-noautorotate", "-an", "-threads", "1", *reader.pixel_guard),
                *("-map", f"0:{track.index}", "-filter_threads", "1", "-vf", filters),
                *(
                    "-fps_mode",
                    "passthrough",
                    "-frames:v",
                    str(frames),
                    "-f",
                    "rawvideo",
                    str(path),
                ),
            ]
        )
    except RunFailed:
        return []  # The encode finds out whose fault that is.
    return await run_sync(_read_pairs, path, width, height)


def _read_pairs(path: Path, width: int, height: int) -> list[_Pair]:
    def frames() -> Iterator[tuple[Image.Image, Image.Image]]:
        field = width * (height // 2)
        with path.open("rb") as file:
            while len(data := file.read(width * height)) == width * height:
                top, bottom = data[:field], data[field : 2 * field]
                size = (width, height // 2)
                yield Image.frombytes("L", size, top), Image.frombytes("L", size, bottom)

    if not path.exists():
        return []
    pairs = [_compare(*frame, *following) for frame, following in pairwise(frames())]
    path.unlink()
    return pairs


def _compare(
    top: Image.Image, bottom: Image.Image, next_top: Image.Image, next_bottom: Image.Image
) -> _Pair:
    changes = ImageChops.difference(top, next_top), ImageChops.difference(bottom, next_bottom)
    top_change, bottom_change = (_mean(change.point(_ABOVE_NOISE)) for change in changes)
    if max(top_change, bottom_change) < _LEAST:
        return _Pair(None, None, moves=False)
    moved = ImageChops.lighter(*changes).point(_MOVED)
    own = _combing(top, bottom, moved)
    # If the top field comes first, `early` joins fields one period apart and `late` three.
    early, late = _combing(next_top, bottom, moved), _combing(top, next_bottom, moved)
    least, most = sorted((early, late))
    kind: FieldOrder | Literal["progressive"] | None = None
    if own < 0.6 * least and least > _LEAST:
        kind = "progressive"
    elif own > max(_LEAST, 0.05 * most) and most > max(1.3 * least, 0.7 * own):
        kind = "tff" if early < late else "bff"
    if min(top_change, bottom_change) < _REPEATED * max(top_change, bottom_change):
        return _Pair(kind, "top" if top_change < bottom_change else "bottom", moves=True)
    return _Pair(kind, None, moves=True)


def _combing(top: Image.Image, bottom: Image.Image, moved: Image.Image) -> float:
    """How far the moving pixels of `bottom` lie outside the range of those above and below."""
    below = ImageChops.offset(top, 0, -1)
    brighter = ImageChops.subtract(bottom, ImageChops.lighter(top, below))
    darker = ImageChops.subtract(ImageChops.darker(top, below), bottom)
    excess = ImageChops.darker(ImageChops.lighter(brighter, darker).point(_ABOVE_NOISE), moved)
    return _mean(excess.crop((0, 0, excess.width, excess.height - 1)))


def _mean(image: Image.Image) -> float:
    return ImageStat.Stat(image).mean[0]

"""Compares the fields of neighbouring frames.

FFmpeg's `idet` counts fine horizontal lines as combing, and reports no scores. Here only
pixels that move count, and a frame is compared with the two weaves of it and its successor.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

from PIL import Image, ImageChops, ImageStat

from transcoder.media.streams import FieldOrder, FramePair

_NOISE = 10  # Of 255.
_MIN_MEAN = 0.01  # A field's mean score below this is inconclusive.
_REPEATED = 0.5  # Relative to the other field's change. Not 0, because of compression noise.
_MOVED = [255 * (level > _NOISE) for level in range(256)]
_ABOVE_NOISE = [max(level - _NOISE, 0) for level in range(256)]


def compare_frames(path: Path, width: int, height: int) -> list[FramePair]:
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
) -> FramePair:
    changes = ImageChops.difference(top, next_top), ImageChops.difference(bottom, next_bottom)
    top_change, bottom_change = (_mean(change.point(_ABOVE_NOISE)) for change in changes)
    if max(top_change, bottom_change) < _MIN_MEAN:
        return FramePair(None, None, moves=False)
    moved = ImageChops.lighter(*changes).point(_MOVED)
    own = _combing(top, bottom, moved)
    # If the top field comes first, `early` joins fields one period apart and `late` three.
    early, late = _combing(next_top, bottom, moved), _combing(top, next_bottom, moved)
    least, most = sorted((early, late))
    kind: FieldOrder | Literal["progressive"] | None = None
    if own < 0.6 * least and least > _MIN_MEAN:
        kind = "progressive"
    elif own > max(_MIN_MEAN, 0.05 * most) and most > max(1.3 * least, 0.7 * own):
        kind = "tff" if early < late else "bff"
    if min(top_change, bottom_change) < _REPEATED * max(top_change, bottom_change):
        return FramePair(kind, "top" if top_change < bottom_change else "bottom", moves=True)
    return FramePair(kind, None, moves=True)


def _combing(top: Image.Image, bottom: Image.Image, moved: Image.Image) -> float:
    """How far the moving pixels of `bottom` lie outside the range of those above and below."""
    below = ImageChops.offset(top, 0, -1)
    brighter = ImageChops.subtract(bottom, ImageChops.lighter(top, below))
    darker = ImageChops.subtract(ImageChops.darker(top, below), bottom)
    excess = ImageChops.darker(ImageChops.lighter(brighter, darker).point(_ABOVE_NOISE), moved)
    return _mean(excess.crop((0, 0, excess.width, excess.height - 1)))


def _mean(image: Image.Image) -> float:
    return ImageStat.Stat(image).mean[0]

"""Thresholding, morphology and connected components. A mask is mode L, with 255 as foreground."""

import math
import re
from bisect import bisect_left
from itertools import accumulate

from PIL import Image, ImageChops, ImageFilter

from transcoder.jobtypes.ocr.reader.boxes import Box, union

_RUN = re.compile(rb"\xff\xff*")  # With a literal first, the search skips ahead quickly.
_REDUCED_SIDE = 750  # About 75 dpi for a page, where a line of text is a solid band.


def downscale(grey: Image.Image) -> tuple[Image.Image, int]:
    factor = max(1, round(math.sqrt(grey.width * grey.height) / _REDUCED_SIDE))
    return grey.reduce(factor), factor


def subsample(image: Image.Image) -> Image.Image:
    """A small sample of the pixels, enough for a histogram."""
    return image.resize((128, 128), Image.Resampling.NEAREST)


def above(grey: Image.Image, level: float) -> Image.Image:
    return grey.point([255 * (value > level) for value in range(256)])


def below(grey: Image.Image, level: float) -> Image.Image:
    return grey.point([255 * (value < level) for value in range(256)])


def binarise(grey: Image.Image, dark: float, light: float) -> Image.Image:
    """Thresholds halfway between the grey levels at the quantiles `dark` and `light`."""
    return below(grey, (quantile(grey, dark) + quantile(grey, light)) / 2)


def blur(grey: Image.Image, x: int, y: int) -> Image.Image:
    return grey.filter(ImageFilter.BoxBlur((x, y)))


def strokes(small: Image.Image) -> Image.Image:
    """Adaptive threshold: the pixels darker than their surroundings, on any background."""
    return above(ImageChops.subtract(blur(small, 6, 6), small), 12)


def dilate(mask: Image.Image, x: int, y: int) -> Image.Image:
    if mask.getbbox() is None:  # Most masks are empty on most pages, and this is quick to see.
        return mask
    if x and y:
        return dilate(dilate(mask, x, 0), 0, y)
    return above(blur(mask, x, y), 0)


def opening(mask: Image.Image, x: int, y: int) -> Image.Image:
    """Morphological opening with a rectangle of radii `x` and `y`."""
    return dilate(above(blur(mask, x, y), 254), x, y) if mask.getbbox() else mask


def coverage(mask: Image.Image, box: Box) -> float:
    counts = mask.crop(box.pixels(mask.size)).histogram()
    return 1 - counts[0] / sum(counts)


def quantile(grey: Image.Image, fraction: float) -> int:
    totals = list(accumulate(grey.histogram()))
    return min(bisect_left(totals, max(1, fraction * totals[-1])), 255)


def run_count(mask: Image.Image) -> int:
    return len(_RUN.findall(mask.tobytes()))


def components(mask: Image.Image) -> list[Box]:
    """The bounding box of each 8-connected component."""
    data, width = mask.tobytes(), mask.width
    parents: list[int] = []
    runs: list[tuple[int, int, int, int]] = []

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    first_above = 0
    for y in range(mask.height):
        first, neighbour = len(runs), first_above
        row = data[y * width : (y + 1) * width]
        for match in _RUN.finditer(row.rstrip(b"\0")):
            left, right = match.span()
            parents.append(len(runs))
            runs.append((left, y, right, y + 1))
            while neighbour < first and runs[neighbour][2] < left:
                neighbour += 1
            for other in range(neighbour, first):
                if runs[other][0] > right:
                    break
                parents[root(len(runs) - 1)] = root(other)
        first_above = first
    groups: dict[int, list[tuple[int, int, int, int]]] = {}
    for index, run in enumerate(runs):
        groups.setdefault(root(index), []).append(run)
    return [union(group) for group in groups.values()]

"""Operations on small black-and-white pictures, in mode L, where 255 is ink."""

import math
import re
from bisect import bisect_left
from itertools import accumulate

from PIL import Image, ImageChops, ImageFilter

from transcoder.jobtypes.ocr.reader.words import Box, around

_RUN = re.compile(rb"\xff\xff*")  # With a literal first, the search skips ahead quickly.
_WORKING_SIDE = 750  # About 75 dpi for a page, where a line of text is a solid band.


def reduced(grey: Image.Image) -> tuple[Image.Image, int]:
    factor = max(1, round(math.sqrt(grey.width * grey.height) / _WORKING_SIDE))
    return grey.reduce(factor), factor


def sampled(picture: Image.Image) -> Image.Image:
    """Enough of its pixels for a histogram."""
    return picture.resize((128, 128), Image.Resampling.NEAREST)


def above(grey: Image.Image, level: float) -> Image.Image:
    return grey.point(_step(math.floor(level) + 1, 0, 255))


def below(grey: Image.Image, level: float) -> Image.Image:
    return grey.point(_step(math.ceil(level), 255, 0))


def inked(grey: Image.Image, dark: float, paper: float) -> Image.Image:
    """What is nearer to the level at the quantile `dark` than to that at `paper`."""
    return below(grey, (quantile(grey, dark) + quantile(grey, paper)) / 2)


def blurred(grey: Image.Image, x: int, y: int) -> Image.Image:
    return grey.filter(ImageFilter.BoxBlur((x, y)))


def strokes(small: Image.Image) -> Image.Image:
    """What is darker than its surroundings: text and edges, on paper of any shade."""
    return above(ImageChops.subtract(blurred(small, 6, 6), small), 12)


def spread(mask: Image.Image, x: int, y: int) -> Image.Image:
    if mask.getbbox() is None:  # Most masks are empty on most pages, and this is quick to see.
        return mask
    if x and y:
        return spread(spread(mask, x, 0), 0, y)
    return above(blurred(mask, x, y), 0)


def opened(mask: Image.Image, x: int, y: int) -> Image.Image:
    """Only what can hold a rectangle that reaches this far from its centre."""
    return spread(above(blurred(mask, x, y), 254), x, y) if mask.getbbox() else mask


def share(mask: Image.Image, box: Box) -> float:
    counts = mask.crop(box.pixels(mask.size)).histogram()
    return 1 - counts[0] / sum(counts)


def quantile(grey: Image.Image, fraction: float) -> int:
    totals = list(accumulate(grey.histogram()))
    return min(bisect_left(totals, max(1, fraction * totals[-1])), 255)


def run_count(mask: Image.Image) -> int:
    return len(_RUN.findall(mask.tobytes()))


def components(mask: Image.Image) -> list[Box]:
    """The box of each connected patch of ink."""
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
    patches: dict[int, list[tuple[int, int, int, int]]] = {}
    for index, run in enumerate(runs):
        patches.setdefault(root(index), []).append(run)
    return [around(patch) for patch in patches.values()]


def _step(at: int, before: int, after: int) -> list[int]:
    at = min(max(at, 0), 256)
    return [before] * at + [after] * (256 - at)

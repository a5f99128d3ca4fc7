"""Plot areas: where a page has a chart's bars, pie, or axes."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from PIL import Image, ImageChops, ImageDraw

from transcoder.jobtypes.ocr.reader.boxes import Box, merge_overlapping, union
from transcoder.jobtypes.ocr.reader.imaging import masks
from transcoder.jobtypes.ocr.reader.words import Word, are_aligned, box_of, is_grid, phrases

# A tick mark is often read as a dash after its label.
_NUMBER = re.compile(r"[$€£]?([-\u2212]?[0-9]+(?:[.,][0-9]+)*)[%kKM]?\W{0,2}")


def find_plots(
    grey: Image.Image, words: Sequence[Word], trusted: Sequence[Word], em: float
) -> list[Box]:
    """Only `trusted` words count as text, since Tesseract also reads bars and curves as words."""
    finder = _PlotFinder(grey, words, trusted, em)
    found = [*finder.bars(), *finder.pies(), *finder.axes(), *finder.scales()]
    return merge_overlapping(box for box in found if not _contains_text(box, trusted))


class _PlotFinder:
    """Its masks are downscaled, and its boxes are in full-size pixels."""

    def __init__(
        self, grey: Image.Image, words: Sequence[Word], trusted: Sequence[Word], em: float
    ) -> None:
        self._words, self._trusted, self._em = words, trusted, em
        self._small, self._factor = masks.downscale(grey)
        foreground = masks.below(self._small, masks.quantile(self._small, 0.9) - 18)
        graphics = foreground.copy()
        for word in trusted:
            ImageDraw.Draw(graphics).rectangle(word.box.scaled(1 / self._factor).padded(1, 1), 0)
        self._drawing = graphics
        self._shapes = self._components(masks.dilate(graphics, 1, 1))
        radius = min(max(2, round(0.2 * em / self._factor)), 7)
        has_large_shape = any(max(box.width, box.height) > 3 * em for box in self._shapes)
        blank = Image.new("L", graphics.size)
        self._solid = masks.opening(foreground, radius, radius) if has_large_shape else blank
        self._solids = [
            box
            for box in self._components(self._solid)
            if sum(_overlap(box, word.box) for word in trusted) < 0.25 * box.area
        ]

    def bars(self) -> Iterator[Box]:
        """Plain shapes of several lengths, side by side on one baseline."""
        words = [word for word in self._trusted if word.text.isalpha()]
        flat_shapes = [
            box
            for box in self._solids
            if self._is_flat(box) and sum(box.contains(word.box) for word in words) < 4
        ]
        for is_upright in (True, False):
            # Horizontal bars are rotated, so that all stand on their bottom edge.
            boxes = {
                box if is_upright else Box(box.top, -box.right, box.bottom, -box.left): box
                for box in flat_shapes
            }
            for row in _rows(list(boxes), self._em):
                lengths = [n for box in row for n in self._lengths(boxes[box], is_upright)]
                steps = sum(b - a > 0.5 * self._em for a, b in pairwise(sorted(lengths)))
                if steps >= (1 if len(row) > 2 else 2) and max(lengths) > 3 * self._em:
                    bars = [boxes[box] for box in row]
                    if is_upright or not all(map(self._is_data_bar, bars)):
                        yield union(bars)

    def pies(self) -> Iterator[Box]:
        """A disc or a ring of several plain shades."""
        for box in self._components(masks.dilate(self._solid, 3, 3)):
            if min(box.width, box.height) < 5 * self._em or not 0.7 < box.width / box.height < 2.2:
                continue
            rim = _sample_ellipse(self._small, self._to_reduced(box), 0.8)
            is_round = (
                sum(map(bool, _sample_ellipse(self._solid, self._to_reduced(box), 0.8)))
                > 0.75 * len(rim)
                and sum(map(bool, _sample_ellipse(self._solid, self._to_reduced(box), 1.15)))
                < 0.1 * len(rim)
                and masks.coverage(self._solid, self._to_reduced(box)) < 0.85
            )
            if is_round and max(rim) - min(rim) > 10 and self._is_flat(box):
                yield box

    def axes(self) -> Iterator[Box]:
        """A drawing with a column of labels at its left edge, and a row of them under it."""
        em = self._em
        labels = {each[-1] for each in phrases(self._words) if len(each) <= 3}
        labels |= {word for word in self._words if _value(word) is not None}
        # Tesseract often skips numbers that touch their tick marks.
        unread = [box for box in self._shapes if 0.5 * em < box.height < 1.5 * em > box.width / 3]
        for box in self._shapes:
            if box.width > 7 * em and box.height > 4 * em:
                beside = Box(box.left - 2 * em, box.top - em, box.left + em, box.bottom)
                under = Box(box.left - em, box.bottom - em, box.right + em, box.bottom + 1.5 * em)
                left = [word for word in labels if beside.intersects(word.box)]
                below = [word for word in labels if under.contains(word.box)]
                numbers = sum(_value(word) is not None for word in (*below, *left))
                rows = len(left) + sum(map(beside.intersects, unread))
                if min(rows, len(below)) >= (2 if numbers > 2 else 3) or (
                    len(below) >= 3 and self._has_curve(box)
                ):
                    yield box

    def scales(self) -> Iterator[Box]:
        """A drawing beside numbers that rise evenly. Its axes may be too faint to see."""
        em = self._em
        numbers = {word: value for word in self._words if (value := _value(word)) is not None}
        columns: list[list[Word]] = []
        for word in sorted(numbers, key=lambda word: word.box.right):
            if not columns or word.box.right - columns[-1][0].box.right > em:
                columns.append([])
            columns[-1].append(word)
        for column in columns:
            if ticks := _ticks(column, numbers, em):
                scale = box_of(ticks)
                drawn = [
                    box
                    for box in self._shapes
                    if scale.top - em < box.y < scale.bottom + em
                    and box.left > scale.left
                    and box.height < 1.5 * scale.height
                ]
                right, plot = scale.right, []
                for box in sorted(drawn):
                    if box.left < right + max(6 * em, scale.height / 2):
                        right = max(right, box.right)
                        plot.append(box)
                area = Box(scale.right + 1, scale.top, right, scale.bottom)
                inside = [word for word in self._trusted if area.contains(word.box)]
                in_rows = sum(any(are_aligned(t, word) for word in inside) for t in ticks)
                is_drawn = any(box.height > 1.5 * em for box in plot) or len(plot) > 8
                if is_drawn and area.width > 5 * em and in_rows < 0.7 * len(ticks):
                    yield union([area, *plot])

    def _lengths(self, box: Box, is_upright: bool) -> list[float]:
        """The length of each bar in a shape, which may be several touching bars."""
        shape = self._solid.crop(self._to_reduced(box).pixels(self._solid.size))
        if not is_upright:
            shape = shape.transpose(Image.Transpose.ROTATE_90)
        if masks.coverage(shape, Box(0, shape.height - 3, shape.width, shape.height - 2)) < 0.85:
            return []
        # To the far end of each column, so that text on a banner does not shorten it.
        pixels = shape.tobytes()
        profile = [len(pixels[x :: shape.width].lstrip(b"\0")) for x in range(shape.width)]
        flat = [a for a, b in zip(profile, profile[3:], strict=False) if a == b]
        if len(flat) < 0.5 * (len(profile) - 3):  # A slope or a curve.
            return []
        return [length * self._factor for length in set(flat)]

    def _is_data_bar(self, bar: Box) -> bool:
        """A data bar in a table has more before it than a label and a value."""
        before = bar._replace(left=0, right=bar.left)
        return len(phrases(word for word in self._trusted if before.contains(word.box))) > 2

    def _has_curve(self, box: Box) -> bool:
        """Whether a mostly empty area has a long line that is neither horizontal nor vertical."""
        drawing = self._drawing.crop(self._to_reduced(box).pixels(self._drawing.size))
        if drawing.histogram()[255] > 0.2 * drawing.width * drawing.height:
            return False
        straight = ImageChops.lighter(masks.opening(drawing, 15, 0), masks.opening(drawing, 0, 15))
        parts = self._components(masks.dilate(ImageChops.subtract(drawing, straight), 2, 2))
        return any(part.width > 4 * self._em and part.height > 2 * self._em for part in parts)

    def _is_flat(self, box: Box) -> bool:
        """Whether the area has flat colours, unlike a photograph."""
        edges = self._to_reduced(box).pixels(self._small.size)
        patch = self._small.crop(edges)
        counts = ImageChops.difference(patch, masks.blur(patch, 1, 1)).histogram()
        return sum(counts[:3]) > 0.5 * sum(counts)

    def _components(self, mask: Image.Image) -> list[Box]:
        return [box.scaled(self._factor) for box in masks.components(mask)]

    def _to_reduced(self, box: Box) -> Box:
        return box.scaled(1 / self._factor)


def _rows(boxes: Sequence[Box], em: float) -> list[list[Box]]:
    rows: list[list[Box]] = []
    for box in sorted(boxes):
        for row in rows:
            last = row[-1]
            is_near = box.left - last.right < 4 * max(em, last.width)
            is_alike = max(box.width, last.width) < 1.6 * min(box.width, last.width)
            if abs(box.bottom - last.bottom) < 0.4 * em and is_near and is_alike:
                row.append(box)
                break
        else:
            rows.append([box])
    return rows


def _ticks(column: Sequence[Word], values: dict[Word, float], em: float) -> list[Word]:
    """The largest subset of these numbers that fits one linear axis, increasing upwards."""
    best: list[Word] = []
    ordered = sorted(column, key=lambda word: word.box.y)
    for at, upper in enumerate(ordered):
        for lower in ordered[at + 1 : at + 3]:
            rise, distance = values[upper] - values[lower], lower.box.y - upper.box.y
            if rise > 0 and distance > em:
                origin = upper.box.y + values[upper] * distance / rise  # Where 0 would be.
                ticks = [
                    word
                    for word in ordered[at : at + 20]
                    if abs(origin - values[word] * distance / rise - word.box.y) < 0.4 * em
                ]
                best = max(best, ticks, key=len)
    return best if len(best) >= 3 else []


def _contains_text(box: Box, words: Sequence[Word]) -> bool:
    """Whether the box holds a table or prose, and so is not a plot."""
    inside = [word for word in words if box.contains(word.box)]
    is_prose = sum(len(phrase) > 6 for phrase in phrases(inside)) > 1
    return is_prose or sum(word.box.area for word in inside) > 0.15 * box.area or is_grid(inside)


def _value(word: Word) -> float | None:
    if (match := _NUMBER.fullmatch(word.text)) is None:
        return None
    digits = re.sub(r"[.,](?=[0-9]{3}\b)", "", match[1].replace("\u2212", "-")).replace(",", ".")
    return float(digits) if digits.count(".") < 2 else None


def _overlap(one: Box, other: Box) -> float:
    width = min(one.right, other.right) - max(one.left, other.left)
    return max(0, width) * max(0, min(one.bottom, other.bottom) - max(one.top, other.top))


def _sample_ellipse(image: Image.Image, box: Box, radius: float) -> list[int]:
    """The image's values around an ellipse, which touches the box at a radius of 1."""
    x, y = radius * box.width / 2, radius * box.height / 2
    angles = map(math.radians, range(0, 360, 5))
    points = ((int(box.x + x * math.cos(a)), int(box.y + y * math.sin(a))) for a in angles)
    # Unlike `getpixel`, `crop` gives 0 outside the image.
    return [image.crop((left, top, left + 1, top + 1)).tobytes()[0] for left, top in points]

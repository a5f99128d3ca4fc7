"""What a page shows besides the words already read: rules, figures, bullets and unread text."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from transcoder.jobtypes.ocr.reader import light, masks
from transcoder.jobtypes.ocr.reader.words import Box, Word, around, box_of, is_grid

_RULE_REACH = 12  # Pixels of the small picture: a rule is at least twice as long, about 8 mm.
_SURE = 60
_DARK = 135


class Ink:
    def __init__(self, grey: Image.Image) -> None:
        self.grey = grey
        self._small, self._factor = masks.reduced(grey)
        self.strokes = masks.strokes(self._small)

    @cached_property
    def extent(self) -> Box | None:
        box = self.strokes.getbbox()
        return Box(*box).grown(8, 8).scaled(self._factor) if box else None

    def is_slide(self, em: float) -> bool:
        """A wide page, in type that would fill it with few lines."""
        return self.grey.width > 1.2 * self.grey.height and em > self.grey.height / 36

    def unread(self, words: Sequence[Word] = ()) -> list[Box]:
        """Patches that may be text and are not these words, each about as high as small letters."""
        rest = self._without_rules(self._without(self.strokes, words))
        bands = masks.above(masks.blurred(rest, 4, 0), 0.3 * 255)
        tallest = max(50, min(rest.size) if min(rest.size) < 300 else 0)
        boxes = masks.components(masks.spread(bands, 2, 0))
        return [box.scaled(self._factor) for box in boxes if 3 <= box.height <= tallest]

    @cached_property
    def all_lines(self) -> list[Box]:
        return self.lines_of_text(self.unread())

    def long_lines(self, words: Sequence[Word] = ()) -> list[Box]:
        """Whole lines of text of any script and size, other than these words."""
        rest = self._without_rules(self._without(self.strokes, words))
        parts = [box for box in masks.components(rest) if box.height > 3]
        if len(parts) < 3:
            return []
        reach = min(round(0.6 * sorted(box.height for box in parts)[len(parts) * 3 // 4]), 60)
        lines = []
        for patch in masks.components(masks.spread(rest, reach, 0)):
            line = patch.grown(-reach, 0)
            if line.height >= max(4, reach) and line.width > 5 * line.height:
                # The edge of a photographed sheet is one piece, or specks.
                widths = [p.width for p in parts if line.holds(p) and p.height > 0.4 * line.height]
                if sum(widths) > 0.4 * line.width and max(widths) < 0.6 * line.width:
                    lines.append(line.scaled(self._factor))
        return self.lines_of_text(lines)

    def lines_of_text(self, patches: Iterable[Box]) -> list[Box]:
        return [patch for patch in patches if self._is_line_of_text(patch)]

    def text_height(self, line: Box) -> int:
        """From the top of a line's tall letters to the foot of those that descend: about an em."""
        start = line._replace(right=min(line.right, line.left + 20 * line.height))
        strip = self._crop(start.grown(0, line.height))
        ink = masks.inked(strip, 0.01, 0.9)
        rows, middle = bytes(ink.getprojection()[1]), strip.height // 2
        return len(rows[:middle].rpartition(b"\0")[2] + rows[middle:].partition(b"\0")[0])

    def rules(self, words: Iterable[Word]) -> list[Box]:
        """Horizontal ones."""
        rest = self._without(self._marked, words, margin=0)
        thin = ImageChops.subtract(rest, masks.opened(rest, 0, 2))
        joined = masks.spread(masks.opened(thin, _RULE_REACH // 2, 0), 3, 0)
        boxes = masks.components(joined)
        return [box.scaled(self._factor) for box in boxes if box.width > 4 * _RULE_REACH]

    @cached_property
    def legible(self) -> Image.Image:
        """The page as Tesseract should see it."""
        grey = self.grey.copy()
        # Rules are found against the paper, so shading hides them.
        (Ink(grey) if self._whiten_shading(grey) else self)._erase_grids(grey)
        self._invert_panels(grey)
        return grey

    def without_banners(self) -> Image.Image:
        """With each dark band of light text inverted."""
        grey = self.grey.copy()
        self._invert_panels(grey, tallest=0.3)
        return grey

    def figures(self, words: Sequence[Word], em: float) -> list[Box]:
        rest = self._without(self._marked, words)
        if rest.getbbox() is None:
            return []
        em = em / self._factor if em else max(rest.size) / 80
        reach = min(max(1, round(0.6 * em)), 12)
        least = min(3 * em, max(rest.size) / 20)
        art = self._without_rules(rest, thickness=2)
        found = []
        for patch in masks.components(masks.spread(rest, reach, reach)):
            box = patch.grown(1 - reach, 1 - reach)
            if min(box.width, box.height) >= least and self._is_figure(box, art, words):
                found.append(box.scaled(self._factor))
        return merged(found)

    def patches(self, words: Sequence[Word]) -> list[Box]:
        """Of all that is not these words."""
        rest = masks.spread(self._without(self._marked, words), 1, 1)
        return [box.scaled(self._factor) for box in masks.components(rest)]

    def weight(self, words: Sequence[Word]) -> float:
        """The width of the words' strokes, in pixels."""
        ink = masks.inked(self._crop(box_of(words)), 0.02, 0.8)
        return ink.histogram()[255] / max(1, masks.run_count(ink))

    def bullet_in(self, area: Box, em: float) -> Box | None:
        """A solid dot or square, if that is all that the area has."""
        box, fill = self.mark_in(area) or (None, 0)
        is_square = box and 0.7 < box.width / box.height < 1.4 and 0.18 * em < box.height < 0.6 * em
        return box if is_square and fill > 0.65 else None

    def mark_in(self, area: Box) -> tuple[Box, float] | None:
        """The area's ink if it touches no edge, and the share of its box that it fills."""
        left, top, _, _ = area.pixels(self.grey.size)
        patch = self._crop(area)
        ink = masks.below(patch, 0.75 * masks.quantile(patch, 0.9))
        if (edges := ink.getbbox()) is None:
            return None
        box = Box(*edges)
        is_free = min(*edges[:2], patch.width - box.right, patch.height - box.bottom) > 0
        return (box.moved(left, top), masks.share(ink, box)) if is_free else None

    @cached_property
    def _marked(self) -> Image.Image:
        """All that differs from the paper."""
        paper = masks.quantile(self._small, 0.9)
        return masks.below(self._small, paper - 22)

    def _whiten_shading(self, grey: Image.Image) -> bool:
        """Tesseract takes a table with shaded rows for a picture. Returns whether there was any."""
        paper, is_found = masks.quantile(self._small, 0.9), False
        if masks.opened(self._marked, _RULE_REACH, 3).getbbox() is None:
            return False
        ground = self._small.filter(ImageFilter.MaxFilter(5)).filter(ImageFilter.MinFilter(5))
        shaded = ImageChops.darker(masks.below(ground, paper - 12), masks.above(ground, _DARK))
        for box in masks.components(masks.opened(shaded, 3, 3)):
            edges = box.pixels(self._small.size)
            counts = sorted(ground.crop(edges).point(lambda value: value // 8).histogram())
            is_plain = sum(counts[-4:]) > 0.9 * sum(counts) and masks.share(shaded, box) > 0.8
            is_light = masks.quantile(self._small.crop(edges), 0.4) > _DARK
            if is_plain and is_light and box.width > 4 * _RULE_REACH:
                area = box.scaled(self._factor).pixels(grey.size)
                grey.paste(light.divided(grey.crop(area), ground.crop(edges)), area)
                is_found = True
        return is_found

    def _erase_grids(self, grey: Image.Image) -> None:
        """A table's upright rules would be read as letters."""
        thin = ImageChops.subtract(self._marked, masks.opened(self._marked, 2, 0))
        plumb = masks.opened(masks.spread(thin, 0, 2), 0, _RULE_REACH + 2)
        if plumb.getbbox() is None:
            return
        rules, plumb = self.rules(()), masks.spread(plumb, 1, 0)
        paper = masks.quantile(self._small, 0.9)
        for box in masks.components(plumb):
            area = box.scaled(self._factor)
            if sum(map(area.grown(self._factor, self._factor).meets, rules)) > 1:
                edges = area.pixels(grey.size)
                size = edges[2] - edges[0], edges[3] - edges[1]
                grey.paste(paper, edges, plumb.crop(box).resize(size, Image.Resampling.NEAREST))

    def _invert_panels(self, grey: Image.Image, tallest: float = 1) -> None:
        """A banner, or a table's head, with light text on it would be taken for a picture."""
        dark = masks.below(self._small, _DARK)
        solid = masks.opened(dark, 2 * _RULE_REACH, 0)
        for box in masks.components(dark) if solid.getbbox() else ():
            is_sized = 8 < box.height <= tallest * dark.height and box.width > 4 * _RULE_REACH
            if is_sized and masks.share(dark, box) > 0.65:
                area = box.scaled(self._factor)
                inner = area.grown(-self._factor, -self._factor).pixels(grey.size)
                patch = grey.crop(inner)
                counts, ground = patch.histogram(), masks.quantile(patch, 0.5)
                is_plain = sum(counts[max(0, ground - 20) : ground + 20]) > 0.6 * sum(counts)
                if is_plain and sum(counts[ground + 80 :]) > 0.005 * sum(counts):
                    grey.paste(255, area.grown(self._factor, self._factor).pixels(grey.size))
                    grey.paste(ImageOps.invert(ImageOps.autocontrast(patch, (50, 0))), inner)

    def _is_line_of_text(self, patch: Box) -> bool:
        """Long, striped along its middle as letters are, and on a plain ground as grass is not."""
        if patch.width < 3 * patch.height:
            return False
        row = self._crop(patch._replace(top=patch.y, bottom=patch.y + 1))
        dark, pale = masks.quantile(row, 0), masks.quantile(row, 1)
        stripes = masks.run_count(masks.below(row, (dark + pale) / 2))
        if pale - dark <= 40 or stripes <= 0.7 * patch.width / patch.height:
            return False
        area = patch.grown(0, 0.5 * patch.height)
        counts = self._crop(area._replace(right=min(area.right, area.left + 400))).histogram()
        reach = (pale - dark) // 4
        plain = max(sum(counts[max(0, at - reach) : at + reach]) for at in (dark, pale))
        return plain > 0.55 * sum(counts)

    def _is_figure(self, box: Box, art: Image.Image, words: Sequence[Word]) -> bool:
        """Not a frame, a table's grid, or the shading behind text."""
        area = box.scaled(self._factor)
        inside = [word for word in words if word.confidence >= _SURE and area.holds(word.box)]
        if sum(len(word.text) for word in inside) < 4:
            return masks.share(art, box) > 0.015
        covered = sum(word.box.area for word in inside) / area.area
        if covered > 0.1 or box.area > 0.7 * art.width * art.height:
            return False
        detail = ImageChops.darker(art, self.strokes)
        is_table = covered > 0.04 or is_grid(inside)
        # Straight edges and corners are what a shaded table has too.
        for x, y in ((_RULE_REACH, 0), (0, _RULE_REACH)) if is_table else ():
            detail = ImageChops.subtract(detail, masks.opened(detail, x, y))
        return masks.share(detail, box.grown(-8, -8)) > 0.01

    def _without_rules(self, mask: Image.Image, thickness: int = 1) -> Image.Image:
        thin = ImageChops.subtract(mask, masks.opened(mask, thickness, thickness))
        level, plumb = masks.opened(thin, _RULE_REACH, 0), masks.opened(thin, 0, _RULE_REACH // 2)
        return ImageChops.subtract(mask, masks.spread(ImageChops.lighter(level, plumb), 1, 1))

    def _without(self, mask: Image.Image, words: Iterable[Word], margin: int = 1) -> Image.Image:
        mask, factor = mask.copy(), self._factor
        draw = ImageDraw.Draw(mask)
        for left, top, right, bottom in (word.box for word in words):
            first = left // factor - margin, top // factor - margin
            draw.rectangle((*first, right // factor + margin, bottom // factor + margin), 0)
        return mask

    def _crop(self, box: Box) -> Image.Image:
        return self.grey.crop(box.pixels(self.grey.size))


def merged(boxes: Iterable[Box]) -> list[Box]:
    """With those that overlap joined."""
    apart: list[Box] = []
    for box in boxes:
        while met := [other for other in apart if other.meets(box)]:
            apart = [other for other in apart if other not in met]
            box = around([box, *met])
        apart.append(box)
    return apart

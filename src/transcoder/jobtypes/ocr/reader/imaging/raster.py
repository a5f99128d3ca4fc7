"""Finds rules, figures, bullets and unrecognised text in a page's pixels."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from transcoder.jobtypes.ocr.reader.boxes import Box, merge_overlapping
from transcoder.jobtypes.ocr.reader.imaging import illumination, masks
from transcoder.jobtypes.ocr.reader.words import Word, box_of, is_grid

_RULE_RADIUS = 12  # In downscaled pixels. A rule is at least twice this long, about 8 mm.
_CONFIDENT = 60
_DARK = 135


class Raster:
    def __init__(self, grey: Image.Image) -> None:
        self.grey = grey
        self._small, self._factor = masks.downscale(grey)
        self.strokes = masks.strokes(self._small)

    @cached_property
    def bounds(self) -> Box | None:
        box = self.strokes.getbbox()
        return Box(*box).padded(8, 8).scaled(self._factor) if box else None

    def is_slide(self, em: float) -> bool:
        """A landscape page with large type."""
        return self.grey.width > 1.2 * self.grey.height and em > self.grey.height / 36

    def text_patches(self, words: Sequence[Word] = ()) -> list[Box]:
        """Areas outside these words that may be text, each about one x-height tall."""
        rest = self._erase_rules(self._erase_words(self.strokes, words))
        bands = masks.above(masks.blur(rest, 4, 0), 0.3 * 255)
        max_height = max(50, min(rest.size) if min(rest.size) < 300 else 0)
        boxes = masks.components(masks.dilate(bands, 2, 0))
        return [box.scaled(self._factor) for box in boxes if 3 <= box.height <= max_height]

    @cached_property
    def text_lines(self) -> list[Box]:
        return self.filter_text_lines(self.text_patches())

    def long_lines(self, words: Sequence[Word] = ()) -> list[Box]:
        """Whole lines of text of any script and size, other than these words."""
        rest = self._erase_rules(self._erase_words(self.strokes, words))
        parts = [box for box in masks.components(rest) if box.height > 3]
        if len(parts) < 3:
            return []
        radius = min(round(0.6 * sorted(box.height for box in parts)[len(parts) * 3 // 4]), 60)
        lines = []
        for patch in masks.components(masks.dilate(rest, radius, 0)):
            line = patch.padded(-radius, 0)
            if line.height >= max(4, radius) and line.width > 5 * line.height:
                # Rejects the edge of a photographed sheet, which is one component or specks.
                inside = filter(line.contains, parts)
                widths = [p.width for p in inside if p.height > 0.4 * line.height]
                if sum(widths) > 0.4 * line.width and max(widths) < 0.6 * line.width:
                    lines.append(line.scaled(self._factor))
        return self.filter_text_lines(lines)

    def filter_text_lines(self, patches: Iterable[Box]) -> list[Box]:
        return [patch for patch in patches if self._is_line_of_text(patch)]

    def text_height(self, line: Box) -> int:
        """From the top of the ascenders to the bottom of the descenders: about an em."""
        start = line._replace(right=min(line.right, line.left + 20 * line.height))
        strip = self._crop(start.padded(0, line.height))
        mask = masks.binarise(strip, 0.01, 0.9)
        rows, middle = bytes(mask.getprojection()[1]), strip.height // 2
        return len(rows[:middle].rpartition(b"\0")[2] + rows[middle:].partition(b"\0")[0])

    def rules(self, words: Iterable[Word]) -> list[Box]:
        """The horizontal ruled lines."""
        rest = self._erase_words(self._foreground, words, margin=0)
        thin = ImageChops.subtract(rest, masks.opening(rest, 0, 2))
        joined = masks.dilate(masks.opening(thin, _RULE_RADIUS // 2, 0), 3, 0)
        boxes = masks.components(joined)
        return [box.scaled(self._factor) for box in boxes if box.width > 4 * _RULE_RADIUS]

    @cached_property
    def ocr_input(self) -> Image.Image:
        """The page with shading whitened, table grids erased and dark panels inverted."""
        grey = self.grey.copy()
        # Shading hides rules, so they are looked for after it is whitened.
        (Raster(grey) if self._whiten_shading(grey) else self)._erase_grids(grey)
        self._invert_panels(grey)
        return grey

    def with_banners_inverted(self) -> Image.Image:
        """With each dark band of light text inverted."""
        grey = self.grey.copy()
        self._invert_panels(grey, max_height=0.3)
        return grey

    def figures(self, words: Sequence[Word], em: float) -> list[Box]:
        rest = self._erase_words(self._foreground, words)
        if rest.getbbox() is None:
            return []
        em = em / self._factor if em else max(rest.size) / 80
        radius = min(max(1, round(0.6 * em)), 12)
        minimum = min(3 * em, max(rest.size) / 20)
        graphics = self._erase_rules(rest, thickness=2)
        found = []
        for patch in masks.components(masks.dilate(rest, radius, radius)):
            box = patch.padded(1 - radius, 1 - radius)
            if min(box.width, box.height) >= minimum and self._is_figure(box, graphics, words):
                found.append(box.scaled(self._factor))
        return merge_overlapping(found)

    def patches(self, words: Sequence[Word]) -> list[Box]:
        """The connected components of the foreground outside these words."""
        rest = masks.dilate(self._erase_words(self._foreground, words), 1, 1)
        return [box.scaled(self._factor) for box in masks.components(rest)]

    def stroke_width(self, words: Sequence[Word]) -> float:
        """The mean horizontal run length of the words' strokes, in pixels."""
        mask = masks.binarise(self._crop(box_of(words)), 0.02, 0.8)
        return mask.histogram()[255] / max(1, masks.run_count(mask))

    def bullet_in(self, area: Box, em: float) -> Box | None:
        """A solid dot or square, if that is all that the area has."""
        box, fill = self.mark_in(area) or (None, 0)
        is_square = box and 0.7 < box.width / box.height < 1.4 and 0.18 * em < box.height < 0.6 * em
        return box if is_square and fill > 0.65 else None

    def mark_in(self, area: Box) -> tuple[Box, float] | None:
        """The box and fill ratio of the area's foreground, unless it touches the area's edge."""
        left, top, _, _ = area.pixels(self.grey.size)
        patch = self._crop(area)
        mask = masks.below(patch, 0.75 * masks.quantile(patch, 0.9))
        if (edges := mask.getbbox()) is None:
            return None
        box = Box(*edges)
        is_isolated = min(*edges[:2], patch.width - box.right, patch.height - box.bottom) > 0
        return (box.shifted(left, top), masks.coverage(mask, box)) if is_isolated else None

    @cached_property
    def _foreground(self) -> Image.Image:
        """The mask of the pixels that are darker than the background."""
        background = masks.quantile(self._small, 0.9)
        return masks.below(self._small, background - 22)

    def _whiten_shading(self, grey: Image.Image) -> bool:
        """Tesseract takes a table with shaded rows for an image. Returns whether any was found."""
        background, is_found = masks.quantile(self._small, 0.9), False
        if masks.opening(self._foreground, _RULE_RADIUS, 3).getbbox() is None:
            return False
        shade = self._small.filter(ImageFilter.MaxFilter(5)).filter(ImageFilter.MinFilter(5))
        shaded = ImageChops.darker(masks.below(shade, background - 12), masks.above(shade, _DARK))
        for box in masks.components(masks.opening(shaded, 3, 3)):
            edges = box.pixels(self._small.size)
            counts = sorted(shade.crop(edges).point(lambda value: value // 8).histogram())
            is_plain = sum(counts[-4:]) > 0.9 * sum(counts) and masks.coverage(shaded, box) > 0.8
            is_light = masks.quantile(self._small.crop(edges), 0.4) > _DARK
            if is_plain and is_light and box.width > 4 * _RULE_RADIUS:
                area = box.scaled(self._factor).pixels(grey.size)
                grey.paste(illumination.flat_field(grey.crop(area), shade.crop(edges)), area)
                is_found = True
        return is_found

    def _erase_grids(self, grey: Image.Image) -> None:
        """A table's vertical rules would be read as letters."""
        thin = ImageChops.subtract(self._foreground, masks.opening(self._foreground, 2, 0))
        vertical = masks.opening(masks.dilate(thin, 0, 2), 0, _RULE_RADIUS + 2)
        if vertical.getbbox() is None:
            return
        rules, vertical = self.rules(()), masks.dilate(vertical, 1, 0)
        background = masks.quantile(self._small, 0.9)
        for box in masks.components(vertical):
            area = box.scaled(self._factor)
            if sum(map(area.padded(self._factor, self._factor).intersects, rules)) > 1:
                edges = area.pixels(grey.size)
                size = edges[2] - edges[0], edges[3] - edges[1]
                mask = vertical.crop(box).resize(size, Image.Resampling.NEAREST)
                grey.paste(background, edges, mask)

    def _invert_panels(self, grey: Image.Image, max_height: float = 1) -> None:
        """Tesseract takes a banner or a table header with light text for an image."""
        dark = masks.below(self._small, _DARK)
        solid = masks.opening(dark, 2 * _RULE_RADIUS, 0)
        for box in masks.components(dark) if solid.getbbox() else ():
            is_sized = 8 < box.height <= max_height * dark.height and box.width > 4 * _RULE_RADIUS
            if is_sized and masks.coverage(dark, box) > 0.65:
                area = box.scaled(self._factor)
                inner = area.padded(-self._factor, -self._factor).pixels(grey.size)
                patch = grey.crop(inner)
                counts, shade = patch.histogram(), masks.quantile(patch, 0.5)
                is_plain = sum(counts[max(0, shade - 20) : shade + 20]) > 0.6 * sum(counts)
                if is_plain and sum(counts[shade + 80 :]) > 0.005 * sum(counts):
                    grey.paste(255, area.padded(self._factor, self._factor).pixels(grey.size))
                    grey.paste(ImageOps.invert(ImageOps.autocontrast(patch, (50, 0))), inner)

    def _is_line_of_text(self, patch: Box) -> bool:
        """Wide, with many dark runs along its middle row, and on a flat background."""
        if patch.width < 3 * patch.height:
            return False
        row = self._crop(patch._replace(top=patch.y, bottom=patch.y + 1))
        dark, light = masks.quantile(row, 0), masks.quantile(row, 1)
        runs = masks.run_count(masks.below(row, (dark + light) / 2))
        if light - dark <= 40 or runs <= 0.7 * patch.width / patch.height:
            return False
        area = patch.padded(0, 0.5 * patch.height)
        counts = self._crop(area._replace(right=min(area.right, area.left + 400))).histogram()
        radius = (light - dark) // 4
        plain = max(sum(counts[max(0, at - radius) : at + radius]) for at in (dark, light))
        return plain > 0.55 * sum(counts)

    def _is_figure(self, box: Box, graphics: Image.Image, words: Sequence[Word]) -> bool:
        """False for a frame, a table's grid, or the shading behind text."""
        area = box.scaled(self._factor)
        inside = [
            word for word in words if word.confidence >= _CONFIDENT and area.contains(word.box)
        ]
        if sum(len(word.text) for word in inside) < 4:
            return masks.coverage(graphics, box) > 0.015
        covered = sum(word.box.area for word in inside) / area.area
        if covered > 0.1 or box.area > 0.7 * graphics.width * graphics.height:
            return False
        detail = ImageChops.darker(graphics, self.strokes)
        is_table = covered > 0.04 or is_grid(inside)
        # A shaded table has straight edges too, so they are not counted as detail.
        for x, y in ((_RULE_RADIUS, 0), (0, _RULE_RADIUS)) if is_table else ():
            detail = ImageChops.subtract(detail, masks.opening(detail, x, y))
        return masks.coverage(detail, box.padded(-8, -8)) > 0.01

    def _erase_rules(self, mask: Image.Image, thickness: int = 1) -> Image.Image:
        thin = ImageChops.subtract(mask, masks.opening(mask, thickness, thickness))
        horizontal = masks.opening(thin, _RULE_RADIUS, 0)
        rules = ImageChops.lighter(horizontal, masks.opening(thin, 0, _RULE_RADIUS // 2))
        return ImageChops.subtract(mask, masks.dilate(rules, 1, 1))

    def _erase_words(
        self, mask: Image.Image, words: Iterable[Word], margin: int = 1
    ) -> Image.Image:
        mask, factor = mask.copy(), self._factor
        draw = ImageDraw.Draw(mask)
        for left, top, right, bottom in (word.box for word in words):
            first = left // factor - margin, top // factor - margin
            draw.rectangle((*first, right // factor + margin, bottom // factor + margin), 0)
        return mask

    def _crop(self, box: Box) -> Image.Image:
        return self.grey.crop(box.pixels(self.grey.size))

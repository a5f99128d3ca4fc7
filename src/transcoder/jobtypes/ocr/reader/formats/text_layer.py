"""Extracts the words of a PDF page's text layer."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from ctypes import c_double, c_int
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.words import UNKNOWN, Word, zone_at_baseline

_LINE_END_HYPHENS = (0x2, 0xAD, 0xFFFE)  # PDFium's own marks, and the soft hyphen.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_SAMPLES = 200
_DEVICE_SIZE = 1 << 24


class _Glyph(NamedTuple):
    text: str
    box: Box
    baseline: float
    size: float
    direction: float  # Degrees anticlockwise on the upright page.

    @property
    def is_horizontal(self) -> bool:
        return abs((self.direction + 180) % 360 - 180) <= 10


class TextLayer:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self._text = page.get_textpage()
        self._count = max(0, self._text.count_chars())
        step = max(1, self._count // _SAMPLES)
        drawn = [i for i in range(0, self._count, step) if self._character(i).strip()]
        angles = Counter(round(self._style(index)[1] / 90) % 4 for index in drawn)
        self._text_rotation = 90 * angles.most_common(1)[0][0] if angles else page.get_rotation()
        # What to add to the page's own /Rotate to have most of its text upright.
        self.rotation: int = (self._text_rotation - page.get_rotation()) % 360
        self.is_hidden = sum(map(self._is_invisible, drawn)) > len(drawn) / 2

    def words(self, size: tuple[int, int]) -> list[Word]:
        words: list[Word] = []
        line, page = 0, Box(0, 0, *size)
        for glyphs in filter(None, self._runs(size)):
            word = _word(glyphs)
            if not page.contains(word.box):
                continue  # Cropped away.
            if words and not _shares_a_line(words[-1], word):
                line += 1
            word.line = line
            words.append(word)
        return words

    def _runs(self, size: tuple[int, int]) -> Iterator[list[_Glyph]]:
        to_pixels = self._matrix(size)
        scale = math.hypot(to_pixels.a, to_pixels.b)
        run: list[_Glyph] = []
        x, y = c_double(), c_double()
        for index in range(self._count):
            text = self._character(index)
            if text.isspace():
                yield run
                run = []
            elif text:
                raw.FPDFText_GetCharOrigin(self._text, index, x, y)
                box = Box(*to_pixels.on_rect(*self._text.get_charbox(index)))
                em, direction = self._style(index)
                baseline = to_pixels.on_point(x.value, y.value)[1]
                # A Type 3 font may have any unit, so its stated size is unreliable.
                em = em * scale if em * scale > box.height / 4 else 1.4 * box.height
                glyph = _Glyph(text, box, baseline, max(em, 1), direction - self._text_rotation)
                if run and _is_apart(run[-1], glyph):
                    yield run
                    run = []
                run.append(glyph)
        yield run

    def _character(self, index: int) -> str:
        code = raw.FPDFText_GetUnicode(self._text, index)
        if code in _LINE_END_HYPHENS:
            return "-"
        return chr(code) if 0 < code <= 0x10FFFF else UNKNOWN

    def _style(self, index: int) -> tuple[float, float]:
        """The font's size in points, and the text's direction in degrees anticlockwise."""
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._text, index, matrix)
        size = raw.FPDFText_GetFontSize(self._text, index)
        direction = math.degrees(math.atan2(matrix.b, matrix.a)) + 180 * (size < 0)
        return abs(size) * math.hypot(matrix.c, matrix.d), direction

    def _is_invisible(self, index: int) -> bool:
        text = raw.FPDFText_GetTextObject(self._text, index)
        return bool(raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)

    def _matrix(self, size: tuple[int, int]) -> pdfium.PdfMatrix:
        """From page space to image space. PDFium returns integers, so a large view is measured."""
        zoom = _DEVICE_SIZE // max(size)
        x, y = c_int(), c_int()
        view = (0, 0, size[0] * zoom, size[1] * zoom, self.rotation // 90)
        points = []
        for point in ((0, 0), (100, 0), (0, 100)):
            raw.FPDF_PageToDevice(self._page, *view, *point, x, y)
            points.append((x.value / zoom, y.value / zoom))
        (e, f), (a, b), (c, d) = points
        return pdfium.PdfMatrix((a - e) / 100, (b - f) / 100, (c - e) / 100, (d - f) / 100, e, f)


def _word(glyphs: list[_Glyph]) -> Word:
    middle, box = glyphs[len(glyphs) // 2], union(glyph.box for glyph in glyphs)
    # PDFium gives a character past U+FFFF as two surrogates.
    units = "".join(glyph.text for glyph in glyphs).encode("utf-16", "surrogatepass")
    text = unicodedata.normalize("NFC", units.decode("utf-16", "replace").translate(_LIGATURES))
    zone = zone_at_baseline(middle.baseline, box.left, box.right, middle.size)
    return Word(text, box, zone, middle.size, 0, is_rotated=not middle.is_horizontal)


def _is_apart(one: _Glyph, next: _Glyph) -> bool:
    """PDFium puts no space after a hyphen that ends a line, nor between some table cells."""
    em = max(one.size, next.size)
    if next.is_horizontal and abs(one.baseline - next.baseline) > 0.7 * em:
        return True
    return not one.box.padded(1.2 * em, 1.2 * em).intersects(next.box)


def _shares_a_line(one: Word, next: Word) -> bool:
    if one.is_rotated or next.is_rotated:
        near = one.box.padded(2 * one.size, 2 * one.size)
        return one.is_rotated == next.is_rotated and near.intersects(next.box)
    return abs(one.zone.bottom - next.zone.bottom) < 0.5 * max(one.size, next.size)

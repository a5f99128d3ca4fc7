"""The words that a PDF page already has."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from ctypes import c_double, c_int
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from transcoder.jobtypes.ocr.reader.words import UNKNOWN, Box, Word, around, place_on

_LINE_END_HYPHENS = (0x2, 0xAD, 0xFFFE)  # PDFium's own marks, and the soft hyphen.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_SAMPLES = 200
_FAR = 1 << 24


class _Glyph(NamedTuple):
    text: str
    box: Box
    baseline: float
    size: float
    direction: float  # Degrees anticlockwise on the upright page.

    @property
    def is_level(self) -> bool:
        return abs((self.direction + 180) % 360 - 180) <= 10


class TextLayer:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self._text = page.get_textpage()
        self._count = max(0, self._text.count_chars())
        step = max(1, self._count // _SAMPLES)
        drawn = [i for i in range(0, self._count, step) if self._character(i).strip()]
        turns = Counter(round(self._style(index)[1] / 90) % 4 for index in drawn)
        self._turn = 90 * turns.most_common(1)[0][0] if turns else page.get_rotation()
        # What to add to the page's own /Rotate to have most of its text upright.
        self.rotation: int = (self._turn - page.get_rotation()) % 360
        self.is_hidden = sum(map(self._is_invisible, drawn)) > len(drawn) / 2

    def words(self, size: tuple[int, int]) -> list[Word]:
        words: list[Word] = []
        line, sheet = 0, Box(0, 0, *size)
        for glyphs in self._runs(size):
            word = _word(glyphs)
            if not sheet.holds(word.box):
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
                if run:
                    yield run
                run = []
            elif text:
                raw.FPDFText_GetCharOrigin(self._text, index, x, y)
                box = Box(*to_pixels.on_rect(*self._text.get_charbox(index)))
                em, direction = self._style(index)
                baseline = to_pixels.on_point(x.value, y.value)[1]
                # A Type 3 font may have any unit, so that its stated size says nothing.
                em = em * scale if em * scale > box.height / 4 else 1.4 * box.height
                glyph = _Glyph(text, box, baseline, max(em, 1), direction - self._turn)
                if run and _is_apart(run[-1], glyph):
                    yield run
                    run = []
                run.append(glyph)
        if run:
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
        """From the page's space to the picture's. PDFium answers in integers, so ask in large."""
        zoom = _FAR // max(size)
        x, y = c_int(), c_int()
        view = (0, 0, size[0] * zoom, size[1] * zoom, self.rotation // 90)
        points = []
        for point in ((0, 0), (100, 0), (0, 100)):
            raw.FPDF_PageToDevice(self._page, *view, *point, x, y)
            points.append((x.value / zoom, y.value / zoom))
        (e, f), (a, b), (c, d) = points
        return pdfium.PdfMatrix((a - e) / 100, (b - f) / 100, (c - e) / 100, (d - f) / 100, e, f)


def _word(glyphs: list[_Glyph]) -> Word:
    middle, box = glyphs[len(glyphs) // 2], around(glyph.box for glyph in glyphs)
    # PDFium gives a character past U+FFFF as two surrogates.
    units = "".join(glyph.text for glyph in glyphs).encode("utf-16", "surrogatepass")
    text = unicodedata.normalize("NFC", units.decode("utf-16", "replace").translate(_LIGATURES))
    place = place_on(middle.baseline, box.left, box.right, middle.size)
    return Word(text, box, place, middle.size, 0, is_turned=not middle.is_level)


def _is_apart(one: _Glyph, next: _Glyph) -> bool:
    """PDFium puts no space after a hyphen that ends a line, nor between some table cells."""
    em = max(one.size, next.size)
    if next.is_level and abs(one.baseline - next.baseline) > 0.7 * em:
        return True
    return not one.box.grown(1.2 * em, 1.2 * em).meets(next.box)


def _shares_a_line(one: Word, next: Word) -> bool:
    if one.is_turned or next.is_turned:
        reach = 2 * one.size
        return one.is_turned == next.is_turned and one.box.grown(reach, reach).meets(next.box)
    return abs(one.place.bottom - next.place.bottom) < 0.5 * max(one.size, next.size)

"""Asking Tesseract about a page, or about parts of one."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import msgspec
from PIL import Image, ImageOps, TiffImagePlugin

from transcoder.jobtypes.ocr.languages import ENGLISH, VERTICAL
from transcoder.jobtypes.ocr.messages import HOCR, SHEET, TEXT, ListLanguages, Recognise, Request
from transcoder.jobtypes.ocr.reader import hocr, light, masks
from transcoder.jobtypes.ocr.reader.tilt import turned
from transcoder.jobtypes.ocr.reader.words import Box, Word, around

# Tesseract's page segmentation modes.
PAGE = 3
VERTICAL_BLOCK = 5
BLOCK = 6

_BORDER = 24  # It misses text that touches the edge.
_LONGEST_SIDE = 32_000  # Its coordinates have 16 bits.
_STRIP_HEIGHT = 56
_STRIP_LENGTH = 1000


class Recogniser:
    def __init__(self, ask: Callable[[Request], bytes], languages: tuple[str, ...]) -> None:
        """With no `languages`, it starts with English, and detection changes them."""
        self._ask = ask
        self.detects = not languages
        self.languages = languages or (ENGLISH,)
        self.missing: set[str] = set()
        self.lacks_scripts = False
        self._line_ids = count(-1, -1)  # A text layer counts upwards.

    @property
    def is_vertical(self) -> bool:
        """The script runs down the page, so its lines do not show a turned page."""
        return any(language.endswith("_vert") for language in self.languages)

    def available(self, wanted: Sequence[str]) -> set[str]:
        """All the languages that can be used, after an attempt to fetch those wanted."""
        return msgspec.json.decode(self._ask(ListLanguages(tuple(wanted))), type=set[str])

    def read_area(self, grey: Image.Image, area: Box, segmentation: int, zoom: float) -> list[Word]:
        left, top, _, _ = edges = area.pixels(grey.size)
        grey = grey.crop(edges)
        zoom = min(zoom, _LONGEST_SIDE / max(grey.size))
        if zoom != 1:
            size = max(1, round(grey.width * zoom)), max(1, round(grey.height * zoom))
            grey = grey.resize(
                size, Image.Resampling.BICUBIC if zoom > 1 else Image.Resampling.HAMMING
            )
        paper = masks.quantile(masks.sampled(grey), 0.7)
        (words,) = self._recognise([ImageOps.expand(grey, _BORDER, paper)], segmentation)
        for word in words:
            word.box = word.box.moved(-_BORDER, -_BORDER).scaled(1 / zoom).moved(left, top)
            word.place = word.place.moved(-_BORDER, -_BORDER).scaled(1 / zoom).moved(left, top)
            word.size /= zoom
        return words

    def read_patches(
        self, grey: Image.Image, patches: Sequence[Box], known: Sequence[Word], zoom: float
    ) -> list[Word]:
        """Only these parts of the page, each made dark on white, and without the known words."""
        sheet = Image.new("L", grey.size, 255)
        for patch in patches:
            edges = patch.pixels(grey.size)
            sheet.paste(light.dark_on_white(grey.crop(edges)), edges)
        for word in known:
            sheet.paste(255, word.box.grown(2, 2).pixels(grey.size))
        return self.read_area(sheet, around(patches), BLOCK, zoom)

    def read_samples(
        self, samples: Sequence[Image.Image], languages: tuple[str, ...] = ()
    ) -> list[list[Word]]:
        segmentation = VERTICAL_BLOCK if set(languages) & set(VERTICAL) else BLOCK
        return self._recognise(samples, segmentation, languages)

    def _recognise(
        self, sheets: Sequence[Image.Image], segmentation: int, languages: tuple[str, ...] = ()
    ) -> list[list[Word]]:
        """Uncompressed, and with no resolution: Tesseract then estimates one from the text."""
        for sheet in sheets:
            sheet.info = {}
        format = TiffImagePlugin.TiffImageFile.format  # Not imported, Pillow would load all it has.
        sheets[0].save(SHEET, format, save_all=len(sheets) > 1, append_images=sheets[1:])
        self._ask(Recognise(segmentation, languages or self.languages))
        return hocr.parse(Path(HOCR).read_bytes(), Path(TEXT).read_text("utf-8"), self._line_ids)


def legibility(words: Sequence[Word]) -> float:
    """About how many characters were read beyond doubt."""
    return sum(
        sum(map(str.isalnum, word.text)) * (word.confidence / 100) ** 4
        for word in words
        if not word.is_turned
    )


def each_way_up(
    grey: Image.Image, level: Sequence[Box], plumb: Sequence[Box]
) -> dict[int, Image.Image]:
    """By turn. `level` are lines of the page as it is, and `plumb` of the page turned by 90."""
    samples = {}
    for turn, lines in ((0, level), (90, plumb)):
        if lines:
            samples[turn] = stacked(turned(grey, turn), lines, _STRIP_LENGTH)
            samples[turn + 180] = turned(samples[turn], 180)
    return samples


def stacked(grey: Image.Image, strips: Sequence[Box], longest: int | None = None) -> Image.Image:
    rows = []
    for strip in strips:
        row = light.dark_on_white(grey.crop(strip.pixels(grey.size)))
        height = _STRIP_HEIGHT if row.height < 3 * row.width else row.height
        length = min(max(1, row.width * height // row.height), _LONGEST_SIDE)
        row = row.resize((length, height))
        rows.append(row.crop((0, 0, min(length, longest or length), height)))
    pitch = max(row.height for row in rows) + _BORDER
    width = max(row.width for row in rows) + 2 * _BORDER
    sheet = Image.new("L", (width, pitch * len(rows) + _BORDER), 255)
    for number, row in enumerate(rows):
        sheet.paste(row, (_BORDER, _BORDER + number * pitch))
    return sheet

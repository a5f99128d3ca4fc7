"""Recognises a page, or parts of one, by asking the worker to run Tesseract."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import msgspec
from PIL import Image, ImageOps, TiffImagePlugin

from transcoder.jobtypes.ocr.languages import ENGLISH, VERTICAL
from transcoder.jobtypes.ocr.messages import (
    HOCR,
    INPUT_IMAGE,
    TEXT,
    ListLanguages,
    Recognise,
    Request,
)
from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.imaging import illumination, masks
from transcoder.jobtypes.ocr.reader.imaging.skew import rotated
from transcoder.jobtypes.ocr.reader.recognition import hocr
from transcoder.jobtypes.ocr.reader.words import Word

# Tesseract's page segmentation modes.
PAGE = 3
VERTICAL_BLOCK = 5
BLOCK = 6

_BORDER = 24  # Tesseract misses text that touches the edge.
_MAX_SIDE = 32_000  # Tesseract's coordinates have 16 bits.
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
        self._line_ids = count(-1, -1)  # Negative, to tell them from a text layer's line ids.

    @property
    def is_vertical(self) -> bool:
        """Whether the script is vertical, so that vertical lines do not imply a rotated page."""
        return any(language.endswith("_vert") for language in self.languages)

    def available(self, wanted: Sequence[str]) -> set[str]:
        """All the languages that can be used, after an attempt to fetch those wanted."""
        return msgspec.json.decode(self._ask(ListLanguages(tuple(wanted))), type=set[str])

    def read_area(self, grey: Image.Image, area: Box, segmentation: int, zoom: float) -> list[Word]:
        left, top, _, _ = edges = area.pixels(grey.size)
        grey = grey.crop(edges)
        zoom = min(zoom, _MAX_SIDE / max(grey.size))
        if zoom != 1:
            size = max(1, round(grey.width * zoom)), max(1, round(grey.height * zoom))
            resampling = Image.Resampling.BICUBIC if zoom > 1 else Image.Resampling.HAMMING
            grey = grey.resize(size, resampling)
        background = masks.quantile(masks.subsample(grey), 0.7)
        (words,) = self._recognise([ImageOps.expand(grey, _BORDER, background)], segmentation)
        for word in words:
            word.box = word.box.shifted(-_BORDER, -_BORDER).scaled(1 / zoom).shifted(left, top)
            word.zone = word.zone.shifted(-_BORDER, -_BORDER).scaled(1 / zoom).shifted(left, top)
            word.size /= zoom
        return words

    def read_patches(
        self, grey: Image.Image, patches: Sequence[Box], known: Sequence[Word], zoom: float
    ) -> list[Word]:
        """Only these parts of the page, each made dark on white, and without the known words."""
        image = Image.new("L", grey.size, 255)
        for patch in patches:
            edges = patch.pixels(grey.size)
            image.paste(illumination.dark_on_white(grey.crop(edges)), edges)
        for word in known:
            image.paste(255, word.box.padded(2, 2).pixels(grey.size))
        return self.read_area(image, union(patches), BLOCK, zoom)

    def read_samples(
        self, samples: Sequence[Image.Image], languages: tuple[str, ...] = ()
    ) -> list[list[Word]]:
        segmentation = VERTICAL_BLOCK if set(languages) & set(VERTICAL) else BLOCK
        return self._recognise(samples, segmentation, languages)

    def _recognise(
        self, images: Sequence[Image.Image], segmentation: int, languages: tuple[str, ...] = ()
    ) -> list[list[Word]]:
        """The TIFF is uncompressed and has no dpi, so Tesseract estimates one from the text."""
        for image in images:
            image.info = {}
        format = TiffImagePlugin.TiffImageFile.format  # Importing it avoids loading all plug-ins.
        images[0].save(INPUT_IMAGE, format, save_all=len(images) > 1, append_images=images[1:])
        self._ask(Recognise(segmentation, languages or self.languages))
        return hocr.parse(Path(HOCR).read_bytes(), Path(TEXT).read_text("utf-8"), self._line_ids)


def legibility(words: Sequence[Word]) -> float:
    """The number of characters, weighted steeply by confidence."""
    return sum(
        sum(map(str.isalnum, word.text)) * (word.confidence / 100) ** 4
        for word in words
        if not word.is_rotated
    )


def orientation_samples(
    grey: Image.Image, horizontal: Sequence[Box], vertical: Sequence[Box]
) -> dict[int, Image.Image]:
    """Sample lines by rotation. The `vertical` boxes are on the page rotated by 90 degrees."""
    samples = {}
    for angle, lines in ((0, horizontal), (90, vertical)):
        if lines:
            samples[angle] = stack_lines(rotated(grey, angle), lines, _STRIP_LENGTH)
            samples[angle + 180] = rotated(samples[angle], 180)
    return samples


def stack_lines(
    grey: Image.Image, strips: Sequence[Box], longest: int | None = None
) -> Image.Image:
    rows = []
    for strip in strips:
        row = illumination.dark_on_white(grey.crop(strip.pixels(grey.size)))
        height = _STRIP_HEIGHT if row.height < 3 * row.width else row.height
        length = min(max(1, row.width * height // row.height), _MAX_SIDE)
        row = row.resize((length, height))
        rows.append(row.crop((0, 0, min(length, longest or length), height)))
    pitch = max(row.height for row in rows) + _BORDER
    width = max(row.width for row in rows) + 2 * _BORDER
    image = Image.new("L", (width, pitch * len(rows) + _BORDER), 255)
    for number, row in enumerate(rows):
        image.paste(row, (_BORDER, _BORDER + number * pitch))
    return image

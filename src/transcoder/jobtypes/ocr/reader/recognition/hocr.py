"""Reading Tesseract's hOCR."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import accumulate, count
from statistics import median
from xml.etree import ElementTree

from transcoder.jobtypes.ocr.reader.boxes import Box, union
from transcoder.jobtypes.ocr.reader.words import Word, confidence, zone_at_baseline

_LINE_CLASSES = ("ocr_line", "ocr_header", "ocr_caption", "ocr_textfloat")
_TALL = re.compile(r"[A-Z0-9bdfhkl\u0410-\u042f\u0391-\u03a9]")
_GREEK = re.compile("[\u0386-\u03ce]")
# A smooth breathing mark never follows a consonant and a vowel, so there it is a misread accent.
_BREATHING = re.compile("(?<=[βγδζθκλμνξπρστφχψ][αεηιουω])\u0313")
_SPLIT_SCRIPTS = re.compile("[\u0e00-\u0eff\uac00-\ud7a3]")  # Thai, Lao and Hangul.
_CAPITAL_HEIGHT = 0.72
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def parse(hocr: bytes, text: str, line_ids: "count[int]") -> list[list[Word]]:
    """The words of each page. `text` is the plain text of the same run."""
    root = ElementTree.fromstring(_NOT_XML.sub(b"", hocr))
    spaced = {"".join(line.split()): line for line in text.splitlines()}
    return [
        [
            word
            for line in _of_class(page, *_LINE_CLASSES)
            for word in _rejoin_words(list(_words(line, next(line_ids))), spaced)
        ]
        for page in _of_class(root, "ocr_page")
    ]


def _rejoin_words(words: list[Word], spaced: Mapping[str, str]) -> list[Word]:
    """In some scripts hOCR makes a word of each letter, and only the plain text has the spaces."""
    letters = "".join(word.text for word in words)
    if not _SPLIT_SCRIPTS.search(letters) or letters not in spaced:
        return words
    starts = set(accumulate(map(len, spaced[letters].split()), initial=0))
    joined: list[Word] = []
    at = 0
    for word in words:
        if at in starts:
            joined.append(word)
        else:
            last = joined[-1]
            last.confidence = confidence([last, word])
            last.text += word.text
            last.box, last.zone = union([last.box, word.box]), union([last.zone, word.zone])
        at += len(word.text)
    return joined


def _words(line: ElementTree.Element, line_id: int) -> Iterator[Word]:
    properties = _properties(line)
    line_box = Box(*properties["bbox"])
    slope, offset = properties.get("baseline", (0, 0))
    found = [
        (text, Box(*(own := _properties(word))["bbox"]), own["x_wconf"][0])
        for word in _of_class(line, "ocrx_word")
        if (text := "".join(word.itertext()).strip())
    ]

    def baseline(box: Box) -> float:
        return line_box.bottom + offset + slope * (box.x - line_box.left)

    # Tesseract may report a vertical line with a baseline and no `textangle`.
    letters = sum(len(text) for text, _, _ in found)
    is_tall = line_box.height > 1.5 * line_box.width and letters > 2
    is_rotated = is_tall or "textangle" in properties
    # Tesseract's own size is far off for a line of capitals, or one with no descender.
    ascents = [baseline(box) - box.top for text, box, _ in found if _TALL.search(text)]
    size = properties.get("x_size", (line_box.height,))[0]
    if ascents and not is_rotated:
        size = median(ascents) / _CAPITAL_HEIGHT
    size = max(size, 4)
    for text, box, score in found:
        zone = zone_at_baseline(baseline(box), box.left, box.right, size)
        text = _modern_greek(text) if _GREEK.search(text) else text
        yield Word(text, box, zone, size, line_id, score, is_rotated)


def _modern_greek(text: str) -> str:
    """The Greek model writes the micro sign for mu, and at times a breathing for an accent."""
    letters = unicodedata.normalize("NFD", text.replace("\u00b5", "\u03bc"))
    return unicodedata.normalize("NFC", _BREATHING.sub("\u0301", letters))


def _of_class(parent: ElementTree.Element, *names: str) -> Iterator[ElementTree.Element]:
    return (element for element in parent.iter() if element.get("class") in names)


def _properties(element: ElementTree.Element) -> dict[str, tuple[float, ...]]:
    entries = (entry.split() for entry in element.get("title", "").split(";"))
    return {name: tuple(map(float, values)) for name, *values in entries}

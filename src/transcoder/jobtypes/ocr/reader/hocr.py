"""Reading Tesseract's hOCR."""

import re
from collections.abc import Iterator
from itertools import count
from statistics import median
from xml.etree import ElementTree

from transcoder.jobtypes.ocr.reader.words import Box, Word, place_on

_LINE_CLASSES = ("ocr_line", "ocr_header", "ocr_caption", "ocr_textfloat")
_TALL = re.compile(r"[A-Z0-9bdfhkl\u0410-\u042f\u0391-\u03a9]")
_CAPITAL_HEIGHT = 0.72
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def parse(hocr: bytes, line_ids: "count[int]") -> list[list[Word]]:
    """The words of each page."""
    root = ElementTree.fromstring(_NOT_XML.sub(b"", hocr))
    return [
        [word for line in _of_class(page, *_LINE_CLASSES) for word in _words(line, next(line_ids))]
        for page in _of_class(root, "ocr_page")
    ]


def _words(line: ElementTree.Element, line_id: int) -> Iterator[Word]:
    facts = _facts(line)
    frame = Box(*facts["bbox"])
    slope, offset = facts.get("baseline", (0, 0))
    found = [
        (text, Box(*(own := _facts(word))["bbox"]), own["x_wconf"][0])
        for word in _of_class(line, "ocrx_word")
        if (text := "".join(word.itertext()).strip())
    ]

    def baseline(box: Box) -> float:
        return frame.bottom + offset + slope * (box.x - frame.left)

    is_turned = "textangle" in facts or (
        "baseline" not in facts and frame.height > 2 * frame.width and len(found) > 1
    )
    # Tesseract's own size is far off for a line of capitals, or one with no descender.
    rises = [baseline(box) - box.top for text, box, _ in found if _TALL.search(text)]
    size = facts.get("x_size", (frame.height,))[0]
    if rises and not is_turned:
        size = median(rises) / _CAPITAL_HEIGHT
    size = max(size, 4)
    for text, box, confidence in found:
        place = place_on(baseline(box), box.left, box.right, size)
        yield Word(text, box, place, size, line_id, confidence, is_turned)


def _of_class(parent: ElementTree.Element, *names: str) -> Iterator[ElementTree.Element]:
    return (element for element in parent.iter() if element.get("class") in names)


def _facts(element: ElementTree.Element) -> dict[str, tuple[float, ...]]:
    entries = (entry.split() for entry in element.get("title", "").split(";"))
    return {name: tuple(map(float, values)) for name, *values in entries}

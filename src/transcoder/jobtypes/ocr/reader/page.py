"""Reading one page, and writing its files."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from PIL import Image

from transcoder.jobtypes.ocr.messages import PageResult, ReadPage, Request
from transcoder.jobtypes.ocr.pages import (
    Block,
    Method,
    Page,
    figure_path,
    metadata_path,
    page_image_path,
)
from transcoder.jobtypes.ocr.reader import light
from transcoder.jobtypes.ocr.reader.detection import languages_of_layer
from transcoder.jobtypes.ocr.reader.documents import Document, Sheet
from transcoder.jobtypes.ocr.reader.ink import Ink
from transcoder.jobtypes.ocr.reader.langid import script_of
from transcoder.jobtypes.ocr.reader.layout import lay_out
from transcoder.jobtypes.ocr.reader.recognition import Recogniser, legibility
from transcoder.jobtypes.ocr.reader.scan import DOUBTFUL, LONG_LINE, Reading, overlooked, read_scan
from transcoder.jobtypes.ocr.reader.soundness import cleaned, is_sound, shown, use_language_of_layer
from transcoder.jobtypes.ocr.reader.words import Box, by_line, confidence, usual_size

_LONGEST_JPEG_SIDE = 65_500


def read_page(document: Document, command: ReadPage, ask: Callable[[Request], bytes]) -> PageResult:
    started = time.monotonic()
    sheet = document.draw(command.number, with_text=not command.force_ocr)
    if sheet.picture.mode == "RGB" and light.is_grey(sheet.picture):
        sheet.picture = sheet.picture.getchannel("G")
    stored, sheet.words = sheet.words, shown(sheet.words, sheet.picture)
    method, reading, recogniser = _read(sheet, lambda: Recogniser(ask, command.languages))
    found = lay_out(reading.words, reading.ink)

    picture, shrink = reading.picture, min(1, _LONGEST_JPEG_SIDE / max(reading.picture.size))
    if shrink < 1:
        picture = picture.resize([max(1, int(side * shrink)) for side in picture.size])
    _save(picture, page_image_path(command.number))
    seconds = time.monotonic() - started
    area = sum(each.box.area for each in found) or 1
    blocks = []
    for index, each in enumerate(found):
        edges = each.box.scaled(shrink).pixels(picture.size)
        path = figure_path(command.number, index) if each.label == "image" else None
        if path:
            _save(picture.crop(edges), path)
        blocks.append(
            Block(
                index=index,
                label=each.label,
                coordinate=edges,
                content=each.text,
                is_image_block=path is not None,
                processing_time_seconds=round(seconds * each.box.area / area, 4),
                level=each.level,
                rows=each.rows,
                labels=each.labels,
                image_path=path,
            )
        )
    figures = [block.index for block in blocks if block.is_image_block]
    score = confidence(reading.words) if method == "ocr" and reading.words else None
    script = script_of(reading.words)
    if not recogniser.detects:
        languages = command.languages
    elif method == "text_layer":
        languages = languages_of_layer(reading.words)
    else:
        languages = recogniser.languages if reading.words else ()
    page = Page(
        page=command.number,
        source_file=command.filename,
        processed_at=datetime.now(UTC),
        processing_time_seconds=round(time.monotonic() - started, 4),
        total_blocks=len(blocks),
        text_blocks=len(blocks) - len(figures),
        image_blocks=len(figures),
        method=method,
        confidence=None if score is None else round(score, 1),
        languages=languages,
        script=script,
        width=picture.width,
        height=picture.height,
        rotation=(sheet.rotation + reading.rotation) % 360,
        skew=-reading.skew or 0,
        blocks=blocks,
    )
    encoded = msgspec.json.format(msgspec.json.encode(page))
    Path(Path(metadata_path(command.number)).name).write_bytes(encoded + b"\n")
    is_low_confidence = method == "ocr" and _is_low_confidence(
        reading, [each.box for each in found if each.labels is not None]
    )
    return PageResult(
        len(blocks),
        method,
        is_low_confidence,
        figures,
        languages,
        missing_languages=() if method == "text_layer" else tuple(recogniser.missing),
        lacks_scripts=method == "ocr" and recogniser.lacks_scripts,
        has_hidden_words=method != "ocr" and len(stored) > len(sheet.words),
    )


def _read(
    sheet: Sheet, new_recogniser: Callable[[], Recogniser]
) -> tuple[Method, Reading, Recogniser]:
    """A scan gets a recogniser of its own, so that a false layer does not choose its language."""
    of_layer, of_scan = new_recogniser(), new_recogniser()
    layer = _from_layer(sheet, of_layer)
    if layer and not _may_be_a_stamped_scan(sheet):
        return *layer, of_layer
    scan = read_scan(sheet.picture, of_scan)
    if layer and legibility(scan.words) < 1.3 * legibility(layer[1].words):
        return *layer, of_layer
    return "ocr", scan, of_scan


def _from_layer(sheet: Sheet, recogniser: Recogniser) -> tuple[Method, Reading] | None:
    """None if the page is better read as a picture."""
    if not sheet.words:
        return None
    ink = Ink(light.dark_on_light(sheet.picture.convert("L")))
    if not is_sound(sheet, ink, recogniser):
        return None
    words = cleaned(sheet.words)
    em = usual_size(words)
    missing = [line.width for line in ink.lines_of_text(ink.unread(words))]
    if sum(missing) > sum(word.box.width for word in words) and max(missing) > LONG_LINE * em:
        return None
    added = []
    if max(missing, default=0) > LONG_LINE * em:
        if recogniser.detects:
            use_language_of_layer(words, recogniser)
        added = overlooked(ink, words, recogniser)
    return "mixed" if added else "text_layer", Reading(sheet.picture, ink, words + added)


def _is_low_confidence(reading: Reading, charts: Sequence[Box]) -> bool:
    """Tesseract either misreads what it does not know, such as handwriting, or leaves it out."""
    words = [word for word in reading.words if not any(box.holds(word.box) for box in charts)]
    lines = reading.ink.long_lines(reading.words)
    unread = sum(line.width for line in lines if not any(box.holds(line) for box in charts))
    is_misread = sum(len(word.text) for word in words) > 15 and confidence(words) < DOUBTFUL
    return is_misread or unread > sum(word.box.width for word in words) / 3


def _may_be_a_stamped_scan(sheet: Sheet) -> bool:
    """A line or two of text added to a scan, which may lie sideways or askew under it."""
    return sheet.is_a_picture and not sheet.has_hidden_text and len(by_line(sheet.words)) <= 5


def _save(picture: Image.Image, path: str) -> None:
    picture.info = {}  # No EXIF, and so no location, is passed on.
    picture.save(Path(path).name, "JPEG", quality=85)

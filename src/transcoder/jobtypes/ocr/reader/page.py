"""Reading one page, and writing its files."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from PIL import Image

from transcoder.jobtypes.ocr import pages
from transcoder.jobtypes.ocr.messages import PageResult, ReadPage, Request
from transcoder.jobtypes.ocr.pages import Block, Method, Page
from transcoder.jobtypes.ocr.reader.boxes import Box
from transcoder.jobtypes.ocr.reader.formats.document import Document, RenderedPage
from transcoder.jobtypes.ocr.reader.imaging import illumination
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.blocks import analyse_layout
from transcoder.jobtypes.ocr.reader.recognition import layer_checks, scan
from transcoder.jobtypes.ocr.reader.recognition.detection import languages_of_layer
from transcoder.jobtypes.ocr.reader.recognition.langid import script_of
from transcoder.jobtypes.ocr.reader.recognition.recogniser import Recogniser, legibility
from transcoder.jobtypes.ocr.reader.recognition.scan import LONG_LINE, LOW_CONFIDENCE, PageText
from transcoder.jobtypes.ocr.reader.words import by_line, confidence, median_size

_MAX_JPEG_SIDE = 65_500


def read_page(document: Document, command: ReadPage, ask: Callable[[Request], bytes]) -> PageResult:
    started = time.monotonic()
    rendered = document.render(command.number, with_text=not command.force_ocr)
    if rendered.image.mode == "RGB" and illumination.is_grey(rendered.image):
        rendered.image = rendered.image.getchannel("G")
    stored = rendered.words
    rendered.words = layer_checks.visible_words(stored, rendered.image)
    method, text, recogniser = _read(rendered, lambda: Recogniser(ask, command.languages))
    layout = analyse_layout(text.words, text.raster)

    image, shrink = text.image, min(1, _MAX_JPEG_SIDE / max(text.image.size))
    if shrink < 1:
        image = image.resize([max(1, int(side * shrink)) for side in image.size])
    _save(image, pages.page_image_path(command.number))
    seconds = time.monotonic() - started
    area = sum(each.box.area for each in layout) or 1
    blocks = []
    for index, each in enumerate(layout):
        edges = each.box.scaled(shrink).pixels(image.size)
        path = pages.figure_path(command.number, index) if each.label == "image" else None
        if path:
            _save(image.crop(edges), path)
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
    score = confidence(text.words) if method == "ocr" and text.words else None
    script = script_of(text.words)
    if not recogniser.detects:
        languages = command.languages
    elif method == "text_layer":
        languages = languages_of_layer(text.words)
    else:
        languages = recogniser.languages if text.words else ()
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
        width=image.width,
        height=image.height,
        rotation=(rendered.rotation + text.rotation) % 360,
        skew=-text.skew or 0,
        blocks=blocks,
    )
    encoded = msgspec.json.format(msgspec.json.encode(page))
    Path(Path(pages.metadata_path(command.number)).name).write_bytes(encoded + b"\n")
    is_low_confidence = method == "ocr" and _is_low_confidence(
        text, [each.box for each in layout if each.labels is not None]
    )
    return PageResult(
        len(blocks),
        method,
        is_low_confidence,
        figures,
        languages,
        missing_languages=() if method == "text_layer" else tuple(recogniser.missing),
        lacks_scripts=method == "ocr" and recogniser.lacks_scripts,
        has_hidden_words=method != "ocr" and len(stored) > len(rendered.words),
    )


def _read(
    rendered: RenderedPage, new_recogniser: Callable[[], Recogniser]
) -> tuple[Method, PageText, Recogniser]:
    """The scan has its own recogniser, so that a wrong text layer does not set its language."""
    layer_recogniser, scan_recogniser = new_recogniser(), new_recogniser()
    layer = _from_layer(rendered, layer_recogniser)
    if layer and not _may_be_stamped_scan(rendered):
        return *layer, layer_recogniser
    recognised = scan.read_scan(rendered.image, scan_recogniser)
    if layer and legibility(recognised.words) < 1.3 * legibility(layer[1].words):
        return *layer, layer_recogniser
    return "ocr", recognised, scan_recogniser


def _from_layer(rendered: RenderedPage, recogniser: Recogniser) -> tuple[Method, PageText] | None:
    """None if the page should be recognised instead."""
    if not rendered.words:
        return None
    raster = Raster(illumination.dark_on_light(rendered.image.convert("L")))
    if not layer_checks.is_reliable(rendered, raster, recogniser):
        return None
    words = layer_checks.remove_unmapped(rendered.words)
    em = median_size(words)
    missing = [line.width for line in raster.filter_text_lines(raster.text_patches(words))]
    if sum(missing) > sum(word.box.width for word in words) and max(missing) > LONG_LINE * em:
        return None
    added = []
    if max(missing, default=0) > LONG_LINE * em:
        if recogniser.detects:
            layer_checks.use_language_of_layer(words, recogniser)
        added = scan.find_missed_words(raster, words, recogniser)
    return "mixed" if added else "text_layer", PageText(rendered.image, raster, words + added)


def _is_low_confidence(text: PageText, charts: Sequence[Box]) -> bool:
    """Tesseract either misreads what it does not know, such as handwriting, or leaves it out."""
    words = [word for word in text.words if not any(box.contains(word.box) for box in charts)]
    lines = text.raster.long_lines(text.words)
    unread = sum(line.width for line in lines if not any(box.contains(line) for box in charts))
    is_misread = sum(len(word.text) for word in words) > 15 and confidence(words) < LOW_CONFIDENCE
    return is_misread or unread > sum(word.box.width for word in words) / 3


def _may_be_stamped_scan(rendered: RenderedPage) -> bool:
    """A line or two of text added to a scan, which may lie sideways or askew under it."""
    has_few_lines = len(by_line(rendered.words)) <= 5
    return has_few_lines and rendered.is_full_page_image and not rendered.has_hidden_text


def _save(image: Image.Image, path: str) -> None:
    image.info = {}  # No EXIF, and so no location, is passed on.
    image.save(Path(path).name, "JPEG", quality=85)

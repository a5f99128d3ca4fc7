"""PDF, through PDFium."""

import os
from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.reader.formats.document import RenderedPage, check_size
from transcoder.jobtypes.ocr.reader.formats.text_layer import TextLayer
from transcoder.jobtypes.ocr.settings import Settings

_POINTS_PER_INCH = 72
_STANDARD_POINTS = range(400, 1250)  # A page's longer side, from a postcard to A3 and tabloid.
_TAIL_BYTES = 2048
_TEXT_ANNOTATIONS = {raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT}


class Pdf:
    format = "pdf"

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._settings = settings
        try:
            self._pdf = pdfium.PdfDocument(path)
        except pdfium.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_FILE:
                raise
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                reason = "The PDF is encrypted. Remove its password, and send it again."
                raise JobFailed("input_encrypted", reason) from error
            raise JobFailed("input_damaged", "The PDF is damaged, or has no pages.") from error
        self._pdf.init_forms()  # Otherwise form field values are not rendered.

    def page_count(self) -> int:
        # PDFium rebuilds what it can of a cut-off file, and draws the rest as blank pages.
        if not raw.FPDF_DocumentHasValidCrossReferenceTable(self._pdf) and not self._has_trailer():
            raise JobFailed("input_damaged", "The PDF is cut short.")
        return len(self._pdf)

    def check(self, number: int) -> None:
        self._scale(number)

    def render(self, number: int, *, with_text: bool) -> RenderedPage:
        scale, page = self._scale(number), self._page(number)
        for embedded in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
            across, down = embedded.get_px_size()
            check_size(number, across, down, self._settings, " in one of its images")
        layer, is_grey = TextLayer(self._flatten_annotations(number, page)), _is_grey_scan(page)
        bitmap = page.render(
            # PDFium rounds the size up, and would resample a scan to one pixel more than it has.
            scale * (1 - 1e-7),
            rotation=layer.rotation,
            rev_byteorder=True,
            prefer_bgrx=True,
            grayscale=is_grey,
        )
        image = bitmap.to_pil().convert("L" if is_grey else "RGB")
        bitmap.close()
        words = layer.words(image.size) if with_text else []
        return RenderedPage(
            image, words, layer.rotation, layer.is_hidden, bool(_scale_of_scan(page))
        )

    def close(self) -> None:
        self._pdf.close()

    def _scale(self, number: int) -> float:
        """The rendering scale, in pixels per point."""
        try:
            width, height = self._pdf.get_page_size(number - 1)
        except pdfium.PdfiumError as error:
            raise _damaged(number) from error
        scale = self._settings.ocr_dpi / _POINTS_PER_INCH
        # Many programs give a scan an arbitrary page size, such as one point per pixel.
        longest = max(width, height)
        is_standard = round(longest) in _STANDARD_POINTS
        if not is_standard and (native := _scale_of_scan(self._page(number))):
            is_large = longest > _STANDARD_POINTS.start
            scale = min(scale, max(native, 2400 / longest)) if is_large else max(scale, native)
        at = f" at {scale * _POINTS_PER_INCH:.0f} dpi"
        check_size(number, width * scale, height * scale, self._settings, at)
        return scale

    def _page(self, number: int) -> pdfium.PdfPage:
        try:
            return self._pdf[number - 1]
        except pdfium.PdfiumError as error:
            raise _damaged(number) from error

    def _flatten_annotations(self, number: int, page: pdfium.PdfPage) -> pdfium.PdfPage:
        """Form fields and free-text annotations enter the text layer only when flattened."""
        if _TEXT_ANNOTATIONS.isdisjoint(_annotation_types(page)):
            return page
        # Flattening loses an inherited MediaBox and fonts. An imported copy has its own.
        copy = pdfium.PdfDocument.new()
        copy.import_pages(self._pdf, [number - 1])
        raw.FPDFPage_Flatten(flat := copy[0], raw.FLAT_NORMALDISPLAY)
        flat.close()
        return copy[0]

    def _has_trailer(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 20)))
            tail = file.read().rstrip(b"\0 \r\n")[-_TAIL_BYTES:]
        return b"%%EOF" in tail or b"trailer" in tail


def _annotation_types(page: pdfium.PdfPage) -> Iterator[int]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        yield subtype


def _scale_of_scan(page: pdfium.PdfPage) -> float | None:
    """Pixels per point of the image that covers the page, if there is one."""
    width, height = page.get_size()
    scales = []
    for embedded in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=1):
        left, bottom, right, top = embedded.get_bounds()
        if (area := (right - left) * (top - bottom)) > 0.8 * width * height:
            across, down = embedded.get_px_size()
            scales.append(float((across * down / area) ** 0.5))
    return max(scales, default=None)


def _is_grey_scan(page: pdfium.PdfPage) -> bool:
    """Such a page is rendered in greyscale, with a quarter of the memory."""
    return not raw.FPDFPage_GetAnnotCount(page) and all(
        each.type == raw.FPDF_PAGEOBJ_IMAGE
        and each.get_metadata().colorspace == raw.FPDF_COLORSPACE_DEVICEGRAY
        for each in page.get_objects(max_depth=1)
    )


def _damaged(number: int) -> JobFailed:
    return JobFailed("input_damaged", f"Page {number} of the PDF is damaged.")

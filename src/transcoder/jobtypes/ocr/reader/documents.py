"""Telling what a file is, by its content."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.settings import Settings

if TYPE_CHECKING:
    from transcoder.jobtypes.ocr.reader.pdf import Pdf
    from transcoder.jobtypes.ocr.reader.pictures import Pictures

_PICTURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
}


def open_document(path: Path, settings: Settings) -> "Pdf | Pictures":
    """Each kind imports only its own library, which is a large part of a short job."""
    with path.open("rb") as file:
        start = file.read(1024)
    for format, signature in _PICTURES.items():
        if re.match(signature, start, re.DOTALL):
            from transcoder.jobtypes.ocr.reader.pictures import Pictures

            return Pictures(path, format, settings)
    if b"%PDF-" in start:
        from transcoder.jobtypes.ocr.reader.pdf import Pdf

        return Pdf(path, settings)
    raise JobFailed("unsupported_media", "The file is not a PDF, PNG, JPEG, WebP or TIFF.")


def check_size(number: int, width: float, height: float, settings: Settings, at: str = "") -> None:
    if width * height > settings.ocr_max_page_pixels:
        raise JobFailed(
            "input_too_large",
            f"Page {number} is {width:,.0f} by {height:,.0f} pixels{at}, and the limit is"
            f" {settings.ocr_max_page_pixels / 1e6:g} megapixels a page.",
        )

"""Identifies a file's format by its signature, and opens it."""

import re
from pathlib import Path

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.reader.formats.document import Document
from transcoder.jobtypes.ocr.settings import Settings

_IMAGE_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
}


def open_document(path: Path, settings: Settings) -> Document:
    """Imports only the library that the format needs: imports are much of a short job's time."""
    with path.open("rb") as file:
        start = file.read(1024)
    for format, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            from transcoder.jobtypes.ocr.reader.formats.images import ImageDocument

            return ImageDocument(path, format, settings)
    if b"%PDF-" in start:
        from transcoder.jobtypes.ocr.reader.formats.pdf import Pdf

        return Pdf(path, settings)
    raise JobFailed("unsupported_media", "The file is not a PDF, PNG, JPEG, WebP or TIFF.")

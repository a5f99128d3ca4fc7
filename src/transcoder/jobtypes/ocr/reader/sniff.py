"""Identifies a file's format by its signature, and opens it."""

import re
from pathlib import Path

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.reader.documents import Document
from transcoder.jobtypes.ocr.settings import Settings

_PICTURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
}


def open_document(path: Path, settings: Settings) -> Document:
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

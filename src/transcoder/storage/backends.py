"""Turns the storage setting into a back end."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from transcoder.domain.errors import SetupError
from transcoder.storage.base import Storage
from transcoder.storage.local import LocalStorage

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


def open_storage(url: str, *, api_key: str | None = None) -> Storage:
    """Reaches nothing yet, and makes no directory."""
    if (directory := storage_directory(url)) is not None:
        return LocalStorage(directory)
    match _scheme(url):
        case "s3":
            from transcoder.storage.s3 import S3Storage

            return S3Storage(url)
        case "http" | "https":
            from transcoder.storage.http import HttpStorage

            return HttpStorage(url, api_key)
        case other:
            raise SetupError(
                f"TRANSCODER_STORAGE_URL cannot begin with {other}://: give a directory, "
                "s3://bucket/prefix, or on a worker the API's http(s):// address."
            )


def storage_directory(url: str) -> Path | None:
    """The directory that the setting names, or None if it names a server."""
    match _scheme(url):
        case None:
            return Path(url).expanduser().absolute()
        case "file":
            parts = urlsplit(url)
            if parts.netloc not in ("", "localhost"):
                raise SetupError(
                    "A file:// URL in TRANSCODER_STORAGE_URL needs three slashes, "
                    "as in file:///srv/media: add one, or give a plain path."
                )
            return Path(unquote(parts.path))
        case _:
            return None


def bucket_folder(url: str) -> str | None:
    """`s3://bucket/prefix/` as an input's URL would spell it, or None for other storage."""
    if _scheme(url) != "s3":
        return None
    parts = urlsplit(url)
    return f"s3://{parts.netloc}/{unquote(parts.path).strip('/')}".rstrip("/") + "/"


def is_api_storage(url: str) -> bool:
    return _scheme(url) in ("http", "https")


def _scheme(url: str) -> str | None:
    match = _SCHEME.match(url)
    return match[1].lower() if match else None

"""Saving results. A file appears under its name only when it is whole."""

import tempfile
import zipfile
from pathlib import Path
from typing import IO
from uuid import uuid4

from transcoder.client.transport import Retrier, Transport
from transcoder.client.uploads import OnBytes


def save_file(
    transport: Transport, retrier: Retrier, url: str, path: Path, on_bytes: OnBytes
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temp = path.with_name(f".{uuid4().hex}.part")
    try:
        with temp.open("wb") as file:
            _receive(transport, retrier, url, file, on_bytes)
        temp.replace(path)
    finally:
        temp.unlink(missing_ok=True)


def save_archive(
    transport: Transport, retrier: Retrier, url: str, folder: Path, on_bytes: OnBytes
) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        _receive(transport, retrier, url, file, on_bytes)
        with zipfile.ZipFile(file) as archive:
            return [Path(archive.extract(entry, folder)) for entry in archive.infolist()]


def _receive(
    transport: Transport, retrier: Retrier, url: str, file: IO[bytes], on_bytes: OnBytes
) -> None:
    etag: str | None = None
    while True:
        resume = {"Range": f"bytes={file.tell()}-", "If-Range": etag} if etag else {}
        with retrier.attempt(), transport.stream("GET", url, headers=resume) as response:
            if response.status_code != 206:
                file.seek(0)
                file.truncate()
            etag = response.headers.get("ETag")
            total = file.tell() + int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_bytes():
                file.write(chunk)
                on_bytes(file.tell(), total)
                if etag:
                    retrier.reset()
            return

"""Sending a file: whole in a form, or by tus so that a broken upload resumes."""

import base64
import io
import os
from collections.abc import Callable
from pathlib import Path

from transcoder.client.transport import ApiError, Retrier, Transport, Unreachable

OnBytes = Callable[[int, int], None]

_TUS = {"Tus-Resumable": "1.0.0"}
_BLOCK = 1 << 20


class CountedFile(io.FileIO):
    """Says how far it has been read."""

    def __init__(self, path: Path, on_bytes: OnBytes) -> None:
        super().__init__(path)
        self.size = path.stat().st_size
        self.label = os.fsencode(path.name).decode(errors="replace")
        self._on_bytes = on_bytes

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        self._on_bytes(self.tell(), self.size)
        return chunk


def upload_resumably(transport: Transport, retrier: Retrier, file: CountedFile) -> str:
    """Returns the `uploadId`."""
    name = base64.b64encode(file.label.encode()).decode()
    creation = _TUS | {"Upload-Length": str(file.size), "Upload-Metadata": f"filename {name}"}
    with transport.stream("POST", "/api/uploads", headers=creation) as created:
        upload_id = created.headers["Location"].rpartition("/")[2]
    path = f"/api/uploads/{upload_id}"
    stored = 0
    while True:
        with retrier.attempt():
            with transport.stream("HEAD", path, headers=_TUS) as found:
                offset = int(found.headers["Upload-Offset"])
            if offset == file.size:
                return upload_id
            if offset > stored:
                stored = offset
                retrier.reset()
            _send_from(transport, path, file, offset)


def _send_from(transport: Transport, path: str, file: CountedFile, offset: int) -> None:
    headers = _TUS | {
        "Content-Type": "application/offset+octet-stream",
        "Content-Length": str(file.size - offset),
        "Upload-Offset": str(offset),
    }
    file.seek(offset)
    blocks = iter(lambda: file.read(min(_BLOCK, file.size - file.tell())), b"")
    try:
        with transport.stream("PATCH", path, headers=headers, content=blocks):
            pass
    except ApiError as error:
        if error.code != "offset_mismatch":
            raise
        # The service was still storing the end of our broken request.
        raise Unreachable("The upload's offset keeps moving.") from error

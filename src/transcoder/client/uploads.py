"""Sending a file: whole, or by tus so that a broken upload resumes."""

import base64
import io
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from transcoder.client.arguments import OnBytes, api_path
from transcoder.client.errors import ApiError, ClientError, Unreachable
from transcoder.client.transport import Retrier, Transport

TUS = {"Tus-Resumable": "1.0.0"}
UPLOADS = "/api/uploads"
BLOCK = 1 << 20


class SourceFile(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = os.fstat(self.fileno()).st_size
        self.label = os.fsencode(path.name).decode(errors="replace")


@asynccontextmanager
async def opened(transport: Transport, path: Path) -> AsyncIterator[SourceFile]:
    async with transport.open_files() as stack:
        yield await transport.offload(lambda: stack.enter_context(SourceFile(path)))


async def blocks(
    transport: Transport, file: SourceFile, offset: int, on_bytes: OnBytes
) -> AsyncGenerator[bytes]:
    file.seek(offset)
    while offset < file.size:
        if not (block := await transport.offload(file.read, min(BLOCK, file.size - offset))):
            raise OSError(f"{file.label} became shorter while it was being sent")
        offset += len(block)
        on_bytes(offset, file.size)
        yield block


async def upload_resumably(
    transport: Transport, path: Path, on_bytes: OnBytes, endpoint: str = UPLOADS
) -> str:
    """Returns the `uploadId`."""
    async with opened(transport, path) as file:
        upload = await create_upload(transport, file, endpoint)
        await resume_upload(transport, upload, file, on_bytes)
    return upload.rpartition("/")[2]


async def create_upload(transport: Transport, file: SourceFile, endpoint: str) -> str:
    """Returns the upload's path, which ends in its `uploadId`."""
    name = base64.b64encode(file.label.encode()).decode()
    creation = TUS | {"Upload-Length": str(file.size), "Upload-Metadata": f"filename {name}"}
    headers, _ = await transport.fetch("POST", endpoint, headers=creation)
    return api_path(headers.get("Location", ""))


async def resume_upload(
    transport: Transport, path: str, file: SourceFile, on_bytes: OnBytes
) -> None:
    retrier, stored = Retrier(transport), 0
    while True:
        async with retrier.attempt():
            headers, _ = await transport.fetch("HEAD", path, headers=TUS)
            if int(headers["Upload-Length"]) != file.size:
                raise ClientError(f"The upload was begun for a file other than {file.label}.")
            if (offset := int(headers["Upload-Offset"])) == file.size:
                return
            if offset > stored:
                stored = offset
                retrier.reset()
            await _send_from(transport, path, file, offset, on_bytes)


async def _send_from(
    transport: Transport, path: str, file: SourceFile, offset: int, on_bytes: OnBytes
) -> None:
    headers = TUS | {
        "Content-Type": "application/offset+octet-stream",
        "Content-Length": str(file.size - offset),
        "Upload-Offset": str(offset),
    }
    try:
        await transport.send("PATCH", path, headers, blocks(transport, file, offset, on_bytes))
    except ApiError as error:
        if error.code != "offset_mismatch":
            raise
        # The service was still storing the end of our broken request.
        raise Unreachable("The upload's offset keeps moving.") from error

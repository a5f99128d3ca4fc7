"""Streams of bytes."""

from collections.abc import AsyncGenerator
from pathlib import Path

import anyio

CHUNK = 1 << 20
READ_CHUNK = 128 << 10  # Each slow download holds one.


async def file_chunks(path: Path) -> AsyncGenerator[bytes]:
    file = await anyio.open_file(path, "rb")
    try:
        while chunk := await file.read(CHUNK):
            yield chunk
    finally:
        file.wrapped.close()  # Not awaited, so that a cancellation cannot skip it.

"""Streams of bytes, for the back ends that send them over a network."""

from collections.abc import AsyncGenerator
from pathlib import Path

import anyio

CHUNK = 1 << 20


async def file_chunks(path: Path) -> AsyncGenerator[bytes]:
    file = await anyio.open_file(path, "rb")
    try:
        while chunk := await file.read(CHUNK):
            yield chunk
    finally:
        file.wrapped.close()  # Not awaited, so that a cancellation cannot skip it.

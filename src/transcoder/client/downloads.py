"""Saving results. A file appears under its name only when it is whole."""

import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from uuid import uuid4

from transcoder.client.arguments import OnBytes
from transcoder.client.transport import Retrier, Transport
from transcoder.client.uploads import BLOCK


async def save_file(transport: Transport, url: str, path: Path, on_bytes: OnBytes) -> Path:
    async with transport.open_files() as stack:
        file = await transport.offload(_temporary_file, stack, path.parent)
        await _receive(transport, url, file, on_bytes)
        await transport.offload(file.close)
        return await transport.offload(Path(file.name).replace, path)


async def save_archive(
    transport: Transport, url: str, folder: Path, on_bytes: OnBytes
) -> list[Path]:
    async with transport.open_files() as stack:
        file = await transport.offload(_temporary_file, stack, folder)
        await _receive(transport, url, file, on_bytes)
        archive, staging = await transport.offload(_open_archive, stack, file, folder)
        return [
            await transport.offload(_extract, archive, entry, staging, folder)
            for entry in archive.infolist()
        ]


async def _receive(transport: Transport, url: str, file: IO[bytes], on_bytes: OnBytes) -> None:
    retrier, saved = Retrier(transport), 0
    etag: str | None = None
    while True:
        resume = {"Range": f"bytes={saved}-", "If-Range": etag} if etag and saved else {}
        async with (
            retrier.attempt(),
            transport.stream("GET", url, headers=resume, timeout=transport.long_timeout) as reply,
        ):
            if reply.status_code != 206:
                saved = await transport.offload(file.truncate, file.seek(0))
            etag = reply.headers.get("ETag")
            total = saved + int(reply.headers.get("Content-Length", 0))
            block = bytearray()  # A thread for each of the socket's reads would cost more.
            async for chunk in transport.chunks(reply):
                block += chunk
                if len(block) >= BLOCK:
                    saved += await transport.offload(_write, file, block)
                    if etag:
                        retrier.reset()
                on_bytes(saved + len(block), total)
            await transport.offload(_write, file, block)
            return


def _write(file: IO[bytes], block: bytearray) -> int:
    written = file.write(block)
    file.flush()
    block.clear()
    return written


def _temporary_file(stack: ExitStack, folder: Path) -> IO[bytes]:
    """Not `tempfile`'s, whose mode would keep others from reading the result."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{uuid4().hex}.part"
    stack.callback(path.unlink, missing_ok=True)
    return stack.enter_context(path.open("w+b"))


def _open_archive(stack: ExitStack, file: IO[bytes], folder: Path) -> tuple[zipfile.ZipFile, Path]:
    staging = stack.enter_context(tempfile.TemporaryDirectory(".part", ".", folder))
    return stack.enter_context(zipfile.ZipFile(file)), Path(staging).resolve()


def _extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, staging: Path, folder: Path) -> Path:
    whole = Path(archive.extract(entry, staging))
    target = folder / whole.relative_to(staging)
    target.parent.mkdir(parents=True, exist_ok=True)
    return whole.replace(target)

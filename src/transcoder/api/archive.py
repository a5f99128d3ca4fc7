"""A ZIP that is written as it is sent: no temporary file, and flat memory."""

import stat
import zipfile
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime

from anyio.to_thread import run_sync

from transcoder.api.serving import Body, identity_of, read, size_of
from transcoder.app.ports import Storage
from transcoder.domain.work import Publication


class _Pipe:
    """Having no `seek` makes `zipfile` put each entry's size and CRC after its data."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes, /) -> int:
        self._chunks.append(data)
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def archive(storage: Storage, files: Sequence[Publication], dated: datetime) -> Body:
    """The same files give the same bytes, so a range is served by writing and dropping the rest."""

    async def between(start: int, end: int) -> AsyncGenerator[bytes]:
        at = 0
        async with aclosing(_zipped(storage, files, dated)) as chunks:
            async for chunk in chunks:
                if at + len(chunk) > start:
                    yield chunk[max(0, start - at) : end - at]
                at += len(chunk)
                if at >= end:
                    return

    identity = repr([dated, *((file.path, identity_of(file.content)) for file in files)])
    return Body(_length(files), identity, between)


def _length(files: Sequence[Publication]) -> int:
    """The sizes of the format's records, with ZIP64 fields where `zipfile` uses them."""
    limit = zipfile.ZIP64_LIMIT
    offset = directory = 0
    for file in files:
        name, size = len(file.path.encode()), size_of(file.content)
        wide_fields = 2 * (size > limit) + (offset > limit)
        directory += 46 + name + (4 + 8 * wide_fields if wide_fields else 0)
        offset += 30 + name + size + (20 + 24 if size * 1.05 > limit else 16)
    has_wide_end = len(files) > 0xFFFF or max(offset, directory) > limit
    return offset + directory + 22 + 76 * has_wide_end


async def _zipped(
    storage: Storage, files: Sequence[Publication], dated: datetime
) -> AsyncGenerator[bytes]:
    pipe = _Pipe()
    writer = zipfile.ZipFile(pipe, "w")  # Stored: media does not compress.
    for file in files:
        info = zipfile.ZipInfo(file.path, dated.timetuple()[:6])
        info.file_size = size_of(file.content)  # Known beforehand, it chooses ZIP64 past 4 GB.
        info.external_attr = (stat.S_IFREG | 0o644) << 16
        with writer.open(info, "w") as entry:
            async with aclosing(read(storage, file.content)) as chunks:
                async for chunk in chunks:
                    await run_sync(entry.write, chunk)
                    yield pipe.drain()
    await run_sync(writer.close)
    yield pipe.drain()

"""A ZIP that is written as it is sent: no temporary file, and flat memory."""

import stat
import zipfile
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime

from anyio.to_thread import run_sync

from transcoder.api.serving import read, size_of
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


async def zipped(
    storage: Storage, files: Sequence[Publication], dated: datetime
) -> AsyncGenerator[bytes]:
    pipe = _Pipe()
    archive = zipfile.ZipFile(pipe, "w")  # Stored: media does not compress.
    for file in files:
        info = zipfile.ZipInfo(file.path, dated.timetuple()[:6])
        info.file_size = size_of(file.content)  # Known beforehand, it chooses ZIP64 past 4 GB.
        info.external_attr = (stat.S_IFREG | 0o644) << 16
        with archive.open(info, "w") as entry:
            async with aclosing(read(storage, file.content)) as chunks:
                async for chunk in chunks:
                    await run_sync(entry.write, chunk)
                    yield pipe.drain()
    await run_sync(archive.close)
    yield pipe.drain()

"""A ZIP that is written as it is sent: no temporary file, and flat memory."""

import stat
import zipfile
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from uuid import UUID

from anyio.to_thread import run_sync
from zipstream import ZipStream

from transcoder.api.http.ranges import Body, digest, identity_of, read, size_of
from transcoder.app.jobs.files import ServedFile, published_files
from transcoder.app.services import Services
from transcoder.concurrency.single_flight import WeakCache
from transcoder.domain.jobs import Job
from transcoder.domain.work import StoredFile
from transcoder.storage.base import Storage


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

    def drain(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return chunks


_in_use = WeakCache[tuple[UUID, datetime], Body]()


async def archive_of(services: Services, job: Job) -> Body:
    """Readers of one job share its list of files, and the text of those that are not stored."""

    async def build() -> Body:
        files = await published_files(services.db, job)
        return await run_sync(archive, services.storage, files, job.updated_at)

    body = await _in_use.get((job.id, job.updated_at), build)
    # The first entry may be text, and the status would then be sent before storage was tried.
    if body.first_key is not None:
        await services.storage.size(body.first_key)
    return body


def archive(storage: Storage, files: Sequence[ServedFile], dated: datetime) -> Body:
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
    keys = (file.content.key for file in files if isinstance(file.content, StoredFile))
    return Body(_length(files), digest(identity), between, next(keys, None))


def _length(files: Sequence[ServedFile]) -> int:
    """zipstream-ng has `zipfile`'s layout. It cannot write the ZIP too: it reads synchronously,
    and stamps entries with the current time, so two ranges would not match."""
    layout = ZipStream(sized=True)  # type: ignore[no-untyped-call]
    for file in files:
        layout.add(iter(()), file.path, size=size_of(file.content))
    return len(layout)


async def _zipped(
    storage: Storage, files: Sequence[ServedFile], dated: datetime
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
                    entry.write(chunk)  # Its checksum takes less time than a hop to a thread.
                    for written in pipe.drain():  # Joining them would copy the chunk.
                        yield written
    await run_sync(writer.close)
    yield b"".join(pipe.drain())

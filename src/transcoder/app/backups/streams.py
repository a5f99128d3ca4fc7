"""Reading many files side by side, with checksums, in bounded memory."""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from itertools import islice
from typing import TypeVar

from anyio.to_thread import run_sync

from transcoder.app.backups.format import Entry
from transcoder.app.backups.report import Meter
from transcoder.app.uploads.receive import batched
from transcoder.concurrency.task_group import gather

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8


class Mismatch(Exception):
    """A file has another size or checksum than the recorded one."""


class Checker:
    """Checks one file as it is read. `sha256` is that of the last whole read."""

    def __init__(self, entry: Entry, meter: Meter) -> None:
        self.sha256 = ""
        self._entry = entry
        self._reach = meter.for_file()

    async def passing(self, chunks: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
        """If they are not the entry's, they end in `Mismatch`, which abandons a write of them."""
        size, digest = 0, hashlib.sha256()
        async with aclosing(chunks):
            async for batch in batched(chunks):
                await run_sync(digest.update, batch)
                self._reach(size := size + len(batch))
                yield batch
        self.sha256 = digest.hexdigest()
        if size != self._entry.bytes or self._entry.sha256 not in ("", self.sha256):
            raise Mismatch

    async def read(self, chunks: AsyncGenerator[bytes]) -> None:
        async for _ in self.passing(chunks):
            pass

    def finish(self) -> None:
        """Counts all of the file as done, read or not."""
        self._reach(self._entry.bytes)


async def side_by_side(call: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """The results in order."""
    results: dict[int, R] = {}
    waiting = enumerate(items)

    async def work() -> None:
        for at, item in waiting:
            results[at] = await call(item)

    await gather(*[work] * _AT_ONCE)
    return [results[at] for at in range(len(items))]


async def in_batches(items: Iterator[T], size: int) -> AsyncIterator[list[T]]:
    """For an iterator that reads from a disk."""
    while batch := await run_sync(lambda: list(islice(items, size))):
        yield batch

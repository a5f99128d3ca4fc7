"""Streams an upload to storage."""

import hashlib
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from uuid import UUID

import anyio
from anyio.to_thread import run_sync

from transcoder.app.accounts.limits import reserving
from transcoder.app.retention.sweep import remove_source
from transcoder.domain.accounts import Account
from transcoder.domain.errors import Unavailable
from transcoder.domain.sources import Received, SourceState
from transcoder.domain.storage_keys import source_prefix
from transcoder.domain.work import StoredFile
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage

_BATCH = 1 << 20
_BATCH_SECONDS = 0.25  # Slow senders' bytes do not pile up in memory.


@dataclass(frozen=True)
class Upload:
    source_id: UUID
    received: Received


async def store(
    storage: Storage, key: str, chunks: AsyncIterable[bytes], *observers: Callable[[bytes], None]
) -> Received:
    """`observers` see the bytes too, in a thread."""
    digest = hashlib.sha256()

    async def hashed() -> AsyncIterator[bytes]:
        async for batch in batched(chunks):
            for observe in (digest.update, *observers):
                await run_sync(observe, batch)
            yield batch

    size = await storage.write(key, hashed())
    return Received(StoredFile(key, size), digest.hexdigest())


async def batched(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Fewer and larger chunks, since each costs a trip to a thread."""
    waiting: list[bytes] = []
    size, due = 0, anyio.current_time() + _BATCH_SECONDS
    async for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        if size >= _BATCH or anyio.current_time() >= due:
            yield b"".join(waiting)
            waiting, size, due = [], 0, anyio.current_time() + _BATCH_SECONDS
    if size:
        yield b"".join(waiting)


class UploadReceiver:
    """Inserts each source's row first. It expires unless renewed, so a crash leaks no file."""

    def __init__(
        self, db: Database, storage: Storage, lease: float, limited: Account | None = None
    ) -> None:
        """`limited` is the account whose limit on stored bytes applies."""
        self.limited = limited
        self._db = db
        self._storage = storage
        self._lease = lease
        self._source_ids: list[UUID] = []

    async def receive(
        self,
        owner_id: UUID | None,
        filename: str | None,
        chunks: AsyncIterable[bytes],
        at_most: int | None = None,
    ) -> Upload:
        async with self._db.autocommit() as work:
            source = await work.sources.add(
                SourceState.RECEIVING, owner_id=owner_id, filename=filename, expires_in=self._lease
            )
        self._source_ids.append(source.id)
        key = source_prefix(source.id) + "original"
        async with aclosing(reserving(self._db, self.limited, source.id, chunks, at_most)) as kept:
            return Upload(source.id, await store(self._storage, key, kept))

    async def keep_alive(self) -> None:
        """Runs during the request until cancelled, which must happen before the submit."""
        while True:
            await anyio.sleep(self._lease / 3)
            with anyio.CancelScope(shield=True), suppress(Unavailable):
                for source_id in self._source_ids:
                    async with self._db.autocommit() as work:
                        await work.sources.renew(source_id, self._lease)

    async def discard_if_unused(self) -> None:
        """If this fails, the rows expire and the sweeper does it."""
        with anyio.move_on_after(10, shield=True), suppress(Unavailable):
            for source_id in self._source_ids:
                await self._discard(source_id)

    async def _discard(self, source_id: UUID) -> None:
        async with self._db.unit_of_work() as work:
            source = await work.sources.lock(source_id)
            # A commit whose acknowledgement was lost may have created a job that uses it.
            if source is not None and not await work.sources.is_unused(source.id):
                return
            await work.sources.start_removing(source_id)
        if source is None:  # The row expired while the bytes were still arriving.
            await self._storage.delete_prefix(source_prefix(source_id))
        else:
            await remove_source(self._db, self._storage, source_id)

"""Storage that counts as unavailable whenever it is not this installation's store.

An unmounted directory looks like an empty store: it takes writes, and has lost every file. So the
store's marker is checked around each change, and before a file is reported missing. A read that
succeeds needs no check, since keys are made of random ids.
"""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Sequence,
)
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from transcoder.domain.errors import FileMissing
from transcoder.domain.work import StoredFile
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage
from transcoder.storage.marker import require_marker, store_id_of

T = TypeVar("T")


class VerifiedStorage:
    def __init__(self, storage: Storage, db: Database) -> None:
        self._storage = storage
        self._db = db
        self._store_id: str | None = None  # A worker may start before `serve` has adopted a store.

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        async with self._verified():
            return await self._storage.write(key, chunks)

    async def put(self, key: str, path: Path) -> int:
        async with self._verified():
            return await self._storage.put(key, path)

    async def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        with suppress(FileMissing):
            async with aclosing(self._storage.read(key, start, end)) as chunks:
                async for chunk in chunks:
                    start += len(chunk)
                    yield chunk
            return
        await self._verify()
        # Tried again, since the store may have come back just before the check.
        async with aclosing(self._storage.read(key, start, end)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def size(self, key: str) -> int:
        return await self._look_up(self._storage.size, key)

    async def local_path(self, key: str) -> Path | None:
        return await self._look_up(self._storage.local_path, key)

    async def signed_url(self, key: str, seconds: int) -> str | None:
        return await self._storage.signed_url(key, seconds)

    async def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        async with self._verified(), aclosing(self._storage.list(prefix, after)) as files:
            async for file in files:
                yield file

    async def delete(self, keys: Sequence[str]) -> None:
        if keys:
            async with self._verified():
                await self._storage.delete(keys)

    async def delete_prefix(self, prefix: str) -> None:
        async with self._verified():
            await self._storage.delete_prefix(prefix)

    async def delete_temp_files(self, prefix: str) -> None:
        async with self._verified():
            await self._storage.delete_temp_files(prefix)

    async def free_bytes(self) -> int | None:
        await self._verify()
        return await self._storage.free_bytes()

    async def aclose(self) -> None:
        await self._storage.aclose()

    async def _look_up(self, ask: Callable[[str], Awaitable[T]], key: str) -> T:
        with suppress(FileMissing):
            return await ask(key)
        await self._verify()
        return await ask(key)

    @asynccontextmanager
    async def _verified(self) -> AsyncIterator[None]:
        await self._verify()  # So that no other store is touched.
        yield
        await self._verify()  # So that work done on another store is not reported as done.

    async def _verify(self) -> None:
        self._store_id = self._store_id or await store_id_of(self._db)
        await require_marker(self._storage, self._store_id)

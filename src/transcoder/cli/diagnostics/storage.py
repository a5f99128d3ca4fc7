"""Whether the storage can be written, and holds files that no job knows."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from random import randbytes

import anyio

from transcoder.api.playback.segments import bucket_origin
from transcoder.api.settings import ApiSettings
from transcoder.app.retention.orphans import find_orphans
from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.environment import load
from transcoder.cli.runtime import Runtime
from transcoder.domain.errors import DatabaseUnavailable, FileMissing, StorageUnavailable
from transcoder.domain.sizes import size_text
from transcoder.domain.storage_keys import PROBES
from transcoder.domain.urls import without_password
from transcoder.domain.work import StoredFile
from transcoder.postgres.database import Database, connect
from transcoder.postgres.migrate import schema_problem
from transcoder.storage.backends import is_api_storage, open_storage, storage_directory
from transcoder.storage.base import Storage, one_chunk
from transcoder.storage.marker import store_id_of
from transcoder.storage.self_test import probe_key, try_writing
from transcoder.storage.verified import VerifiedStorage

_SEARCH_SECONDS = 10
_LARGE_BYTES = 9 << 20  # More than one part of a multipart upload.


async def check_storage(runtime: Runtime) -> Finding:
    directory = storage_directory(runtime.storage_url)
    async with _opened_storage(runtime) as (storage, db):
        if db is None and directory and not directory.exists():
            return "note", f"{directory} does not exist yet. `transcoder serve` makes it."
        await try_writing(storage)
        if directory is None:
            await _try_reading(storage)
        if not is_api_storage(runtime.storage_url):
            await bucket_origin(storage, load(ApiSettings))
        free = await storage.free_bytes()
    where = without_password(runtime.storage_url)
    if free is not None and free < load(ApiSettings).min_free_bytes:
        return "broken", f"{where} has {size_text(free)} free, so uploads are refused: make room."
    return "ok", where if free is None else f"{where}, {size_text(free)} free"


async def check_files(runtime: Runtime) -> Finding:
    count = size = 0
    async with _opened_storage(runtime) as (storage, db):
        if db is None:
            return "note", "Not checked without the database. `transcoder orphans` checks them."
        with anyio.move_on_after(_SEARCH_SECONDS) as search:
            async with aclosing(find_orphans(db, storage)) as orphans:
                async for file in orphans:
                    count, size = count + 1, size + file.bytes
    extent = f" in a search of {_SEARCH_SECONDS} s" if search.cancelled_caught else ""
    if not count:
        return "ok", f"No unknown files{extent}."
    return "note", (
        f"Unknown files{extent}: {count:,} ({size_text(size)}). They are kept."
        " `transcoder orphans` lists them, and removes them with --remove."
    )


async def _try_reading(storage: Storage) -> None:
    """All else that a job asks of a server: a write in parts, a listing, and ranges."""
    content, part = randbytes(_LARGE_BYTES), slice(1000, 2000)
    try:
        async with probe_key(storage) as key:
            await storage.write(key, one_chunk(content))
            if StoredFile(key, len(content)) not in [each async for each in storage.list(PROBES)]:
                raise StorageUnavailable("The storage does not list a file that it has just taken.")
            read = [chunk async for chunk in storage.read(key, part.start, part.stop)]
            if (b"".join(read), await storage.size(key)) != (content[part], len(content)):
                raise StorageUnavailable("The storage gives back other bytes than it took.")
    except FileMissing:
        raise StorageUnavailable("The storage has lost a file that it has just taken.") from None


@asynccontextmanager
async def _opened_storage(runtime: Runtime) -> AsyncIterator[tuple[Storage, Database | None]]:
    """With the database, and verified against it, if that is running and has adopted a store."""
    storage = open_storage(runtime.storage_url, api_key=runtime.settings.api_key)
    async with aclosing(storage), connect(runtime.database_url, size=1) as db:
        is_adopted = False
        if runtime.settings.database_url or runtime.data.is_owned():
            with suppress(DatabaseUnavailable):
                is_adopted = not await schema_problem(db) and await store_id_of(db) is not None
        yield (VerifiedStorage(storage, db), db) if is_adopted else (storage, None)

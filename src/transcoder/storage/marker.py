"""A database and a store belong together. A marker file in the store says whose it is.

The marker also holds a generation, which is raised in the database first. A store that is ahead of
its database therefore shows that the database was restored from an earlier copy.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from loguru import logger

from transcoder.domain.errors import FileMissing, SetupError, StorageUnavailable, WrongStore
from transcoder.domain.storage_keys import STORE_ID_KEY
from transcoder.postgres.database import Database, UnitOfWork
from transcoder.storage.base import Storage, one_chunk

RESTORING = "restoring "  # Comes before the id in the marker, until `transcoder restore` is done.

_STORE_ID = "store_id"
_GENERATION = "store_generation"
_ROW_VERSION = "store_id_row_version"


@dataclass(frozen=True)
class _Marker:
    store_id: str
    generation: int


async def adopt_store(db: Database, storage: Storage) -> str:
    """For `serve`. The wrong pair would lose files, or sweep another database's away."""
    async with db.unit_of_work() as work:
        ours = await work.metadata.get_or_create(_STORE_ID, str(uuid4()))
        # An earlier release recorded none, so its database is treated as a restored one.
        await work.metadata.get_or_create(_ROW_VERSION, "")
        has_files = await work.sources.any_stored()
    found = await _marker(storage)
    if found is None and has_files:
        raise SetupError(
            "The storage does not hold this database's files: point TRANSCODER_STORAGE_URL at the"
            f" one that does, or go on without them by writing {ours} to its file `{STORE_ID_KEY}`."
        )
    if found is not None and found.store_id.startswith(RESTORING):
        raise SetupError("A restore into this storage did not end: run `transcoder restore` again.")
    if found is not None and found.store_id != ours:
        raise SetupError(
            "The storage belongs to another database: use that database or another storage, or"
            f" give up the files in it by removing its file `{STORE_ID_KEY}`."
        )
    if found is None:
        await write_marker(storage, ours)
    with suppress(StorageUnavailable):  # A full store must still serve, and delete, its files.
        await advance_generation(db, storage)
    return ours


async def advance_generation(db: Database, storage: Storage) -> None:
    """From now on, any earlier copy of the database is behind the store."""
    await detect_restore(db, storage)
    async with db.unit_of_work() as work:
        await work.advisory_lock(_GENERATION)
        ours = await work.metadata.get(_STORE_ID) or ""
        generation = int(await work.metadata.get(_GENERATION) or 0) + 1
        await work.metadata.put(_GENERATION, str(generation))

    async def content() -> AsyncIterator[bytes]:
        # Checked once the write has begun, so that it cannot mark an empty mount point as ours.
        await require_marker(storage, ours)
        yield f"{ours}\n{generation}\n".encode()

    await storage.write(STORE_ID_KEY, content())


async def detect_restore(db: Database, storage: Storage) -> None:
    """Call it before removing files.

    A restored row can show an upload or an attempt as unfinished although it later succeeded. Such
    rows are marked stale, so that their time running out removes nothing.
    """
    found = await _marker(storage)  # Before the database's generation, which is never behind.
    if found is None:
        return
    async with db.unit_of_work() as work:
        await work.advisory_lock(_GENERATION)
        if found.store_id != await work.metadata.get(_STORE_ID):
            raise WrongStore
        generation = int(await work.metadata.get(_GENERATION) or 0)
        # Loading a dump rewrites every row, which shows even within one generation.
        row_version = await work.metadata.row_version(_STORE_ID)
        is_reloaded = await work.metadata.get(_ROW_VERSION) not in (None, row_version)
        if not is_reloaded and found.generation <= generation:
            return
        unfinished = await work.retention.mark_stale()
        await work.metadata.put(_ROW_VERSION, row_version)
        await work.metadata.put(_GENERATION, str(max(generation, found.generation)))
    if unfinished:
        logger.warning(
            "The database was restored or upgraded, so the files of {} unfinished uploads and"
            " attempts are kept. `transcoder orphans` lists those that are left over.",
            unfinished,
        )


async def accept_reload(work: UnitOfWork) -> None:
    """For a restore that fills the store too. No file is then newer than its rows."""
    await work.metadata.put(_ROW_VERSION, await work.metadata.row_version(_STORE_ID))


async def marked_id(storage: Storage) -> str | None:
    """Whose store this says that it is."""
    found = await _marker(storage)
    return found.store_id if found else None


async def write_marker(storage: Storage, store_id: str) -> None:
    await storage.write(STORE_ID_KEY, one_chunk(store_id.encode()))


async def store_id_of(db: Database) -> str | None:
    """None until `serve` has adopted a store."""
    async with db.autocommit() as work:
        return await work.metadata.get(_STORE_ID)


async def is_our_store(db: Database, storage: Storage) -> bool:
    ours = await store_id_of(db)
    return ours is not None and await has_marker(storage, ours)


async def has_marker(storage: Storage, store_id: str) -> bool:
    with suppress(WrongStore):
        await require_marker(storage, store_id)
        return True
    return False


async def require_marker(storage: Storage, store_id: str | None) -> None:
    found = await _marker(storage)
    if found is None or found.store_id != store_id:
        raise WrongStore


async def _marker(storage: Storage) -> _Marker | None:
    try:
        content = b"".join([chunk async for chunk in storage.read(STORE_ID_KEY)])
    except FileMissing:
        return None
    store_id, _, generation = content.decode(errors="replace").strip().partition("\n")
    return _Marker(store_id.strip(), int(generation) if generation.isdecimal() else 0)

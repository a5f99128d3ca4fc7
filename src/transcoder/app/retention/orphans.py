"""Comparing the stored files with the database's records.

A file is abandoned if a row records that it should go, and orphaned if no row accounts for it. An
orphan may belong to a job that a restored database has forgotten, so only an operator removes it.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from transcoder.app.retention.hold import are_removals_held
from transcoder.domain.retention import FileState
from transcoder.domain.storage_keys import OWNED_PREFIXES, PROBES, folder_of, is_probe, owner_of
from transcoder.domain.work import StoredFile
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage
from transcoder.storage.marker import detect_restore

_BATCH = 200
_TOMBSTONE_SECONDS = 30 * 24 * 3600


async def find_orphans(db: Database, storage: Storage) -> AsyncGenerator[StoredFile]:
    """A row is written before its file, so a file with no row is not a write in progress."""
    async with aclosing(_classified(db, storage)) as batches:
        async for batch in batches:
            orphans = {file.key for file, state in batch if state is FileState.ORPHANED}
            # Listed again, since a deleted job's files and rows may both have gone meanwhile.
            for folder in sorted(set(map(folder_of, orphans))):
                for file in [file async for file in storage.list(folder) if file.key in orphans]:
                    yield file


async def remove_abandoned(db: Database, storage: Storage) -> tuple[int, int]:
    """Removes what was written after its sweep. Returns their number, and that of the orphans."""
    removed = orphans = 0
    await detect_restore(db, storage)
    async with aclosing(_classified(db, storage)) as batches:
        async for batch in batches:
            orphans += sum(state is FileState.ORPHANED for _, state in batch)
            keys = [file.key for file, state in batch if state is FileState.ABANDONED]
            if keys and not await are_removals_held(db):
                await storage.delete(keys)
                removed += len(keys)
    for prefix in OWNED_PREFIXES:
        await storage.delete_temp_files(prefix)
    async with db.autocommit() as work:
        await work.retention.expire_tombstones(_TOMBSTONE_SECONDS)
    return removed, orphans


async def remove_probes(storage: Storage) -> None:
    """Removes the files of self-tests that crashed."""
    keys = [file.key async for file in storage.list(PROBES)]
    if all(map(is_probe, keys)):
        await storage.delete_prefix(PROBES)
    else:  # Another program uses a folder of the same name.
        await storage.delete([key for key in keys if is_probe(key)])


async def _classified(
    db: Database, storage: Storage
) -> AsyncGenerator[list[tuple[StoredFile, FileState]]]:
    async def classify(files: Sequence[StoredFile]) -> list[tuple[StoredFile, FileState]]:
        async with db.autocommit() as work:
            states = await work.retention.file_states([file.key for file in files])
        return [(file, states[file.key]) for file in files]

    batch: list[StoredFile] = []
    for prefix in OWNED_PREFIXES:
        async with aclosing(storage.list(prefix)) as files:
            async for file in files:
                if owner_of(file.key):  # Files outside our naming scheme are ignored.
                    batch.append(file)
                if len(batch) == _BATCH:
                    yield await classify(batch)
                    batch = []
    yield await classify(batch)

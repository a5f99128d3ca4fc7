"""Checking a backup, and restoring it.

A restore marks the store as unfinished, copies the files, loads the database in one transaction,
and then gives the store its real marker. `serve` starts only after that, and an interrupted restore
goes on from wherever it was.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from transcoder.app.backups.create import OLDEST_SCHEMA, record_backup
from transcoder.app.backups.directory import BackupDirectory, newer_release
from transcoder.app.backups.format import Entry, Snapshot, table_file
from transcoder.app.backups.report import Fault, Meter, Problem, Progress, Report
from transcoder.app.backups.streams import Checker, Mismatch, in_batches, side_by_side
from transcoder.app.tasks.fail import requeue_running
from transcoder.domain.errors import FileMissing, SetupError, StorageUnavailable
from transcoder.domain.storage_keys import OWNED_PREFIXES, owner_of
from transcoder.postgres import dump, holds
from transcoder.postgres.database import Database
from transcoder.postgres.migrate import is_known, migrate_within, schema_version
from transcoder.storage.base import Storage
from transcoder.storage.marker import RESTORING, accept_reload, marked_id, store_id_of, write_marker

_RESTORED_FROM = "restored_from"
_FILES_A_BATCH = 1000


@dataclass(frozen=True)
class Backup:
    directory: BackupDirectory
    snapshot: Snapshot

    @property
    def store_id(self) -> str:
        return self.directory.manifest.store_id


@asynccontextmanager
async def open_backup(path: Path) -> AsyncIterator[Backup]:
    """With its copy of the database checked. No backup can change it meanwhile."""
    async with BackupDirectory.for_reading(path) as directory:
        with directory.errors():
            snapshot = await run_sync(directory.latest)
        if snapshot is None:
            raise SetupError(
                f"The first backup into {path} did not end: run `transcoder backup` again."
            )
        if not is_known(snapshot.schema):
            raise newer_release(path)
        yield Backup(directory, snapshot)


async def check_backup(backup: Backup, progress: Progress) -> Report:
    async def check(entry: Entry, checker: Checker) -> bool:
        await checker.read(_read(backup, entry.key))
        return False

    return await _for_each_file(backup, progress, check)


async def restore_backup(
    backup: Backup,
    db: Database,
    storage: Storage,
    progress: Progress,
    *,
    reuse_storage: bool,
    skip_damaged: bool,
) -> tuple[Report, bool]:
    """Also says whether it is restored. It is not if a file is damaged, unless `skip_damaged`."""
    unfinished, marker = RESTORING + backup.store_id, await marked_id(storage)
    is_own_store = marker == backup.store_id
    is_loaded = marker == unfinished and await _was_loaded(db, backup.snapshot)
    if not is_loaded:
        async with db.autocommit():
            await _require_empty_database()
    if is_own_store and not reuse_storage:
        raise SetupError(
            "The storage holds the files of the installation that was backed up: restore to an"
            " empty one, or if that installation's database is gone for good, add --reuse-storage."
        )
    if not is_own_store and marker != unfinished:
        await _require_empty_storage(db, storage, marker)
        await write_marker(storage, unfinished)

    async def restore(entry: Entry, checker: Checker) -> bool:
        if is_own_store or marker == unfinished:
            with suppress(FileMissing):  # A write is seen whole and checked, or not at all.
                if await storage.size(entry.key) == entry.bytes:
                    return False
        async with aclosing(checker.passing(_read(backup, entry.key))) as chunks:
            await storage.write(entry.key, chunks)
        return True

    report = await _for_each_file(backup, progress, restore)
    if report.damaged_files and not (skip_damaged or is_loaded):
        return report, False
    if not is_loaded:
        await _load(backup, db, is_own_store=is_own_store)
    if not is_own_store:
        await write_marker(storage, backup.store_id)
    return report, True


async def _for_each_file(
    backup: Backup, progress: Progress, use: Callable[[Entry, Checker], Awaitable[bool]]
) -> Report:
    """`use` says whether it copied the file."""
    snapshot = backup.snapshot
    report = Report(taken_at=snapshot.taken_at, jobs=snapshot.jobs)
    meter = Meter(progress, snapshot.bytes)

    async def visit(entry: Entry) -> None:
        if entry.is_lost:
            report.add(Problem(entry.key, Fault.NEVER_BACKED_UP))
            return
        checker = Checker(entry, meter)
        try:
            report.count(entry.bytes, was_copied=await use(entry, checker))
        except FileMissing:
            report.add(Problem(entry.key, Fault.MISSING_FROM_BACKUP))
        except Mismatch:
            report.add(Problem(entry.key, Fault.DAMAGED_IN_BACKUP))
        checker.finish()

    async for entries in in_batches(backup.directory.entries(snapshot.id), _FILES_A_BATCH):
        await side_by_side(visit, entries)
    return report


async def _read(backup: Backup, key: str) -> AsyncGenerator[bytes]:
    try:
        async with aclosing(backup.directory.files.read(key)) as chunks:
            async for chunk in chunks:
                yield chunk
    except StorageUnavailable as error:  # As from a bad sector.
        raise Mismatch from error


async def _load(backup: Backup, db: Database, *, is_own_store: bool) -> None:
    snapshot = backup.snapshot
    async with db.unit_of_work() as work:
        await work.advisory_lock("migrating")
        await dump.lock_for_loading()
        await _require_empty_database()
        if await schema_version():  # It may be newer than the snapshot's.
            await dump.drop_schema()
        await migrate_within(work, snapshot.schema)
        async with dump.loading(list(snapshot.tables)):
            for table, columns in snapshot.tables.items():
                async with aclosing(
                    backup.directory.chunks(snapshot.id, table_file(table))
                ) as rows:
                    await dump.copy_in(table, columns, rows)
        await dump.set_sequences(snapshot.sequences)
        await migrate_within(work)
        await dump.analyze()
        await holds.release_all()
        await requeue_running(work)
        await record_backup(work, snapshot.taken_at)
        await work.metadata.put(_RESTORED_FROM, str(snapshot.id))
        if not is_own_store:  # There, `serve` must notice that some files are newer than the rows.
            await accept_reload(work)


async def _was_loaded(db: Database, snapshot: Snapshot) -> bool:
    async with db.autocommit() as work:
        return await _has_metadata() and await work.metadata.get(_RESTORED_FROM) == str(snapshot.id)


async def _has_metadata() -> bool:
    return (await schema_version() or "") >= OLDEST_SCHEMA


async def _require_empty_database() -> None:
    if await dump.holds_data():
        raise SetupError(
            "This installation holds data, and a restore overwrites none: give a new --data-dir,"
            " or an empty database as TRANSCODER_DATABASE_URL."
        )
    if (schema := await schema_version()) and not is_known(schema):
        raise SetupError("The database was migrated by a newer Transcoder: restore with that.")


async def _require_empty_storage(db: Database, storage: Storage, marker: str | None) -> None:
    """It may have the marker of the empty database, if `serve` has run on the two."""
    async with db.autocommit():
        has_metadata = await _has_metadata()
    is_taken = marker not in (None, await store_id_of(db) if has_metadata else None)
    if is_taken or await _holds_files(storage):
        raise SetupError(
            "The storage belongs to another installation, and a restore overwrites none: give a"
            " new --data-dir, or an empty directory or prefix as TRANSCODER_STORAGE_URL."
        )


async def _holds_files(storage: Storage) -> bool:
    for prefix in OWNED_PREFIXES:
        async with aclosing(storage.list(prefix)) as files:
            async for file in files:
                if owner_of(file.key):
                    return True
    return False

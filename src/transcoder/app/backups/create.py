"""Taking a backup, while the service runs or not."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from uuid import UUID, uuid4

import anyio
from anyio.to_thread import run_sync
from loguru import logger
from msgspec.structs import replace

from transcoder.app.backups.copying import NEEDED, FileCopier
from transcoder.app.backups.directory import BackupDirectory, DamagedSnapshot
from transcoder.app.backups.format import INDEX, Snapshot, table_file
from transcoder.app.backups.report import Progress, Report
from transcoder.app.retention.hold import holding_removals
from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import DatabaseUnavailable, SetupError
from transcoder.postgres import dump
from transcoder.postgres.database import Database, UnitOfWork
from transcoder.postgres.migrate import is_known, schema_version
from transcoder.storage.base import Storage
from transcoder.storage.marker import require_marker, store_id_of

T = TypeVar("T")

OLDEST_SCHEMA = "0004_step_graph_and_segment_index"
_LAST_BACKUP = "last_backup"
_TRIES = 10
_OUTAGE_SECONDS = 60


class _Outdated(Exception):
    """The snapshot cannot be completed, and a new one can."""


async def create_backup(
    db: Database, storage: Storage, path: Path, progress: Progress, *, lease: float, repair: bool
) -> Report:
    """`db` needs two connections. If this is killed, removals are held off for `lease` seconds."""
    store_id = await _trying(db, partial(_installation, db))
    await require_marker(storage, store_id)
    async with BackupDirectory.for_writing(path, store_id) as directory:
        try:
            with directory.errors():
                previous = await run_sync(directory.latest, INDEX)
        except DamagedSnapshot:
            logger.warning("The previous backup is damaged, so its files are copied again")
            previous, repair = None, True

        async def take() -> tuple[Snapshot, Report]:
            with directory.errors():
                await run_sync(directory.remove_other_snapshots)
            async with holding_removals(db, lease):
                snapshot = await _dump(db, directory, uuid4())
                report = Report(taken_at=snapshot.taken_at, jobs=snapshot.jobs)
                copier = FileCopier(db, storage, directory, report, distrusts_copies=repair)
                await copier.copy(snapshot, previous, progress)
            if copier.is_outdated:
                raise _Outdated
            await require_marker(storage, store_id)
            return replace(snapshot, bytes=report.bytes), report

        try:
            snapshot, report = await _trying(db, take)
            with directory.errors():
                await run_sync(directory.commit, snapshot)
        finally:
            with anyio.CancelScope(shield=True), suppress(OSError):
                await run_sync(directory.remove_other_snapshots)
        with directory.errors():
            report.removed_files = await run_sync(directory.remove_other_files, snapshot.id)
    with suppress(DatabaseUnavailable):  # The backup is made, whether or not this is recorded.
        async with db.autocommit() as work:
            await record_backup(work, snapshot.taken_at)
    return report


async def record_backup(work: UnitOfWork, taken_at: datetime) -> None:
    await work.metadata.put(_LAST_BACKUP, taken_at.isoformat())


async def last_backup(work: UnitOfWork) -> datetime | None:
    """The time of the snapshot in the last backup that ended."""
    text = await work.metadata.get(_LAST_BACKUP)
    return datetime.fromisoformat(text) if text else None


async def _installation(db: Database) -> str:
    """Its store's id. The database is not migrated, so that a backup can precede an upgrade."""
    async with db.autocommit():
        schema = await schema_version()
    if schema and not is_known(schema):
        raise SetupError("The database was migrated by a newer Transcoder: back it up with that.")
    if schema and schema < OLDEST_SCHEMA:
        raise SetupError(
            "The database is too old for this command: stop `serve` and copy its data directory,"
            " or run `transcoder migrate` first."
        )
    if not (store_id := schema and await store_id_of(db)):
        raise SetupError(
            "There is nothing to back up, since `transcoder serve` has never used this database:"
            " check --data-dir and TRANSCODER_DATABASE_URL."
        )
    return store_id


async def _dump(db: Database, directory: BackupDirectory, snapshot_id: UUID) -> Snapshot:
    async with dump.snapshot(db) as taken_at:
        snapshot = Snapshot(
            id=snapshot_id,
            taken_at=taken_at,
            release=version("transcoder"),
            schema=await schema_version() or "",
            jobs=await dump.count_jobs(),
            tables=await dump.tables(),
            sequences=await dump.sequences(),
        )
        for table, columns in snapshot.tables.items():
            async with directory.writing(snapshot_id, table_file(table)) as sink:
                await dump.copy_out(table, columns, sink)
        async with directory.writing(snapshot_id, NEEDED) as sink:
            await dump.copy_needed_files(sink)
    async with db.autocommit():
        # A table that a migration rewrote just before our lock looks empty to the snapshot.
        if await schema_version() != snapshot.schema or not is_known(snapshot.schema):
            raise _Outdated
    return snapshot


async def _trying(db: Database, call: Callable[[], Awaitable[T]]) -> T:
    """Each try keeps the files that the earlier ones copied."""
    for tries_left in reversed(range(_TRIES)):
        try:
            return await call()
        except _Outdated:
            logger.warning("The installation changed under the backup, so it takes a new snapshot")
        except DatabaseUnavailable:
            with anyio.move_on_after(_OUTAGE_SECONDS) as wait:
                await retry_outages(_ping, db)
            if wait.cancelled_caught or not tries_left:
                raise
    raise SetupError(
        "The installation kept changing under the backup: run `serve` and this command from the"
        " same release of Transcoder, or stop `serve`."
    )


async def _ping(db: Database) -> None:
    async with db.autocommit() as work:
        await work.metadata.server_started_at()

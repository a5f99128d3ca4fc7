"""Removes the files that rows mark for removal. A pass is idempotent and interruptible."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from uuid import UUID

from transcoder.app.retention.hold import RemovalsHeld, are_removals_held, require_no_hold
from transcoder.domain.errors import StorageUnavailable
from transcoder.domain.sources import Source, SourceState
from transcoder.domain.storage_keys import (
    attempt_of,
    attempt_prefix,
    fetch_prefix,
    job_prefix,
    pieces_prefix,
    source_prefix,
)
from transcoder.domain.tasks import FETCH_STAGE, Attempt, fetch_params
from transcoder.postgres.database import Database
from transcoder.storage.base import Storage
from transcoder.storage.marker import detect_restore

_BATCH = 200
_SWEEP_SECONDS = 20  # If a sweeper dies, another takes its attempts after this long.


async def sweep(db: Database, storage: Storage) -> bool:
    """One pass. True if there may be more to remove."""
    if await are_removals_held(db):
        return False
    async with db.autocommit() as work:
        attempts = await work.attempts.take_for_sweeping(_BATCH, _SWEEP_SECONDS)
        jobs = await work.jobs.deleted(_BATCH)
        sources = await work.sources.take_expired(_BATCH)
    if not (attempts or jobs or sources):
        return False
    await detect_restore(db, storage)
    removals: list[Callable[[], Awaitable[None]]] = [
        *(partial(_sweep_ended, db, storage, attempt.id) for attempt in attempts),
        *(partial(_remove_job, db, storage, job_id, has_stopped) for job_id, has_stopped in jobs),
        *(partial(_remove_source, db, storage, source_id) for source_id in sources),
    ]
    failure = None
    for remove in removals:
        try:
            await remove()
        except RemovalsHeld:
            return False
        except StorageUnavailable as error:  # One failed removal must not block the others.
            failure = error
    if failure is not None:
        raise failure
    return _BATCH in (len(attempts), sum(has_stopped for _, has_stopped in jobs), len(sources))


async def _remove_job(db: Database, storage: Storage, job_id: UUID, has_stopped: bool) -> None:
    async with db.autocommit() as work:
        known = await work.attempts.ids_of_job(job_id)
    await require_no_hold(db)
    if {attempt_of(file.key) async for file in storage.list(job_prefix(job_id))} <= known:
        await storage.delete_prefix(job_prefix(job_id))
    else:  # The job ran again after the copy from which the database was restored.
        for attempt_id in known:
            await storage.delete_prefix(attempt_prefix(job_id, attempt_id))
    if has_stopped:
        async with db.unit_of_work() as work:
            await work.deliveries.delete_settled(job_id)
            await work.retention.add_tombstones(job_id)
            await work.jobs.purge(job_id)


async def remove_source(db: Database, storage: Storage, source_id: UUID) -> None:
    """At once, or during a backup, in a later pass."""
    with suppress(RemovalsHeld):
        await _remove_source(db, storage, source_id)


async def _remove_source(db: Database, storage: Storage, source_id: UUID) -> None:
    async with db.autocommit() as work:
        source = await work.sources.get(source_id)
    if source is None or source.state is not SourceState.REMOVING:
        return  # Another sweeper was first.
    await require_no_hold(db)
    prefix = source_prefix(source_id)
    if source.predates_restore and source.key:
        await storage.delete([source.key, *await _joined_pieces(db, source)])
    if not (source.predates_restore and [file async for file in storage.list(prefix)]):
        await storage.delete_prefix(prefix)
    async with db.unit_of_work() as work:
        await work.sources.removed(source_id)


async def _sweep_ended(db: Database, storage: Storage, attempt_id: UUID) -> None:
    async with db.autocommit() as work:
        attempt = await work.attempts.get(attempt_id)  # It may have been marked stale just now.
    if attempt is None:
        return
    if attempt.may_have_succeeded:
        kept_files = True
    elif attempt.stage == FETCH_STAGE:
        await _sweep_fetch(db, storage, attempt)
        kept_files = False
    else:
        kept_files = await _sweep_attempt(db, storage, attempt)
    async with db.autocommit() as work:
        await work.attempts.swept(attempt.id, kept_files=kept_files)


async def _sweep_attempt(db: Database, storage: Storage, attempt: Attempt) -> bool:
    """Says whether any of its files is published, and so stays."""
    prefix = attempt_prefix(attempt.job_id, attempt.id)
    async with db.autocommit() as work:
        published = await work.files.keys_under(prefix)
    await require_no_hold(db)
    if published:
        await storage.delete([f.key async for f in storage.list(prefix) if f.key not in published])
    else:
        await storage.delete_prefix(prefix)
    return bool(published)


async def _sweep_fetch(db: Database, storage: Storage, attempt: Attempt) -> None:
    async with db.autocommit() as work:
        job = await work.jobs.get(attempt.job_id)
        further = fetch_params(await work.attempts.params(attempt))
        source_id = further.source_id if further else job and job.source_id
        source = await work.sources.get(source_id) if source_id else None
    await require_no_hold(db)
    if source is not None:
        unused = [fetch_prefix(source.id, attempt.id)]
        if source.key is not None and not source.predates_restore:
            unused.append(pieces_prefix(source.id))
        elif source.key is not None:
            await storage.delete(await _joined_pieces(db, source))
        for prefix in unused:
            if not (source.key or "").startswith(prefix):
                await storage.delete_prefix(prefix)


async def _joined_pieces(db: Database, source: Source) -> list[str]:
    """The recorded pieces of an upload that has been joined."""
    async with db.autocommit() as work:
        return [p.key for p in await work.uploads.pieces(source.id) if p.key != source.key]

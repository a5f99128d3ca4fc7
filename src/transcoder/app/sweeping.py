"""Removing the files that no row needs. Every pass is safe to run twice, or to cut short."""

from uuid import UUID

from transcoder.app.ports import Database, Storage
from transcoder.domain.keys import attempt_prefix, job_prefix, source_prefix
from transcoder.domain.tasks import Attempt

_BATCH = 200
_SWEEP_SECONDS = 20  # If a sweeper dies, another takes its attempts after this long.


async def sweep(db: Database, storage: Storage) -> bool:
    """One pass. Says whether there may be more to do."""
    async with db.autocommit() as work:
        attempts = await work.attempts.take_for_sweeping(_BATCH, _SWEEP_SECONDS)
        jobs = await work.jobs.deleted(_BATCH)
        sources = await work.sources.take_expired(_BATCH)
    for attempt in attempts:
        await _sweep_attempt(db, storage, attempt)
    for job_id, is_quiet in jobs:
        await storage.delete_prefix(job_prefix(job_id))
        if is_quiet:
            async with db.autocommit() as work:
                await work.jobs.purge(job_id)
    for source_id in sources:
        await remove_source(db, storage, source_id)
    return _BATCH in (len(attempts), sum(is_quiet for _, is_quiet in jobs), len(sources))


async def remove_source(db: Database, storage: Storage, source_id: UUID) -> None:
    await storage.delete_prefix(source_prefix(source_id))
    async with db.unit_of_work() as work:
        await work.sources.removed(source_id)


async def _sweep_attempt(db: Database, storage: Storage, attempt: Attempt) -> None:
    prefix = attempt_prefix(attempt.job_id, attempt.id)
    async with db.autocommit() as work:
        published = await work.files.keys_under(attempt.job_id, prefix)
    if published:
        await storage.delete([f.key async for f in storage.list(prefix) if f.key not in published])
    else:
        await storage.delete_prefix(prefix)
    async with db.autocommit() as work:
        await work.attempts.swept(attempt.id, kept_files=bool(published))

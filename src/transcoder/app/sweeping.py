"""Removing the files that no row needs. Every pass is safe to run twice, or to cut short."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from uuid import UUID

from transcoder.app.ports import Database, Storage
from transcoder.domain.errors import StorageUnavailable
from transcoder.domain.keys import (
    attempt_prefix,
    fetch_prefix,
    job_prefix,
    owner_of,
    pieces_prefix,
    source_prefix,
)
from transcoder.domain.tasks import FETCH_STAGE, Attempt

_BATCH = 200
_SWEEP_SECONDS = 20  # If a sweeper dies, another takes its attempts after this long.


async def sweep(db: Database, storage: Storage) -> bool:
    """One pass. Says whether there may be more to do."""
    async with db.autocommit() as work:
        attempts = await work.attempts.take_for_sweeping(_BATCH, _SWEEP_SECONDS)
        jobs = await work.jobs.deleted(_BATCH)
        sources = await work.sources.take_expired(_BATCH)
    removals: list[Callable[[], Awaitable[None]]] = [
        *(partial(_sweeper_of(attempt), db, storage, attempt) for attempt in attempts),
        *(partial(_remove_job, db, storage, job_id, is_quiet) for job_id, is_quiet in jobs),
        *(partial(remove_source, db, storage, source_id) for source_id in sources),
    ]
    failure = None
    for remove in removals:
        try:
            await remove()
        except StorageUnavailable as error:  # One folder that will not go must not keep the rest.
            failure = error
    if failure is not None:
        raise failure
    return _BATCH in (len(attempts), sum(is_quiet for _, is_quiet in jobs), len(sources))


def _sweeper_of(attempt: Attempt) -> Callable[[Database, Storage, Attempt], Awaitable[None]]:
    return _sweep_fetch if attempt.stage == FETCH_STAGE else _sweep_attempt


async def _remove_job(db: Database, storage: Storage, job_id: UUID, is_quiet: bool) -> None:
    await storage.delete_prefix(job_prefix(job_id))
    if is_quiet:
        async with db.unit_of_work() as work:
            await work.deliveries.forget_settled(job_id)
            await work.jobs.purge(job_id)


async def remove_source(db: Database, storage: Storage, source_id: UUID) -> None:
    await storage.delete_prefix(source_prefix(source_id))
    async with db.unit_of_work() as work:
        await work.sources.removed(source_id)


async def _sweep_attempt(db: Database, storage: Storage, attempt: Attempt) -> None:
    prefix = attempt_prefix(attempt.job_id, attempt.id)
    async with db.autocommit() as work:
        published = await work.files.keys_under(prefix)
    if published:
        await storage.delete([f.key async for f in storage.list(prefix) if f.key not in published])
    else:
        await storage.delete_prefix(prefix)
    async with db.autocommit() as work:
        await work.attempts.swept(attempt.id, kept_files=bool(published))


async def _sweep_fetch(db: Database, storage: Storage, attempt: Attempt) -> None:
    async with db.autocommit() as work:
        job = await work.jobs.get(attempt.job_id)
        source = await work.sources.get(job.source_id) if job and job.source_id else None
    if source is not None:
        spare = [fetch_prefix(source.id, attempt.id)]
        if source.key is not None:
            spare.append(pieces_prefix(source.id))
        for prefix in spare:
            if not (source.key or "").startswith(prefix):
                await storage.delete_prefix(prefix)
    async with db.autocommit() as work:
        await work.attempts.swept(attempt.id, kept_files=False)


async def remove_strays(db: Database, storage: Storage) -> int:
    """Safe because rows come before bytes: a listed file that no row needs never will be."""
    removed = 0

    async def judge(keys: list[str]) -> None:
        nonlocal removed
        async with db.autocommit() as work:
            strays = await work.retention.strays(keys)
        await storage.delete(strays)
        removed += len(strays)

    for prefix in ("jobs/", "sources/"):
        keys: list[str] = []
        async with aclosing(storage.list(prefix)) as files:
            async for file in files:
                if owner_of(file.key):  # What is not named our way is not ours to remove.
                    keys.append(file.key)
                if len(keys) == _BATCH:
                    await judge(keys)
                    keys = []
        await judge(keys)
    return removed

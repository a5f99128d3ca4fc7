"""Retention. Rows are changed first and the sweeper follows, so a row never names a lost file."""

from transcoder.app.jobs.actions import mark_for_removal
from transcoder.app.jobs.outputs import remove_results
from transcoder.domain.retention import Retention
from transcoder.postgres.database import Database

_BATCH = 500


async def expire(db: Database, retention: Retention) -> None:
    await _expire_jobs(db, retention.keep_jobs_seconds)
    async with db.autocommit() as work:
        await work.links.remove_expired(_BATCH)
    if retention.keep_results_seconds is not None:
        await _expire_results(db, retention.keep_results_seconds)
    if retention.keep_sources_seconds is not None:
        await _expire_sources(db, retention.keep_sources_seconds)


async def _expire_jobs(db: Database, seconds: float | None) -> None:
    async with db.autocommit() as work:
        job_ids = await work.retention.old_jobs(seconds, _BATCH)
    for job_id in job_ids:
        async with db.unit_of_work() as work:
            await work.jobs.lock_parent(job_id)
            job = await work.jobs.lock(job_id)
            # It may have been retried since it was found.
            if job and await work.retention.is_old_job(seconds, job_id):
                await mark_for_removal(work, job)


async def _expire_results(db: Database, seconds: float) -> None:
    async with db.autocommit() as work:
        job_ids = await work.retention.old_results(seconds, _BATCH)
    for job_id in job_ids:
        async with db.unit_of_work() as work:
            if job := await work.jobs.lock(job_id):
                for each in (job, *await work.jobs.lock_additions(job_id)):
                    if each.has_results:
                        await remove_results(work, each.id)


async def _expire_sources(db: Database, seconds: float) -> None:
    async with db.autocommit() as work:
        source_ids = await work.retention.old_sources(seconds, _BATCH)
    for source_id in source_ids:
        async with db.unit_of_work() as work:
            await work.sources.lock(source_id)
            if await work.retention.old_sources(seconds, 1, only=source_id):
                await work.sources.release(source_id)

"""Cancelling or deleting every job that a filter matches."""

import math
from collections.abc import Awaitable, Callable, Sequence

import anyio
from msgspec import Struct

from transcoder.app.jobs.actions import mark_for_removal
from transcoder.app.jobs.final_states import stop_job
from transcoder.domain.jobs import Job, JobFilter, Status
from transcoder.postgres.database import Database, UnitOfWork

_BATCH = 500


class Outcome(Struct, frozen=True):
    count: int
    before: int | None  # Set if time ran out: only the jobs with a lower number are left.


async def cancel_jobs(
    db: Database, filter: JobFilter, before: int | None = None, seconds: float = math.inf
) -> Outcome:
    async def cancel(work: UnitOfWork, job: Job) -> None:
        await stop_job(work, job, Status.CANCELLED)

    unfinished = [status for status in Status if not status.is_final]
    return await _change_each(db, filter, unfinished, cancel, before, seconds)


async def delete_jobs(
    db: Database, filter: JobFilter, before: int | None = None, seconds: float = math.inf
) -> Outcome:
    return await _change_each(db, filter, list(Status), mark_for_removal, before, seconds)


async def _change_each(
    db: Database,
    filter: JobFilter,
    statuses: Sequence[Status],
    change: Callable[[UnitOfWork, Job], Awaitable[None]],
    before: int | None,
    seconds: float,
) -> Outcome:
    """Newest first, so a job that is submitted meanwhile is left alone."""
    statuses = [status for status in statuses if filter.status in (None, status)]
    count, deadline = 0, anyio.current_time() + seconds
    while statuses:
        async with db.autocommit() as work:
            found = await work.jobs.ids(filter, statuses, before, _BATCH)
        if not found:
            break
        for job_id, before in found:
            async with db.unit_of_work() as work:
                await work.jobs.lock_parent(job_id)
                job = await work.jobs.lock(job_id)
                # It may have ended or been retried since it was found.
                if (
                    job
                    and job.status in statuses
                    and filter.failure_code in (None, job.failure_code)
                ):
                    await change(work, job)
                    count += 1
            if anyio.current_time() > deadline:
                return Outcome(count, before)
    return Outcome(count, None)

"""Reading jobs, with their live progress from Redis."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from uuid import UUID

from msgspec import Struct

from transcoder.broker.broker import Broker
from transcoder.concurrency.backoff import retry_outages
from transcoder.documents import JobDocument, Page, job_document
from transcoder.domain.errors import BrokerUnavailable, DatabaseUnavailable
from transcoder.domain.jobs import Job, JobContent, JobFilter, Progress, Status, Total
from transcoder.domain.tasks import Attempt, JobSnapshot
from transcoder.domain.waiting import waiting_for
from transcoder.domain.workers import Worker
from transcoder.postgres.database import Database

_ATTEMPT_BATCH = 25  # Each may hold 32,000 characters of command and log.


class JobView(Struct, frozen=True):
    job: Job
    document: JobDocument
    has_content: bool  # If not, the document lacks its payload, metadata and result.


async def list_jobs(
    db: Database, broker: Broker, filter: JobFilter, page: int, size: int, before: int | None
) -> Page[JobView]:
    offset = page * size if before is None else 0
    async with db.autocommit() as work:
        found = await work.jobs.newest(filter, size + 1, offset, before)
        shown, has_more = found[:size], len(found) > size
        is_last_page = before is None and not has_more and (shown or not offset)
        total = Total(offset + len(shown)) if is_last_page else await work.jobs.count(filter)
    return Page(
        items=await describe(broker, shown),
        page=page,
        size=size,
        total=total.count,
        total_is_estimate=total.is_estimate,
        next_cursor=str(shown[-1].job.number) if has_more else None,
    )


async def job_attempts(
    db: Database, job_id: UUID, after: Attempt | None, limit: int | None
) -> AsyncIterator[Attempt]:
    """Reads in batches, and holds no connection between them. Waits out a Postgres outage."""

    async def read() -> list[Attempt]:
        async with db.autocommit() as work:
            return await work.attempts.of_job(job_id, after, min(left, _ATTEMPT_BATCH))

    left = limit or sys.maxsize
    while batch := await retry_outages(read):
        for attempt in batch:
            yield attempt
        after, left = batch[-1], left - len(batch)


async def describe_after_commit(
    db: Database, broker: Broker, job: Job, content: JobContent | None
) -> JobDocument:
    """For the reply to a change that has committed, and so must not be reported as failed."""
    snapshot = JobSnapshot(job, None, content)
    with suppress(DatabaseUnavailable):
        async with db.autocommit() as work:
            for now in await work.jobs.snapshots([job.id]):
                waiting = None if job.status.is_final else now.waiting
                snapshot = JobSnapshot(job, waiting, content, now.source_removed)
    return (await describe(broker, [snapshot]))[0].document


async def describe(broker: Broker, snapshots: Sequence[JobSnapshot]) -> list[JobView]:
    jobs = [each.job for each in snapshots]
    waiting = [each.waiting for each in snapshots if each.waiting]
    live: dict[UUID, Progress] = {}
    workers = None
    with suppress(BrokerUnavailable):
        if begun := [job for job in jobs if job.started_at and job.status is not Status.COMPLETED]:
            live = await broker.progress.read(begun)
        if any(tasks.is_due and not tasks.is_running for tasks in waiting):
            workers = await broker.heartbeats.alive()
    return [_view(each, live.get(each.job.id), workers) for each in snapshots]


def _view(
    snapshot: JobSnapshot, live: Progress | None, workers: Sequence[Worker] | None
) -> JobView:
    job, waiting = snapshot.job, snapshot.waiting
    document = job_document(
        job,
        snapshot.content,
        progress=live.percent if live else 0,
        eta_seconds=live.eta_seconds if live and job.status is Status.PROCESSING else None,
        waiting_for=waiting_for(waiting, workers) if waiting else None,
        next_retry_at=waiting.next_retry_at if waiting else None,
        source_removed=snapshot.source_removed,
    )
    return JobView(job, document, has_content=snapshot.content is not None)

"""What a user can do to a job: cancel, retry, delete."""

from uuid import UUID

from transcoder.app.accounts.limits import require_queue_capacity, require_storage
from transcoder.app.jobs.final_states import discard_work, stop_job
from transcoder.app.jobs.outputs import read_result
from transcoder.documents import Retried
from transcoder.domain.access import Caller
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job, JobContent, JobFilter, Status
from transcoder.postgres.database import Database, UnitOfWork

# After these failures the finished parts cannot be trusted, so a retry redoes them.
_INVALIDATES_PARTS = {"output_invalid", "file_missing"}


async def find_job(work: UnitOfWork, caller: Caller, job_id: UUID) -> Job:
    return _require_visible(caller, job_id, await work.jobs.get(job_id))


def job_not_found(job_id: UUID) -> Refused:
    return Refused("job_not_found", f"Job not found with id: {job_id}")


async def job_content(db: Database, caller: Caller, job_id: UUID) -> JobContent | None:
    async with db.autocommit() as work:
        await find_job(work, caller, job_id)
        return await work.jobs.content(job_id)


async def cancel_job(db: Database, caller: Caller, job_id: UUID) -> Job:
    async with db.unit_of_work() as work:
        job = await lock_job(work, caller, job_id)
        if job.status.is_final:
            raise Refused("job_finished", f"The job is {job.status}, so it cannot be cancelled.")
        return await stop_job(work, job, Status.CANCELLED)


async def retry_job(db: Database, caller: Caller, job_id: UUID) -> Job:
    async with db.unit_of_work() as work:
        job = await lock_job(work, caller, job_id)
        if job.status not in (Status.FAILED, Status.DEAD_LETTER, Status.CANCELLED):
            reason = (
                f"The job has already been retried, and is now {job.status}."
                if job.run
                else f"The job is {job.status}, so it cannot be retried."
            )
            raise Refused("job_not_retryable", reason)
        await _require_capacity(work, caller)
        return await _reopen(work, job)


async def retry_dead_letters(db: Database, caller: Caller, failure_code: str | None) -> Retried:
    dead = JobFilter(
        status=Status.DEAD_LETTER, failure_code=failure_code, owner_id=caller.owner_filter
    )
    job_ids: list[UUID] = []
    before = None
    async with db.autocommit() as work:
        while found := await work.jobs.newest(dead, 500, before=before):
            job_ids += [each.job.id for each in found]
            before = found[-1].job.number
    outcome = Retried(0)
    for done, job_id in enumerate(reversed(job_ids)):
        try:
            async with db.unit_of_work() as work:
                job = await work.jobs.lock(job_id)
                # Someone else may have retried or deleted it since it was found.
                if job and job.status is Status.DEAD_LETTER:
                    await _require_capacity(work, caller)
                    await _reopen(work, job)
                    outcome.retried += 1
        except Refused as refusal:
            if refusal.code != "source_removed":
                outcome.over_limit = len(job_ids) - done
                break
            outcome.source_removed += 1
    return outcome


async def delete_job(db: Database, caller: Caller, job_id: UUID) -> None:
    async with db.unit_of_work() as work:
        await work.jobs.lock_parent(job_id)
        await mark_for_removal(work, await lock_job(work, caller, job_id))


async def mark_for_removal(work: UnitOfWork, job: Job) -> None:
    """With its additions. The sweeper then removes the files, and the rows go last."""
    used = []
    for each in (*await work.jobs.lock_additions(job.id), job):
        if not each.status.is_final:
            await stop_job(work, each, Status.CANCELLED)
        elif each.parent_id and each.has_results and not await _serves_parent(work, each, job):
            await work.jobs.mark_results_removed(each.id)
        await work.jobs.mark_deleted(each.id)
        used += [*filter(None, [each.source_id]), *await work.sources.detach(each.id)]
    for source_id in await work.sources.lock_all(used):
        if await work.sources.is_unused(source_id):
            await work.sources.release(source_id)


async def _serves_parent(work: UnitOfWork, addition: Job, deleted: Job) -> bool:
    """Deleting only an addition leaves its outputs in the parent."""
    return addition.id == deleted.id and bool((await read_result(work, addition.id))["outputs"])


async def _reopen(work: UnitOfWork, job: Job) -> Job:
    if not await _keep_sources(work, job):
        raise Refused("source_removed", "The job's input has been removed. Upload it again.")
    keep_plan = job.status is Status.DEAD_LETTER and job.failure_code not in _INVALIDATES_PARTS
    if not keep_plan:
        await discard_work(work, job)
        await work.steps.restart(job.id)
    job = await work.jobs.reopen(job.id, keep_plan=keep_plan)
    await work.tasks.reopen(job.id)
    await work.steps.unblock(job.id)
    work.events.wake(job)
    return job


async def _require_capacity(work: UnitOfWork, caller: Caller) -> None:
    await require_queue_capacity(work, caller)
    await require_storage(work, caller.account)


async def _keep_sources(work: UnitOfWork, job: Job) -> bool:
    """Stops the job's sources from expiring. False if one has been removed."""
    used = {*filter(None, [job.source_id]), *(s.id for s in await work.sources.attached(job.id))}
    sources = await work.sources.lock_all(used)
    if any(source.is_gone for source in sources.values()):
        return False
    for source_id in sources:
        await work.sources.expire_in(source_id, None)
    return True


async def lock_job(work: UnitOfWork, caller: Caller, job_id: UUID) -> Job:
    return _require_visible(caller, job_id, await work.jobs.lock(job_id))


def _require_visible(caller: Caller, job_id: UUID, job: Job | None) -> Job:
    if job is None or not caller.can_see(job.owner_id):
        raise job_not_found(job_id)
    return job

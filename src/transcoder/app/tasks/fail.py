"""Records an attempt that failed, was handed back, or lost its worker."""

from uuid import UUID

from transcoder.app.jobs.final_states import stop_job
from transcoder.domain.errors import CodedError, JobFailed, Superseded
from transcoder.domain.jobs import Failure, Job, Status
from transcoder.domain.metrics import ATTEMPTS_ENDED
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import AttemptLog, AttemptOutcome, Claim, Task
from transcoder.postgres.database import Database, UnitOfWork


async def fail_task(
    db: Database, policy: Policy, claim: Claim, fault: CodedError, trace: AttemptLog
) -> None:
    failure = Failure(fault.code, fault.reason)
    async with db.unit_of_work() as work:
        job, task = await _fence(work, claim.job.id, claim.attempt_id)
        await work.attempts.end(claim.attempt_id, AttemptOutcome.FAILED, trace, failure)
        work.events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.FAILED)
        if isinstance(fault, JobFailed):
            await stop_job(work, job, Status.FAILED, failure)
        elif task.failures >= job.max_retries and not task.is_on_demand:
            await stop_job(work, job, Status.DEAD_LETTER, failure)
        else:
            failures = task.failures + 1
            await _requeue(work, job, task, policy.delay_after(failures), failures, task.crashes)


async def hand_back(db: Database, claim: Claim, reason: Failure, trace: AttemptLog) -> None:
    """Requeues the task without spending a retry, since the task was not at fault."""
    async with db.unit_of_work() as work:
        await hand_back_within(work, claim, reason, trace)


async def hand_back_within(
    work: UnitOfWork, claim: Claim, reason: Failure, trace: AttemptLog
) -> Job:
    job, task = await _fence(work, claim.job.id, claim.attempt_id)
    await work.attempts.end(claim.attempt_id, AttemptOutcome.HANDED_BACK, trace, reason)
    work.events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.HANDED_BACK)
    await _requeue(work, job, task, 0, task.failures, task.crashes)
    return job


async def requeue_running(work: UnitOfWork) -> None:
    """For a restored database, whose workers are gone. It counts as no task's crash."""
    lost = Failure("restored", "It was running in the backup from which the service was restored.")
    for job_id, attempt_id in await work.tasks.running():
        job, task = await _fence(work, job_id, attempt_id)
        await work.attempts.end(attempt_id, AttemptOutcome.LOST, AttemptLog(saved_files=True), lost)
        await _requeue(work, job, task, 0, task.failures, task.crashes)


async def reap(db: Database, policy: Policy, job_id: UUID, attempt_id: UUID) -> None:
    async with db.unit_of_work() as work:
        job, task = await _fence(work, job_id, attempt_id, if_expired=True)
        lost = Failure("worker_lost", "The worker stopped answering.")
        await work.attempts.end(attempt_id, AttemptOutcome.LOST, AttemptLog(saved_files=True), lost)
        work.events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.LOST)
        crashes = task.crashes + 1
        if crashes >= policy.max_crashes and not task.is_on_demand:
            reason = f"A worker was lost each of the {crashes} times that this job ran."
            await stop_job(work, job, Status.DEAD_LETTER, Failure(lost.code, reason))
        else:
            await _requeue(work, job, task, 0, task.failures, crashes)


async def _fence(
    work: UnitOfWork, job_id: UUID, attempt_id: UUID, *, if_expired: bool = False
) -> tuple[Job, Task]:
    """Lock the job, then make sure that the attempt still holds its task."""
    job = await work.jobs.lock(job_id)
    task = await work.tasks.lock_by_attempt(attempt_id, if_expired=if_expired) if job else None
    if job is None or task is None:
        raise Superseded
    return job, task


async def _requeue(
    work: UnitOfWork, job: Job, task: Task, delay: float, failures: int, crashes: int
) -> None:
    if task.is_on_demand:  # It starts again only if a viewer still needs it.
        await work.tasks.stop(task.id, failures=failures, crashes=crashes)
        await work.jobs.requeue(job.id, 0)
        return
    await work.tasks.requeue(task.id, delay=delay, failures=failures, crashes=crashes)
    await work.jobs.requeue(job.id, failures)
    if not delay:  # A maintenance pass wakes a slot when a delayed task is due.
        work.events.wake(job)

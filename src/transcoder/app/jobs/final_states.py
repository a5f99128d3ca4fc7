"""The only two ways in which a job reaches a final state. The caller holds its lock."""

import msgspec

from transcoder.app.jobs.webhooks import notify_ended, notify_if_now_playable
from transcoder.domain import metrics
from transcoder.domain.jobs import Failure, Job, Status
from transcoder.domain.tasks import START_STAGE, AttemptOutcome
from transcoder.domain.work import Result
from transcoder.postgres.database import UnitOfWork


async def complete_job(work: UnitOfWork, job: Job, result: Result) -> Job:
    await work.files.withdraw_preview(job.id)
    await work.files.publish(job.id, result.files)
    await work.attempts.release_files(job.id, START_STAGE)
    details = msgspec.to_builtins(result.details) or {}
    summary = {**details, "outputs": result.outputs}
    completed = await work.jobs.complete(job.id, summary, result.playback_path)
    await notify_if_now_playable(work, job, completed)
    _time(work, completed, result.media_seconds)
    return await _ended(work, completed)


async def stop_job(
    work: UnitOfWork, job: Job, status: Status, failure: Failure | None = None
) -> Job:
    await halt_tasks(work, job)
    if status is not Status.DEAD_LETTER:  # A dead letter keeps its finished parts for a retry.
        await discard_work(work, job)
    return await _ended(work, await work.jobs.stop(job.id, status, failure))


async def halt_tasks(work: UnitOfWork, job: Job) -> None:
    for _ in range(await work.attempts.cancel_running(job.id)):
        work.events.cancels_attempts = True
        work.events.counts += metrics.ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.CANCELLED)
    await work.tasks.stop_unfinished(job.id)


async def discard_work(work: UnitOfWork, job: Job) -> None:
    await work.files.withdraw(job.id)
    await work.attempts.release_files(job.id, START_STAGE)


async def _ended(work: UnitOfWork, job: Job) -> Job:
    await notify_ended(work, job)
    work.events.counts += metrics.JOBS_ENDED.count(job.job_type, job.status, job.failure_code or "")
    return job


def _time(work: UnitOfWork, job: Job, media_seconds: float | None) -> None:
    if job.run or not (job.started_at and job.finished_at):
        return  # A job that a person retried has spent most of its time waiting for them.
    waited = (job.started_at - job.created_at).total_seconds()
    ran = (job.finished_at - job.started_at).total_seconds()
    work.events.counts += metrics.JOB_WAIT.observe(waited, job.job_type)
    work.events.counts += metrics.JOB_DURATION.observe(ran, job.job_type)
    if media_seconds and ran > 0:
        work.events.counts += metrics.ENCODE_SPEED.observe(media_seconds / ran, job.job_type)

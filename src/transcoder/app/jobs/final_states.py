"""The only two ways in which a job reaches a final state. The caller holds its lock."""

from collections.abc import Mapping
from typing import Any

import msgspec

from transcoder.app.jobs.webhooks import notify_ended, notify_if_now_playable
from transcoder.domain import metrics
from transcoder.domain.jobs import Failure, Job, Status
from transcoder.domain.tasks import START_STAGE, AttemptOutcome, Task
from transcoder.domain.work import Output, Result
from transcoder.postgres.database import UnitOfWork


async def complete_job(
    work: UnitOfWork, job: Job, last: Task, value: Any, counters: Mapping[str, int]
) -> Job:
    """`value` is what the `last` task returned."""
    result = value if isinstance(value, Result) else Result(details=value)
    details = msgspec.to_builtins(result.details)
    if not isinstance(details, dict):
        details = {} if details is None else {"value": details}
    if "outputs" in details:
        raise ValueError("A result cannot have a field `outputs`: it lists the published files.")
    outputs = result.outputs
    if outputs is None:  # The first output is what `/download` gives.
        outputs = [
            Output(name=file.path, kind="file", path=file.path, bytes=file.content.bytes)
            for file in await work.files.in_plan_order(last)
        ]
    await work.attempts.schedule_sweep(job.id, START_STAGE)
    seconds = (result.input_seconds, result.output_seconds)
    completed = await work.jobs.complete(job.id, details | {"outputs": outputs}, counters, seconds)
    await notify_if_now_playable(work, job, completed)
    _observe_times(work, completed, result.media_seconds)
    return await _ended(work, completed)


async def stop_job(
    work: UnitOfWork, job: Job, status: Status, failure: Failure | None = None
) -> Job:
    await halt_tasks(work, job)
    if status is not Status.DEAD_LETTER:  # A dead letter keeps its finished steps for a retry.
        await discard_work(work, job)
    return await _ended(work, await work.jobs.stop(job.id, status, failure))


async def halt_tasks(work: UnitOfWork, job: Job) -> None:
    count_cancelled(work, job, await work.attempts.cancel_running(job.id))
    await work.tasks.stop_unfinished(job.id)


def count_cancelled(work: UnitOfWork, job: Job, attempts: int) -> None:
    for _ in range(attempts):
        work.events.cancels_attempts = True
        work.events.counts += metrics.ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.CANCELLED)


async def discard_work(work: UnitOfWork, job: Job) -> None:
    await work.segments.remove_tracks(job.id)
    await work.files.withdraw(job.id)
    await work.attempts.schedule_sweep(job.id, START_STAGE)


async def _ended(work: UnitOfWork, job: Job) -> Job:
    await notify_ended(work, job)
    work.events.counts += metrics.JOBS_ENDED.count(job.job_type, job.status, job.failure_code or "")
    return job


def _observe_times(work: UnitOfWork, job: Job, media_seconds: float | None) -> None:
    if job.run or not (job.started_at and job.finished_at):
        return  # A manual retry's times would include the wait for the user.
    waited = (job.started_at - job.created_at).total_seconds()
    ran = (job.finished_at - job.started_at).total_seconds()
    work.events.counts += metrics.JOB_WAIT.observe(waited, job.job_type)
    work.events.counts += metrics.JOB_DURATION.observe(ran, job.job_type)
    if media_seconds and ran > 0:
        work.events.counts += metrics.ENCODE_SPEED.observe(media_seconds / ran, job.job_type)

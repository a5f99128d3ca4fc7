"""The two ways in which a job reaches a final state. The caller holds its lock.

`app/tasks/lone.py` does what `complete_job` would for a job that has nothing else to record.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from transcoder.app.jobs.webhooks import notify_ended, notify_if_now_playable
from transcoder.domain import metrics
from transcoder.domain.events import Events
from transcoder.domain.jobs import Failure, Job, Status
from transcoder.domain.tasks import START_STAGE, AttemptOutcome, Task
from transcoder.domain.work import Output, Result
from transcoder.postgres.database import UnitOfWork


async def complete_job(
    work: UnitOfWork, job: Job, last: Task, value: Any, counters: Mapping[str, int]
) -> Job:
    """`value` is what the `last` task returned."""
    result = value if isinstance(value, Result) else Result(details=value)
    outputs = result.outputs
    if outputs is None:  # The first output is what `/download` gives.
        outputs = [
            Output(name=file.path, kind="file", path=file.path, bytes=file.content.bytes)
            for file in await work.files.in_plan_order(last)
        ]
    await work.attempts.schedule_sweep(job.id, START_STAGE)
    seconds = (result.input_seconds, result.output_seconds)
    completed = await work.jobs.complete(job.id, stored_result(result, outputs), counters, seconds)
    await notify_if_now_playable(work, job, completed)
    await notify_ended(work, completed)
    count_completed(work.events, completed, result)
    return completed


def stored_result(result: Result, outputs: Sequence[Any]) -> dict[str, Any]:
    details = msgspec.to_builtins(result.details)
    if not isinstance(details, dict):
        details = {} if details is None else {"value": details}
    if "outputs" in details:
        raise ValueError("A result cannot have a field `outputs`: it lists the published files.")
    return {**details, "outputs": outputs}


async def stop_job(
    work: UnitOfWork, job: Job, status: Status, failure: Failure | None = None
) -> Job:
    await halt_tasks(work, job)
    if status is not Status.DEAD_LETTER:  # A dead letter keeps its finished steps for a retry.
        await discard_work(work, job)
    stopped = await work.jobs.stop(job.id, status, failure)
    await notify_ended(work, stopped)
    work.events.counts += metrics.JOBS_ENDED.count(job.job_type, status, stopped.failure_code or "")
    return stopped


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


def count_completed(events: Events, job: Job, result: Result) -> None:
    events.counts += metrics.JOBS_ENDED.count(job.job_type, job.status, "")
    if job.run or not (job.started_at and job.finished_at):
        return  # A manual retry's times would include the wait for the user.
    waited = (job.started_at - job.created_at).total_seconds()
    ran = (job.finished_at - job.started_at).total_seconds()
    events.counts += metrics.JOB_WAIT.observe(waited, job.job_type)
    events.counts += metrics.JOB_DURATION.observe(ran, job.job_type)
    if result.media_seconds and ran > 0:
        events.counts += metrics.ENCODE_SPEED.observe(result.media_seconds / ran, job.job_type)

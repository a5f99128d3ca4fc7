"""The only two ways in which a job reaches a final state. The caller holds its lock."""

import msgspec

from transcoder.app.ports import Work
from transcoder.domain.jobs import Failure, Job, Status
from transcoder.domain.tasks import START_STAGE
from transcoder.domain.work import Result


async def complete_job(work: Work, job: Job, result: Result) -> Job:
    await work.files.withdraw_preview(job.id)
    await work.files.publish(job.id, result.files)
    await work.attempts.release_files(job.id, START_STAGE)
    details = msgspec.to_builtins(result.details) or {}
    summary = {**details, "outputs": result.outputs}
    return await work.jobs.complete(job.id, summary, result.playback_path)


async def stop_job(work: Work, job: Job, status: Status, failure: Failure | None = None) -> Job:
    await halt_tasks(work, job)
    if status is not Status.DEAD_LETTER:  # A dead letter keeps its finished parts for a retry.
        await discard_work(work, job)
    return await work.jobs.stop(job.id, status, failure)


async def halt_tasks(work: Work, job: Job) -> None:
    work.news.stops_work |= await work.attempts.cancel_running(job.id)
    await work.tasks.stop_unfinished(job.id)


async def discard_work(work: Work, job: Job) -> None:
    await work.files.withdraw(job.id)
    await work.attempts.release_files(job.id, START_STAGE)

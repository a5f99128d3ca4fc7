"""Recording what a task made. The same transaction publishes it and releases what comes next."""

from typing import Any
from uuid import UUID

import msgspec

from transcoder.app.context import Records
from transcoder.app.jobs.final_states import complete_job, discard_work, halt_tasks
from transcoder.app.jobs.webhooks import notify_if_now_playable
from transcoder.app.jobtype import JobType
from transcoder.domain.errors import AttemptFailed, Superseded
from transcoder.domain.events import QueuePosition
from transcoder.domain.jobs import Job
from transcoder.domain.metrics import ATTEMPTS_ENDED
from transcoder.domain.policy import MAX_REPLANS
from transcoder.domain.sources import Received, SourceState
from transcoder.domain.storage_keys import is_key
from transcoder.domain.tasks import (
    FETCH_STAGE,
    START_STAGE,
    AttemptOutcome,
    Claim,
    Task,
    Trace,
    type_capability,
)
from transcoder.domain.work import Outcome, Part, Plan, Preview, Replan, Result, Step
from transcoder.postgres.database import Database, UnitOfWork


async def fence(
    work: UnitOfWork, job_id: UUID, attempt_id: UUID, *, if_expired: bool = False
) -> tuple[Job, Task]:
    """Lock the job, then make sure that the attempt still holds its task."""
    job = await work.jobs.lock(job_id)
    task = await work.tasks.hold(attempt_id, if_expired=if_expired) if job else None
    if job is None or task is None:
        raise Superseded
    return job, task


async def finish_task(
    db: Database, job_type: JobType[Any], claim: Claim, outcome: Outcome | Received, trace: Trace
) -> None:
    async with db.unit_of_work() as work:
        job, task = await fence(work, claim.job.id, claim.attempt_id)
        await work.attempts.end(claim.attempt_id, AttemptOutcome.SUCCEEDED, trace)
        await work.tasks.finish(task.id, outcome.value if isinstance(outcome, Part) else None)
        work.events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.SUCCEEDED)
        match outcome:
            case Received() if task.stage == FETCH_STAGE:
                await _take_in(work, job, outcome)
            case Result():
                _check_paths(outcome)
                if task.stage > START_STAGE:
                    await halt_tasks(work, job)
                await complete_job(work, job, outcome)
            case Plan() if task.stage == START_STAGE:
                await work.jobs.plan(job.id, outcome.shared)
                await work.tasks.add(job.id, _steps(job_type, outcome))
                await _move_on(work, job_type, job, msgspec.json.encode(outcome.shared))
            case Part() if task.stage > START_STAGE:
                _check_paths(outcome)
                await work.files.publish(job.id, outcome.files)
                await _move_on(work, job_type, job, claim.plan)
            case Replan() if job.replans < MAX_REPLANS:
                await replan_job(work, job, outcome.hint)
            case Replan():
                raise _misbehaved(f"asked for more than {MAX_REPLANS} new plans")
            case _:
                raise _misbehaved(f"returned a {type(outcome).__name__} from {task.kind!r}")


async def replan_job(work: UnitOfWork, job: Job, hint: Any) -> None:
    await halt_tasks(work, job)
    await discard_work(work, job)
    await work.tasks.forget_plan(job.id, hint)
    await work.jobs.replan(job.id)
    await work.tasks.release_stage(job.id)
    work.events.enqueue(job, QueuePosition.FRONT)


async def _take_in(work: UnitOfWork, job: Job, received: Received) -> None:
    source = await work.sources.lock(job.source_id) if job.source_id else None
    if source is not None and source.state is SourceState.PENDING:
        await work.sources.make_ready(source.id, received)
    await work.attempts.release_files(job.id, FETCH_STAGE)
    await work.tasks.release_stage(job.id)
    work.events.enqueue(job, QueuePosition.FRONT)


async def _move_on(work: UnitOfWork, job_type: JobType[Any], job: Job, plan: bytes) -> None:
    done, unfinished = await work.tasks.tally(job.id)
    if not unfinished:
        raise _misbehaved("finished its last step without a result")
    preview = Preview()
    if job_type.preview is not None:
        preview = job_type.preview(Records(plan, await work.tasks.parts(job.id)))
        await work.files.withdraw_preview(job.id)
        await work.files.publish(job.id, preview.files, is_preview=True)
    await notify_if_now_playable(work, job, await work.jobs.advance(job.id, done, preview))
    if await work.tasks.release_stage(job.id):
        work.events.enqueue(job, QueuePosition.FRONT)  # It has had its wait.


def _steps(job_type: JobType[Any], plan: Plan) -> list[Step]:
    for step in plan.steps:
        if step.kind not in job_type.steps or step.stage <= START_STAGE or not step.weight >= 0:
            raise _misbehaved(f"planned an impossible step, {step.kind!r}")
    total = sum(step.weight for step in plan.steps) or 1
    return [
        msgspec.structs.replace(
            step, weight=step.weight / total, needs=(type_capability(job_type.name), *step.needs)
        )
        for step in plan.steps
    ]


def _check_paths(outcome: Part | Result) -> None:
    for file in outcome.files:
        if not is_key(file.path):
            raise _misbehaved(f"published a file under an unusable path, {file.path!r}")


def _misbehaved(how: str) -> AttemptFailed:
    return AttemptFailed("invalid_outcome", f"The job type {how}.")

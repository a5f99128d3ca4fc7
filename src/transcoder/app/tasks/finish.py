"""Recording what a task made. The same transaction publishes it and unblocks later steps."""

from collections import Counter
from typing import Any

import msgspec

from transcoder.app.jobs.final_states import complete_job, count_cancelled, discard_work, halt_tasks
from transcoder.app.jobs.outputs import publish_in_parent
from transcoder.app.jobs.webhooks import notify_if_now_playable
from transcoder.app.tasks.indexing import add_segments, add_tracks
from transcoder.domain.errors import AttemptFailed, JobFailed, Superseded
from transcoder.domain.jobs import Job
from transcoder.domain.metrics import ATTEMPTS_ENDED
from transcoder.domain.policy import MAX_REPLANS
from transcoder.domain.sources import Received, Source, SourceState
from transcoder.domain.tasks import (
    FETCH_STAGE,
    ON_DEMAND_STAGE,
    START_STAGE,
    AttemptLog,
    AttemptOutcome,
    Claim,
    Task,
    type_capability,
)
from transcoder.domain.work import Plan, Result, TaskOutput
from transcoder.plugin import JobType
from transcoder.postgres.database import Database, UnitOfWork

_STAGES = range(START_STAGE + 1, ON_DEMAND_STAGE)  # Those that a plan may use.


async def finish_task(
    db: Database,
    job_type: JobType[Any],
    claim: Claim,
    output: TaskOutput | Received,
    trace: AttemptLog,
) -> None:
    task = claim.task
    value = None if isinstance(output, Received) else _stored_value(task, output)
    async with db.unit_of_work() as work:
        # Before the addition, as when the parent is deleted.
        parent = await work.jobs.lock(claim.job.parent_id) if claim.job.parent_id else None
        job = await work.attempts.succeed(task.job_id, claim.attempt_id, trace, value)
        if job is None:
            raise Superseded
        work.events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.SUCCEEDED)
        if isinstance(output, Received):
            await _finish_fetch(work, job, claim.source, output)
        else:
            await _finish_step(work, job_type, job, task, output)
        if (
            parent
            and job_type.additions
            and (now := await work.jobs.get(job.id))
            and now.has_results
        ):
            await publish_in_parent(work, job_type.additions, parent, now)


async def replan_job(work: UnitOfWork, job: Job) -> None:
    await halt_tasks(work, job)
    await discard_work(work, job)
    await work.steps.restart(job.id)
    await work.jobs.replan(job.id)
    await _unblock(work, job)


def _stored_value(task: Task, output: TaskOutput) -> Any:
    """What the steps that wait for this one will read."""
    is_stored = task.stage > START_STAGE and not isinstance(output.value, Plan | Result)
    return output.value if is_stored else None


async def _finish_fetch(
    work: UnitOfWork, job: Job, claimed: Source | None, received: Received
) -> None:
    source = await work.sources.lock(claimed.id) if claimed else None
    if source is not None and source.state is SourceState.PENDING:
        await work.sources.make_ready(source.id, received)
    await work.attempts.schedule_sweep(job.id, FETCH_STAGE)
    await _unblock(work, job)


async def _finish_step(
    work: UnitOfWork, job_type: JobType[Any], job: Job, task: Task, output: TaskOutput
) -> None:
    value, weight, counters = output.value, task.weight, Counter(job.counters)
    if taken := await work.files.publish(task, output.files.values()):
        reason = f"Two steps of stage {task.stage} both published {min(taken)!r}."
        raise JobFailed("duplicate_output", reason)
    counters.update(output.counters)

    replaces_steps = False
    if isinstance(value, Plan):
        replaces_steps = await _apply_plan(work, job_type, job, task, value)
        weight = 0  # The job's weights have been summed again, with this task's among them.
        if "" in value.replaces:
            counters.clear()
            await work.segments.remove_tracks(job.id)
    await add_tracks(work, job, output.tracks, replaces_steps=replaces_steps)
    await add_segments(work, task, output)
    if job.playback_path:
        work.events.indexed.add(job.id)
    if isinstance(value, Result) or (task.stage == START_STAGE and not isinstance(value, Plan)):
        if task.stage > START_STAGE:
            await halt_tasks(work, job)
        await complete_job(work, job, task, value, counters)
        return
    if not await _unblock(work, job):
        is_active, is_blocked = await work.steps.has_active_and_blocked(job.id)
        if not is_active and (is_blocked or isinstance(value, Plan)):
            raise _invalid("left no step that can start")
        if not is_active:
            if job.playback_path:  # On-demand tasks may still be running.
                await halt_tasks(work, job)
            await complete_job(work, job, task, value, counters)
            return
    await notify_if_now_playable(work, job, await work.jobs.advance(job.id, weight, counters))


async def _apply_plan(
    work: UnitOfWork, job_type: JobType[Any], job: Job, task: Task, plan: Plan
) -> bool:
    """True if it replaced any step."""
    for step in plan.steps:
        if step.kind not in job_type.steps or step.stage not in _STAGES or not step.weight >= 0:
            raise _invalid(f"planned an impossible step, {step.kind!r}")
    keys = [step.key for step in plan.steps if step.key]
    if len(set(keys)) < len(keys):
        raise _invalid("gave two steps the same key")
    first_seq = removed = 0
    if task.stage > START_STAGE:
        first_seq = await work.steps.next_seq(job.id, _STAGES)
        removed, running = await work.steps.remove(job.id, plan.replaces, keys)
        count_cancelled(work, job, running)
    if removed and job.replans >= MAX_REPLANS:
        raise _invalid(f"replaced steps more than {MAX_REPLANS} times")
    own = type_capability(job_type.name)
    steps = [msgspec.structs.replace(step, needs=(own, *step.needs)) for step in plan.steps]
    await work.steps.add(job.id, steps, first_seq)
    await work.jobs.plan(job.id, plan.shared, replaced=removed > 0)
    return removed > 0


async def _unblock(work: UnitOfWork, job: Job) -> bool:
    if released := await work.steps.unblock(job.id):
        work.events.wake(job)
    return released


def _invalid(fault: str) -> AttemptFailed:
    return AttemptFailed("invalid_outcome", f"The job type {fault}.")

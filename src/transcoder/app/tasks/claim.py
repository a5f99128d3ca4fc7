"""Taking a task. The claim is the distributed lock."""

from collections.abc import Awaitable, Callable, Sequence
from uuid import UUID, uuid4

from msgspec.structs import replace

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.demand import Demand
from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.events import QueuePosition
from transcoder.domain.jobs import Job, Priority
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import (
    FETCH_STAGE,
    ON_DEMAND_STAGE,
    START_STAGE,
    Claim,
    Claimant,
    NoClaim,
    fetch_params,
)
from transcoder.postgres.database import Database, UnitOfWork


async def claim_from_job(
    db: Database, policy: Policy, claimant: Claimant, job_id: UUID
) -> Claim | NoClaim:
    """For an id from the queue, which goes back if the job has more to do."""
    return await _commit(db, policy, lambda work: _claim(work, policy, claimant, job_id))


async def claim_oldest(
    db: Database, policy: Policy, claimant: Claimant, order: Sequence[Priority]
) -> Claim | NoClaim:
    """For when the queue gave nothing that this worker can do."""

    async def claim(work: UnitOfWork) -> Claim | NoClaim:
        job_id = await work.tasks.lock_next_job(order, claimant.capabilities)
        if job_id is None:
            return NoClaim.NOTHING_READY
        return await _claim(work, policy, claimant, job_id)

    return await _commit(db, policy, claim)


async def claim_demand(
    db: Database, policy: Policy, claimant: Claimant, demand: Demand
) -> Claim | NoClaim:
    """Takes the task that makes a viewer's segment, and adds it first if the plan has none."""

    async def claim(work: UnitOfWork) -> Claim | NoClaim:
        job = await work.jobs.lock(demand.job_id)
        step = await work.demands.step_for(demand) if job else None
        if job is None or step is None:
            return NoClaim.NOTHING_READY
        while not (task_id := await work.steps.make_ready(job.id, demand.stage, demand.key)):
            seq = await work.steps.next_seq(job.id, range(ON_DEMAND_STAGE, ON_DEMAND_STAGE + 1))
            await work.steps.add(job.id, [replace(step, key=demand.key.rstrip("/"), weight=0)], seq)
        return await _start(work, policy, claimant, job, task_id, others_ready=0)

    return await _commit(db, policy, claim)


async def _commit(
    db: Database, policy: Policy, claim: Callable[[UnitOfWork], Awaitable[Claim | NoClaim]]
) -> Claim | NoClaim:
    found: Claim | NoClaim = NoClaim.NOTHING_READY
    try:
        async with db.unit_of_work() as work:
            found = await claim(work)
    except DatabaseUnavailable:
        # The commit may have succeeded with its reply lost. Nobody would run the task, and its
        # expired lease would count as a crash.
        if not (isinstance(found, Claim) and await retry_outages(_is_held, db, policy, found)):
            raise
    return found


async def _is_held(db: Database, policy: Policy, claim: Claim) -> bool:
    async with db.autocommit() as work:
        return bool(await work.tasks.renew([claim.attempt_id], policy.lease_seconds))


async def _claim(
    work: UnitOfWork, policy: Policy, claimant: Claimant, job_id: UUID
) -> Claim | NoClaim:
    job = await work.jobs.lock(job_id)
    due = await work.tasks.due(job_id, claimant.capabilities) if job else None
    if job is None or due is None:
        return NoClaim.NOTHING_READY
    needs_isolation = (due.crashes or 0) >= policy.crashes_before_isolation
    if due.task_id is None or (needs_isolation and not claimant.is_idle):
        work.events.enqueue(job, QueuePosition.NEAR_FRONT)
        return NoClaim.NOT_CAPABLE if due.task_id is None else NoClaim.NEEDS_ISOLATION
    if due.has_others:
        work.events.enqueue(job, QueuePosition.NEAR_FRONT)
    return await _start(work, policy, claimant, job, due.task_id, due.capable_count - 1)


async def _start(
    work: UnitOfWork, policy: Policy, claimant: Claimant, job: Job, task_id: int, others_ready: int
) -> Claim:
    attempt_id, job_id = uuid4(), job.id
    task = await work.tasks.claim(task_id, attempt_id, policy.lease_seconds)
    await work.attempts.start(attempt_id, task, claimant.worker_id)
    request, plan, done, total = await work.jobs.request_and_plan(job_id)
    scale = 1 / total if total and task.stage > START_STAGE else 0
    further = fetch_params(task.params) if task.stage == FETCH_STAGE else None
    source_id = further.source_id if further else job.source_id
    return Claim(
        attempt_id=attempt_id,
        job=await work.jobs.start(job_id, task.phase),
        task=task,
        source=await work.sources.get(source_id) if source_id else None,
        inputs=await work.sources.attached(job_id),
        parent=await work.jobs.as_parent(job.parent_id) if job.parent_id else None,
        request=request,
        plan=plan,
        results=await work.steps.results(task),
        done=done * scale,
        share=task.weight * (scale if task.stage > START_STAGE else 1),
        others_ready=others_ready,
    )

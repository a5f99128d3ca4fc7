"""Taking a task. The claim is the distributed lock."""

from uuid import UUID, uuid4

import anyio
from msgspec.structs import replace

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.demand import Demand
from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.events import Events
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import ON_DEMAND_STAGE, Claim, Claimant, NoClaim
from transcoder.postgres.database import Database, UnitOfWork

# A job is locked for a few milliseconds as a rule, and keeps its turn for this long.
_LOCK_PAUSES_SECONDS = (0.002, 0.004, 0.008, 0.016, 0.032, 0.064)


async def claim_next(db: Database, policy: Policy, claimant: Claimant) -> Claim | NoClaim:
    """Takes the task whose turn it is, of those that this worker can run."""
    pauses, skipped = iter(_LOCK_PAUSES_SECONDS), list[UUID]()
    while True:
        found = await _try_claiming(db, policy, claimant, skipped)
        if isinstance(found, UUID):
            if pause := next(pauses, None):
                await anyio.sleep(pause)
            else:
                skipped.append(found)
        elif found is not NoClaim.TRY_AGAIN:
            return await _announced(db, found)


async def claim_demand(
    db: Database, policy: Policy, claimant: Claimant, demand: Demand
) -> Claim | NoClaim:
    """Takes the task that makes a viewer's segment, and adds it first if the plan has none."""
    attempt_id, found = uuid4(), None
    try:
        async with db.unit_of_work() as work:
            if task_id := await _task_for(work, demand):
                lease = policy.lease_seconds
                found = await work.queue.start(task_id, attempt_id, claimant.worker_id, lease)
    except DatabaseUnavailable:
        if not (found and await recover_claim(db, policy, attempt_id)):
            raise
    return await _announced(db, found or NoClaim.NOTHING_READY)


async def recover_claim(db: Database, policy: Policy, attempt_id: UUID) -> Claim | None:
    """A claim may have been committed with its reply lost. Nobody would run the task, and its
    expired lease would count as a crash."""

    async def read() -> Claim | None:
        async with db.autocommit() as work:
            await work.queue.settle_shares()  # The claim may still be under way.
            await work.tasks.renew([attempt_id], policy.lease_seconds)
            return await work.queue.held_by(attempt_id)

    return await retry_outages(read)


def claim_events(claim: Claim) -> Events:
    return Events(changed={claim.job.id}, ready={claim.job.id} if claim.others_ready else set())


async def _try_claiming(
    db: Database, policy: Policy, claimant: Claimant, skipped: list[UUID]
) -> Claim | NoClaim | UUID:
    attempt_id, was_sent = uuid4(), False
    try:
        async with db.autocommit() as work:
            was_sent = True
            return await work.queue.claim_next(attempt_id, claimant, policy, skipped)
    except DatabaseUnavailable:
        if was_sent and (claim := await recover_claim(db, policy, attempt_id)):
            return claim
        raise


async def _task_for(work: UnitOfWork, demand: Demand) -> int | None:
    job = await work.jobs.lock(demand.job_id)
    step = await work.demands.step_for(demand) if job else None
    if job is None or step is None:
        return None
    while not (task_id := await work.steps.make_ready(job.id, demand.stage, demand.key)):
        seq = await work.steps.next_seq(job.id, range(ON_DEMAND_STAGE, ON_DEMAND_STAGE + 1))
        await work.steps.add(job.id, [replace(step, key=demand.key.rstrip("/"), weight=0)], seq)
    return task_id


async def _announced(db: Database, found: Claim | NoClaim) -> Claim | NoClaim:
    if isinstance(found, Claim):
        await db.announce(claim_events(found))
    return found

"""Makes again what a running job saved and storage no longer has, as after a restore by hand.

A step that reads such a file fails with `file_missing`. No step reads a stream's segments, so the
step that would complete the job looks for all that is published first.
"""

from collections.abc import Collection, Sequence
from itertools import accumulate
from uuid import UUID

from transcoder.app.jobs.final_states import count_cancelled
from transcoder.app.services import Services
from transcoder.app.tasks.fail import hand_back_within
from transcoder.app.tasks.finish import replan_job
from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.errors import CodedError, FileMissing
from transcoder.domain.jobs import Failure, Job
from transcoder.domain.storage_keys import attempt_of, job_prefix
from transcoder.domain.tasks import ON_DEMAND_STAGE, START_STAGE, AttemptLog, Claim
from transcoder.domain.work import Result, TaskOutput
from transcoder.postgres import lost_files
from transcoder.postgres.database import UnitOfWork
from transcoder.postgres.lost_files import StepNode

_REDONE = Failure("file_missing", "Files of this job are missing from storage, and are made again.")
_MAX_REDOS = 3  # After that, storage keeps losing them, and the task spends its retries.


async def require_published(services: Services, claim: Claim, output: TaskOutput) -> None:
    """Raises `FileMissing` if this output would complete a job that has lost a file."""
    is_last = isinstance(output.value, Result) and claim.task.stage > START_STAGE
    if is_last and (lost := await retry_outages(_lost, services, claim.job.id, False)):
        raise FileMissing(min(lost))


async def redo_lost_steps(
    services: Services, claim: Claim, fault: CodedError, trace: AttemptLog
) -> bool:
    """True if that answers the fault. The attempt is then recorded, and has spent no retry."""
    if fault.code != _REDONE.code or claim.task.stage <= START_STAGE:
        return False
    if not (lost := await _lost(services, claim.job.id, True)):
        return False  # An input, which nothing can make again.
    async with services.db.unit_of_work() as work:
        if await lost_files.hand_backs(claim.job.id, _REDONE.code) >= _MAX_REDOS:
            return False
        job = await hand_back_within(work, claim, _REDONE, trace)
        if task_ids := await _steps_to_redo(job, lost):
            count_cancelled(work, job, await lost_files.reset(job.id, task_ids, lost))
            await _resume(work, job)
        else:
            await replan_job(work, job)
        await work.jobs.requeue(job.id, 0)
    return True


async def _lost(services: Services, job_id: UUID, with_unpublished: bool) -> set[str]:
    async with services.db.autocommit():
        sizes = await lost_files.published(job_id)
        lost = {*sizes, *(await lost_files.handed_on(job_id) if with_unpublished else ())}
    async for file in services.storage.list(job_prefix(job_id)):
        if sizes.get(file.key, file.bytes) == file.bytes:
            lost.discard(file.key)
    return lost


async def _steps_to_redo(job: Job, lost: Collection[str]) -> set[int]:
    """Those that made the lost files, and all that wait for them. Empty if it takes a new plan.

    That is so if one of them may have planned steps or added to the job's counters, which must not
    happen twice, or was a viewer's, since the queue does not know which step covers its segment.
    """
    makers = await lost_files.makers(job.id, {attempt_of(key) for key in lost})
    planned = [s for s in await lost_files.graph(job.id) if START_STAGE < s.stage < ON_DEMAND_STAGE]
    if job.counters or not makers <= {step.id for step in planned}:
        return set()
    steps = _with_dependents([step for step in planned if step.id in makers], planned)
    return set() if any(step.has_no_value for step in steps) else {step.id for step in steps}


def _with_dependents(found: Sequence[StepNode], steps: Sequence[StepNode]) -> Sequence[StepNode]:
    while True:
        ids, first_stage = {step.id for step in found}, min(step.stage for step in found)
        prefixes = {
            prefix
            for step in found
            for prefix in ("", *accumulate(f"{part}/" for part in step.key.split("/")[:-1]))
        }
        more = [
            step
            for step in steps
            if step.id not in ids
            and (step.stage > first_stage or prefixes.intersection(step.after))
        ]
        if not more:
            return found
        found = [*found, *more]


async def _resume(work: UnitOfWork, job: Job) -> None:
    await work.jobs.plan(job.id, None, replaced=False)  # Sums the finished steps' weights again.
    await work.steps.unblock(job.id)
    work.events.wake(job)

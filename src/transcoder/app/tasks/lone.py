"""A job of one task that only returns a value is completed in the statement that claims the next.

Such jobs can take less time than a commit, and this way each costs one round trip and one commit.
"""

from collections import Counter
from uuid import uuid4

from msgspec.structs import replace

from transcoder.app.jobs.final_states import count_completed, stored_result
from transcoder.app.tasks.claim import claim_events, recover_claim
from transcoder.domain.errors import DatabaseUnavailable, Superseded
from transcoder.domain.events import Events
from transcoder.domain.jobs import Status
from transcoder.domain.metrics import ATTEMPTS_ENDED
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import START_STAGE, AttemptLog, AttemptOutcome, Claim, Claimant
from transcoder.domain.work import Plan, Result, TaskOutput
from transcoder.postgres.database import Database


def is_lone_result(claim: Claim, output: TaskOutput, trace: AttemptLog) -> bool:
    """Whether there is nothing to record but the job's result."""
    has_made_more = trace.saved_files or output.files or output.tracks or output.segments
    return (
        claim.task.stage == START_STAGE
        and not (isinstance(output.value, Plan) or has_made_more)
        and not (claim.job.webhook_url or claim.job.parent_id)
    )


async def complete_and_claim(
    db: Database,
    policy: Policy,
    claim: Claim,
    output: TaskOutput,
    trace: AttemptLog,
    claimant: Claimant,
) -> Claim | None:
    """Gives the slot's next task, if one could be had at once."""
    value, job, attempt_id = output.value, claim.job, uuid4()
    result = value if isinstance(value, Result) else Result(details=value)
    stored = stored_result(result, result.outputs or [])
    seconds = (result.input_seconds, result.output_seconds)
    counters = Counter(job.counters)
    counters.update(output.counters)
    try:
        async with db.autocommit() as work:
            finished_at, following = await work.queue.complete_and_claim(
                claim, trace, stored, counters, seconds, attempt_id, claimant, policy
            )
    except DatabaseUnavailable:
        # The next task was claimed only if this one was recorded.
        if following := await recover_claim(db, policy, attempt_id):
            return following
        raise
    if finished_at is None:
        raise Superseded
    events = claim_events(following) if following else Events()
    events.changed.add(job.id)
    events.counts += ATTEMPTS_ENDED.count(job.job_type, AttemptOutcome.SUCCEEDED)
    count_completed(events, replace(job, status=Status.COMPLETED, finished_at=finished_at), result)
    await db.announce(events)
    return following

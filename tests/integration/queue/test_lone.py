"""A job of one task is recorded alike, whether or not the next claim shares its statement."""

from collections import Counter

from tests.integration.queue.harness import IDLE
from transcoder.app.tasks.lone import complete_and_claim
from transcoder.domain.tasks import AttemptLog
from transcoder.domain.work import Result, TaskOutput

_ROWS = """SELECT to_json(jobs), to_json(tasks), to_json(attempts), expires_at - jobs.finished_at
    FROM jobs JOIN tasks ON tasks.job_id = jobs.id JOIN attempts ON attempts.job_id = jobs.id
    WHERE jobs.id = $1"""


async def recorded(harness, job):
    """With each time and id reduced to whether it is set."""
    ((*rows, lifetime),) = await harness.sql(_ROWS, job.id)
    varying = ("id", "_at", "number", "turn")
    shown = [{k: v is None if k.endswith(varying) else v for k, v in row.items()} for row in rows]
    return shown, round(lifetime.total_seconds() / 3600)


async def test_both_ways_leave_the_same_rows_and_counts(harness):
    first, second, third = [await harness.submit(ttl_seconds=7200) for _ in range(3)]
    result = Result(details={"text": "é"}, input_seconds=2, output_seconds=3)
    output = TaskOutput(result, counters=Counter(pages=2))
    trace = AttemptLog(command="count", log="all is well", cpu_seconds=1.5)
    await harness.record(await harness.claim_next(), output, trace)
    before = await harness.services.broker.counts()
    claim = await harness.claim_next()

    following = await complete_and_claim(harness.db, harness.policy, claim, output, trace, IDLE)

    assert following.job.id == third.id
    assert await recorded(harness, second) == await recorded(harness, first)
    after = await harness.services.broker.counts()
    totals = {series: 2 * count for series, count in before.items() if series[1] == "total"}
    assert len(totals) == 2
    assert totals.items() <= after.items()


async def test_the_claim_sees_the_slot_that_the_same_statement_frees(harness):
    await harness.backlog(await harness.account("limited", max_running_tasks=1), 2)
    claim = await harness.claim_next()

    assert await complete_and_claim(
        harness.db, harness.policy, claim, TaskOutput(), AttemptLog(), IDLE
    )

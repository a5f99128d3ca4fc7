"""The rows that the queue reads for one step do not grow with the job or with the history."""

from uuid import uuid4

import pytest

from benchmarks.queue_history import FINISHED_JOBS
from tests.integration.queue.harness import IDLE
from tests.support.backlog import WAITING_JOBS
from transcoder.domain.tasks import AttemptLog
from transcoder.domain.work import Plan, Step
from transcoder.postgres.engine import fetch, fetch_value

_ROWS_READ = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
    WHERE relname = 'tasks'"""


@pytest.mark.parametrize("plans", ["generic", "custom"])
@pytest.mark.parametrize("statistics", ["stale", "fresh"])
async def test_a_step_of_a_long_job_reads_few_tasks(harness, statistics, plans):
    await harness.sql(FINISHED_JOBS, 2000)
    await harness.sql("VACUUM ANALYZE tasks")
    job = await harness.submit()
    parts = [Step(kind="part", key=f"part/{number}", rank=number) for number in range(600)]
    join = Step(kind="join", after=("part",))
    await harness.finish(await harness.claim(job.id), value=Plan([*parts, join]))
    if statistics == "fresh":
        await harness.sql("ANALYZE tasks")

    async with harness.db.unit_of_work() as work:
        await fetch(f"SET LOCAL plan_cache_mode = force_{plans}_plan")
        before = await fetch_value(_ROWS_READ)
        assert await work.queue.due_needs() == [["type:scripted"]]
        task = (await work.queue.claim_next(attempt_id := uuid4(), IDLE, harness.policy)).task
        await work.queue.settle_shares()
        assert await work.tasks.renew([attempt_id], 15) == {attempt_id}
        assert await work.tasks.expired() == []
        assert (await work.jobs.snapshots([job.id]))[0].waiting.is_running
        assert await work.tasks.lock_by_attempt(attempt_id) == task
        assert await work.attempts.succeed(job.id, attempt_id, AttemptLog(), None)
        assert not await work.steps.unblock(job.id)
        assert await work.steps.has_active_and_blocked(job.id) == (True, True)
        assert await fetch_value(_ROWS_READ) - before < 150


@pytest.mark.parametrize("statistics", ["stale", "fresh"])
async def test_a_claim_reads_few_rows_among_many_accounts_and_waiting_jobs(harness, statistics):
    await harness.sql("VACUUM ANALYZE jobs, tasks, queues, shares, slot_changes")
    await harness.submit()
    await harness.finish(await harness.claim_next())  # Its plans are made for empty tables.
    new = "INSERT INTO accounts (id, name) SELECT id, id FROM unnest($1::uuid[]) AS id"
    await harness.sql(new, owners := [uuid4() for _ in range(300)])
    for job_type in ("other", "scripted"):  # The worker cannot run the older ones.
        await harness.sql(WAITING_JOBS, owners[:1], 300, job_type, '{"parts": 0}', "normal")
        await harness.sql(WAITING_JOBS, owners, 1, job_type, '{"parts": 0}', "normal")
    if statistics == "fresh":
        await harness.sql("ANALYZE jobs, tasks, queues, shares, slot_changes, accounts")
    rows_read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"

    for _ in range(3):
        async with harness.db.unit_of_work() as work:
            before = await fetch_value(rows_read)
            claim = await work.queue.claim_next(uuid4(), IDLE, harness.policy)
            assert await fetch_value(rows_read) - before < 100
        await harness.finish(claim)

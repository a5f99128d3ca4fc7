"""The rows that the queue reads for one step do not grow with the job or with the history."""

from uuid import uuid4

import pytest

from benchmarks.queue_history import FINISHED_JOBS
from tests.integration.queue.harness import IDLE
from transcoder.domain.jobs import Priority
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
        assert await work.tasks.oldest_due_jobs(500) == {Priority.NORMAL: [job.id]}
        assert await work.tasks.lock_next_job(list(Priority), IDLE.capabilities) == job.id
        due = await work.tasks.due(job.id, IDLE.capabilities)
        task = await work.tasks.claim(due.task_id, attempt_id := uuid4(), 15)
        assert await work.tasks.renew([attempt_id], 15) == {attempt_id}
        assert await work.tasks.expired() == []
        assert (await work.jobs.snapshots([job.id]))[0].waiting.is_running
        assert await work.tasks.lock_by_attempt(attempt_id) == task
        await work.tasks.finish(task.id, None)
        assert not await work.steps.unblock(job.id)
        assert await work.steps.unfinished(job.id) == (True, True)
        assert await fetch_value(_ROWS_READ) - before < 150

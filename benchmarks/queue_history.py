"""What claiming and listing cost with a short history and with a long one."""

import asyncio
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from types import SimpleNamespace

from benchmarks.queue_job import NOTHING
from tests.support import internals
from transcoder.app.jobs.submit import submit_job
from transcoder.app.jobs.views import list_jobs
from transcoder.app.tasks.claim import claim_next
from transcoder.app.tasks.finish import finish_task
from transcoder.broker import broker as redis
from transcoder.domain.access import OPERATOR
from transcoder.domain.jobs import JobFilter, Status
from transcoder.domain.policy import Policy
from transcoder.domain.submissions import Submission
from transcoder.domain.tasks import AttemptLog, Claimant
from transcoder.domain.work import TaskOutput
from transcoder.postgres import database

_ROUNDS, _WARM_UP = 200, 20
_CLAIMANT = Claimant("benchmark", ("type:nothing",), is_idle=True)
_LISTS = {
    "list the first page": JobFilter(),
    "list completed jobs": JobFilter(status=Status.COMPLETED),
    "list the dead letters": JobFilter(status=Status.DEAD_LETTER),
}

FINISHED_JOBS = """
WITH job AS (
    INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, status, phase,
        progress, result, started_at, finished_at)
    SELECT gen_random_uuid(), 'nothing', '{}', '{}', 'normal', 3, 'COMPLETED', 'completed',
        100, '{"outputs": []}', now(), now()
    FROM generate_series(1, $1) RETURNING id
), task AS (
    INSERT INTO tasks (job_id, stage, seq, kind, phase, params, needs, weight, priority, queued_at,
        state, result)
    SELECT id, 0, 0, 'start', 'processing', 'null', '{type:nothing}', 1, 'normal', now(),
        'done', 'null'
    FROM job
)
INSERT INTO attempts (id, job_id, stage, seq, kind, worker_id, finished_at, outcome, has_files)
SELECT gen_random_uuid(), id, 0, 0, 'start', 'benchmark', now(), 'succeeded', false FROM job
"""


def fill(cluster, count):
    """Finished jobs, each with its task and its attempt, in the state that autovacuum leaves."""
    for done in range(0, count, 100_000):
        internals.sql(cluster, FINISHED_JOBS, min(100_000, count - done))
    internals.sql(cluster, "VACUUM ANALYZE")
    internals.sql(cluster, "CHECKPOINT")


def compare(*clusters):
    """The seconds of each operation on each cluster, which take turns.

    It is the first decile: time spent waiting for a core would bring any ratio closer to 1.
    """
    samples = asyncio.run(_sample(clusters))
    return {
        name: [statistics.quantiles(taken[name][_WARM_UP:], n=10)[0] for taken in samples]
        for name in samples[0]
    }


async def _sample(clusters):
    async with AsyncExitStack() as stack:
        sides = []
        for cluster in clusters:
            broker = await stack.enter_async_context(redis.connect(cluster.data.redis_url))
            db = await stack.enter_async_context(database.connect(cluster.data.database_url))
            sides.append((db, broker, defaultdict(list)))
        for _ in range(_ROUNDS + _WARM_UP):
            for side in sides:
                await _one_round(*side)
    return [taken for _, _, taken in sides]


async def _one_round(db, broker, taken):
    async def timed(name, operation):
        started = time.perf_counter()
        value = await operation
        taken[name].append(time.perf_counter() - started)
        return value

    services = SimpleNamespace(max_inputs=1, db=db, types={"nothing": NOTHING})
    await submit_job(services, OPERATOR, Submission(job_type="nothing"))
    claim = await timed("claim", claim_next(db, Policy(), _CLAIMANT))
    await finish_task(db, NOTHING, claim, TaskOutput(), AttemptLog())
    for name, wanted in _LISTS.items():
        await timed(name, list_jobs(db, broker, wanted, 0, 20, None))

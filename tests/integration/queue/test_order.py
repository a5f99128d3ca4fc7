"""Which task a free slot takes next."""

import msgspec
import pytest

from tests.integration.queue.harness import IDLE
from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import Claim, NoClaim
from transcoder.worker.fetcher import Fetcher
from transcoder.worker.maintenance.refill import refill_queue


@pytest.fixture
def fetcher(harness):
    return Fetcher(harness.services, lambda: IDLE)


async def work(harness, fetch, count):
    """The jobs of the next tasks, as one slot does them."""
    done = []
    while len(done) < count:
        if isinstance(claim := await fetch(), Claim):
            await harness.finish(claim)
            done.append(claim.job.id)
    return done


@pytest.mark.parametrize("source", ["redis", "refilled redis", "postgres"])
async def test_higher_priorities_go_first_and_each_in_order(harness, fetcher, source):
    jobs = [await harness.submit(priority=p) for p in 2 * [*reversed(Priority)]]
    if source == "refilled redis":
        await harness.redis("FLUSHALL")
        await refill_queue(harness.services)
    fetch = fetcher.fetch_from_postgres if source == "postgres" else fetcher.fetch

    assert await work(harness, fetch, 6) == [jobs[at].id for at in (2, 5, 1, 4, 0, 3)]


async def test_neither_lower_priority_starves(harness, fetcher):
    priorities = {}
    for priority in 4 * [Priority.LOW, Priority.NORMAL] + 40 * [Priority.HIGH]:
        priorities[(await harness.submit(priority=priority)).id] = priority

    served = [priorities[job_id] for job_id in await work(harness, fetcher.fetch, 32)]

    assert [served.count(priority) for priority in Priority] == [28, 2, 2]


async def test_a_short_job_waits_for_one_chunk_of_a_long_job_and_not_for_all(harness, fetcher):
    film = await harness.submit(parts=30)
    await work(harness, fetcher.fetch, 3)
    clip = await harness.submit()

    assert await work(harness, fetcher.fetch, 3) == [film.id, clip.id, film.id]


async def test_a_job_that_no_worker_can_run_leaves_the_priority_order_intact(harness, fetcher):
    await harness.submit(needs=["lathe"], priority=Priority.HIGH)
    await harness.submit(parts=30)
    await work(harness, fetcher.fetch, 3)
    clip = await harness.submit()

    assert clip.id in await work(harness, fetcher.fetch, 2)


async def test_a_handful_of_long_jobs_share_the_slots_and_the_rest_wait(harness, fetcher):
    films = [(await harness.submit(parts=20)).id for _ in range(12)]

    served = await work(harness, fetcher.fetch, 9 * 4)

    assert [served.count(film) for film in films] == [4] * 9 + [0] * 3


async def test_jobs_with_unmet_needs_stay_queued_and_block_nothing(harness, fetcher):
    choosy = [await harness.submit(needs=["lathe"]) for _ in range(12)]
    plain = await harness.submit()

    assert await work(harness, fetcher.fetch, 1) == [plain.id]

    queued = await harness.redis("LRANGE", "transcode:queue", 0, -1)
    assert {str(job.id) for job in choosy} <= set(queued)


async def test_refilling_twice_queues_each_job_once_and_in_its_place(harness):
    ids = [str((await harness.submit()).id) for _ in range(6)]
    for lost in (0, 3, 5):
        await harness.redis("LREM", "transcode:queue", 0, ids[lost])

    for _ in range(2):
        await refill_queue(harness.services)

    assert await harness.redis("LRANGE", "transcode:queue", 0, -1) == ids[::-1]


async def test_a_retry_is_not_taken_before_its_time(harness):
    job = await harness.submit()
    for delay in (10, 20, 40):
        await harness.fail(await harness.claim(job.id))

        assert await harness.claim(job.id) is NoClaim.NOTHING_READY
        (row,) = await harness.sql(
            """SELECT run_at - (SELECT max(finished_at) FROM attempts) FROM tasks"""
        )
        assert delay <= row[0].total_seconds() < 1.1 * delay + 5
        await harness.skip_delays()


async def test_a_task_runs_its_last_attempt_on_an_idle_worker(harness):
    job, busy = await harness.submit(), msgspec.structs.replace(IDLE, is_idle=False)
    for _ in range(2):
        await harness.crash(await harness.claim(job.id, busy))

    assert await harness.claim(job.id, busy) is NoClaim.NEEDS_ISOLATION
    assert isinstance(await harness.claim(job.id), Claim)


async def test_a_claim_says_how_many_more_tasks_will_share_the_cores(harness):
    job = await harness.submit(parts=4)
    await harness.finish(await harness.claim(job.id))

    assert [(await harness.claim(job.id)).others_ready for _ in range(4)] == [3, 2, 1, 0]

"""Which of one account's tasks a free slot takes next."""

import msgspec
import pytest

from tests.integration.queue.harness import IDLE
from transcoder.app.jobs.actions import cancel_job, retry_job
from transcoder.domain.access import OPERATOR
from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import Claim, NoClaim


async def work(harness, count):
    """The jobs of the next tasks, as one slot does them."""
    done = []
    for _ in range(count):
        await harness.finish(claim := await harness.claim_next())
        done.append(claim.job.id)
    return done


@pytest.mark.parametrize("is_redis_flushed", [False, True])
async def test_higher_priorities_go_first_and_each_in_order(harness, is_redis_flushed):
    jobs = [await harness.submit(priority=p) for p in 2 * [*reversed(Priority)]]
    if is_redis_flushed:
        await harness.redis("FLUSHALL")

    assert await work(harness, 6) == [jobs[at].id for at in (2, 5, 1, 4, 0, 3)]


async def test_neither_lower_priority_starves(harness):
    priorities = {}
    for priority in 4 * [Priority.LOW, Priority.NORMAL] + 40 * [Priority.HIGH]:
        priorities[(await harness.submit(priority=priority)).id] = priority

    served = [priorities[job_id] for job_id in await work(harness, 32)]

    assert [served.count(priority) for priority in Priority] == [28, 2, 2]


async def test_a_short_job_does_not_wait_for_the_rest_of_a_long_job(harness):
    film = await harness.submit(parts=30)
    await work(harness, 3)
    clip = await harness.submit()

    assert await work(harness, 3) == [clip.id, film.id, film.id]


async def test_a_long_job_keeps_its_turns_among_any_number_of_short_ones(harness):
    film = await harness.submit(parts=30)
    await harness.backlog(OPERATOR, 100)
    await work(harness, 2)

    assert (await work(harness, 27)).count(film.id) == 3


async def test_a_retry_that_is_asked_for_joins_the_back_and_an_automatic_one_does_not(harness):
    cancelled, failed, last = [await harness.submit() for _ in range(3)]
    await harness.claim_next()
    await harness.fail(await harness.claim_next())
    await cancel_job(harness.db, OPERATOR, cancelled.id)
    await retry_job(harness.db, OPERATOR, cancelled.id)
    await harness.skip_delays()

    assert await work(harness, 3) == [failed.id, last.id, cancelled.id]


async def test_a_job_that_stays_locked_is_passed_over_and_keeps_its_place(harness):
    first, second, third = [await harness.submit() for _ in range(3)]

    async with harness.db.unit_of_work() as holder:
        await holder.jobs.lock(first.id)
        assert (await harness.claim_next()).job.id == second.id

    assert await work(harness, 2) == [first.id, third.id]


async def test_a_job_that_no_worker_can_run_leaves_the_priority_order_intact(harness):
    await harness.submit(needs=["lathe"], priority=Priority.HIGH)
    await harness.submit(parts=30)
    await work(harness, 3)
    clip = await harness.submit()

    assert clip.id in await work(harness, 2)


async def test_a_handful_of_long_jobs_share_the_slots_and_the_rest_wait(harness):
    films = [(await harness.submit(parts=20)).id for _ in range(12)]

    assert list(dict.fromkeys(await work(harness, 9 * 4))) == films[:9]
    served = await work(harness, 9 * 4)

    assert [served.count(film) for film in films] == [4] * 9 + [0] * 3


async def test_jobs_with_unmet_needs_stay_queued_and_block_nothing(harness):
    choosy = [await harness.submit(needs=["lathe"]) for _ in range(12)]
    plain = await harness.submit()

    assert await work(harness, 1) == [plain.id]

    assert await harness.claim_next() is NoClaim.NOT_CAPABLE
    able = msgspec.structs.replace(IDLE, capabilities=(*IDLE.capabilities, "lathe"))
    assert [(await harness.claim_next(able)).job.id for _ in choosy] == [job.id for job in choosy]


async def test_a_retry_is_not_taken_before_its_time(harness):
    await harness.submit()
    for delay in (10, 20, 40):
        await harness.fail(await harness.claim_next())

        assert await harness.claim_next() is NoClaim.NOTHING_READY
        (row,) = await harness.sql(
            """SELECT run_at - (SELECT max(finished_at) FROM attempts) FROM tasks"""
        )
        assert delay <= row[0].total_seconds() < 1.1 * delay + 5
        await harness.skip_delays()


async def test_a_task_runs_its_last_attempt_on_an_idle_worker(harness):
    await harness.submit()
    busy = msgspec.structs.replace(IDLE, is_idle=False)
    for _ in range(2):
        await harness.crash(await harness.claim_next(busy))

    assert await harness.claim_next(busy) is NoClaim.NEEDS_ISOLATION
    assert isinstance(await harness.claim_next(), Claim)


async def test_a_claim_says_how_many_more_tasks_will_share_the_cores(harness):
    await harness.submit(parts=4)
    await harness.finish(await harness.claim_next())

    assert [(await harness.claim_next()).others_ready for _ in range(4)] == [3, 2, 1, 0]

"""How the slots are shared between accounts. Time is simulated, in steps far above a query's."""

import asyncio
import heapq
from collections import Counter
from itertools import count

import pytest

from tests.integration.queue.harness import IDLE
from transcoder.app.jobs.actions import cancel_job
from transcoder.app.tasks.claim import claim_demand
from transcoder.domain.access import OPERATOR
from transcoder.domain.demand import TrackSegment
from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import ON_DEMAND_STAGE, AttemptLog, Claim, NoClaim
from transcoder.domain.work import Plan, PlannedTrack, Step, TaskOutput
from transcoder.plugin import Track

HOUR = 3600


async def serve(harness, slots, seconds, lengths):
    """Keeps the slots busy. Gives each account's slot time, from the length of its tasks."""
    used, running, now, order = Counter(), [], 0, count()
    while now < seconds:
        while len(running) < slots and isinstance(claim := await harness.claim_next(), Claim):
            length = lengths[claim.job.account]
            used[claim.job.account] += min(length, seconds - now)
            heapq.heappush(running, (now + length, next(order), claim))
        end, _, claim = heapq.heappop(running)
        await harness.elapse(end - now)
        await harness.finish(claim)
        now = end
    for *_, claim in running:
        await harness.finish(claim)
    return used


async def next_accounts(harness, tasks, seconds=HOUR):
    """As one slot serves them."""
    served = []
    for _ in range(tasks):
        claim = await harness.claim_next()
        await harness.elapse(seconds)
        await harness.finish(claim)
        served.append(claim.job.account)
    return served


async def test_a_job_behind_another_accounts_backlog_takes_the_next_free_slot(harness):
    busy, quiet = await harness.account("busy"), await harness.account("quiet")
    await harness.backlog(busy, 1000, Priority.HIGH)
    await next_accounts(harness, 3)

    clip = await harness.submit(caller=quiet, priority=Priority.LOW)

    assert (await harness.claim_next()).job.id == clip.id


@pytest.mark.parametrize("slots", [1, 3])
async def test_slot_time_follows_the_weights_whatever_the_length_of_the_jobs(harness, slots):
    weights, lengths = {"a": 1, "b": 1, "c": 2}, {"a": HOUR, "b": 8 * HOUR, "c": 3 * HOUR}
    for name, weight in weights.items():
        await harness.backlog(await harness.account(name, weight=weight), 200)

    used = await serve(harness, slots, 400 * HOUR // slots, lengths)

    assert dict(used) == pytest.approx({n: 100 * HOUR * w for n, w in weights.items()}, rel=0.1)


async def test_a_task_counts_while_it_runs(harness):
    long, short = await harness.account("long"), await harness.account("short")
    await harness.backlog(long, 5)
    await harness.backlog(short, 20)
    assert (await harness.claim_next()).job.account == "long"
    await harness.elapse(HOUR / 2)

    assert await next_accounts(harness, 8) == ["short"] * 8


async def test_an_idle_account_saves_up_nothing(harness):
    first, late = await harness.account("first"), await harness.account("late")
    await harness.submit(caller=late)
    await harness.backlog(first, 30)
    await next_accounts(harness, 12)
    await harness.backlog(late, 30)

    assert (await next_accounts(harness, 10)).count("first") in (4, 5)


async def test_time_that_nobody_else_wanted_is_not_held_against_an_account(harness):
    first, late = await harness.account("first"), await harness.account("late")
    await harness.backlog(first, 10)
    running = await harness.claim_next()
    await harness.elapse(100 * HOUR)
    async with harness.db.autocommit() as work:
        await work.queue.settle_shares()
    await harness.backlog(late, 10)
    await harness.finish(running)

    assert "first" in await next_accounts(harness, 2)


async def test_a_lost_attempt_counts_only_until_its_lease_ended(harness):
    for name in "ab":
        await harness.backlog(await harness.account(name), 10)
    lost = await harness.claim_next()
    await harness.elapse(100 * HOUR)
    await harness.crash(lost)

    assert sorted(await next_accounts(harness, 4)) == ["a", "a", "b", "b"]


async def test_a_job_that_cannot_run_earns_no_credit_and_blocks_no_one(harness):
    stuck, other = await harness.account("stuck"), await harness.account("other")
    await harness.submit(caller=stuck, needs=["lathe"])
    await harness.backlog(other, 30)
    assert await next_accounts(harness, 10) == ["other"] * 10
    await harness.backlog(stuck, 30)

    assert (await next_accounts(harness, 10)).count("other") in (4, 5)


async def test_no_account_runs_more_tasks_than_its_limit_however_many_slots_ask(harness):
    limited = await harness.account("limited", weight=1000, max_running_tasks=2)
    await harness.backlog(limited, 10)
    await harness.backlog(await harness.account("other"), 3)

    found = await asyncio.gather(*(harness.claim_next() for _ in range(8)))

    claims = [each for each in found if isinstance(each, Claim)]
    assert Counter(claim.job.account for claim in claims) == {"limited": 2, "other": 3}
    first, second = (claim for claim in claims if claim.job.account == "limited")
    await harness.finish(first)
    await cancel_job(harness.db, OPERATOR, second.job.id)
    assert [type(await harness.claim_next()) for _ in range(3)] == [Claim, Claim, NoClaim]


async def test_a_merged_accounts_jobs_wait_in_the_queue_of_the_other(harness):
    old = await harness.account("old")
    await harness.account("new", max_running_tasks=1)
    await harness.backlog(old, 3)
    async with harness.db.unit_of_work() as work:
        await work.accounts.merge(*[await work.accounts.named(name) for name in ("old", "new")])

    assert (await harness.claim_next()).job.account == "new"
    assert await harness.claim_next() is NoClaim.NOTHING_READY


async def test_the_empty_queues_that_a_bulk_cancel_leaves_hide_no_job(harness):
    await harness.sql(
        """INSERT INTO queues (account_id, needs, due_at, used)
        SELECT gen_random_uuid(), '{type:scripted}', now(), 0 FROM generate_series(1, 250)"""
    )
    job = await harness.submit()

    assert (await harness.claim_next()).job.id == job.id
    assert len(await harness.sql("SELECT FROM queues")) == 1


async def watched_stream(harness, caller):
    """A job whose one planned step is running, with a viewer who waits for four segments."""
    job = await harness.submit(caller=caller)
    track = Track(
        stream="hls", name="video", kind="video", position=0, target_duration=1, init_bytes=1
    )
    step = Step(kind="part", key="seek/{number}", stage=ON_DEMAND_STAGE)
    planned = TaskOutput(Plan([Step(kind="join")]), tracks=[PlannedTrack(track, [1] * 4, step)])
    await harness.record(await harness.claim(job.id), planned, AttemptLog())
    background = await harness.claim(job.id)
    ((track_id,),) = await harness.sql("SELECT id FROM tracks WHERE job_id = $1", job.id)
    async with harness.db.autocommit() as work:
        wanted = {TrackSegment(track_id, n, 4, 1, "video"): -1 for n in range(4)}
        await work.demands.replace(job.id, wanted, 600)
    return background


async def seek(harness):
    async with harness.db.autocommit() as work:
        demands = await work.demands.earliest_claimable(IDLE.capabilities)
    return demands and await claim_demand(harness.db, harness.policy, IDLE, demands[0])


async def test_seeks_count_against_the_accounts_share(harness):
    seeker, other = await harness.account("seeker"), await harness.account("other")
    background = await watched_stream(harness, seeker)
    await harness.backlog(seeker, 10)
    await harness.backlog(other, 10)
    assert await seek(harness)
    assert await seek(harness)
    await harness.elapse(1.5 * HOUR)  # Of three tasks.
    await cancel_job(harness.db, OPERATOR, background.job.id)

    assert await next_accounts(harness, 6) == ["other"] * 5 + ["seeker"]


async def test_of_two_waiting_viewers_that_of_the_account_that_used_less_goes_first(harness):
    await watched_stream(harness, await harness.account("heavy"))
    await watched_stream(harness, await harness.account("light", weight=2))
    await harness.elapse(HOUR)
    async with harness.db.autocommit() as work:
        await work.queue.settle_shares()

    assert (await seek(harness)).job.account == "light"


async def test_an_account_at_its_limit_may_run_as_many_again_for_its_viewers(harness):
    await watched_stream(harness, await harness.account("limited", max_running_tasks=1))

    assert isinstance(await seek(harness), Claim)
    assert not await seek(harness)

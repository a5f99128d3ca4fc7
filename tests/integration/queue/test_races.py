"""Concurrent transitions."""

import asyncio
import random
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import pytest

from tests.integration.queue.harness import IDLE
from transcoder.api.lookups import Lookups
from transcoder.app.jobs.actions import cancel_job, delete_job
from transcoder.app.jobs.views import list_jobs
from transcoder.app.tasks.claim import claim_next
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import DatabaseUnavailable, Refused, Superseded
from transcoder.domain.jobs import JobFilter, Status
from transcoder.domain.tasks import Claim, NoClaim
from transcoder.postgres.database import connect
from transcoder.postgres.engine import fetch

ROUNDS = 20


async def race(*transitions):
    """The errors, in order, with None for each that went through."""
    ends = await asyncio.gather(*transitions, return_exceptions=True)
    return [type(end) if isinstance(end, Exception) else None for end in ends]


async def test_a_task_has_one_holder_however_many_ask(harness):
    for _ in range(ROUNDS):
        job = await harness.submit()
        in_turn = [harness.claim_next() for _ in range(2)]

        found = await asyncio.gather(harness.claim(job.id), *in_turn, harness.claim(job.id))

        assert sum(isinstance(each, Claim) for each in found) == 1


async def test_a_queue_is_not_closed_over_a_task_that_is_not_committed_yet(harness):
    claim = await harness.claim((await harness.submit()).id)  # Its queue is empty, and still open.

    async with harness.db.unit_of_work() as work:
        await work.jobs.lock(claim.job.id)
        await work.tasks.requeue(claim.task.id, delay=0, failures=0, crashes=0)
        assert await harness.claim_next() is NoClaim.NOTHING_READY

    assert (await harness.claim_next()).task.id == claim.task.id


async def test_the_last_parts_finishing_together_release_the_next_stage(harness):
    for _ in range(ROUNDS):
        job = await harness.submit(parts=3)
        await harness.finish(await harness.claim(job.id))
        parts = [await harness.claim(job.id) for _ in range(3)]

        assert await race(*map(harness.finish, parts)) == [None] * 3

        join = await harness.claim(job.id)
        assert (join.task.kind, len(join.results)) == ("join", 3)


@pytest.mark.parametrize("change", ["claim", "cancel", "delete"])
async def test_a_job_is_read_as_it_stood_before_a_change_or_after_it(harness, change):
    db, broker, seen = harness.db, harness.services.broker, []
    changes = {
        "claim": harness.claim,
        "cancel": partial(cancel_job, db, OPERATOR),
        "delete": partial(delete_job, db, OPERATOR),
    }

    async def watch(job, changing):
        while not changing.done():
            found = await Lookups(db, broker).read_jobs([job.id])
            seen.extend(found.values())

    async def browse(changing):
        while not changing.done():
            seen.extend((await list_jobs(db, broker, JobFilter(), 0, 1, None)).items)

    for _ in range(ROUNDS):
        job = await harness.submit()
        changing = asyncio.ensure_future(changes[change](job.id))
        await asyncio.gather(changing, watch(job, changing), browse(changing))

    assert {view.document.waiting_for for view in seen if view.job.status is Status.QUEUED} == {
        "worker"
    }


async def test_cancel_and_finish_have_one_winner(harness):
    for _ in range(ROUNDS):
        claim = await harness.claim((await harness.submit()).id)

        errors = await race(cancel_job(harness.db, OPERATOR, claim.job.id), harness.finish(claim))

        assert ((await harness.job(claim.job.id)).status, errors) in [
            (Status.CANCELLED, [None, Superseded]),
            (Status.COMPLETED, [Refused, None]),
        ]


async def test_two_reapers_and_a_late_finish_have_one_winner(harness):
    for _ in range(ROUNDS):
        claim = await harness.claim((await harness.submit()).id)
        await harness.expire(claim)

        errors = await race(harness.reap(claim), harness.finish(claim), harness.reap(claim))

        assert (errors.count(None), errors.count(Superseded)) == (1, 2)


@pytest.mark.parametrize("commits", [True, False])
async def test_a_claim_whose_commit_is_not_acknowledged_is_kept_if_it_went_through(
    harness, commits
):
    class CutOff:
        """Its first connection breaks, just after the claim or just before."""

        announce, has_broken = harness.db.announce, False

        @asynccontextmanager
        async def autocommit(self):
            breaks, self.has_broken = not self.has_broken, True
            async with harness.db.autocommit() as work:
                if breaks and not commits:
                    await fetch("BEGIN")
                yield work
                if breaks:
                    raise DatabaseUnavailable

    job, found = await harness.submit(), None

    with suppress(DatabaseUnavailable):
        found = await claim_next(CutOff(), harness.policy, IDLE)

    assert isinstance(found, Claim) is commits
    assert isinstance(await harness.claim(job.id), Claim) is not commits


async def test_a_locked_task_costs_no_other_its_lease(harness):
    locked, other = [await harness.claim((await harness.submit()).id) for _ in range(2)]
    await harness.expire(other)
    attempts = {locked.attempt_id, other.attempt_id}

    async with harness.db.unit_of_work() as holder:
        await holder.tasks.lock_by_attempt(locked.attempt_id)
        async with harness.db.autocommit() as work:
            assert await work.tasks.renew(list(attempts), 15) == attempts
            assert await work.tasks.expired() == []


async def test_cancelled_transactions_leak_no_connection_and_no_lock(harness, servers):
    job, chance = await harness.submit(), random.Random(1)
    async with connect(servers.database_url, size=2) as db:

        async def interrupted():
            with anyio.move_on_after(chance.uniform(0, 0.02)):
                async with db.unit_of_work() as work:
                    await work.jobs.lock(job.id)
                    await fetch("SELECT pg_sleep(0.002)")

        for _ in range(40):
            await asyncio.gather(*(interrupted() for _ in range(3)))

        with anyio.fail_after(10):
            async with db.unit_of_work() as work, db.unit_of_work():
                assert await work.jobs.lock(job.id)


async def test_a_transaction_that_freezes_releases_its_job(harness, servers):
    job = await harness.submit()
    async with connect(servers.database_url, idle_transaction_seconds=0.5) as db:

        async def freeze():
            async with db.unit_of_work() as work:
                await work.jobs.lock(job.id)
                assert isinstance(await harness.claim(job.id), Claim)

        with pytest.raises(DatabaseUnavailable):
            await freeze()


@pytest.mark.parametrize("code", ["deadlock_detected", "serialization_failure", "io_error"])
async def test_an_error_that_is_worth_another_try_counts_as_an_outage(harness, code):
    with pytest.raises(DatabaseUnavailable):
        await harness.sql(f"DO $$ BEGIN RAISE {code}; END $$")

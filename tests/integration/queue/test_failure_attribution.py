"""Whether a failed attempt spends a retry, or is attributed to an unhealthy worker."""

import dataclasses
import errno
import shutil

import anyio
import pytest

from tests.support.scripted import SCRIPTED
from transcoder.app.jobs.actions import cancel_job
from transcoder.domain.access import OPERATOR
from transcoder.domain.errors import AttemptFailed, DatabaseUnavailable, JobFailed
from transcoder.domain.jobs import Status
from transcoder.domain.policy import Policy
from transcoder.domain.work import Result
from transcoder.postgres.migrate import schema_problem
from transcoder.storage.marker import adopt_store
from transcoder.worker.capabilities import Capabilities
from transcoder.worker.health import WorkerHealth
from transcoder.worker.leases import Lease, Leases
from transcoder.worker.runner import Resources, TaskRunner
from transcoder.worker.scratch import Scratch


class Slot:
    def __init__(self, harness, scratch):
        self._desk, self._types = harness, {}
        services = dataclasses.replace(harness.services, types=self._types)
        self.is_postgres_down = False  # For its self-test alone.
        self.health = WorkerHealth(services, scratch, 0, self._schema_problem, lambda: None)
        capabilities = Capabilities(self._types, 1, lambda: None)
        self._runner = TaskRunner(services, scratch, self.health, capabilities)

    async def _schema_problem(self):
        if self.is_postgres_down:
            raise DatabaseUnavailable
        return await schema_problem(self._desk.db)

    async def run(self, job, function):
        """How the attempt ended."""
        self._types["scripted"] = dataclasses.replace(SCRIPTED, start=function)
        await self.health.test()
        assert self.health.problem is None
        claim = await self._desk.claim(job.id)
        await self._runner.run(Lease(claim), Resources(lambda: 1))
        async with self._desk.db.autocommit() as work:
            return (await work.attempts.get(claim.attempt_id)).outcome


@pytest.fixture
async def slot(harness, tmp_path):
    await adopt_store(harness.db, harness.services.storage)
    scratch = Scratch(tmp_path / "scratch")
    yield Slot(harness, scratch)
    await scratch.aclose()


async def test_a_task_that_fills_the_disk_every_time_eventually_spends_retries(harness, slot):
    async def fill(context):
        raise OSError(errno.ENOSPC, "No space left on device")

    job = await harness.submit(max_retries=0)

    assert [await slot.run(job, fill) for _ in range(6)] == 5 * ["handed_back"] + ["failed"]
    ended = await harness.job(job.id)
    assert (ended.status, ended.failure_code) == (Status.DEAD_LETTER, "worker_unfit")


async def test_no_number_of_outages_costs_a_retry(harness, slot, tmp_path):
    async def lose_storage(context):
        (tmp_path / "store-id").rename(tmp_path / "away")
        raise JobFailed("input_damaged", "It could not be read.")

    job = await harness.submit(max_retries=0)

    for _ in range(8):
        assert await slot.run(job, lose_storage) == "handed_back"
        (tmp_path / "away").rename(tmp_path / "store-id")


async def test_an_outage_that_has_ended_spares_only_the_attempts_that_it_overlapped(
    harness, slot, tmp_path
):
    async def refuse(context):
        raise JobFailed("input_damaged", "It could not be read.")

    async def meet_an_outage(context):
        (tmp_path / "store-id").rename(tmp_path / "away")
        await slot.health.test()
        (tmp_path / "away").rename(tmp_path / "store-id")
        await refuse(context)

    job = await harness.submit()

    assert await slot.run(job, meet_an_outage) == "handed_back"
    assert await slot.run(job, refuse) == "failed"


async def test_a_failure_while_postgres_is_down_costs_no_retry(harness, slot):
    async def fail_with_postgres_down(context):
        slot.is_postgres_down = True
        raise AttemptFailed("encoder_stalled", "Its input stopped coming.")

    assert (
        await slot.run(await harness.submit(max_retries=0), fail_with_postgres_down)
        == "handed_back"
    )


async def test_storage_that_turns_read_only_makes_the_worker_unhealthy(
    harness, slot, tmp_path, monkeypatch
):
    monkeypatch.setattr("transcoder.worker.health.HEARTBEAT_SECONDS", 0.05)
    blocked = [tmp_path / "jobs", tmp_path / "probes"]  # As files, they stop root's writes too.

    async def repair_once_noticed():
        while slot.health.problem is None:
            await anyio.sleep(0.01)
        for path in blocked:
            path.unlink()

    async def save(context):
        for path in blocked:
            shutil.rmtree(path, ignore_errors=True)
            path.touch()
        (context.scratch / "out").touch()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(slot.health.watch)
            tasks.start_soon(repair_once_noticed)
            await context.save(context.scratch / "out", "out")
            tasks.cancel_scope.cancel()
        return Result()

    with anyio.fail_after(30):
        assert await slot.run(await harness.submit(), save) == "succeeded"


async def test_a_failure_is_recorded_even_if_its_reason_is_not_text(harness, slot):
    async def refuse(context):
        raise JobFailed("not_text", ValueError("It is not UTF-8."))

    job = await harness.submit()

    assert await slot.run(job, refuse) == "failed"
    assert (await harness.job(job.id)).failure_reason == "It is not UTF-8."


async def test_a_cancel_that_overtakes_its_claim_still_stops_the_work_soon(harness):
    leases = Leases(harness.db, Policy(lease_seconds=3000))
    claim = await harness.claim((await harness.submit()).id)
    await cancel_job(harness.db, OPERATOR, claim.job.id)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(leases.keep_renewing)
        leases.renew_now()
        for _ in range(10):  # The notice arrives while no lease is held.
            await anyio.lowlevel.checkpoint()
        with anyio.fail_after(30), leases.hold(claim) as lease, lease.scope:
            await anyio.sleep_forever()
        tasks.cancel_scope.cancel()

    assert lease.scope.cancelled_caught

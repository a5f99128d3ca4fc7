"""Changing, merging and removing an account that is in use."""

import asyncio
from functools import partial
from uuid import UUID, uuid4

import anyio
import pytest

from tests.integration.queue.harness import IDLE
from transcoder.app.accounts import closing
from transcoder.app.accounts.keys import add_key
from transcoder.app.accounts.limits import fail_if_over_storage
from transcoder.app.accounts.manage import change_account
from transcoder.app.tasks.finish import replan_job
from transcoder.domain.access import NewKey
from transcoder.domain.errors import JobFailed
from transcoder.domain.sources import SourceState

_WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


@pytest.mark.parametrize(
    "change",
    [partial(closing.merge_accounts, into="new"), partial(change_account, changes={"name": "new"})],
    ids=["merge", "rename"],
)
async def test_a_change_to_all_jobs_waits_for_a_task_that_is_being_recorded(harness, change):
    job = await harness.submit(caller=await harness.account("old"))
    if change.func is closing.merge_accounts:
        await harness.account("new")

    async with harness.db.unit_of_work() as work:
        await work.jobs.advance(job.id, 0, {})
        changing = asyncio.create_task(change(harness.db, "old"))
        while not (changing.done() or await harness.sql(_WAITING)):
            await anyio.sleep(0.01)
        await work.jobs.advance(job.id, 0, {})  # This one locks the account too.
    await changing

    assert (await harness.job(job.id)).account == "new"


async def test_an_account_whose_jobs_are_all_locked_holds_up_no_other(harness):
    merging = await harness.account("merging")
    await harness.backlog(merging, 100)
    other = await harness.submit(caller=await harness.account("other"))

    async def claim(skipped):
        async with harness.db.autocommit() as work:
            return await work.queue.claim_next(uuid4(), IDLE, harness.policy, skipped)

    skipped = []
    async with harness.db.unit_of_work() as holder:
        await holder.accounts.lock_owned(merging.id)
        while isinstance(found := await claim(skipped), UUID):
            skipped.append(found)

    assert found.job.id == other.id
    assert len(skipped) < 20


async def test_a_removal_leaves_no_key_and_no_upload_that_is_unused(harness, monkeypatch):
    shop, job = await harness.account("shop"), await harness.submit()
    used, unused = uuid4(), uuid4()
    async with harness.db.unit_of_work() as work:
        for each in (used, unused):
            await work.sources.add(
                SourceState.PENDING, source_id=each, owner_id=shop.id, filename=None, expires_in=600
            )
            await work.uploads.add(each, 1, None)
    await harness.sql("UPDATE jobs SET source_id = $2 WHERE id = $1", job.id, used)

    async def make_a_key_meanwhile(db, filter):
        await add_key(db, "shop", NewKey())

    monkeypatch.setattr(closing, "delete_jobs", make_a_key_meanwhile)
    await closing.remove_account(harness.db, "shop", with_jobs=True)

    async with harness.db.autocommit() as work:
        assert [bool(key.revoked_at) for key in await work.keys.of_account(shop.id)] == [True] * 2
        assert [each.id for each in await work.uploads.unused(shop.id, None, 9)] == [used]
    await harness.sql("UPDATE jobs SET source_id = NULL WHERE id = $1", job.id)
    await harness.sql("DELETE FROM sources WHERE owner_id = $1", shop.id)


async def test_a_job_that_is_planned_again_may_finish_in_a_full_account(harness):
    shop = await harness.account("shop", max_stored_bytes=1)
    job = await harness.submit(caller=shop)
    await harness.sql(
        "INSERT INTO usage (account_id, day, stored_bytes) VALUES ($1, now(), 2)", shop.id
    )
    with pytest.raises(JobFailed):
        await fail_if_over_storage(harness.db, job)

    async with harness.db.unit_of_work() as work:
        await replan_job(work, await work.jobs.lock(job.id))

    await fail_if_over_storage(harness.db, (await harness.claim_next()).job)

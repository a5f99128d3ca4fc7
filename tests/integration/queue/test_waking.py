"""Redis wakes idle slots, and carries what transactions announce."""

from functools import partial
from uuid import uuid4

import anyio
import msgspec

from tests.integration.queue.harness import IDLE
from transcoder.broker import broker as redis
from transcoder.domain.events import Events
from transcoder.domain.metrics import WEBHOOK_ATTEMPTS
from transcoder.worker.fetcher import Fetcher
from transcoder.worker.maintenance.shares import settle_shares


async def entries(harness):
    return await harness.redis("LRANGE", "transcode:queue", 0, -1)


async def test_a_submit_wakes_a_slot_and_the_list_stays_short(harness):
    job = await harness.submit()
    assert await entries(harness) == [str(job.id)]

    await harness.db.announce(Events(ready={uuid4() for _ in range(500)}))

    assert len(await entries(harness)) == 100


async def test_a_slot_is_woken_for_a_retry_once_it_is_due(harness):
    await harness.submit()
    await harness.fail(await harness.claim_next())
    await harness.sql("UPDATE tasks SET run_at = now() + '1 day'")
    await harness.sql("UPDATE queues SET due_at = now() + '1 day'")
    await harness.redis("FLUSHALL")
    await settle_shares(harness.services)
    assert await entries(harness) == []

    await harness.skip_delays()
    await settle_shares(harness.services)

    assert len(await entries(harness)) == 1


async def test_a_worker_passes_on_a_wake_up_that_it_cannot_use_and_only_once(harness, monkeypatch):
    job = await harness.submit(needs=["lathe"])
    queue, popped = harness.services.broker.queue, []

    async def pop(real=queue.pop):
        popped.append(await real())
        return popped[-1]

    monkeypatch.setattr(queue, "pop", pop)
    await Fetcher(harness.services, "plain", lambda: IDLE).fetch(lambda: len(popped) == 2)

    assert popped == [str(job.id), f"{job.id} plain"]
    assert await entries(harness) == []
    able = msgspec.structs.replace(IDLE, capabilities=(*IDLE.capabilities, "lathe"))
    claim = await Fetcher(harness.services, "able", lambda: able).fetch(lambda: False)
    assert claim.job.id == job.id


async def test_a_burst_of_announcements_loses_no_count(harness, servers):
    events = partial(Events, counts=WEBHOOK_ATTEMPTS.count("failed"))
    async with redis.connect(servers.redis_url) as broker:
        for _ in range(200):
            await broker.announce(events())

        while list((await harness.services.broker.counts()).values()) != [200]:
            await anyio.sleep(0.02)

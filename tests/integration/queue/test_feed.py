from contextlib import aclosing
from types import SimpleNamespace

import anyio

from transcoder.api.jobs import events, feed
from transcoder.api.lookups import Lookups
from transcoder.domain.access import OPERATOR


async def test_a_quiet_stream_is_pinged_again_and_again(harness, monkeypatch):
    monkeypatch.setattr(feed, "_REREAD_SECONDS", 0.01)
    monkeypatch.setattr(events, "_PING_SECONDS", 0.02)
    broker = harness.services.broker
    api = SimpleNamespace(
        feed=feed.Feed(Lookups(harness.db, broker), broker, has_operator_key=False)
    )

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(api.feed.run)
        with anyio.fail_after(30):
            async with aclosing(events._all_jobs(api, OPERATOR)) as stream:
                frames = [await anext(stream) for _ in range(3)]
        tasks.cancel_scope.cancel()

    assert frames == [b": ping\n\n"] * 3

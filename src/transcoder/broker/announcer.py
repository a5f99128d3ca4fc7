"""Sends what transactions announce. In a burst, several of them share one round trip."""

import asyncio
from collections import defaultdict
from contextlib import suppress

import anyio
import msgspec
from redis.asyncio import Redis

from transcoder.broker.client import Channels, CircuitBreaker
from transcoder.broker.queue import push
from transcoder.domain.errors import BrokerUnavailable
from transcoder.domain.events import Events
from transcoder.domain.metrics import Series

COUNTS = "transcode:counts"

# A burst of this many is sent one by one. Beyond it, changes and counts are sent at intervals.
_BURST, _INTERVAL_SECONDS = 20, 0.05


class Announcer:
    def __init__(self, client: Redis, breaker: CircuitBreaker, channels: Channels) -> None:
        self._client = client
        self._breaker = breaker
        self._channels = channels
        self._pending: list[Events] = []
        self._allowance, self._counted_at = float(_BURST), anyio.current_time()
        self._timer: asyncio.Task[None] | None = None

    async def announce(self, events: Events) -> None:
        is_urgent = events.ready or events.indexed or events.cancels_attempts
        if not (is_urgent or events.changed or events.counts):
            return
        now = anyio.current_time()
        earned = (now - self._counted_at) / _INTERVAL_SECONDS
        self._allowance, self._counted_at = min(self._allowance + earned, _BURST), now
        self._pending.append(events)
        if is_urgent or self._allowance >= 1:
            self._allowance = max(self._allowance - 1, 0)
            await self.flush()
        elif self._timer is None or self._timer.done():
            self._timer = asyncio.create_task(self._flush_at_intervals())

    async def flush(self) -> None:
        pending, self._pending = self._pending, []
        counts: defaultdict[Series, float] = defaultdict(float)
        for events in pending:
            for increment in events.counts:
                counts[increment.series] += increment.amount
        pipeline = self._client.pipeline(transaction=False)
        if ready := [str(job_id) for events in pending for job_id in events.ready]:
            push(pipeline, *ready)
        for series, amount in counts.items():
            pipeline.hincrbyfloat(COUNTS, msgspec.json.encode(series), amount)
        for job_id in dict.fromkeys(each for events in pending for each in events.changed):
            pipeline.publish(self._channels.changes, str(job_id))
        for job_id in {each for events in pending for each in events.indexed}:
            pipeline.publish(self._channels.indexed, str(job_id))
        if any(events.cancels_attempts for events in pending):
            pipeline.publish(self._channels.stops, "")
        if len(pipeline):
            with suppress(BrokerUnavailable), self._breaker():
                await pipeline.execute()

    async def aclose(self) -> None:
        if self._timer is not None:
            await self._timer

    async def _flush_at_intervals(self) -> None:
        while self._pending:
            await anyio.sleep(_INTERVAL_SECONDS)
            await self.flush()

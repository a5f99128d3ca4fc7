"""The single entry point to Redis."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from uuid import UUID

import anyio
import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from transcoder.broker.announcer import COUNTS, Announcer
from transcoder.broker.client import Channels, CircuitBreaker, open_client
from transcoder.broker.heartbeats import RedisHeartbeats
from transcoder.broker.installations import RedisInstallations
from transcoder.broker.progress import RedisProgress
from transcoder.broker.queue import POP_SECONDS, RedisQueue
from transcoder.broker.suitability import why_unusable
from transcoder.domain.errors import BrokerUnavailable
from transcoder.domain.events import Events
from transcoder.domain.metrics import Series

_PING_SECONDS = 20


class Broker:
    """Calls may raise `BrokerUnavailable`, except those that say what they do instead."""

    def __init__(self, client: Redis, blocking: Redis) -> None:
        self._client = client
        self._blocking = blocking
        self._breaker = CircuitBreaker()
        self._channels = Channels(client)
        self._announcer = Announcer(client, self._breaker, self._channels)
        self.queue = RedisQueue(client, blocking, self._breaker)
        self.progress = RedisProgress(client, self._breaker, self._channels.changes)
        self.heartbeats = RedisHeartbeats(client, self._breaker)
        self.installations = RedisInstallations(client, self._breaker)

    async def announce(self, events: Events) -> None:
        """Does nothing if Redis is down: slots and event streams also ask Postgres now and then."""
        await self._announcer.announce(events)

    async def aclose(self) -> None:
        await self._announcer.aclose()
        await self._client.aclose()
        await self._blocking.aclose()

    async def follow_changes(self, changed: Callable[[UUID], None]) -> None:
        """Runs until cancelled. Messages can be lost, so they only trigger an early re-read."""
        await self._follow_jobs(self._channels.changes, changed)

    async def follow_index(self, changed: Callable[[UUID], None]) -> None:
        """Like `follow_changes`, for the jobs that have gained segments."""
        await self._follow_jobs(self._channels.indexed, changed)

    async def follow_demands(self, changed: Callable[[], None]) -> None:
        """Like `follow_changes`, for notices that a viewer needs other segments."""
        await self._follow(self._channels.demands, lambda message: changed())

    async def announce_demand(self) -> None:
        """Does nothing if Redis is down: workers then ask Postgres more often."""
        with suppress(BrokerUnavailable), self._breaker():
            await self._client.publish(self._channels.demands, "")

    @property
    def is_down(self) -> bool:
        return self._breaker.has_failed

    async def follow_stops(self, stopped: Callable[[], None]) -> None:
        """Like `follow_changes`, for notices that a running attempt has been cancelled."""
        await self._follow(self._channels.stops, lambda message: stopped())

    async def elect(self, name: str, seconds: float) -> bool:
        """True for one caller in each period, and for all of them while Redis is down."""
        try:
            with self._breaker():
                key = f"transcode:maintenance:{name}"
                return bool(await self._client.set(key, "", nx=True, px=round(seconds * 1000)))
        except BrokerUnavailable:
            return True

    async def count_request(self, holder: str) -> tuple[int, float]:
        """The holder's requests in its current minute, and the seconds left of that."""
        key = f"transcode:rate:{holder}"
        pipeline = self._client.pipeline()
        pipeline.set(key, 0, nx=True, ex=60)
        pipeline.incr(key)
        pipeline.pttl(key)
        with self._breaker():
            _, count, left = await pipeline.execute()
        return count, left / 1000

    async def count_streams(self, server: str, counts: Mapping[UUID, int], seconds: int) -> int:
        """Records a server's open event streams by account, to last for `seconds`.

        Returns how many the other servers have for those accounts.
        """
        pipeline, now = self._client.pipeline(), time.time()
        for account_id, count in counts.items():
            key = f"transcode:streams:{account_id}"
            pipeline.hset(key, server, f"{count} {now + seconds}")
            pipeline.expire(key, seconds)
            pipeline.hgetall(key)
        with self._breaker():
            found = (await pipeline.execute())[2::3]
        others = (text.split() for each in found for name, text in each.items() if name != server)
        return sum(int(count) for count, until in others if float(until) > now)

    async def counts(self) -> dict[Series, float]:
        """The metrics' counters. If Redis loses them, Prometheus sees a counter reset."""
        await self._announcer.flush()
        with self._breaker():
            counts = await self._client.hgetall(COUNTS)
        return {msgspec.json.decode(name, type=Series): float(n) for name, n in counts.items()}

    async def ping(self) -> None:
        with self._breaker():
            await self._client.ping()

    async def why_unusable(self) -> str | None:
        """For start-up, where the caller says what went wrong and the log need not."""
        try:
            return await why_unusable(self._client)
        except (RedisError, OSError) as error:
            raise BrokerUnavailable(str(error)) from error

    async def _follow_jobs(self, channel: str, on_job: Callable[[UUID], None]) -> None:
        def on_message(message: str) -> None:
            with suppress(ValueError):
                on_job(UUID(message))

        await self._follow(channel, on_message)

    async def _follow(self, channel: str, on_message: Callable[[str], None]) -> None:
        while True:
            subscription = self._blocking.pubsub(ignore_subscribe_messages=True)
            try:
                with suppress(BrokerUnavailable), self._breaker():
                    await subscription.subscribe(channel)
                    while True:
                        message = await subscription.get_message(timeout=_PING_SECONDS)
                        if message is None:
                            await subscription.ping()  # Detects a dead connection.
                        elif message["type"] == "message":
                            on_message(message["data"])
            finally:
                with anyio.move_on_after(1, shield=True):
                    await subscription.aclose()
            await anyio.sleep(0.5)


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Broker]:
    broker = Broker(open_client(url), open_client(url, blocks_for=POP_SECONDS))
    try:
        yield broker
    finally:
        with anyio.move_on_after(1, shield=True):
            await broker.aclose()

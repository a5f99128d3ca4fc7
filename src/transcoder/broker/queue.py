"""The list on which idle slots wait. An entry only wakes one: Postgres says what it takes."""

from typing import Any
from uuid import uuid4

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from transcoder.broker.client import CircuitBreaker

POP_SECONDS = 2

_LIST = "transcode:queue"
# A worker claims until nothing is left, so it needs no entry for each waiting job.
_MAX_ENTRIES = 100


def push(pipeline: Pipeline, *entries: str) -> None:
    pipeline.lpush(_LIST, *entries)
    pipeline.ltrim(_LIST, 0, _MAX_ENTRIES - 1)


class RedisQueue:
    def __init__(self, client: Redis, blocking: Redis, breaker: CircuitBreaker) -> None:
        self._client = client
        self._blocking = blocking
        self._breaker = breaker
        self._own_list = f"transcode:wake:{uuid4()}"

    async def pop(self) -> str | None:
        """Waits for 2 s at most. Cancelling it may lose an entry: use `interrupt`."""
        with self._breaker():
            popped: Any = await self._blocking.brpop([self._own_list, _LIST], POP_SECONDS)
        return popped[1] if popped and popped[0] == _LIST else None

    async def wake_one(self, entry: str = "due") -> None:
        with self._breaker():
            pipeline = self._client.pipeline(transaction=False)
            push(pipeline, entry)
            await pipeline.execute()

    async def interrupt(self) -> None:
        """Ends this process's own `pop`."""
        with self._breaker():
            pipeline = self._client.pipeline()
            pipeline.lpush(self._own_list, "")
            pipeline.expire(self._own_list, 2 * POP_SECONDS)
            await pipeline.execute()

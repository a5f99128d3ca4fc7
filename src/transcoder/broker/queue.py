"""The lists of job ids that slots wait on. Ids enter on the left and leave on the right."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID, uuid4

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from transcoder.broker.client import CircuitBreaker
from transcoder.domain.events import QueueEntry, QueuePosition
from transcoder.domain.jobs import Priority

POP_SECONDS = 2

_LISTS = {
    Priority.HIGH: "transcode:queue:high",
    Priority.NORMAL: "transcode:queue",
    Priority.LOW: "transcode:queue:low",
}
_PRIORITIES = {name: priority for priority, name in _LISTS.items()}
_OFFSET_FROM_FRONT = {QueuePosition.FRONT: 0, QueuePosition.NEAR_FRONT: 8}

_INSERT = """
redis.call('LREM', KEYS[1], 0, ARGV[1])
local ahead = tonumber(ARGV[2]) > 0 and redis.call('RPOP', KEYS[1], ARGV[2]) or {}
redis.call('RPUSH', KEYS[1], ARGV[1])
for i = #ahead, 1, -1 do redis.call('RPUSH', KEYS[1], ahead[i]) end
"""


def push(pipeline: Pipeline, entry: QueueEntry, position: QueuePosition) -> None:
    name, job_id = _LISTS[entry.priority], str(entry.job_id)
    if position is QueuePosition.BACK:
        pipeline.lpush(name, job_id)
    else:
        pipeline.eval(_INSERT, 1, name, job_id, _OFFSET_FROM_FRONT[position])


class RedisQueue:
    def __init__(self, client: Redis, blocking: Redis, breaker: CircuitBreaker) -> None:
        self._client = client
        self._blocking = blocking
        self._breaker = breaker
        self._wake_key = f"transcode:wake:{uuid4()}"

    async def pop(self, order: Sequence[Priority], seconds: float) -> QueueEntry | None:
        """Waits for 2 s at most. Cancelling it may lose an id: use `interrupt`."""
        names = [self._wake_key, *(_LISTS[priority] for priority in order)]
        with self._breaker():
            popped: Any = await self._blocking.brpop(names, min(seconds, POP_SECONDS))
        try:
            return QueueEntry(UUID(popped[1]), _PRIORITIES[popped[0]]) if popped else None
        except ValueError:  # The wake-up from `interrupt`, or a malformed entry.
            return None

    async def interrupt(self) -> None:
        with self._breaker():
            pipeline = self._client.pipeline()
            pipeline.lpush(self._wake_key, "")
            pipeline.expire(self._wake_key, 2 * POP_SECONDS)
            await pipeline.execute()

    async def refill(self, oldest: Mapping[Priority, Sequence[UUID]]) -> None:
        """Insert the missing ids, in order."""
        pipeline = self._client.pipeline()
        with self._breaker():
            for priority, job_ids in oldest.items():
                name = _LISTS[priority]
                present = set(await self._client.lrange(name, -2 * len(job_ids) - 100, -1))
                ahead = None
                for job_id in map(str, job_ids):
                    if job_id in present:
                        pass
                    elif ahead is None:
                        pipeline.rpush(name, job_id)
                    else:
                        pipeline.linsert(name, "BEFORE", ahead, job_id)
                    ahead = job_id
            await pipeline.execute()

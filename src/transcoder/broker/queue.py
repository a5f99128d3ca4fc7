"""The lists of job ids that slots wait on. Ids enter on the left and leave on the right."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID, uuid4

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from transcoder.broker.client import Breaker
from transcoder.domain.events import Place, Ticket
from transcoder.domain.jobs import Priority

POP_SECONDS = 2

_LISTS = {
    Priority.HIGH: "transcode:queue:high",
    Priority.NORMAL: "transcode:queue",
    Priority.LOW: "transcode:queue:low",
}
_PRIORITIES = {name: priority for priority, name in _LISTS.items()}
_PLACES_FROM_FRONT = {Place.FRONT: 0, Place.NEAR_FRONT: 8}

_INSERT = """
redis.call('LREM', KEYS[1], 0, ARGV[1])
local ahead = tonumber(ARGV[2]) > 0 and redis.call('RPOP', KEYS[1], ARGV[2]) or {}
redis.call('RPUSH', KEYS[1], ARGV[1])
for i = #ahead, 1, -1 do redis.call('RPUSH', KEYS[1], ahead[i]) end
"""


def push(pipeline: Pipeline, ticket: Ticket, place: Place) -> None:
    name, job_id = _LISTS[ticket.priority], str(ticket.job_id)
    if place is Place.BACK:
        pipeline.lpush(name, job_id)
    else:
        pipeline.eval(_INSERT, 1, name, job_id, _PLACES_FROM_FRONT[place])


class RedisQueue:
    def __init__(self, client: Redis, blocking: Redis, guarded: Breaker) -> None:
        self._client = client
        self._blocking = blocking
        self._guarded = guarded
        self._doorbell = f"transcode:wake:{uuid4()}"

    async def pop(self, order: Sequence[Priority], seconds: float) -> Ticket | None:
        """Waits for 2 s at most. Cancelling it may lose an id: use `interrupt`."""
        names = [self._doorbell, *(_LISTS[priority] for priority in order)]
        with self._guarded():
            popped: Any = await self._blocking.brpop(names, min(seconds, POP_SECONDS))
        try:
            return Ticket(UUID(popped[1]), _PRIORITIES[popped[0]]) if popped else None
        except ValueError:  # The doorbell, or something that is not ours.
            return None

    async def interrupt(self) -> None:
        with self._guarded():
            pipeline = self._client.pipeline()
            pipeline.lpush(self._doorbell, "")
            pipeline.expire(self._doorbell, 2 * POP_SECONDS)
            await pipeline.execute()

    async def refill(self, oldest: Mapping[Priority, Sequence[UUID]]) -> None:
        """Put the ids that are missing in their places."""
        pipeline = self._client.pipeline()
        with self._guarded():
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

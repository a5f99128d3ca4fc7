"""Which workers are alive: a hash for each, which expires, and a set of their ids.

Each heartbeat also has a copy that lasts longer. A worker that shuts down removes both, so one that
has only the copy is lost.
"""

import msgspec
from redis.asyncio import Redis

from transcoder.broker.client import CircuitBreaker
from transcoder.domain.workers import GONE_AFTER_SECONDS, LISTED_AS_LOST_SECONDS, Worker

_IDS = "transcode:workers"
_HEARD = "transcode:heard"  # The ids of the copies, by the time of each.
_LOST_PROBLEM = "It stopped answering, and did not shut down."

# One round trip, since every read of a waiting job calls it.
_ALIVE = """
local statuses = {}
for _, id in ipairs(redis.call('SMEMBERS', KEYS[1])) do
    local status = redis.call('HGET', ARGV[1] .. id, 'status')
    if status then table.insert(statuses, status) else redis.call('SREM', KEYS[1], id) end
end
return statuses
"""
_LOST = """
local statuses = {}
for _, id in ipairs(redis.call('ZREVRANGE', KEYS[1], 0, -1)) do
    local status = redis.call('EXISTS', ARGV[1] .. id) == 0 and redis.call('GET', ARGV[2] .. id)
    if status then table.insert(statuses, status) end
    if #statuses == 100 then break end
end
return statuses
"""


class RedisHeartbeats:
    def __init__(self, client: Redis, breaker: CircuitBreaker) -> None:
        self._client = client
        self._breaker = breaker
        self._alive = client.register_script(_ALIVE)
        self._lost = client.register_script(_LOST)

    async def beat(self, worker: Worker) -> None:
        status, now = msgspec.json.encode(worker), worker.last_heartbeat_at.timestamp()
        pipeline = self._client.pipeline()
        pipeline.hset(_key(worker.id), "status", status)
        pipeline.expire(_key(worker.id), GONE_AFTER_SECONDS)
        pipeline.sadd(_IDS, worker.id)
        pipeline.set(_copy_key(worker.id), status, ex=LISTED_AS_LOST_SECONDS)
        pipeline.zadd(_HEARD, {worker.id: now})
        pipeline.zremrangebyscore(_HEARD, 0, now - LISTED_AS_LOST_SECONDS)
        with self._breaker():
            await pipeline.execute()

    async def leave(self, worker_id: str) -> None:
        with self._breaker():
            await self._client.delete(_key(worker_id), _copy_key(worker_id))

    async def alive(self) -> list[Worker]:
        with self._breaker():
            statuses = await self._alive([_IDS], [_key("")])
        workers = [msgspec.json.decode(status, type=Worker) for status in statuses]
        return sorted(workers, key=lambda worker: worker.id)

    async def lost(self) -> list[Worker]:
        """The latest 100, newest first."""
        with self._breaker():
            statuses = await self._lost([_HEARD], [_key(""), _copy_key("")])
        return [
            msgspec.structs.replace(
                msgspec.json.decode(status, type=Worker),
                lost=True,
                healthy=False,
                taking_work=False,
                running=[],
                problem=_LOST_PROBLEM,
            )
            for status in statuses
        ]


def _key(worker_id: str) -> str:
    return f"transcode:worker:{worker_id}"


def _copy_key(worker_id: str) -> str:
    return f"{_HEARD}:{worker_id}"

"""Which workers are alive: a hash for each, which expires, and a set of their ids."""

import msgspec
from redis.asyncio import Redis

from transcoder.broker.client import CircuitBreaker
from transcoder.domain.workers import GONE_AFTER_SECONDS, Worker

_IDS = "transcode:workers"

# One round trip, since every read of a waiting job calls it.
_ALIVE = """
local statuses = {}
for _, id in ipairs(redis.call('SMEMBERS', KEYS[1])) do
    local status = redis.call('HGET', ARGV[1] .. id, 'status')
    if status then table.insert(statuses, status) else redis.call('SREM', KEYS[1], id) end
end
return statuses
"""


class RedisHeartbeats:
    def __init__(self, client: Redis, breaker: CircuitBreaker) -> None:
        self._client = client
        self._breaker = breaker
        self._alive = client.register_script(_ALIVE)

    async def beat(self, worker: Worker) -> None:
        pipeline = self._client.pipeline()
        pipeline.hset(_key(worker.id), "status", msgspec.json.encode(worker))
        pipeline.expire(_key(worker.id), GONE_AFTER_SECONDS)
        pipeline.sadd(_IDS, worker.id)
        with self._breaker():
            await pipeline.execute()

    async def leave(self, worker_id: str) -> None:
        with self._breaker():
            await self._client.delete(_key(worker_id))

    async def alive(self) -> list[Worker]:
        with self._breaker():
            statuses = await self._alive([_IDS], [_key("")])
        workers = [msgspec.json.decode(status, type=Worker) for status in statuses]
        return sorted(workers, key=lambda worker: worker.id)


def _key(worker_id: str) -> str:
    return f"transcode:worker:{worker_id}"

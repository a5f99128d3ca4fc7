"""Which workers are alive: a hash for each, which expires, and a set of their ids."""

import msgspec
from redis.asyncio import Redis

from transcoder.broker.client import Breaker
from transcoder.domain.workers import GONE_AFTER_SECONDS, Worker

_IDS = "transcode:workers"


class RedisHeartbeats:
    def __init__(self, client: Redis, guarded: Breaker) -> None:
        self._client = client
        self._guarded = guarded

    async def beat(self, worker: Worker) -> None:
        pipeline = self._client.pipeline()
        pipeline.hset(_key(worker.id), "status", msgspec.json.encode(worker))
        pipeline.expire(_key(worker.id), GONE_AFTER_SECONDS)
        pipeline.sadd(_IDS, worker.id)
        with self._guarded():
            await pipeline.execute()

    async def leave(self, worker_id: str) -> None:
        with self._guarded():
            await self._client.delete(_key(worker_id))

    async def alive(self) -> list[Worker]:
        with self._guarded():
            ids = sorted(map(str, await self._client.smembers(_IDS)))
            pipeline = self._client.pipeline(transaction=False)
            for worker_id in ids:
                pipeline.hget(_key(worker_id), "status")
            found = dict(zip(ids, await pipeline.execute(), strict=True))
            if gone := [worker_id for worker_id, status in found.items() if status is None]:
                await self._client.srem(_IDS, *gone)
        return [msgspec.json.decode(status, type=Worker) for status in found.values() if status]


def _key(worker_id: str) -> str:
    return f"transcode:worker:{worker_id}"

"""Which installations use this Redis database. Two would see each other's workers."""

from redis.asyncio import Redis

from transcoder.broker.client import CircuitBreaker

_KEY = "transcode:installations"  # Until when each is listed, by Redis's clock.


class RedisInstallations:
    def __init__(self, client: Redis, breaker: CircuitBreaker) -> None:
        self._client = client
        self._breaker = breaker

    async def list_for(self, installation: str, seconds: int) -> None:
        with self._breaker():
            now, _ = await self._client.time()
            await self._client.hset(_KEY, installation, str(now + seconds))

    async def listed(self) -> set[str]:
        with self._breaker():
            now, _ = await self._client.time()
            found = await self._client.hgetall(_KEY)
        return {str(name) for name, until in found.items() if int(until) > now}

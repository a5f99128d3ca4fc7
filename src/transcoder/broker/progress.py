"""Live progress: one hash for each run of a job."""

from collections.abc import Sequence
from uuid import UUID

from redis.asyncio import Redis

from transcoder.broker.client import CircuitBreaker
from transcoder.domain.jobs import Job, Progress
from transcoder.domain.tasks import Claim

_TTL_SECONDS = 24 * 3600
_STALL_SECONDS = 5  # After this long with no report, the wait counts towards the time left.

# Each task's share only rises, so their sum does too, however often a task is repeated. The
# recorded work is a floor under it, for when Redis has lost the shares.
_REPORT = """
local key, task, plan = KEYS[1], 'task:' .. ARGV[1], 'sum:' .. ARGV[2]
local share, floor = tonumber(ARGV[3]), tonumber(ARGV[4])
local old = redis.call('HMGET', key, task, plan, 'percent')
local gain = math.max(0, share - (tonumber(old[1]) or 0))
local sum = math.max((tonumber(old[2]) or 0) + gain, floor + share)
local percent = math.max(sum, tonumber(old[3]) or 0)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
redis.call('HSET', key, task, (tonumber(old[1]) or 0) + gain, plan, sum, 'percent', percent)
redis.call('HSET', key, 'at', string.format('%.3f', now))
redis.call('HSETNX', key, 'firstAt', string.format('%.3f', now - ARGV[5]))
redis.call('HSETNX', key, 'firstPercent', floor)
redis.call('EXPIRE', key, ARGV[6])
redis.call('PUBLISH', ARGV[7], ARGV[8])
"""


class RedisProgress:
    def __init__(self, client: Redis, breaker: CircuitBreaker, channel: str) -> None:
        self._client = client
        self._breaker = breaker
        self._channel = channel
        self._report = client.register_script(_REPORT)

    async def report(self, claim: Claim, fraction: float, elapsed: float) -> None:
        job, task = claim.job, claim.task
        shares = (
            task.id,
            job.replans,
            100 * claim.progress_share * fraction,
            100 * claim.job_progress,
        )
        with self._breaker():
            await self._report(
                [_key(job)], [*shares, elapsed, _TTL_SECONDS, self._channel, str(job.id)]
            )

    async def read(self, jobs: Sequence[Job]) -> dict[UUID, Progress]:
        pipeline = self._client.pipeline(transaction=False)
        for job in jobs:
            pipeline.hmget(_key(job), ["percent", "at", "firstPercent", "firstAt"])
        pipeline.time()
        with self._breaker():
            *rows, (now, _) = await pipeline.execute()
        return {
            job.id: _progress(now, *map(float, row))
            for job, row in zip(jobs, rows, strict=True)
            if None not in row
        }


def _progress(
    now: float, percent: float, at: float, first_percent: float, first_at: float
) -> Progress:
    gained, spent = percent - first_percent, max(at, now - _STALL_SECONDS) - first_at
    return Progress(percent, max(0, 100 - percent) * spent / gained if gained > 0.01 else None)


def _key(job: Job) -> str:
    return f"transcode:progress:{job.id}:{job.run}"

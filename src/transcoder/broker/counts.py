"""The counters behind the metrics. If they are lost, Prometheus sees a counter reset."""

from collections.abc import Iterable

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from transcoder.domain.metrics import Increment, Series

_COUNTS = "transcode:counts"


def add(pipeline: Pipeline, increments: Iterable[Increment]) -> None:
    for increment in increments:
        pipeline.hincrbyfloat(_COUNTS, msgspec.json.encode(increment.series), increment.amount)


async def read(client: Redis) -> dict[Series, float]:
    counts = await client.hgetall(_COUNTS)
    return {msgspec.json.decode(name, type=Series): float(value) for name, value in counts.items()}

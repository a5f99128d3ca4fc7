"""The connections to Redis, and what happens when it is down."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from loguru import logger
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError, ReadOnlyError, RedisError

from transcoder.domain.errors import BrokerUnavailable

_REPLY_SECONDS = 2
_OPEN_SECONDS = 1


def open_client(url: str, *, blocks_for: float = 0) -> Redis:
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=32,
        timeout=_REPLY_SECONDS,
        socket_connect_timeout=_REPLY_SECONDS,
        socket_timeout=_REPLY_SECONDS + blocks_for,
        # Once, for a pooled connection that a restart has closed, or whose server a failover has
        # made a replica. The address may lead to the new primary.
        retry=Retry(NoBackoff(), 1, (ConnectionError, ReadOnlyError)),
        decode_responses=True,
        encoding_errors="replace",
    )
    return Redis.from_pool(pool)


class Channels:
    """Redis shares channels between its databases, so their names hold the database's number."""

    def __init__(self, client: Redis) -> None:
        number = int(client.connection_pool.connection_kwargs.get("db") or 0)
        prefix = f"transcode:{number}:" if number else "transcode:"
        self.changes = f"{prefix}changes"
        self.demands = f"{prefix}demands"
        self.indexed = f"{prefix}indexed"
        self.stops = f"{prefix}stops"


class CircuitBreaker:
    """After a failure, calls fail at once for a moment: a hung Redis must slow no request."""

    def __init__(self) -> None:
        self._failed_at: float | None = None

    @property
    def has_failed(self) -> bool:
        return self._failed_at is not None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if self._failed_at is not None and time.monotonic() - self._failed_at < _OPEN_SECONDS:
            raise BrokerUnavailable("Redis is unavailable.")
        try:
            yield
        except (RedisError, OSError) as error:
            if self._failed_at is None:
                logger.warning("Redis is unavailable; working from Postgres alone: {}", error)
            self._failed_at = time.monotonic()
            raise BrokerUnavailable(f"Redis is unavailable: {error}") from error
        if self._failed_at is not None:
            logger.info("Redis is back")
            self._failed_at = None

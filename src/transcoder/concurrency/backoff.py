"""Retrying with back-off, and keeping a background loop alive."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, TypeVarTuple

import anyio
from loguru import logger

from transcoder.domain.errors import StorageFull, Unavailable

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_FIRST_PAUSE = 0.1
_MAX_PAUSE = 2.0


async def retry_outages(call: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
    """Repeat a call for as long as the service behind it is down."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return await call(*arguments)
        except StorageFull:
            raise  # Waiting would keep this task's files, which use the missing space.
        except Unavailable as error:
            if pause == _FIRST_PAUSE:
                logger.warning("Waiting for a service to come back: {}", error)
        await anyio.sleep(pause)
        pause = min(2 * pause, _MAX_PAUSE)


@contextmanager
def log_errors(failure: str) -> Iterator[None]:
    """Logs any error of one pass of a background loop, and ignores an outage."""
    try:
        yield
    except Unavailable:
        pass
    except Exception:
        logger.exception(failure)

"""Carries on through a rate limit, a lost connection or a restart of the service."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from transcoder.client import ApiError, AsyncClient, ClientError
from transcoder.client.errors import is_temporary

T = TypeVar("T")

_TRIES_WHILE_UP = 5


class RunStopped(Exception):
    """What went wrong would go wrong for every file."""


class Outages:
    def __init__(self, client: AsyncClient, seconds: float, say: Callable[[str], None]) -> None:
        """`seconds` is the longest outage that is waited out."""
        self._client, self._seconds, self._say = client, seconds, say
        self._checking = anyio.Lock()  # One file asks, and the others wait for it.
        self._outages = 0

    async def outlasting(self, work: Callable[[], Awaitable[T]]) -> T:
        """`work` is run again, so it must go on from where it stopped."""
        tries = 0
        while True:
            outages = self._outages
            try:
                return await work()
            except ClientError as error:
                if not is_temporary(error):
                    raise
                if isinstance(error, ApiError) and error.status == 429:
                    await anyio.sleep(error.retry_after or 1)
                    continue
                await self._wait_until_up(error)
                if outages == self._outages:  # The fault may lie with this file alone.
                    if (tries := tries + 1) == _TRIES_WHILE_UP:
                        raise
                    await anyio.sleep(tries)

    async def _wait_until_up(self, error: ClientError) -> None:
        async with self._checking:
            if await self._is_up():
                return
            self._say(f"Waiting for the service. {error}")
            with anyio.move_on_after(self._seconds) as waiting:
                while not await self._is_up():  # noqa: ASYNC110
                    await anyio.sleep(1)
            if waiting.cancelled_caught:
                raise RunStopped(str(error))
            self._outages += 1
            self._say("The service is back.")

    async def _is_up(self) -> bool:
        with suppress(ClientError):  # A proxy may keep `/healthz` to itself.
            return await self._client.is_healthy()
        return True

"""The two transports. Nothing else differs between the clients."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx

from transcoder.client.blocking import iterate
from transcoder.client.transport import T, Transport, Ts


class BlockingTransport(Transport):
    """None of its coroutines suspends: see `blocking.py`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._http = httpx.Client(**self._options)

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        if "content" in request:
            request["content"] = iterate(request["content"])
        with self._http.stream(method, path, **request) as response:
            yield response

    async def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def offload(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        return work(*arguments)

    async def notify(self, callback: Callable[[T], object], value: T) -> None:
        callback(value)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        self._http.close()


class AsyncioTransport(Transport):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._http: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def _opened(self) -> httpx.AsyncClient:
        async with self._opening:
            if self._http is None:  # Making it reads the certificates from disk.
                self._http = await self.offload(lambda: httpx.AsyncClient(**self._options))
            return self._http

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        async with (await self._opened()).stream(method, path, **request) as response:
            yield response

    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def offload(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        thread = asyncio.get_running_loop().run_in_executor(None, work, *arguments)
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and its file must not be closed under it. The scope
            # keeps anyio, which cancels again at every await, from making this a busy loop.
            with anyio.CancelScope(shield=True):
                while not thread.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([thread])
            raise

    async def notify(self, callback: Callable[[T], object], value: T) -> None:
        if asyncio.iscoroutine(returned := callback(value)):
            await returned

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if self._http is not None:
            await self._http.aclose()

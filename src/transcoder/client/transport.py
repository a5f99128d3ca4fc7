"""Requests, the envelope and retries, over the few operations in which the two clients differ."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing, asynccontextmanager
from typing import Any, TypeVar, TypeVarTuple

import httpx
import msgspec

from transcoder.client.arguments import given
from transcoder.client.errors import ApiError, ClientError, Unreachable, is_temporary
from transcoder.domain.urls import masked

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class _Envelope(msgspec.Struct):
    data: Any
    code: str = ""


class Transport(ABC):
    def __init__(
        self, url: str | None, api_key: str | None, patience: float, timeout: float
    ) -> None:
        url = url or os.environ.get("TRANSCODER_URL") or "http://127.0.0.1:8000"
        api_key = api_key or os.environ.get("TRANSCODER_API_KEY")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise ClientError("The API key has characters that no key has: copy it again.")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            base_url = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise ClientError(f"{masked(url)} is not a URL: {error}.") from None
        self.patience = patience
        # For replies that wait for a whole file to reach the disk, or for many jobs to change.
        self.long_timeout = httpx.Timeout(5 * timeout, connect=min(10, timeout))
        self._options: dict[str, Any] = {
            "base_url": base_url,
            "headers": {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            "timeout": httpx.Timeout(timeout, connect=min(10, timeout)),
            # Each `wait` holds a connection, and must not keep other calls from getting one.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
        }

    @abstractmethod
    def _exchange(
        self, method: str, path: str, **request: Any
    ) -> AbstractAsyncContextManager[httpx.Response]:
        """`content`, if there is any, is an asynchronous generator."""

    @abstractmethod
    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def offload(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Do work that blocks, such as any on files. It has ended by the time this returns or
        raises, even if the caller is cancelled."""

    @abstractmethod
    async def notify(self, callback: Callable[[T], object], value: T) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def call(self, type: type[T], method: str, path: str, **request: Any) -> T:
        body = (await self.fetch(method, path, **request))[1]
        return self.decode(type, body)

    async def fetch(self, method: str, path: str, **request: Any) -> tuple[httpx.Headers, bytes]:
        async with self.stream(method, path, **request) as response:
            return response.headers, await self._read(response)

    async def pages(self, type: Any, path: str, **filters: str | None) -> AsyncGenerator[Any]:
        cursor = None
        while True:
            page = await self.call(type, "GET", path, params=given(cursor=cursor, **filters))
            for item in page.items:
                yield item
            if (cursor := page.next_cursor) is None:
                return

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: AsyncGenerator[bytes],
    ) -> bytes:
        async with aclosing(body):
            request = {"headers": headers, "content": body, "timeout": self.long_timeout}
            return (await self.fetch(method, path, **request))[1]

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, *, also_accept: int | None = None, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with self._exchange(method, path, **request) as response:
                if not response.is_success and response.status_code != also_accept:
                    raise await self._refusal(response)
                yield response
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unreachable(
                f"No answer from {masked(self.url)} ({cause}): start `transcoder serve`, or set"
                " TRANSCODER_URL to where it runs."
            ) from error

    def decode(self, type: type[T], body: bytes, *, has_envelope: bool = True) -> T:
        try:
            if has_envelope:
                return msgspec.convert(msgspec.json.decode(body, type=_Envelope).data, type)
            return msgspec.json.decode(body, type=type)
        except msgspec.DecodeError as error:
            raise ClientError(f"{masked(self.url)} is not a Transcoder: {error}.") from None

    @asynccontextmanager
    async def open_files(self) -> AsyncIterator[ExitStack]:
        """Offloaded work enters files into this stack itself, so that a cancel cannot come
        between opening one and knowing of it."""
        stack = ExitStack()
        try:
            yield stack
        finally:
            await self.offload(stack.close)

    async def _read(self, response: httpx.Response) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(response)])

    async def _refusal(self, response: httpx.Response) -> ApiError:
        try:
            envelope = msgspec.json.decode(await self._read(response), type=_Envelope)
        except msgspec.DecodeError:
            answer = f"{response.status_code} {response.reason_phrase}"
            envelope = _Envelope(f"{masked(self.url)} answered {answer}.", "http_error")
        wait = response.headers.get("Retry-After", "")
        seconds = float(wait) if wait.isdecimal() else 0
        return ApiError(response.status_code, envelope.code, str(envelope.data), seconds)


class Calls:
    """The base of each group of the clients' methods."""

    _transport: Transport


class Retrier:
    """Retries with back-off through a restart or a rate limit. Other errors are raised."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._failing_since: float | None = None

    def reset(self) -> None:
        self._failing_since = None

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        try:
            yield
        except ClientError as error:
            self._failing_since = self._failing_since or time.monotonic()
            waited = time.monotonic() - self._failing_since
            if not is_temporary(error) or waited >= self._transport.patience:
                raise
            asked = error.retry_after if isinstance(error, ApiError) else 0
            await self._transport.sleep(max(asked, min(2, 0.1 + waited / 2)))

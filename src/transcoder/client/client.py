"""`Client` and `AsyncClient`: the same calls on two transports."""

from typing import ClassVar, Self

from transcoder.client.blocking import Blocking, call
from transcoder.client.calls.accounts import AccountCalls
from transcoder.client.calls.events import EventCalls
from transcoder.client.calls.jobs import JobCalls
from transcoder.client.calls.links import LinkCalls
from transcoder.client.calls.results import ResultCalls
from transcoder.client.calls.service import ServiceCalls
from transcoder.client.calls.storage import StorageCalls
from transcoder.client.calls.uploads import UploadCalls
from transcoder.client.transport import Transport
from transcoder.client.transports import AsyncioTransport, BlockingTransport


class _AllCalls(
    JobCalls,
    EventCalls,
    ResultCalls,
    UploadCalls,
    LinkCalls,
    AccountCalls,
    ServiceCalls,
    StorageCalls,
):
    _transport_type: ClassVar[type[Transport]]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        patience: float = 120,
        timeout: float = 60,
    ) -> None:
        """`url` and `api_key` default to TRANSCODER_URL and TRANSCODER_API_KEY.

        A request fails after `timeout` seconds of silence, or five times that if it moves a file.
        Waits, downloads and resumable uploads that have begun retry for `patience` seconds of
        outage.
        """
        self._transport = self._transport_type(url, api_key, patience, timeout)

    @property
    def url(self) -> str:
        """The service's address."""
        return self._transport.url

    @call
    async def close(self) -> None:
        """Close the connections."""
        await self._transport.close()


class Client(_AllCalls, Blocking):
    """The synchronous client. Threads may share one."""

    _transport_type = BlockingTransport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_AllCalls):
    """The client for asyncio. The tasks of one event loop may share one."""

    _transport_type = AsyncioTransport

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """`close`, under the name that `contextlib.aclosing` calls."""
        await self.close()

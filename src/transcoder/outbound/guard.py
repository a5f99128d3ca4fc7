"""HTTP that reaches only allowed addresses.

A name is resolved once, every answer is checked, and the connection goes to one of those answers.
That defeats DNS rebinding.
"""

import socket
import ssl
from functools import cache
from importlib.metadata import version

import anyio
import httpx
from anyio.to_thread import run_sync

from transcoder.concurrency.tls import tls_context
from transcoder.domain.addresses import AddressPolicy

# httpx lets a TLS error through as it is, once the handshake is over.
CALL_ERRORS = (httpx.HTTPError, ssl.SSLError)


class PrivateAddress(Exception):
    pass


async def guarded_client(
    address_policy: AddressPolicy, timeouts: httpx.Timeout
) -> httpx.AsyncClient:
    """It follows no redirects by itself and uses no proxy."""
    return httpx.AsyncClient(
        transport=_Guarded(address_policy, await run_sync(tls_context)),
        timeout=timeouts,
        trust_env=False,
        headers={"User-Agent": _user_agent(), "Accept-Encoding": "identity"},
    )


def cause_of(error: Exception) -> str:
    """A fixed message, since httpx's may quote a URL or what a server sent."""
    match error:
        case httpx.TimeoutException():
            return "it timed out"
        case httpx.ConnectError() if "CERTIFICATE" in str(error):
            return "its TLS certificate is not trusted"
        case _Unresolved():
            return "its name cannot be resolved"
        case httpx.ConnectError():
            return "no connection could be made"
        case _:
            return "the connection broke"


class _Unresolved(httpx.ConnectError):
    pass


class _Guarded(httpx.AsyncBaseTransport):
    def __init__(self, address_policy: AddressPolicy, tls: ssl.SSLContext) -> None:
        self._address_policy = address_policy
        # No reuse: connections are pooled by address, and their certificates were checked by name.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self._inner = httpx.AsyncHTTPTransport(verify=tls, limits=limits, trust_env=False)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        name = request.url.raw_host.decode()
        *others, last = await self._resolve(name)
        for address in others:
            try:
                return await self._send(request, name, address)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._send(request, name, last)

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def _resolve(self, name: str) -> list[str]:
        try:
            answers = await anyio.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise _Unresolved(name) from error
        addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
        if not all(map(self._address_policy.allows_address, addresses)):
            raise PrivateAddress
        return addresses

    async def _send(self, request: httpx.Request, name: str, address: str) -> httpx.Response:
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": name},
        )
        return await self._inner.handle_async_request(pinned)


@cache
def _user_agent() -> str:
    return f"Transcoder/{version('transcoder')}"

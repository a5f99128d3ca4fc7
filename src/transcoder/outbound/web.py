"""One download over HTTP: its redirects, and resuming it when it is cut."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import anyio
import httpx

from transcoder.domain.addresses import NAMES_A_PRIVATE_ADDRESS, AddressPolicy
from transcoder.domain.errors import AttemptFailed, CodedError, JobFailed
from transcoder.outbound.guard import CALL_ERRORS, PrivateAddress, cause_of, guarded_client
from transcoder.outbound.settings import OutboundSettings

_UNREACHABLE = "input_unreachable"
_MAX_STALLED_RESUMES = 2
_RETRYABLE_STATUSES = (408, 425, 429)
_ENCODINGS = re.compile("gzip|deflate|br|zstd")


class Download:
    def __init__(
        self,
        address_policy: AddressPolicy,
        settings: OutboundSettings,
        url: str,
        on_size: Callable[[int], None],
    ) -> None:
        self._address_policy = address_policy
        self._settings = settings
        self._url = url
        self._on_size = on_size
        self._received = 0
        self._validator: str | None = None  # Without one, a resume could mix two versions.

    async def chunks(self) -> AsyncGenerator[bytes]:
        timeout = httpx.Timeout(self._settings.download_idle_seconds, connect=10)
        stalls = 0
        async with await guarded_client(self._address_policy, timeout) as client:
            while True:
                before = self._received
                try:
                    async with aclosing(await self._open(client)) as response:
                        self._accept(response)
                        async for chunk in response.aiter_bytes():
                            self._received += len(chunk)
                            yield chunk
                        if self._is_whole(response):
                            return
                    cause = "the server sent only a part"
                except CALL_ERRORS as error:
                    cause = cause_of(error)
                stalls = 0 if self._received > before else stalls + 1
                if self._validator is None or stalls > _MAX_STALLED_RESUMES:
                    raise AttemptFailed(_UNREACHABLE, f"The input was not downloaded: {cause}.")
                await anyio.sleep(stalls)

    async def _open(self, client: httpx.AsyncClient) -> httpx.Response:
        headers = {}
        if self._received and self._validator:
            headers = {"Range": f"bytes={self._received}-", "If-Range": self._validator}
        try:
            request = client.build_request("GET", self._url, headers=headers)
            for _ in range(self._settings.max_redirects + 1):
                if request.url.scheme not in ("http", "https"):
                    raise JobFailed("url_not_allowed", "The input's URL leads away from HTTP.")
                response = await client.send(request, stream=True)
                if response.next_request is None:
                    return response
                await response.aclose()
                request = response.next_request  # httpx keeps credentials from another origin.
        except PrivateAddress:
            raise JobFailed(
                "url_not_allowed", f"The input's URL {NAMES_A_PRIVATE_ADDRESS}"
            ) from None
        except (httpx.InvalidURL, UnicodeError):
            raise JobFailed(_UNREACHABLE, "The input's URL is malformed.") from None
        limit = self._settings.max_redirects
        raise JobFailed(_UNREACHABLE, f"The input's URL redirects more than {limit} times.")

    def _accept(self, response: httpx.Response) -> None:
        headers, status = response.headers, response.status_code
        if self._received:
            is_next = headers.get("Content-Range", "").startswith(f"bytes {self._received}-")
            if status != 206 or not is_next:
                raise AttemptFailed(_UNREACHABLE, "The download was cut, and cannot be resumed.")
            return
        if status != 200:
            fault: type[CodedError] = (
                AttemptFailed if status >= 500 or status in _RETRYABLE_STATUSES else JobFailed
            )
            raise fault(_UNREACHABLE, f"The input's URL answered with status {status}.")
        # Each read is decompressed whole, and nested or stronger codings could yield gigabytes.
        encodings = _ENCODINGS.findall(headers.get("Content-Encoding", "").lower())
        if encodings not in ([], ["gzip"], ["deflate"]):
            raise JobFailed(_UNREACHABLE, "The input's Content-Encoding is not plain gzip.")
        if headers.get("Content-Length", "").isdecimal():
            self._on_size(int(headers["Content-Length"]))
        if headers.get("Content-Encoding", "identity") == "identity":
            etag = headers.get("ETag")
            is_strong = etag and not etag.startswith("W/")
            validator = etag if is_strong else headers.get("Last-Modified")
            self._validator = validator if validator and validator.isascii() else None

    def _is_whole(self, response: httpx.Response) -> bool:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        return response.status_code != 206 or not total.isdecimal() or self._received >= int(total)

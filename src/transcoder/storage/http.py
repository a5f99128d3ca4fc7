"""Storage through the API, for a worker that shares no disk with it."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx
import msgspec

from transcoder.concurrency.tls import tls_context
from transcoder.documents import Listing, Space
from transcoder.domain.errors import (
    FileMissing,
    SetupError,
    StorageFull,
    StorageUnavailable,
    Superseded,
)
from transcoder.domain.work import StoredFile
from transcoder.storage.base import CHUNK, checked_key, checked_prefix, file_chunks

T = TypeVar("T")

_KEYS_PER_REQUEST = 1000


class _Envelope(msgspec.Struct):
    data: Any = None
    code: str = ""


class _CallersError(Exception):
    """Carries an error of the caller's chunks past ours: it may be an httpx error too."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class HttpStorage:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Accept-Encoding": "identity"}
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise SetupError(
                    "TRANSCODER_API_KEY has characters that no key has: copy it again."
                )
            headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._address = _address(url)
        try:
            self._client = httpx.AsyncClient(
                base_url=f"{self._address}/api",
                headers=headers,
                verify=tls_context(),
                # A reply to a write waits for the API's fsync of the whole file.
                timeout=httpx.Timeout(120, connect=5),
                # The API or a proxy closes a connection that stays idle: never race it.
                limits=httpx.Limits(max_connections=None, keepalive_expiry=3),
            )
        except (OSError, ValueError, ImportError) as error:  # The last is for a SOCKS proxy.
            raise SetupError(
                "The API cannot be reached with these variables: SSL_CERT_FILE must be a PEM file,"
                " and HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be http(s):// addresses."
            ) from error

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        return await self._upload(key, chunks, {})

    async def put(self, key: str, path: Path) -> int:
        size = (await anyio.Path(path).stat()).st_size
        async with aclosing(file_chunks(path)) as chunks:
            return await self._upload(key, chunks, {"Content-Length": str(size)})

    async def read(self, key: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes]:
        if end is not None and end <= start:
            await self.size(key)
            return
        ranged = start > 0 or end is not None
        headers = {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if ranged else {}
        async with self._exchange("GET", _file(key), headers=headers) as response:
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            await self._check(response, key)
            whole = response.status_code != httpx.codes.PARTIAL_CONTENT
            if ranged and whole and response.headers.get("Content-Length") != "0":
                raise StorageUnavailable(f"{self._address} ignores Range: check its proxy.")
            async for chunk in response.aiter_bytes(CHUNK):
                yield chunk

    async def size(self, key: str) -> int:
        # A refused HEAD has no body to say why, and only the API's error code means missing.
        for method in ("HEAD", "GET"):
            async with self._exchange(method, _file(key)) as response:
                if method == "GET":
                    await self._check(response, key)
                if response.is_success and "Content-Length" in response.headers:
                    return int(response.headers["Content-Length"])
        raise self._not_the_api()

    async def local_path(self, key: str) -> Path | None:
        return None

    async def signed_url(self, key: str, seconds: int) -> str | None:
        return None

    async def list(self, prefix: str, after: str = "") -> AsyncGenerator[StoredFile]:
        params = {"prefix": prefix and checked_prefix(prefix)}
        while True:
            query = params | ({"after": after} if after else {})
            page = await self._call(Listing, "GET", "storage/files", params=query)
            for file in page.items:
                yield file
            if page.next is None:
                return
            after = page.next

    async def delete(self, keys: Sequence[str]) -> None:
        keys = [checked_key(key) for key in keys]
        for first in range(0, len(keys), _KEYS_PER_REQUEST):
            batch = keys[first : first + _KEYS_PER_REQUEST]
            await self._call(object, "POST", "storage/delete", json={"keys": batch})

    async def delete_prefix(self, prefix: str) -> None:
        await self._call(object, "POST", "storage/delete", json={"prefix": checked_prefix(prefix)})

    async def delete_temp_files(self, prefix: str) -> None:
        """Left to `serve`, which made them."""

    async def free_bytes(self) -> int | None:
        return (await self._call(Space, "GET", "storage")).free_bytes

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _upload(
        self, key: str, chunks: AsyncIterable[bytes], headers: Mapping[str, str]
    ) -> int:
        async def body() -> AsyncGenerator[bytes]:
            try:
                async for chunk in chunks:
                    yield chunk
            except Exception as error:
                raise _CallersError(error) from None

        try:
            async with aclosing(body()) as content:
                stored = await self._call(
                    StoredFile, "PUT", _file(key), key, content=content, headers=headers
                )
        except _CallersError as carried:
            error = carried.error
        else:
            return stored.bytes
        raise error

    async def _call(
        self, shape: type[T], method: str, path: str, key: str = "", **request: Any
    ) -> T:
        async with self._exchange(method, path, **request) as response:
            await self._check(response, key)
            try:
                envelope = msgspec.json.decode(await response.aread(), type=_Envelope)
                return msgspec.convert(envelope.data, shape)
            except msgspec.DecodeError as error:
                raise self._not_the_api() from error

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with self._client.stream(method, path, **request) as response:
                yield response
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise StorageUnavailable(f"The API at {self._address} is away ({cause}).") from error

    async def _check(self, response: httpx.Response, key: str) -> None:
        if response.is_success:
            return
        try:
            refusal = msgspec.json.decode(await response.aread(), type=_Envelope)
        except msgspec.DecodeError:
            refusal = _Envelope()
        status = response.status_code
        reason = str(refusal.data or response.reason_phrase).rstrip(".")
        match status, refusal.code:
            case 404, "file_not_found":
                raise FileMissing(key)
            case 409, "attempt_superseded":
                raise Superseded(key)
            case 507, _:
                raise StorageFull(f"The storage behind {self._address} is full.")
            case 413, _:  # No wait would end this.
                raise StorageFull(
                    f"{self._address} refused a file as too large: "
                    "lift its proxy's limit on the size of a request."
                )
            case 401 | 403, _:
                raise StorageUnavailable(
                    f"The API at {self._address} refused this worker ({reason}): "
                    "set TRANSCODER_API_KEY to a key that may use its storage."
                )
            case _:
                raise StorageUnavailable(f"{self._address} answered {status} ({reason}).")

    def _not_the_api(self) -> StorageUnavailable:
        return StorageUnavailable(
            f"{self._address} does not answer as Transcoder's API: check TRANSCODER_STORAGE_URL."
        )


def _address(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if not parsed.host or parsed.userinfo or parsed.query or parsed.fragment:
        raise SetupError(
            "TRANSCODER_STORAGE_URL must be the API's plain address, as in http://host:8000: "
            "correct it, and put the key in TRANSCODER_API_KEY."
        )
    return str(parsed).rstrip("/")


def _file(key: str) -> str:
    return f"storage/files/{checked_key(key)}"

"""Serves a link's segments ahead of Litestar, whose routing costs more than a segment does.

The link is checked for every segment. The bytes are then sent from here, or left to nginx or S3.
"""

import re
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import msgspec
from cachetools import LRUCache, TTLCache
from litestar import Request

from transcoder.api.http.errors import error_reply
from transcoder.api.http.middleware import App, adding_headers
from transcoder.api.http.ranges import SECURITY_HEADERS, digest
from transcoder.api.operations.storage import storage_token
from transcoder.api.playback.files import file_within
from transcoder.api.playback.tokens import FILES, grant_of
from transcoder.api.settings import ApiSettings
from transcoder.api.state import Api
from transcoder.concurrency.single_flight import Locks
from transcoder.domain.errors import SetupError, StorageUnavailable
from transcoder.domain.storage_keys import STORE_ID_KEY
from transcoder.domain.work import StoredFile
from transcoder.storage.base import Storage

_SEGMENT = re.compile(r"/api/links/([^/]+)/((?:[\w-][\w.-]*/)*[\w-][\w.-]*\.m4s)", re.ASCII)
_CONDITIONS = frozenset((b"range", b"if-none-match"))
_FILE_HEADERS = SECURITY_HEADERS | {"Accept-Ranges": "bytes"}
_NGINX_LOCATION = "/_segments/"
_URL_SECONDS = 60  # The life of the address that nginx or the viewer is sent to.
_MAX_URLS = 10_000
_SMALL_BYTES = 256_000
_KEPT_BYTES = 32_000_000
_ENTRY_BYTES = 400


def with_segments(api: Api, app: App) -> App:
    lookups, storage = api.lookups.links, api.services.storage
    signed_urls: TTLCache[str, str] = TTLCache(_MAX_URLS, ttl=_URL_SECONDS / 2)
    small = _SmallSegments(storage)

    async def signed_url(key: str) -> str:
        if (url := signed_urls.get(key)) is None:
            url = signed_urls[key] = await storage.signed_url(key, _URL_SECONDS) or ""
        return url

    async def serve(scope: Any, receive: Any, send: Any, token: str, path: str) -> bool:
        """False for a request that only the ordinary route can answer."""
        request = dict(scope["headers"])
        # Only if nginx asks for it: a caller that reaches `serve` directly needs the bytes.
        is_for_nginx = (
            api.settings.segment_delivery == "nginx"
            and request.get(b"x-sendfile-type", b"").lower() == b"x-accel-redirect"
        )
        if not (is_for_nginx or api.bucket_origin or _CONDITIONS.isdisjoint(request)):
            return False
        grant = await grant_of(api, FILES, token, fresh=False)
        file = await file_within(api, Request(scope, receive), grant.job, grant.limits, path)
        stored = file.content
        assert isinstance(stored, StoredFile)
        headers = {"Content-Type": file.content_type, "Cache-Control": grant.cache_control(path)}
        if is_for_nginx:
            target = f"{stored.key}?token={storage_token(api, stored.key, _URL_SECONDS)}"
            await _send_whole(send, 200, headers | {"X-Accel-Redirect": _NGINX_LOCATION + target})
        elif api.bucket_origin:
            await _send_whole(send, 307, {"Location": await signed_url(stored.key)})
        else:
            headers |= _FILE_HEADERS | {"ETag": f'"{digest(stored.key)}"'}
            if stored.bytes <= _SMALL_BYTES:
                await _send_whole(send, 200, headers, await small.get(stored))
            else:
                await _send_stored(send, storage, stored, headers)
        api.delivered.add(grant.job.owner_id, stored.bytes)
        return True

    def expiring(status: int) -> dict[str, str]:
        if status < 300:
            lookups.expire()
        return {}

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        if scope["method"] == "GET" and (match := _SEGMENT.fullmatch(scope["path"])):
            try:
                if await serve(scope, receive, send, match[1], match[2]):
                    return
            except _BrokenReply:
                raise
            except Exception as error:
                reply = error_reply(Request(scope), error)
                headers = {**reply.headers, "Content-Type": "application/json"}
                body = msgspec.json.encode(reply.content)
                await _send_whole(send, reply.status_code or 500, headers, body)
                return
        elif scope["method"] == "DELETE":  # Of a link, a job or an output: this process knows now.
            send = adding_headers(send, expiring)
        await app(scope, receive, send)

    return wrapped


async def bucket_origin(storage: Storage, settings: ApiSettings) -> str | None:
    """Where segments are redirected to, if they are."""
    if settings.segment_delivery != "redirect":
        return None
    if (url := await storage.signed_url(STORE_ID_KEY, _URL_SECONDS)) is None:
        raise SetupError(
            "TRANSCODER_SEGMENT_DELIVERY=redirect needs S3 storage: for a directory, use `nginx`."
        )
    return f"{urlsplit(url).scheme}://{urlsplit(url).netloc}"


class _SmallSegments:
    """Opening a small segment, such as one of audio, costs more than sending it."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._kept = LRUCache[str, bytes](_KEPT_BYTES, lambda content: len(content) + _ENTRY_BYTES)
        self._reading = Locks[str]()

    async def get(self, file: StoredFile) -> bytes:
        if (content := self._kept.get(file.key)) is None:
            async with self._reading.of(file.key):
                content = self._kept[file.key] = self._kept.get(file.key) or await self._read(file)
        return content

    async def _read(self, file: StoredFile) -> bytes:
        async with aclosing(self._storage.read(file.key, 0, file.bytes)) as chunks:
            content = b"".join([chunk async for chunk in chunks])
        if len(content) != file.bytes:
            raise StorageUnavailable(f"The stored file {file.key} is cut short.")
        return content


class _BrokenReply(Exception):
    """Storage failed after the status was sent. The server logs it and closes the connection."""


async def _send_stored(
    send: Any, storage: Storage, file: StoredFile, headers: dict[str, str]
) -> None:
    async with aclosing(storage.read(file.key, 0, file.bytes)) as chunks:
        chunk = await anext(chunks, b"")  # Read first, while an error can still become a status.
        await _start(send, 200, headers, file.bytes)
        try:
            left = file.bytes
            while (left := left - len(chunk)) > 0 and chunk:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(chunks, b"")
            await send({"type": "http.response.body", "body": chunk})
        except Exception as error:
            raise _BrokenReply from error


async def _send_whole(send: Any, status: int, headers: dict[str, str], body: bytes = b"") -> None:
    await _start(send, status, headers, len(body))
    await send({"type": "http.response.body", "body": body})


async def _start(send: Any, status: int, headers: dict[str, str], length: int) -> None:
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    encoded.append((b"content-length", b"%d" % length))
    await send({"type": "http.response.start", "status": status, "headers": encoded, "cork": True})

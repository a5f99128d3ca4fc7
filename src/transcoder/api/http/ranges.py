"""Sending a file, with the ranges and validators that Litestar's `File` lacks (RFC 9110)."""

import hashlib
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from litestar.response import Stream

from transcoder.api.http.errors import RefusedWith
from transcoder.api.state import Request, services_of
from transcoder.domain.byte_ranges import requested_range
from transcoder.domain.work import StoredFile
from transcoder.storage.base import Storage

_TEXT_CHUNK = 64 << 10

# A result may be HTML made from a user's text: it runs nothing, and loads only its own images.
_POLICY = "default-src 'none'; img-src 'self' data:; media-src 'self'; style-src 'unsafe-inline'"
SECURITY_HEADERS = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": _POLICY}


@dataclass(frozen=True)
class Body:
    size: int
    digest: str  # Differs whenever the bytes do.
    read: Callable[[int, int], AsyncGenerator[bytes]]
    first_key: str | None = None  # In an archive, of the first stored file.


async def serve(
    request: Request, content: StoredFile | str, content_type: str, headers: Mapping[str, str]
) -> Stream:
    return await serve_body(request, await body_of(request, content), content_type, headers)


async def body_of(request: Request, content: StoredFile | str) -> Body:
    storage = services_of(request).storage
    if request.method == "HEAD" and isinstance(content, StoredFile):
        await storage.size(content.key)  # So that it fails where a GET would.
    return Body(size_of(content), digest(identity_of(content)), partial(read, storage, content))


async def serve_body(
    request: Request, body: Body, content_type: str, headers: Mapping[str, str]
) -> Stream:
    size = body.size
    etag = f'"{body.digest}"'
    headers = {**SECURITY_HEADERS, **headers, "ETag": etag, "Accept-Ranges": "bytes"}
    if is_unmodified(request, body.digest):
        return Stream(_empty(), status_code=304, media_type=content_type, headers=headers)

    status, start, end = 200, 0, size
    wanted = requested_range(request.headers.get("range", ""), size)
    if wanted is not None and request.headers.get("if-range", etag) == etag:
        if not wanted:
            extent = {"Content-Range": f"bytes */{size}"}
            raise RefusedWith("range_not_satisfiable", f"The file has {size} bytes.", extent)
        status, start, end = 206, wanted.start, wanted.stop
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    chunks = _empty() if request.method == "HEAD" else await _prefetched(body, start, end)
    return Stream(chunks, status_code=status, media_type=content_type, headers=headers)


def size_of(content: StoredFile | str) -> int:
    return len(content.encode()) if isinstance(content, str) else content.bytes


def identity_of(content: StoredFile | str) -> str:
    """A key is never overwritten, so it identifies the content."""
    return content if isinstance(content, str) else content.key


def digest(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


async def read(
    storage: Storage, content: StoredFile | str, start: int = 0, end: int | None = None
) -> AsyncGenerator[bytes]:
    if isinstance(content, str):
        offset = 0
        for at in range(0, len(content), _TEXT_CHUNK):
            chunk = content[at : at + _TEXT_CHUNK].encode()
            yield chunk[max(0, start - offset) : None if end is None else max(0, end - offset)]
            offset += len(chunk)
        return
    async with aclosing(storage.read(content.key, start, end)) as chunks:
        async for chunk in chunks:
            yield chunk


async def _prefetched(body: Body, start: int, end: int) -> AsyncGenerator[bytes]:
    """Reads the first chunk now, while an error can still become a status."""

    async def whole() -> AsyncGenerator[bytes]:
        async with aclosing(body.read(start, end)) as chunks:
            chunk = await anext(chunks, b"")
            yield b""
            yield chunk
            async for chunk in chunks:
                yield chunk

    stream = whole()
    await anext(stream)
    return stream


def attachment(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


def is_unmodified(request: Request, body_digest: str) -> bool:
    header, etag = request.headers.get("if-none-match", ""), f'"{body_digest}"'
    return any(tag.strip().removeprefix("W/") in (etag, "*") for tag in header.split(","))


async def _empty() -> AsyncGenerator[bytes]:
    yield b""

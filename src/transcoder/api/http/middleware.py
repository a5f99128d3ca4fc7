"""What wraps every request: its id, its line in the log, CORS, caching, and tus's headers."""

import re
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from secrets import token_hex
from typing import Any

from loguru import logger

from transcoder.api.uploads import tus

App = Callable[[Any, Any, Any], Awaitable[None]]

_REQUEST_ID = re.compile(rb"[A-Za-z0-9._:-]{1,100}")
_JOB_ID = re.compile(r"/api/jobs/([0-9a-f-]{36})")
# A token in the path is the whole credential: any page may use it, and no log may show it.
_SIGNED = re.compile(r"/+api/+(links|upload-urls)/+[^/]+")

_EXPOSED = (
    "Accept-Ranges, Content-Disposition, Content-Length, Content-Range, ETag, Location, "
    "Idempotent-Replayed, Retry-After, X-Request-Id, "
    "Tus-Checksum-Algorithm, Tus-Extension, Tus-Max-Size, "
    "Tus-Resumable, Tus-Version, Upload-Expires, Upload-Length, Upload-Metadata, Upload-Offset"
)


def logged(app: App) -> App:
    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = given.decode() if _REQUEST_ID.fullmatch(given) else token_hex(8)
        method, path = tus.effective_method(scope), scope["path"]
        job = _JOB_ID.match(path)
        started = time.monotonic()

        def on_reply(status: int) -> Mapping[str, str]:
            is_routine = status < 400 and (method in ("GET", "HEAD") or "/storage" in path)
            logger.log(
                "DEBUG" if is_routine else "INFO",
                "{} {!r} {} in {:.0f} ms",
                *(method, _SIGNED.sub(lambda found: f"/api/{found[1]}/***", path)[:300], status),
                1000 * (time.monotonic() - started),
            )
            return {"X-Request-Id": request_id}

        with logger.contextualize(request=request_id, job=job and job[1]):
            await app(scope, receive, adding_headers(send, on_reply))

    return wrapped


def with_cors(app: App, origins: Collection[str]) -> App:
    """Litestar's own has one policy for all routes, and signed ones need another."""

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        request = {name: value.decode("latin-1") for name, value in scope["headers"]}
        headers = {"Vary": "Origin"} if origins else {}
        if "*" in origins or _SIGNED.match(scope["path"]):
            allowed = "*"
        else:
            allowed = request.get(b"origin", "") if request.get(b"origin") in origins else ""
        if allowed:
            headers["Access-Control-Allow-Origin"] = allowed
            headers["Access-Control-Expose-Headers"] = _EXPOSED
        send = adding_headers(send, lambda status: headers)
        if scope["method"] != "OPTIONS" or b"access-control-request-method" not in request:
            await app(scope, receive, send)
            return
        if allowed:
            asked = request.get(b"access-control-request-headers", "")
            headers["Access-Control-Allow-Headers"] = asked
            headers["Access-Control-Allow-Methods"] = "GET, HEAD, POST, PATCH, DELETE"
            headers["Access-Control-Max-Age"] = "86400"
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    return wrapped


def with_no_store(app: App) -> App:
    """Without Cache-Control a browser or a CDN may keep a reply, and reuse it for anyone."""

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        async def sending(message: Any) -> None:
            if message["type"] == "http.response.start":
                headers = message.get("headers", ())
                if not any(name == b"cache-control" for name, _ in headers):
                    message["headers"] = [*headers, (b"cache-control", b"no-store")]
            await send(message)

        await app(scope, receive, sending)

    return wrapped


def with_tus(app: App) -> App:
    """tus wants its version in every reply, errors too, and lets a header override the method."""

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        if tus.is_tus_request(scope):
            # A copy, since uvicorn frames the reply by the method that was sent.
            scope = scope | {"method": tus.effective_method(scope)}
            send = adding_headers(send, lambda status: {"Tus-Resumable": tus.VERSION})
        await app(scope, receive, send)

    return wrapped


def adding_headers(send: Any, headers_for: Callable[[int], Mapping[str, str]]) -> Any:
    async def wrapped(message: Any) -> None:
        if message["type"] == "http.response.start":
            added = headers_for(message["status"]).items()
            message["headers"] = [
                *message.get("headers", ()),
                *((name.lower().encode(), value.encode("latin-1")) for name, value in added),
            ]
        await send(message)

    return wrapped

"""uvicorn's HTTP protocol, with the limits that it lacks.

A connection is either serving a request or idle: before its headers end, and after its reply.
Idle ones have a deadline, and the oldest is closed when sockets run short. One that is serving
is dropped only if its client stops reading.
"""

import asyncio
import fcntl
import socket
import struct
import termios
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, cast
from uuid import uuid4

import msgspec
from loguru import logger
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from transcoder.api.http.envelope import Error
from transcoder.api.http.errors import MESSAGES, STATUS_BY_CODE
from transcoder.api.settings import ApiSettings
from transcoder.api.uploads.tus import effective_method
from transcoder.domain.sizes import size_text

_MAX_PIPELINED = 64
_MAX_UNSENT_BYTES = 128 << 10  # In the kernel, which would otherwise queue 4 MB for a slow reader.
_BUSY = ("too_many_connections", "The service has too many open connections. Try again shortly.")


@dataclass
class Admission:
    """What one server's connections share."""

    settings: ApiSettings
    max_requests: int
    requests: int = 0
    idle: dict["Connection", None] = field(default_factory=dict)  # The oldest first.

    @property
    def max_sockets(self) -> int:
        """The extra ones are for reading a request, in order to refuse it or find it exempt."""
        return self.max_requests + max(16, self.max_requests // 4)

    def admits(self, path: str) -> bool:
        if path == "/healthz" or path.startswith("/api/storage"):  # Workers' jobs depend on it.
            return True
        # Event streams are long-lived, so some connections are reserved for other requests.
        reserved = self.max_requests // 8 if path.endswith("/events") else 0
        return self.requests < self.max_requests - reserved


class _Corked:
    """Sends a reply's head with its first bytes. A small reply then costs one system call."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._head = cycle, cycle.transport, b""

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))
        else:
            self._head = data

    def close(self) -> None:
        self._transport.close()


class Connection(HttpToolsProtocol):
    def __init__(self, admission: Admission, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._admission = admission
        self._settings = admission.settings
        self._routes, self.app = self.app, self._serve
        self._header_bytes = 0  # Trailers and chunk extensions count too.
        self._is_in_headers = False
        self._is_refused = False
        self._running: RequestResponseCycle | None = None
        self._read_timer: asyncio.TimerHandle | None = None
        self._send_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport.get_extra_info("socket")
        with suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)
        transport.set_write_buffer_limits(0)  # Any unsent byte starts the send timer.
        self._start_read_timer()
        self._admission.idle[self] = None
        if len(self.connections) > self._admission.max_sockets:
            next(iter(self._admission.idle))._evict()

    def connection_lost(self, exc: Exception | None) -> None:
        self.cycle = self._running or self.cycle  # uvicorn would notify the last pipelined request.
        super().connection_lost(exc)
        self._admission.idle.pop(self, None)
        self._unset_keepalive_if_required()
        self._stop_read_timer()
        self._stop_send_timer()

    def data_received(self, data: bytes) -> None:
        if self._is_idle:
            self._start_read_timer()
        limit, rest = self._settings.max_header_bytes, memoryview(data)
        # The parser buffers a header until it ends, so it gets no more than the limit allows.
        while rest and not (self._is_refused or self.transport.is_closing()):
            allowed = limit - self._header_bytes
            part, rest = rest[:allowed], rest[allowed:]
            self._header_bytes += len(part)
            super().data_received(part)  # type: ignore[arg-type]
            if self._header_bytes >= limit:
                reason = f"The URL and headers may have {size_text(limit)}."
                self._refuse("headers_too_large", reason)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_headers = True
        if self._is_idle:
            self._start_read_timer()

    def on_headers_complete(self) -> None:
        self._header_bytes, self._is_in_headers = 0, False
        self._stop_read_timer()
        self._admission.idle.pop(self, None)
        if len(self.pipeline) < _MAX_PIPELINED:
            super().on_headers_complete()
        else:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if effective_method(self.cycle.scope) in ("GET", "HEAD"):  # No route reads their body.
            self._start_read_timer()
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._header_bytes = 0
        self._stop_read_timer()
        if self._is_idle:  # The body outlasted the reply, and cancelled uvicorn's timer.
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_sending(None, 0)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_send_timer()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_and_drain(message: Any) -> None:
            if message.get("cork") and self._running:  # Its body follows at once.
                self._running.transport = cast(Any, _Corked(self._running))
            await send(message)
            await self.flow.drain()  # Or the next chunk would be read, and held beside this one.

        admission = self._admission
        if not admission.admits(scope["path"]):
            status, headers, body = _error_reply(*_BUSY)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
            return
        scope["abort"] = self.transport.abort  # ASGI has no way to end a reply early.
        admission.requests += 1
        try:
            await self._routes(scope, receive, send_and_drain)
        except asyncio.CancelledError:  # At shutdown. uvicorn would log it as the route's error.
            self.transport.abort()
        finally:
            admission.requests -= 1
            if self._is_idle and not self.transport.is_closing():
                admission.idle[self] = None

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _refuse(self, code: str, reason: str) -> None:
        """Input is then discarded until the deadline: a close would reset a client in mid-send."""
        if not self._is_idle:
            self.transport.abort()
        elif not (self._is_refused or self.transport.is_closing()):
            self._is_refused = True
            status, headers, body = _error_reply(code, reason)
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode()]
            self.transport.write(b"\r\n".join([*lines, *map(b": ".join, headers), b"", body]))
            self.transport.write_eof()

    def _evict(self) -> None:
        del self._admission.idle[self]
        if self.cycle is None or self._is_in_headers:
            self._refuse(*_BUSY)
        self.transport.close()

    def _start_read_timer(self) -> None:
        if self._read_timer is None:
            seconds = self._settings.header_timeout_seconds
            self._read_timer = self.loop.call_later(seconds, self._read_timed_out)

    def _stop_read_timer(self) -> None:
        if self._read_timer is not None:
            self._read_timer.cancel()
            self._read_timer = None

    def _read_timed_out(self) -> None:
        if self._is_in_headers:
            seconds = self._settings.header_timeout_seconds
            self._refuse("request_timeout", f"The headers did not end within {seconds:g} seconds.")
        self.transport.close()

    def _check_sending(self, unsent_before: int | None, deadline: float) -> None:
        timeout, unsent = self._settings.send_timeout_seconds, self._unacknowledged_bytes()
        if unsent != unsent_before:
            deadline = self.loop.time() + timeout
        if self.loop.time() < deadline:
            wait = min(1, timeout / 4)
            self._send_timer = self.loop.call_later(wait, self._check_sending, unsent, deadline)
            return
        logger.info("Dropped a client that read nothing for {:g} seconds", timeout)
        with suppress(OSError):  # A reset, so that the kernel frees what it has queued too.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def _stop_send_timer(self) -> None:
        if self._send_timer is not None:
            self._send_timer.cancel()
            self._send_timer = None

    def _unacknowledged_bytes(self) -> int:
        """The kernel's queue shows a slow reader's progress long before our buffer does."""
        queued = 0
        with suppress(OSError, ValueError):  # Only Linux supports this.
            (queued,) = struct.unpack("i", fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))
        return queued + self.transport.get_write_buffer_size()


def _error_reply(code: str, reason: str) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
    status, request_id = STATUS_BY_CODE[code], uuid4().hex[:16]
    logger.bind(request=request_id).info("Refused a request with {}: {}", status, reason)
    body = msgspec.json.encode(Error(status, MESSAGES[status], reason, code))
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"connection", b"close"),
        (b"x-request-id", request_id.encode()),
        *([(b"retry-after", b"2")] if status == 503 else []),
    ]
    return status, headers, body

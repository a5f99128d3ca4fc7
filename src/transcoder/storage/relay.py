"""Serves stored files to a child process over HTTP on loopback, for as long as one task runs.

The child then needs no credentials, certificates, proxy or network of its own. Each relay has its
own port, which it opens when the first remote file is located, and serves only the located files.

FFmpeg takes a reply that ends early for the end of the file. So a read that fails is resumed, and
if storage stays away, the task is cancelled before the child can see the connection close.
"""

import asyncio
import re
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from io import BytesIO

import anyio

from transcoder.concurrency.backoff import retry_outages
from transcoder.domain.byte_ranges import requested_range
from transcoder.domain.errors import StorageUnavailable
from transcoder.domain.work import StoredFile
from transcoder.storage.base import Storage

OUTAGE_SECONDS = 30.0  # With no byte from storage. Half of the time after which FFmpeg is stalled.

_HOST = "127.0.0.1"
_REQUEST = re.compile(rb"(GET|HEAD) /(\w+) HTTP/1\.[01]\r\n(.*)", re.DOTALL)

# FFmpeg asks for the rest of the file, and hangs up when it seeks. So storage is read in blocks
# that double while the child keeps reading, and a connection holds one block at most.
_FIRST_BLOCK = 256 << 10
_MAX_BLOCK = 8 << 20
_SEND_BUFFER = 256 << 10  # Linux's own would take 4 MB that the child may never read.
# FFmpeg needs two for each input. A rogue child must not use up our sockets.
_MAX_CONNECTIONS = 256


class InputRelay:
    def __init__(self, storage: Storage, task: anyio.CancelScope) -> None:
        self._storage = storage
        self._task = task
        self._files: dict[bytes, StoredFile] = {}  # By token.
        self._server: asyncio.Server | None = None
        self._starting = asyncio.Lock()
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}
        self.failure: Exception | None = None

    async def locate(self, file: StoredFile) -> str:
        """An absolute path if the store is a directory, or else a URL that honours ranges."""
        if path := await self._storage.local_path(file.key):
            return str(path)
        async with self._starting:
            self._server = self._server or await asyncio.start_server(self._accept, _HOST, 0)
        self._files[(token := secrets.token_hex(16)).encode()] = file
        return f"http://{_HOST}:{self._server.sockets[0].getsockname()[1]}/{token}"

    async def aclose(self) -> None:
        self._files.clear()
        if self._server:
            self._server.close()
        for writer, task in self._connections.items():
            writer.transport.abort()
            task.cancel()
        if self._connections:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._connections.values())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def close(_: object) -> None:
            writer.transport.abort()
            del self._connections[writer]

        if len(self._connections) >= _MAX_CONNECTIONS:
            writer.transport.abort()
            return
        self._connections[writer] = asyncio.create_task(self._serve(reader, writer))
        self._connections[writer].add_done_callback(close)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request. It ends when the child hangs up, whether or not it has the whole reply."""
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, HTTPException):
            file, span = self._answer(await reader.readuntil(b"\r\n\r\n"), writer)
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER
            )
            async with anyio.create_task_group() as sending:
                if file:
                    sending.start_soon(self._send, file, span, writer)
                with suppress(OSError):
                    await reader.read(1)
                sending.cancel_scope.cancel()

    def _answer(
        self, request: bytes, writer: asyncio.StreamWriter
    ) -> tuple[StoredFile | None, range]:
        """Writes the head of the reply, and returns the bytes that must follow it."""
        match = _REQUEST.fullmatch(request)
        if match is None or (file := self._files.get(match[2])) is None:
            writer.write(_head(HTTPStatus.NOT_FOUND, 0))
            return None, range(0)
        span = requested_range(parse_headers(BytesIO(match[3])).get("Range", ""), file.bytes)
        if span is None:
            writer.write(_head(HTTPStatus.OK, len(span := range(file.bytes))))
        elif span:
            extent = f"{span[0]}-{span[-1]}/{file.bytes}"
            writer.write(_head(HTTPStatus.PARTIAL_CONTENT, len(span), extent))
        else:
            writer.write(_head(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, 0, f"*/{file.bytes}"))
        return file if match[1] == b"GET" else None, span

    async def _send(self, file: StoredFile, span: range, writer: asyncio.StreamWriter) -> None:
        size = _FIRST_BLOCK
        while span and not writer.is_closing():
            try:
                await self._send_block(file, span[:size], writer)
            except Exception as error:
                self.failure = self.failure or error
                self._task.cancel()
                return
            with suppress(OSError):
                await writer.drain()
            span, size = span[size:], min(2 * size, _MAX_BLOCK)

    async def _send_block(
        self, file: StoredFile, block: range, writer: asyncio.StreamWriter
    ) -> None:
        """Never waits for the child, so that no request to storage stays open for a slow one."""
        position = block.start
        cause = StorageUnavailable(f"Storage sent nothing for {OUTAGE_SECONDS:g} seconds.")

        async def read_rest() -> None:
            nonlocal position, cause
            try:
                async with aclosing(self._storage.read(file.key, position, block.stop)) as chunks:
                    async for chunk in chunks:
                        if writer.is_closing():
                            return
                        writer.write(chunk)
                        position += len(chunk)
                        limit.deadline = anyio.current_time() + OUTAGE_SECONDS
                if position < block.stop:
                    raise StorageUnavailable(f"The stored file {file.key} is cut short.")
            except StorageUnavailable as error:
                cause = error
                raise

        with anyio.move_on_after(OUTAGE_SECONDS) as limit:
            return await retry_outages(read_rest)
        raise cause


@asynccontextmanager
async def input_relay(storage: Storage) -> AsyncIterator[InputRelay]:
    """If a child's input cannot be read, the block is cancelled and raises storage's error."""
    with anyio.CancelScope() as task:
        async with aclosing(InputRelay(storage, task)) as relay:
            yield relay
    if relay.failure:
        raise relay.failure


def _head(status: HTTPStatus, length: int, extent: str | None = None) -> bytes:
    lines = [
        f"HTTP/1.1 {status.value} {status.phrase}",
        *("Accept-Ranges: bytes", "Connection: close", f"Content-Length: {length}"),
        *([f"Content-Range: bytes {extent}"] if extent else []),
    ]
    return "\r\n".join([*lines, "", ""]).encode()

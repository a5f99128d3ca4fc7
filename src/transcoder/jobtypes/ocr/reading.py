"""Running a reader: the process that opens a document, so that the service never does."""

import asyncio
import os
import shlex
import signal
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import msgspec

from transcoder.app.context import Context
from transcoder.domain.errors import AttemptFailed, Fault, JobFailed
from transcoder.jobtypes.ocr.messages import OUT_OF_MEMORY, Order, Recognise, Refusal, Reply, Survey
from transcoder.jobtypes.ocr.tesseract import Tesseract, clean_environment
from transcoder.media.children import child

T = TypeVar("T")

_COMMAND = (sys.executable, "-P", "-m", "transcoder.jobtypes.ocr.reader")
_LONGEST_LINE = 16 << 20
_LOG_BYTES = 8000


async def ask_reader(
    context: Context[Any],
    order: Order,
    answer: type[T],
    tesseract: Tesseract,
    languages: Sequence[str],
) -> T:
    settings = order.settings
    seconds = settings.ocr_open_seconds if isinstance(order, Survey) else settings.ocr_page_seconds
    with anyio.move_on_after(seconds) as clock:
        async with _reader(context, settings.ocr_memory_bytes) as reader:
            reply = await reader.exchange(msgspec.json.encode(order))
            while isinstance(reply, Recognise):
                # An install on first use is not the page's doing, so the clock stops for it.
                left, clock.deadline = clock.deadline - anyio.current_time(), float("inf")
                program = await tesseract.prepare(languages)
                clock.deadline = anyio.current_time() + left
                await tesseract.recognise(context, program, languages, reply.segmentation)
                reply = await reader.exchange(b"")
            if isinstance(reply, answer):
                return reply
            if isinstance(reply, Refusal):
                raise JobFailed(reply.code, reply.reason)
            status, log = await reader.ending()
            context.record(shlex.join(_COMMAND), log)
            raise _death(order, status)
    raise AttemptFailed("ocr_timed_out", f"{_subject(order)} took over {seconds:g} s to read.")


class _Reader:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        incoming: asyncio.StreamReader,
        outgoing: asyncio.StreamWriter,
        log: anyio.Path,
    ) -> None:
        self._process = process
        self._incoming = incoming
        self._outgoing = outgoing
        self._log = log

    async def exchange(self, message: bytes) -> Reply | None:
        """None if the reader has died."""
        with suppress(ConnectionError):
            self._outgoing.write(message + b"\n")
            if (line := await self._incoming.readline()).endswith(b"\n"):
                reply: Reply = msgspec.json.decode(line, type=Reply)
                return reply
        return None

    async def ending(self) -> tuple[int, str]:
        status = await self._process.wait()
        async with await self._log.open("rb") as log:
            await log.seek(max(0, await log.seek(0, os.SEEK_END) - _LOG_BYTES))
            return status, (await log.read()).decode(errors="replace")


@asynccontextmanager
async def _reader(context: Context[Any], memory_limit: int) -> AsyncIterator[_Reader]:
    """Its standard output is a socket, which it both reads and writes."""
    env = clean_environment() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    log = anyio.Path(context.scratch, "reader.log")
    ours, theirs = socket.socketpair()
    with ours, theirs, (await log.open("wb")).wrapped as errors:
        async with child(
            _COMMAND,
            env=env,
            cwd=context.scratch,
            stdout=theirs.fileno(),
            stderr=errors.fileno(),
            memory_limit=memory_limit,
        ) as process:
            theirs.close()
            incoming, outgoing = await asyncio.open_unix_connection(
                sock=ours.dup(), limit=_LONGEST_LINE
            )
            try:
                yield _Reader(process, incoming, outgoing, log)
            finally:
                outgoing.transport.abort()


def _death(order: Order, status: int) -> Fault:
    if status == OUT_OF_MEMORY:
        limit = f"{order.settings.ocr_memory_bytes >> 20:,} MiB"
        return JobFailed("input_too_large", f"{_subject(order)} needs over {limit} of memory.")
    how = (signal.strsignal(-status) or "a signal") if status < 0 else f"exit status {status}"
    return AttemptFailed("ocr_failed", f"{_subject(order)} made its reader stop ({how}).")


def _subject(order: Order) -> str:
    return "The document" if isinstance(order, Survey) else f"Page {order.number}"

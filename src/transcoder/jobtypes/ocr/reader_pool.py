"""Starts and reuses the reader subprocesses, so that the worker never parses a document itself."""

import asyncio
import os
import shlex
import shutil
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from uuid import UUID, uuid4

import anyio
import msgspec
from anyio.to_thread import run_sync

from transcoder.concurrency.cpu_time import charge, metering, seconds_of
from transcoder.concurrency.python_child import python_command, python_variables
from transcoder.concurrency.sandbox.policy import Access
from transcoder.concurrency.sandbox.process import Process
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.errors import AttemptFailed, CodedError, JobFailed
from transcoder.jobtypes.ocr.messages import (
    OUT_OF_MEMORY,
    Command,
    InputError,
    ListLanguages,
    ProbeDocument,
    Recognise,
    Reply,
    Request,
)
from transcoder.jobtypes.ocr.settings import Settings
from transcoder.jobtypes.ocr.tesseract import Tesseract, clean_environment
from transcoder.plugin import Context

T = TypeVar("T")

_READER = "transcoder.jobtypes.ocr.reader"
_MAX_MESSAGE_BYTES = 16 << 20
_LOG_BYTES = 8000
_IDLE_SECONDS = 2
_MAX_COMMANDS = 10  # Then the process is replaced, which frees any memory that a library leaked.


class ReaderPool:
    """Keeps a reader briefly for its document's next page: starting one costs 10% of a page's time.

    A reader is confined to its document and a folder of its own, and is never reused for another
    job, so a malicious file cannot affect other jobs.
    """

    def __init__(self, settings: Settings, tesseract: Tesseract) -> None:
        self._settings = settings
        self._tesseract = tesseract
        self._idle: list[_Reader] = []
        self._idle_timers: set[asyncio.Task[None]] = set()

    async def run(self, context: Context[Any], command: Command, result_type: type[T]) -> T:
        """The files that the command writes are moved to the task's scratch folder."""
        settings, is_probe = self._settings, isinstance(command, ProbeDocument)
        seconds = settings.ocr_open_seconds if is_probe else settings.ocr_page_seconds
        with anyio.move_on_after(seconds) as scope:
            async with self._reader(context, command.source) as reader:
                reply = await reader.exchange(msgspec.json.encode(command))
                while isinstance(reply, Recognise | ListLanguages):
                    answer = await self._serve(context, reply, reader.folder, scope)
                    reply = await reader.exchange(answer)
                if isinstance(reply, result_type):
                    await run_sync(_move_files, reader.folder, context.scratch)
                    return reply
                if isinstance(reply, InputError):
                    raise JobFailed(reply.code, reply.reason)
                status, log = await reader.wait()
                context.record(shlex.join(await python_command(_READER)), log)
                raise _exit_error(command, status)
        raise AttemptFailed(
            "ocr_timed_out", f"{_subject(command)} took over {seconds:g} s to read."
        )

    async def _serve(
        self, context: Context[Any], request: Request, folder: Path, scope: anyio.CancelScope
    ) -> bytes:
        if isinstance(request, ListLanguages):
            with _paused(scope):
                return msgspec.json.encode(await self._tesseract.available(request.wanted))
        with _paused(scope):
            program = await self._tesseract.prepare(request.languages)
        await self._tesseract.recognise(context, program, request, folder)
        return b""

    @asynccontextmanager
    async def _reader(self, context: Context[Any], source: str) -> AsyncIterator["_Reader"]:
        reader = next((each for each in self._idle if each.can_read(context.job_id, source)), None)
        if reader is None:
            # In the worker's scratch directory, which outlives the task but not the worker.
            reader = _Reader(context.job_id, source, context.scratch.with_name(uuid4().hex))
            with metering(None):  # It outlasts the task, so each task is charged for its own part.
                await reader.start(self._settings.ocr_memory_bytes)
        else:
            self._idle.remove(reader)
        reader.commands += 1
        try:
            yield reader
        except BaseException:
            reader.charge()
            await reader.aclose()
            raise
        reader.charge()
        self._idle.append(reader)
        timer = asyncio.create_task(self._close_when_idle(reader, reader.commands))
        self._idle_timers.add(timer)
        timer.add_done_callback(self._idle_timers.discard)
        await asyncio.sleep(0)  # A task that is cancelled before it starts runs no `finally`.

    async def _close_when_idle(self, reader: "_Reader", commands: int) -> None:
        try:
            await asyncio.sleep(_IDLE_SECONDS if commands < _MAX_COMMANDS else 0)
        finally:
            if reader.commands == commands:
                self._idle.remove(reader)
                await reader.aclose()


class _Reader:
    """Its standard output is a socket, which it both reads and writes."""

    _process: Process
    _incoming: asyncio.StreamReader
    _outgoing: asyncio.StreamWriter
    _log: IO[bytes]

    def __init__(self, job_id: UUID, source: str, folder: Path) -> None:
        self.commands = 0
        self.folder = folder
        self._job_id, self._source = job_id, source
        self._charged = 0.0
        self._resources = AsyncExitStack()

    async def start(self, memory_limit: int) -> None:
        ours, theirs = socket.socketpair()
        async with AsyncExitStack() as stack:
            with ours, theirs:
                stack.push_async_callback(_remove, self.folder)
                await anyio.Path(self.folder).mkdir()
                self._log = stack.enter_context(await run_sync(_anonymous_file, self.folder))
                self._process = await stack.enter_async_context(
                    child_process(
                        await python_command(_READER),
                        env=clean_environment() | python_variables(),
                        access=Access(scratch=self.folder, read=(Path(self._source),)),
                        cwd=self.folder,
                        stdout=theirs.fileno(),
                        stderr=self._log.fileno(),
                        memory_limit=memory_limit,
                    )
                )
                self._incoming, self._outgoing = await asyncio.open_unix_connection(
                    sock=ours.dup(), limit=_MAX_MESSAGE_BYTES
                )
            stack.callback(self._outgoing.transport.abort)
            self._resources = stack.pop_all()

    def can_read(self, job_id: UUID, source: str) -> bool:
        is_alive = self._process.returncode is None
        is_same = (job_id, source) == (self._job_id, self._source)
        return is_alive and is_same and self.commands < _MAX_COMMANDS

    def charge(self) -> None:
        before, self._charged = self._charged, seconds_of(self._process.pid)
        charge(self._charged - before)

    async def exchange(self, message: bytes) -> Reply | None:
        """Sends a message and returns the reply, or None if the process has exited."""
        with suppress(ConnectionError):
            self._outgoing.write(message + b"\n")
            if (line := await self._incoming.readline()).endswith(b"\n"):
                reply: Reply = msgspec.json.decode(line, type=Reply)
                return reply
        return None

    async def wait(self) -> tuple[int, str]:
        """Its exit status, and the end of its log."""
        status = await self._process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
        return status, (await run_sync(self._log.read)).decode(errors="replace")

    async def aclose(self) -> None:
        await self._resources.aclose()


@contextmanager
def _paused(scope: anyio.CancelScope) -> Iterator[None]:
    """Suspends the page's timeout, so that installing Tesseract does not count against it."""
    left, scope.deadline = scope.deadline - anyio.current_time(), float("inf")
    yield
    scope.deadline = anyio.current_time() + left


def _anonymous_file(folder: Path) -> IO[bytes]:
    return tempfile.TemporaryFile(dir=folder)


def _move_files(origin: Path, target: Path) -> None:
    for file in origin.iterdir():
        file.replace(target / file.name)


async def _remove(folder: Path) -> None:
    with anyio.CancelScope(shield=True):
        await run_sync(shutil.rmtree, folder, True)


def _exit_error(command: Command, status: int) -> CodedError:
    if status == OUT_OF_MEMORY:
        limit = f"{command.settings.ocr_memory_bytes >> 20:,} MiB"
        return JobFailed("input_too_large", f"{_subject(command)} needs over {limit} of memory.")
    how = (signal.strsignal(-status) or "a signal") if status < 0 else f"exit status {status}"
    return AttemptFailed("ocr_failed", f"{_subject(command)} made its reader stop ({how}).")


def _subject(command: Command) -> str:
    return "The document" if isinstance(command, ProbeDocument) else f"Page {command.number}"

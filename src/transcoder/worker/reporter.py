"""Reports a task's progress and its current command, throttled."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup

from transcoder.app.services import Services
from transcoder.domain.errors import BrokerUnavailable, DatabaseUnavailable
from transcoder.domain.tasks import AttemptLog, Claim
from transcoder.domain.urls import masked_in

_PAUSE_SECONDS = 0.1
_TRACE_SECONDS = 1
_MAX_TEXT_LENGTH = 16_000

_Sender = Callable[[], Coroutine[Any, Any, None]]


class Reporter:
    def __init__(self, services: Services, claim: Claim) -> None:
        self._services = services
        self._claim = claim
        self._started = anyio.current_time()
        self._fraction = 0.0
        self._has_progress = anyio.Event()
        self._has_command = anyio.Event()
        self._senders: TaskGroup | None = None
        self._started_senders: set[_Sender] = set()
        self.trace = AttemptLog()

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Each sender starts with its first report, so that a task that makes none pays nothing."""
        async with anyio.create_task_group() as self._senders:
            try:
                yield
            finally:
                senders, self._senders = self._senders, None
            if self._started_senders:
                senders.cancel_scope.cancel()

    def progress(self, fraction: float) -> None:
        if fraction > self._fraction:
            self._fraction = min(fraction, 1)
            self._has_progress.set()
            self._start(self._send_progress)

    def record(self, command: str, log: str) -> None:
        self.trace.command = command[:_MAX_TEXT_LENGTH]
        self.trace.log = log[-_MAX_TEXT_LENGTH:]
        self._has_command.set()
        self._start(self._send_commands)

    def append_to_log(self, text: str) -> None:
        self.trace.log = f"{self.trace.log or ''}\n{masked_in(text)}".strip()[-_MAX_TEXT_LENGTH:]

    def _start(self, sender: _Sender) -> None:
        if self._senders and sender not in self._started_senders:
            self._started_senders.add(sender)
            self._senders.start_soon(sender)

    async def _send_progress(self) -> None:
        while True:
            await self._has_progress.wait()
            self._has_progress = anyio.Event()
            await self.flush()
            await anyio.sleep(_PAUSE_SECONDS)

    async def flush(self) -> None:
        if self._fraction:
            elapsed = anyio.current_time() - self._started
            with anyio.CancelScope(shield=True), suppress(BrokerUnavailable):
                await self._services.broker.progress.report(self._claim, self._fraction, elapsed)

    async def _send_commands(self) -> None:
        """So that an attempt whose worker dies still shows what it was running."""
        while True:
            await self._has_command.wait()
            await anyio.sleep(_TRACE_SECONDS)
            self._has_command = anyio.Event()
            with suppress(DatabaseUnavailable):
                async with self._services.db.autocommit() as work:
                    await work.attempts.save_trace(self._claim.attempt_id, self.trace)

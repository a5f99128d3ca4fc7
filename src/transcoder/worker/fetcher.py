"""Finding the next task. Postgres picks it, and Redis only says when to ask again."""

from collections.abc import Callable
from contextlib import suppress

import anyio

from transcoder.app.services import Services
from transcoder.app.tasks.claim import claim_next
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.errors import BrokerUnavailable
from transcoder.domain.tasks import Claim, Claimant, NoClaim

_PAUSE_SECONDS = 0.5


class Fetcher:
    def __init__(
        self, services: Services, worker_id: str, claimant: Callable[[], Claimant | None]
    ) -> None:
        """`claimant` describes this worker, or gives None while it should take no work."""
        self._services = services
        self._worker_id = worker_id
        self._claimant = claimant
        self._woken = anyio.Event()
        self._is_popping = False

    def wake(self) -> None:
        """Ends a pause, though not a wait on Redis."""
        self._woken.set()

    async def interrupt(self) -> None:
        self.wake()
        if self._is_popping:
            self._is_popping = False
            with suppress(BrokerUnavailable):
                await self._services.broker.queue.interrupt()

    async def fetch(self, is_stopping: Callable[[], bool]) -> Claim | NoClaim:
        """Waits until it has a task, or the next one must run alone, or the worker stops."""
        entry = None
        while not is_stopping():
            self._woken = anyio.Event()
            found = await self._claim()
            if isinstance(found, Claim):
                return found
            if entry is not None and found is not NoClaim.NOTHING_READY:
                await self._pass_on(entry)
            if found is NoClaim.NEEDS_ISOLATION:
                return found
            entry = await self._wait(can_work=found is not None)
        if entry is not None:
            await self._pass_on(entry)
        return NoClaim.NOTHING_READY

    async def _claim(self) -> Claim | NoClaim | None:
        """None if it could not ask."""
        with log_errors("Could not claim a task"):
            if claimant := self._claimant():
                return await claim_next(self._services.db, self._services.policy, claimant)
        return None

    async def _pass_on(self, entry: str) -> None:
        """Redis serves waiting workers in turn, so the entry reaches each before it comes back."""
        if self._worker_id not in entry:
            with suppress(BrokerUnavailable):
                await self._services.broker.queue.wake_one(f"{entry} {self._worker_id}")

    async def _wait(self, *, can_work: bool) -> str | None:
        if can_work and not self._woken.is_set():
            self._is_popping = True
            try:
                with suppress(BrokerUnavailable):
                    return await self._services.broker.queue.pop()
            finally:
                self._is_popping = False
        with anyio.move_on_after(_PAUSE_SECONDS):
            await self._woken.wait()
        return None

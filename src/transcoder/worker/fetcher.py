"""Finding the next task. Redis suggests a job, and the claim is made in Postgres."""

from collections.abc import Callable, Sequence

import anyio

from transcoder.app.services import Services
from transcoder.app.tasks.claim import claim_from_job, claim_oldest
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.errors import BrokerUnavailable
from transcoder.domain.events import Events, QueueEntry, QueuePosition
from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import Claim, Claimant, NoClaim

_WAIT_SECONDS = 2.0
_PAUSE_SECONDS = 0.5
_FAILURE = "Could not claim a task"

_USUAL_ORDER = (Priority.HIGH, Priority.NORMAL, Priority.LOW)
_ORDER_BY_TURN = {
    7: (Priority.LOW, Priority.NORMAL, Priority.HIGH),
    15: (Priority.NORMAL, Priority.LOW, Priority.HIGH),
}


def priority_order(turn: int) -> tuple[Priority, ...]:
    """One turn in eight goes to a lower priority, so that neither of them starves."""
    return _ORDER_BY_TURN.get(turn % 16, _USUAL_ORDER)


class Fetcher:
    def __init__(self, services: Services, claimant: Callable[[], Claimant | None]) -> None:
        """`claimant` describes this worker, or gives None while it should take no work."""
        self._services = services
        self._claimant = claimant
        self._turn = 0
        self._woken = anyio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def fetch(self) -> Claim | NoClaim:
        """One try, which takes a moment if there is nothing to do."""
        self._woken = anyio.Event()
        found: Claim | NoClaim = NoClaim.NOTHING_READY
        must_pause = True
        with log_errors(_FAILURE):  # The refill pass restores an id that is lost here.
            if self._claimant() is not None:
                found, must_pause = await self._search()
        if isinstance(found, Claim):
            self._turn += 1
        elif must_pause and found is not NoClaim.NEEDS_ISOLATION:
            with anyio.move_on_after(_PAUSE_SECONDS):
                await self._woken.wait()
        return found

    async def fetch_from_postgres(self) -> Claim | NoClaim:
        with log_errors(_FAILURE):
            return await self._oldest(priority_order(self._turn))
        return NoClaim.NOTHING_READY

    async def _search(self) -> tuple[Claim | NoClaim, bool]:
        """Also says whether to pause, since trying again at once would spin."""
        order, seconds = priority_order(self._turn), _WAIT_SECONDS
        while order:
            try:
                entry = await self._services.broker.queue.pop(order, seconds)
            except BrokerUnavailable:
                return await self._oldest(order), True
            if entry is None:
                return await self._oldest(order), False
            found = await self._claim_entry(entry)
            if found is not NoClaim.NOT_CAPABLE:
                return found, False
            # That list may start with jobs that this worker cannot run, so Postgres is queried for
            # that priority. The remaining lists are then tried in order.
            behind = order.index(entry.priority) + 1
            found = await self._oldest(order[:behind])
            if found is not NoClaim.NOTHING_READY:
                return found, True
            order, seconds = order[behind:], _PAUSE_SECONDS
        return NoClaim.NOTHING_READY, True

    async def _oldest(self, order: Sequence[Priority]) -> Claim | NoClaim:
        if claimant := self._claimant():
            return await claim_oldest(self._services.db, self._services.policy, claimant, order)
        return NoClaim.NOTHING_READY

    async def _claim_entry(self, entry: QueueEntry) -> Claim | NoClaim:
        services = self._services
        if claimant := self._claimant():
            return await claim_from_job(services.db, services.policy, claimant, entry.job_id)
        await services.broker.announce(Events(queued=[(entry, QueuePosition.FRONT)]))
        return NoClaim.NOTHING_READY

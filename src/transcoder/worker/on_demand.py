"""Extra slots for the segments that viewers need, so that no running task has to end first.

Their subprocesses get the processor before those of ordinary slots, which slow down and lose
nothing. `domain/demand.py` decides when a segment is due.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import IntEnum

import anyio
from anyio.abc import TaskGroup

from transcoder.app.services import Services
from transcoder.app.tasks.claim import claim_demand
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.demand import WAITING_SECONDS, Demand
from transcoder.domain.jobs import Failure
from transcoder.domain.tasks import Claim, Claimant
from transcoder.plugin.context import BACKGROUND_NICENESS
from transcoder.worker.leases import Leases

_DUE_SECONDS = (WAITING_SECONDS, 12)  # The limits of `NOW` and of `SOON`.
_NICENESS = (0, 4, BACKGROUND_NICENESS)
_BUSY_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.25, 2
_LOAD_DELAY_SECONDS = 0.01  # For each task on each core.
_CANCEL_SECONDS = 1.5  # A task that nobody needs is cancelled only this early, and only once.
_ABANDONED = Failure("not_needed", "The viewer no longer needs this segment.")


class _Deadline(IntEnum):
    """When a viewer needs a segment. Indexes `_NICENESS`."""

    NOW = 0
    SOON = 1
    LATER = 2


@dataclass(frozen=True, eq=False)
class _Running:
    claim: Claim
    demand: Demand
    deadline: _Deadline
    started: float = field(default_factory=anyio.current_time)


class OnDemandSlots:
    def __init__(
        self,
        services: Services,
        leases: Leases,
        cores: int,
        claimant: Callable[[], Claimant | None],
        work: Callable[[Claim, int, int], Awaitable[None]],
    ) -> None:
        """`work` runs a claim, given its segment's number and its niceness."""
        self._services = services
        self._leases = leases
        self._cores = cores
        self._claimant = claimant
        self._work = work
        self._running: set[_Running] = set()
        self._cancelled: deque[int] = deque(maxlen=1000)  # Tasks' ids.
        self._woken = anyio.Event()
        self._is_stopping = False

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Returns after `stop`, once the running tasks have ended."""
        async with anyio.create_task_group() as tasks:
            while not self._is_stopping:
                self._woken, has_demand = anyio.Event(), True
                with log_errors("Could not claim a segment"):
                    has_demand = await self._start_tasks(tasks)
                # No notice comes when a demand grows more urgent, or a lost task is taken back.
                is_busy = has_demand or self._services.broker.is_down
                with anyio.move_on_after(_BUSY_POLL_SECONDS if is_busy else _IDLE_POLL_SECONDS):
                    await self._woken.wait()

    async def _start_tasks(self, tasks: TaskGroup) -> bool:
        """Starts the most urgent task that fits. Says whether there is any demand."""
        # Every worker is woken at once, and the one with the least load claims first.
        load = (len(self._leases.held) + 3 * len(self._running)) / self._cores
        await anyio.sleep(_LOAD_DELAY_SECONDS * min(load, 10))
        services, claimant = self._services, self._claimant()
        async with services.db.autocommit() as work:
            live = await work.demands.unexpired()
            found = (
                await work.demands.earliest_claimable(claimant.capabilities)
                if live and claimant
                else []
            )
        self._cancel_unneeded(live)
        for demand in sorted(found, key=lambda demand: demand.due_in):
            deadline = _Deadline(sum(demand.due_in > seconds for seconds in _DUE_SECONDS))
            if claimant and self._has_slot(demand.kind, deadline):
                claim = await claim_demand(services.db, services.policy, claimant, demand)
                if isinstance(claim, Claim):
                    self._running.add(running := _Running(claim, demand, deadline))
                    tasks.start_soon(self._run_task, running)
                self.wake()
                break
        return bool(live)

    def _has_slot(self, kind: str, deadline: _Deadline) -> bool:
        """Few run at once, since the first viewer is served sooner by all the cores."""
        in_use = sum(r.demand.kind == kind and r.deadline <= deadline for r in self._running)
        if deadline is _Deadline.NOW:
            return in_use < max(2, self._cores // 2)
        # Nothing is encoded ahead on the cores that a waiting viewer's video needs.
        if kind != "video":
            in_use += sum(
                r.demand.kind == "video" and r.deadline is _Deadline.NOW for r in self._running
            )
        return in_use < max(1, self._cores // 4)

    def _cancel_unneeded(self, live: set[tuple[int, int]]) -> None:
        for running in self._running:
            is_needed = (running.demand.track_id, running.demand.number) in live
            is_new = anyio.current_time() - running.started < _CANCEL_SECONDS
            task, lease = running.claim.task, self._leases.held.get(running.claim.attempt_id)
            may_cancel = task.is_on_demand and is_new and task.id not in self._cancelled
            if lease and may_cancel and not is_needed:
                self._cancelled.append(task.id)
                lease.hand_back(_ABANDONED)

    async def _run_task(self, running: _Running) -> None:
        is_text = running.demand.kind == "subtitles"  # Speech recognition must not slow the video.
        niceness = _NICENESS[min(running.deadline + is_text, _Deadline.LATER)]
        try:
            await self._work(running.claim, running.demand.number, niceness)
        finally:
            self._running.remove(running)
            self.wake()

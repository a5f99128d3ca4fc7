"""The slots of one process, their heartbeat, and their shutdown."""

import math
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anyio
from loguru import logger

from transcoder.app.services import Services
from transcoder.domain.errors import BrokerUnavailable
from transcoder.domain.jobs import Failure
from transcoder.domain.tasks import Claim, Claimant, NoClaim, type_capability
from transcoder.domain.workers import HEARTBEAT_SECONDS, RunningTask, Worker
from transcoder.postgres.database import Database
from transcoder.worker.capabilities import Capabilities
from transcoder.worker.fetcher import Fetcher
from transcoder.worker.health import WorkerHealth
from transcoder.worker.leases import Leases
from transcoder.worker.on_demand import OnDemandSlots
from transcoder.worker.runner import NextClaimant, Resources, TaskRunner
from transcoder.worker.scratch import Scratch
from transcoder.worker.settings import WorkerSettings

_HAND_BACK_SECONDS = 3  # After that, lease expiry requeues the tasks.
_BEAT_PAUSE_SECONDS = 0.2
_ISOLATION_WAIT_SECONDS = 2


def new_worker_id() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"


class Slots:
    def __init__(
        self,
        services: Services,
        settings: WorkerSettings,
        *,
        worker_id: str,
        count: int,
        cores: int,
        scratch: Path,
        lease_db: Database,
        schema_problem: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._services = services
        self._settings = settings
        self._id = worker_id
        self._count = count
        self._cores = cores
        self._started_at = datetime.now(UTC)
        self._version = version("transcoder")
        self._is_stopping = False
        self._has_changed = anyio.Event()
        # One slot at a time claims or waits on Redis; the rest wait here.
        self._fetch_lock = anyio.Lock(fast_acquire=True)
        self._scratch = Scratch(scratch)
        self._leases = Leases(lease_db, services.policy)
        self._fetcher = Fetcher(services, worker_id, self._claimant)
        self._on_demand = OnDemandSlots(
            services, self._leases, cores, self._on_demand_claimant, self._work_on_demand
        )
        self._health = WorkerHealth(
            services, self._scratch, settings.min_scratch_bytes, schema_problem, self._changed
        )
        cooldown_seconds = max(1, 3 * services.policy.retry_delay)
        self._capabilities = Capabilities(services.types, cooldown_seconds, self._changed)
        self._runner = TaskRunner(services, self._scratch, self._health, self._capabilities)

    def status(self) -> Worker:
        problem = self._health.problem or self._capabilities.problem
        return Worker(
            id=self._id,
            host=socket.gethostname(),
            version=self._version,
            slots=self._count,
            running=[
                RunningTask(lease.claim.job.id, attempt_id, lease.claim.task.kind, lease.started_at)
                for attempt_id, lease in self._leases.held.items()
            ],
            capabilities=list(self._capabilities.capabilities),
            healthy=problem is None,
            taking_work=self.takes_work(),
            problem=problem,
            started_at=self._started_at,
            last_heartbeat_at=datetime.now(UTC),
        )

    def is_healthy(self) -> bool:
        return self._health.problem is None

    def takes_work(self) -> bool:
        return self.is_healthy() and bool(self._capabilities.capabilities)

    async def run(self, stop: anyio.Event, force_stop: anyio.Event) -> None:
        """Work until `stop`, then drain. `force_stop` ends the drain early."""
        async with anyio.create_task_group() as background:
            background.start_soon(self._leases.keep_renewing)
            background.start_soon(self._services.broker.follow_stops, self._leases.renew_now)
            background.start_soon(self._services.broker.follow_demands, self._on_demand.wake)
            background.start_soon(self._beat)
            background.start_soon(self._monitor_health)
            async with anyio.create_task_group() as slots:
                for _ in range(self._count):
                    slots.start_soon(self._slot)
                slots.start_soon(self._on_demand.run)
                await stop.wait()
                background.start_soon(self._drain, force_stop, slots.cancel_scope)
            background.cancel_scope.cancel()
        with suppress(BrokerUnavailable):
            await self._services.broker.heartbeats.leave(self._id)
        await self._scratch.aclose()

    async def _slot(self) -> None:
        while not self._is_stopping:
            async with self._fetch_lock:
                claim = await self._next_claim()
                if claim is None:
                    return
                if self._needs_isolation(claim):
                    # Holding the lock keeps the other slots idle.
                    await self._work(claim, lambda: None)
                    continue
            while claim is not None:  # No await lies between two, so the worker never looks idle.
                claim = await self._work(claim, self._claimant)

    async def _next_claim(self) -> Claim | None:
        fetch = partial(self._fetcher.fetch, lambda: self._is_stopping)
        while (found := await fetch()) is NoClaim.NEEDS_ISOLATION:
            with anyio.move_on_after(_ISOLATION_WAIT_SECONDS):
                await self._leases.wait_until_idle()
        return found if isinstance(found, Claim) else None

    async def _work(self, claim: Claim, claimant: NextClaimant) -> Claim | None:
        # Counted now: later on, the job's other tasks would be counted as held too.
        expected = min(self._count, len(self._leases.held) + 1 + claim.others_ready)
        return await self._run(claim, Resources(partial(self._threads, expected)), None, claimant)

    async def _work_on_demand(self, claim: Claim, segment: int, niceness: int) -> None:
        await self._run(claim, Resources(lambda: self._cores, niceness), segment, lambda: None)

    async def _run(
        self, claim: Claim, resources: Resources, segment: int | None, claimant: NextClaimant
    ) -> Claim | None:
        following = None
        with self._leases.hold(claim) as lease, logger.contextualize(job=str(claim.job.id)):
            self._changed()
            if self._is_stopping:
                lease.scope.cancel()
            try:
                following = await self._runner.run(lease, resources, segment, claimant)
            except Exception:  # The lease will run out, so the task is not lost.
                logger.exception("Could not record an attempt")
        self._changed()
        if following is None:
            await self._fetcher.interrupt()  # The task's account may have been at its limit.
        return following

    def _threads(self, expected: int) -> int:
        return math.ceil(self._cores / max(expected, len(self._leases.held)))

    def _claimant(self) -> Claimant | None:
        if self._is_stopping or not self.takes_work():
            return None
        return Claimant(self._id, self._capabilities.capabilities, is_idle=not self._leases.held)

    def _on_demand_claimant(self) -> Claimant | None:
        is_isolated = any(self._needs_isolation(each.claim) for each in self._leases.held.values())
        return None if is_isolated or self._leases.is_idle_awaited else self._claimant()

    def _needs_isolation(self, claim: Claim) -> bool:
        return claim.task.crashes >= self._services.policy.crashes_before_isolation

    async def _monitor_health(self) -> None:
        await self._scratch.remove_abandoned()
        await self._capabilities.discover()
        await self._health.test()
        async with anyio.create_task_group() as watchers:
            watchers.start_soon(self._capabilities.watch)
            watchers.start_soon(self._health.watch)
            while True:
                await anyio.sleep(self._services.policy.lease_seconds)
                with suppress(BrokerUnavailable):
                    await self._hand_back_if_unhealthy()
                await self._scratch.remove_abandoned()

    async def _hand_back_if_unhealthy(self) -> None:
        """Tasks retry through an outage for ever, so they move if only this worker has one."""
        grace = 2 * self._services.policy.lease_seconds
        if not self._leases.held or self._health.unhealthy_seconds < grace:
            return
        workers = await self._services.broker.heartbeats.alive()
        offered = {name for other in workers if other.taking_work for name in other.capabilities}
        for lease in self._leases.held.values():
            if self._health.problem and type_capability(lease.claim.job.job_type) in offered:
                lease.hand_back(Failure("worker_unfit", self._health.problem))

    async def _drain(self, force_stop: anyio.Event, slots: anyio.CancelScope) -> None:
        self._is_stopping = True
        self._on_demand.stop()
        slots.deadline = anyio.current_time() + self._settings.drain_seconds + _HAND_BACK_SECONDS
        with anyio.move_on_after(self._settings.drain_seconds):
            await self._fetcher.interrupt()
            await force_stop.wait()
        self._leases.stop_all()
        slots.deadline = anyio.current_time() + _HAND_BACK_SECONDS

    def _changed(self) -> None:
        self._has_changed.set()
        self._fetcher.wake()

    async def _beat(self) -> None:
        while True:
            self._has_changed = anyio.Event()
            with suppress(BrokerUnavailable):
                await self._services.broker.heartbeats.beat(self.status())
            await anyio.sleep(_BEAT_PAUSE_SECONDS)
            with anyio.move_on_after(HEARTBEAT_SECONDS - _BEAT_PAUSE_SECONDS):
                await self._has_changed.wait()

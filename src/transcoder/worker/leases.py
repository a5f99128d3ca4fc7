"""Renews the leases of running tasks, and cancels those whose lease is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID

import anyio
from loguru import logger

from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.jobs import Failure
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import Claim
from transcoder.postgres.database import Database

STOPPED = Failure("worker_stopped", "The worker was shut down.")
_SOON_SECONDS = 0.5


@dataclass
class Lease:
    claim: Claim
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)  # Cancelled to stop it.
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    reason: Failure = STOPPED  # What the attempt's record says, if it is stopped while still ours.

    def hand_back(self, reason: Failure) -> None:
        self.reason = reason
        self.scope.cancel()


class Leases:
    def __init__(self, db: Database, policy: Policy) -> None:
        """`db` has a connection of its own, so that a busy pool cannot cost a lease."""
        self._db = db
        self._policy = policy
        self._renew_now = anyio.Event()
        self._released = anyio.Event()
        self.held: dict[UUID, Lease] = {}
        self.is_idle_awaited = False

    @contextmanager
    def hold(self, claim: Claim) -> Iterator[Lease]:
        self.held[claim.attempt_id] = Lease(claim)
        try:
            yield self.held[claim.attempt_id]
        finally:
            del self.held[claim.attempt_id]
            self._released.set()
            self._released = anyio.Event()

    async def wait_until_idle(self) -> None:
        self.is_idle_awaited = True
        try:
            while self.held:
                await self._released.wait()
        finally:
            self.is_idle_awaited = False

    def stop_all(self) -> None:
        for lease in self.held.values():
            lease.scope.cancel()

    def renew_now(self) -> None:
        self._renew_now.set()

    async def keep_renewing(self) -> None:
        usual = pause = self._policy.renewal_seconds
        soon = min(usual, _SOON_SECONDS)
        while True:
            with anyio.move_on_after(pause):
                await self._renew_now.wait()
            # A cancel notice can arrive before its claim is registered, so renew again soon.
            pause = soon if self._renew_now.is_set() else usual
            self._renew_now = anyio.Event()
            try:
                await self._renew()
            except DatabaseUnavailable:  # Keep working: no other worker can claim them either.
                pause = soon
            except Exception:
                logger.exception("Could not renew the leases")

    async def _renew(self) -> None:
        if not (leases := dict(self.held)):
            return
        async with self._db.autocommit() as work:
            renewed = await work.tasks.renew(list(leases), self._policy.lease_seconds)
        for attempt_id in leases.keys() - renewed:
            leases[attempt_id].scope.cancel()

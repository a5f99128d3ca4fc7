"""Keeping hold of running tasks, and stopping those that are no longer ours."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID

import anyio

from transcoder.app.ports import Database
from transcoder.domain.errors import DatabaseUnavailable
from transcoder.domain.policy import Policy
from transcoder.domain.tasks import Claim


@dataclass
class Lease:
    claim: Claim
    work: anyio.CancelScope = field(default_factory=anyio.CancelScope)  # Cancelled to stop it.
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Leases:
    def __init__(self, db: Database, policy: Policy) -> None:
        """`db` has a connection of its own, so that a busy pool cannot cost a lease."""
        self._db = db
        self._policy = policy
        self._hurry = anyio.Event()
        self._released = anyio.Event()
        self.held: dict[UUID, Lease] = {}

    @contextmanager
    def hold(self, claim: Claim) -> Iterator[Lease]:
        self.held[claim.attempt_id] = Lease(claim)
        try:
            yield self.held[claim.attempt_id]
        finally:
            del self.held[claim.attempt_id]
            self._released.set()
            self._released = anyio.Event()

    async def wait_for_none(self) -> None:
        while self.held:
            await self._released.wait()

    def stop_all(self) -> None:
        for lease in self.held.values():
            lease.work.cancel()

    def hurry(self) -> None:
        self._hurry.set()

    async def keep_renewing(self) -> None:
        while True:
            with anyio.move_on_after(self._policy.renewal_seconds):
                await self._hurry.wait()
            self._hurry = anyio.Event()
            # While Postgres is away we work on: nobody else can take the tasks either.
            with suppress(DatabaseUnavailable):
                await self._renew()

    async def _renew(self) -> None:
        if not (leases := dict(self.held)):
            return
        async with self._db.autocommit() as work:
            renewed = await work.tasks.renew(list(leases), self._policy.lease_seconds)
        for attempt_id in leases.keys() - renewed:
            leases[attempt_id].work.cancel()

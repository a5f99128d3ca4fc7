"""Reads each changed job once and fans it out, so Postgres's load does not grow with streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

import anyio

from transcoder.api.lookups import Lookups
from transcoder.app.jobs.views import JobView
from transcoder.broker.broker import Broker
from transcoder.concurrency.backoff import log_errors
from transcoder.domain.access import Caller

_PAUSE_SECONDS = 0.05
_REREAD_SECONDS = 2  # Pub/sub can drop a message, even a job's last.
_MAX_PENDING = 1000  # Jobs whose changes are kept for a reader that has stalled.


@dataclass(eq=False)
class Watcher:
    job_id: UUID | None  # None watches every job that the caller may see.
    caller: Caller
    # The newest state of each job, None if it was deleted. A slow reader skips the older ones.
    pending: dict[UUID, JobView | None] = field(default_factory=dict)
    wake: anyio.Event = field(default_factory=anyio.Event)
    is_revoked: bool = False

    def push(self, job_id: UUID, job: JobView | None) -> None:
        if not self.is_revoked:
            self.pending[job_id] = job
            if len(self.pending) > _MAX_PENDING:
                del self.pending[next(iter(self.pending))]
            self.wake.set()


class Feed:
    def __init__(self, lookups: Lookups, broker: Broker, *, has_operator_key: bool) -> None:
        self._lookups = lookups
        self._broker = broker
        self._has_operator_key = has_operator_key
        self._watchers: dict[UUID | None, set[Watcher]] = {}
        self._changed: set[UUID] = set()
        self._has_changes = anyio.Event()
        self.is_closed = False

    @contextmanager
    def watch(self, job_id: UUID | None, caller: Caller) -> Iterator[Watcher]:
        watcher = Watcher(job_id, caller)
        self._watchers.setdefault(job_id, set()).add(watcher)
        if job_id is not None:
            self._mark_changed(job_id)
        try:
            yield watcher
        finally:
            self._watchers[job_id].remove(watcher)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def close(self) -> None:
        """Open streams would hold up the server's shutdown."""
        self.is_closed = True
        self._wake_all()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._broker.follow_changes, self._mark_changed)
            tasks.start_soon(self._reread)
            while True:
                await self._has_changes.wait()
                changed, self._changed, self._has_changes = self._changed, set(), anyio.Event()
                with log_errors("Could not read the changed jobs"):
                    await self._dispatch(changed)
                await anyio.sleep(_PAUSE_SECONDS)

    def _mark_changed(self, job_id: UUID) -> None:
        if job_id in self._watchers or None in self._watchers:
            self._changed.add(job_id)
            self._has_changes.set()

    async def _reread(self) -> None:
        while True:
            await anyio.sleep(_REREAD_SECONDS)
            for job_id in filter(None, self._watchers):
                self._mark_changed(job_id)
            self._wake_all()  # For their pings.

    async def _dispatch(self, job_ids: set[UUID]) -> None:
        found = await self._lookups.read_jobs(list(job_ids))
        watchers = self._all_watchers()
        owners = await self._owners_now({watcher.caller.key_id for watcher in watchers})
        for watcher in watchers:
            # After a merge too: the client connects again, as the other account.
            if (watcher.caller.key_id, watcher.caller.id) not in owners:
                watcher.is_revoked = True
                watcher.wake.set()
        for view in found.values():
            for watcher in self._watchers_of(view.job.id):
                if watcher.caller.can_see(view.job.owner_id):
                    watcher.push(view.job.id, view)
        for job_id in job_ids - found.keys():
            for watcher in self._watchers_of(job_id):
                if watcher.job_id or watcher.caller.owner_filter is None:
                    watcher.push(job_id, None)

    async def _owners_now(self, key_ids: set[UUID | None]) -> set[tuple[UUID | None, UUID | None]]:
        """Each key that is still in use, with its account.

        None is the operator. Keyless access ends when the first key is created.
        """
        owners: set[tuple[UUID | None, UUID | None]] = set()
        if keys := list(filter(None, key_ids)):
            owners.update(await self._lookups.accounts_of(keys))
        has_keyless = None in key_ids and not self._has_operator_key
        if not (has_keyless and await self._lookups.any_key_exists()):
            owners.add((None, None))
        return owners

    def _wake_all(self) -> None:
        for watcher in self._all_watchers():
            watcher.wake.set()

    def _all_watchers(self) -> list[Watcher]:
        return [watcher for watchers in self._watchers.values() for watcher in watchers]

    def _watchers_of(self, job_id: UUID) -> set[Watcher]:
        return self._watchers.get(job_id, set()) | self._watchers.get(None, set())

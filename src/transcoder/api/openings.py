"""Event streams that open together share one reading of their jobs, as after a restart all do."""

from dataclasses import dataclass, field
from uuid import UUID

import anyio

from transcoder.app.services import Services
from transcoder.app.views import describe, show_job
from transcoder.domain.access import Caller
from transcoder.domain.documents import JobDocument

_GATHER_SECONDS = 0.02


@dataclass
class _Reading:
    job_ids: set[UUID] = field(default_factory=set)
    found: dict[UUID, tuple[UUID | None, JobDocument]] = field(default_factory=dict)  # With owners.
    done: anyio.Event = field(default_factory=anyio.Event)


class Openings:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._gathering: _Reading | None = None

    async def show(self, caller: Caller, job_id: UUID) -> JobDocument:
        """Nobody joins a reading that has begun, so none sees a state older than their request."""
        reading = self._gathering or _Reading()
        reading.job_ids.add(job_id)
        if reading is self._gathering:
            await reading.done.wait()
        else:
            try:
                await self._gather(reading)
                await self._read(reading)
            finally:
                reading.done.set()
        owner_id, document = reading.found.get(job_id, (None, None))
        if document is not None and caller.sees(owner_id):
            return document
        # A reading of its own gives the right error, or makes up for a shared one that failed.
        return await show_job(self._services.db, self._services.broker, caller, job_id)

    async def _gather(self, reading: _Reading) -> None:
        self._gathering = reading
        try:
            await anyio.sleep(_GATHER_SECONDS)
        finally:
            self._gathering = None

    async def _read(self, reading: _Reading) -> None:
        async with self._services.db.autocommit() as work:
            jobs = await work.jobs.get(list(reading.job_ids))
        documents = await describe(self._services.db, self._services.broker, jobs)
        for job, document in zip(jobs, documents, strict=True):
            reading.found[job.id] = job.owner_id, document

"""The most frequent reads, of keys and job statuses, batched across concurrent requests."""

from datetime import datetime
from uuid import UUID

import msgspec

from transcoder.app.jobs.actions import job_not_found
from transcoder.app.jobs.views import JobView, describe
from transcoder.app.links.lookups import LinkLookups
from transcoder.broker.broker import Broker
from transcoder.concurrency.single_flight import SingleFlight, WeakCache
from transcoder.documents import JobDocument, public_content
from transcoder.domain.access import Caller
from transcoder.domain.jobs import Job, JobContent
from transcoder.postgres.database import Database


class Lookups:
    """`db` should have connections of its own: commits that wait for the disk use up the rest."""

    def __init__(self, db: Database, broker: Broker) -> None:
        self._db = db
        self._broker = broker
        self._any_key = SingleFlight(self._read_any_key)
        self._keys = SingleFlight(self._read_keys)
        self._jobs = SingleFlight(self.read_jobs)
        self._contents = WeakCache[tuple[UUID, datetime], JobContent]()
        self.links = LinkLookups(db)

    async def any_key_exists(self) -> bool:
        return bool(await self._any_key.get(None))

    async def holder(self, secret: str) -> Caller | None:
        return await self._keys.get(secret)

    async def job(self, caller: Caller, job_id: UUID) -> JobView:
        found = await self._jobs.get(job_id)
        if found is None or not caller.can_see(found.job.owner_id):
            raise job_not_found(job_id)
        return found

    async def content(self, job: Job) -> JobContent:
        async def read() -> JobContent:
            async with self._db.autocommit() as work:
                stored = await work.jobs.content(job.id)
            if stored is None:
                raise job_not_found(job.id)
            return public_content(job, stored)

        return await self._contents.get((job.id, job.updated_at), read)

    async def whole(self, view: JobView) -> JobDocument:
        if view.has_content:
            return view.document
        content = msgspec.structs.asdict(await self.content(view.job))
        return msgspec.structs.replace(view.document, **content)

    async def read_jobs(self, job_ids: list[UUID]) -> dict[UUID, JobView]:
        async with self._db.autocommit() as work:
            snapshots = await work.jobs.snapshots(job_ids)
        return {view.job.id: view for view in await describe(self._broker, snapshots)}

    async def accounts_of(self, key_ids: list[UUID]) -> list[tuple[UUID, UUID]]:
        async with self._db.autocommit() as work:
            return await work.keys.accounts_of(key_ids)

    async def _read_any_key(self, _: list[None]) -> dict[None, bool]:
        async with self._db.autocommit() as work:
            return {None: await work.keys.any_exists()}

    async def _read_keys(self, secrets: list[str]) -> dict[str, Caller]:
        async with self._db.autocommit() as work:
            return await work.keys.holders(secrets)

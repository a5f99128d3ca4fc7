"""The reads that come in crowds: who is calling, and how a job stands."""

from uuid import UUID

from transcoder.app.jobs import job_not_found
from transcoder.app.ports import Broker, Database
from transcoder.app.sharing import SharedRead
from transcoder.app.views import describe
from transcoder.domain.access import Caller, Key
from transcoder.domain.documents import JobDocument
from transcoder.domain.jobs import Job


class Lookups:
    """`db` should have connections of its own: commits that wait for the disk use up the rest."""

    def __init__(self, db: Database, broker: Broker) -> None:
        self._db = db
        self._broker = broker
        self._any_key = SharedRead(self._read_any_key)
        self._keys = SharedRead(self._read_keys)
        self._jobs = SharedRead(self.read_jobs)

    async def any_key_exists(self) -> bool:
        return bool(await self._any_key.get(None))

    async def key(self, secret: str) -> Key | None:
        return await self._keys.get(secret)

    async def job(self, caller: Caller, job_id: UUID) -> JobDocument:
        found = await self._jobs.get(job_id)
        if found is None or not caller.sees(found[0].owner_id):
            raise job_not_found(job_id)
        return found[1]

    async def read_jobs(self, job_ids: list[UUID]) -> dict[UUID, tuple[Job, JobDocument]]:
        async with self._db.autocommit() as work:
            standings = await work.jobs.standings(job_ids)
        jobs = [standing.job for standing in standings]
        documents = await describe(self._broker, standings)
        return {job.id: (job, document) for job, document in zip(jobs, documents, strict=True)}

    async def revoked_among(self, key_ids: list[UUID]) -> set[UUID]:
        async with self._db.autocommit() as work:
            return await work.keys.revoked_among(key_ids)

    async def _read_any_key(self, _: list[None]) -> dict[None, bool]:
        async with self._db.autocommit() as work:
            return {None: await work.keys.any_exists()}

    async def _read_keys(self, secrets: list[str]) -> dict[str, Key]:
        async with self._db.autocommit() as work:
            return await work.keys.by_secrets(secrets)

"""The reads behind each request through a link, cached so that a segment needs no query.

Links and jobs are read again every second, which bounds the delay of a revocation or a deletion on
every `serve`, with no message between them. All else is keyed by the job's `updated_at`.
"""

from datetime import datetime
from uuid import UUID

from cachetools import LRUCache

from transcoder.app.jobs.actions import job_not_found
from transcoder.app.jobs.files import ServedFile
from transcoder.app.jobs.published import read_published
from transcoder.concurrency.recent import Recent
from transcoder.concurrency.single_flight import Locks, WeakCache
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job, Status
from transcoder.domain.links import Limits, StoredLink
from transcoder.domain.storage_keys import is_key
from transcoder.playback.selection import Selection
from transcoder.postgres.database import Database

_MAX_AGE_SECONDS = 1
_MAX_SEGMENTS = 20_000  # About 15 MB.
_READ_AHEAD = 30  # Segments, which a viewer asks for in order.
_MAX_INDEXED_SEGMENTS = 400_000  # About 30 MB, or 200 hours of a stream with four tracks.

_SelectionKey = tuple[UUID, datetime, Limits]


class LinkLookups:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._links = Recent(self._read_links, _MAX_AGE_SECONDS)
        self._jobs = Recent(self._read_jobs, _MAX_AGE_SECONDS)
        self._reading = WeakCache[_SelectionKey, Selection]()
        self._selections = LRUCache[_SelectionKey, Selection](_MAX_INDEXED_SEGMENTS, _weight)
        self._reading_ahead = Locks[tuple[UUID, str]]()
        self._segments = LRUCache[tuple[UUID, datetime, str], ServedFile](_MAX_SEGMENTS)

    async def link(self, link_id: UUID, *, fresh: bool) -> StoredLink:
        if (link := await self._links.get(link_id, fresh=fresh)) is None:
            raise Refused("job_not_found", "This link's job has been deleted.")
        if link.revoked_at is not None:
            raise Refused("link_revoked", "This link has been revoked.")
        return link

    async def job(self, job_id: UUID, *, fresh: bool) -> Job:
        if (job := await self._jobs.get(job_id, fresh=fresh)) is None:
            raise job_not_found(job_id)
        return job

    async def selection(self, job: Job, limits: Limits, *, fresh: bool) -> Selection:
        """A running job can publish without a change to its row, so `fresh` reads it again."""

        async def read() -> Selection:
            async with self._db.autocommit() as work:
                return Selection(await read_published(work, job), limits)

        key = (job.id, job.updated_at, limits)
        if fresh and job.status is not Status.COMPLETED:
            selection = self._selections[key] = await read()
        elif (known := self._selections.get(key)) is not None:
            selection = known
        else:
            selection = self._selections[key] = await self._reading.get(key, read)
        return selection

    async def segment(self, job: Job, path: str) -> ServedFile | None:
        """Of a completed job."""
        key = (job.id, job.updated_at, path)
        if (known := self._segments.get(key)) or not is_key(path):
            return known
        async with self._reading_ahead.of((job.id, path)):
            if key not in self._segments:
                async with self._db.autocommit() as work:
                    files = await work.files.from_path(job.id, path, _READ_AHEAD)
                for file in files:
                    served = ServedFile(file.path, file.content_type, file.content)
                    self._segments[job.id, job.updated_at, file.path] = served
        return self._segments.get(key)

    def expire(self) -> None:
        """After a change that this process made, which then takes effect at once."""
        self._links.expire()
        self._jobs.expire()

    async def _read_links(self, link_ids: list[UUID]) -> dict[UUID, StoredLink]:
        async with self._db.autocommit() as work:
            return {link.id: link for link in await work.links.by_ids(link_ids)}

    async def _read_jobs(self, job_ids: list[UUID]) -> dict[UUID, Job]:
        async with self._db.autocommit() as work:
            return {job.id: job for job in await work.jobs.by_ids(job_ids)}


def _weight(selection: Selection) -> int:
    published = selection.published
    segments = sum(len(each.seconds) for each in published.index)
    return min(100 + segments + 10 * len(published.outputs), _MAX_INDEXED_SEGMENTS)

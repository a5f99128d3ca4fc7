"""Finds the file that a request names, once its caller is known to be allowed the job."""

from contextlib import suppress
from functools import partial

from transcoder.api.state import Api, Request
from transcoder.app.jobs.files import NotPublishedYet, ServedFile, published_file
from transcoder.app.links.files import is_segment, limited_file
from transcoder.domain.access import OPERATOR
from transcoder.domain.jobs import Job, Status
from transcoder.domain.links import Limits


async def file_within(
    api: Api, request: Request, job: Job, limits: Limits, path: str
) -> ServedFile:
    fetch = partial(playable_file, api, request, job)
    return await limited_file(api.services.storage, api.lookups.links, job, limits, path, fetch)


async def playable_file(api: Api, request: Request, job: Job, path: str) -> ServedFile:
    """Waits for a segment that is not encoded yet.

    A running job's look-ups are never cached, since it encodes ahead of each of its viewers.
    """
    is_cached = job.status is Status.COMPLETED and is_segment(path)
    if is_cached and (segment := await api.lookups.links.segment(job, path)):
        return segment
    read = partial(published_file, api.services.db, OPERATOR, job.id, path)

    async def find() -> tuple[Job, ServedFile] | None:
        with suppress(NotPublishedYet):
            return await read()
        return None

    if (found := await find()) is None:
        return (await api.on_demand.wait_for(request, job.id, path, find) or await read())[1]
    job, file = found
    if not job.status.is_final:
        await api.on_demand.prefetch_after(request, job.id, path)
    return file

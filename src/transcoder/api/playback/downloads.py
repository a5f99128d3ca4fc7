"""Routes that serve what a job has published."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any
from uuid import UUID

from litestar import route
from litestar.params import PathParameter
from litestar.response import Stream

from transcoder.api.access.guard import FILES
from transcoder.api.http.errors import errors
from transcoder.api.http.ranges import attachment, serve, serve_body
from transcoder.api.jobs.routes import JobId
from transcoder.api.playback.archive import archive_of
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.jobs.files import NotPublishedYet, ServedFile, completed_job, published_file
from transcoder.domain.access import Caller
from transcoder.domain.jobs import Job, Status

FilePath = Annotated[str, PathParameter(description="A `path` of the job's result.")]

_A_YEAR = 365 * 24 * 3600


def result_route(path: str, access: Mapping[str, Any]) -> route:
    return route(
        path,
        http_method=["GET", "HEAD"],
        opt={**access, "is_file": True},
        responses=errors(404, 409, 410, 416),
    )


@result_route("/api/jobs/{id:str}/files/{path:path}", FILES)
async def get_file(request: Request, id: JobId, path: FilePath) -> Stream:
    """Get one published file."""
    return await serve_published(request, request.user, id, path, "private", _A_YEAR)


async def serve_published(
    request: Request, caller: Caller, job_id: UUID, path: str, audience: str, max_age: int
) -> Stream:
    job, file = await playable_file(request, caller, job_id, path.lstrip("/"))
    headers = _cache_headers(job.status, file.path, audience, max_age)
    return await serve(request, file.content, file.content_type, headers)


async def playable_file(
    request: Request, caller: Caller, job_id: UUID, path: str
) -> tuple[Job, ServedFile]:
    """Like `published_file`, and waits for a segment that is not encoded yet."""
    api = api_of(request)

    async def find() -> tuple[Job, ServedFile] | None:
        with suppress(NotPublishedYet):
            return await published_file(api.services.db, caller, job_id, path)
        return None

    if found := await find():
        if not found[0].status.is_final:
            await api.on_demand.served(request, job_id, path)
        return found
    found = await api.on_demand.wait_for(request, job_id, path, find)
    return found or await published_file(api.services.db, caller, job_id, path)


def _cache_headers(status: Status, path: str, audience: str, max_age: int) -> dict[str, str]:
    """Only a media segment is cached as immutable, since its playlist is revalidated."""
    if not path.endswith(".m4s"):
        # While the job runs, another file may yet be published under this path.
        return {"Cache-Control": f"{audience if status.is_final else 'private'}, no-cache"}
    headers = {"Cache-Control": f"{audience}, max-age={max_age}, immutable"}
    return headers | {"Vary": "Authorization"} if audience == "private" else headers


@result_route("/api/jobs/{id:str}/download", FILES)
async def download(request: Request, id: JobId) -> Stream:
    """Download a completed job's first output."""
    job, file = await published_file(services_of(request).db, request.user, id, None)
    name = _stem(job) + PurePosixPath(file.path).suffix
    return await serve(request, file.content, file.content_type, _download_headers(name))


@result_route("/api/jobs/{id:str}/download/zip", FILES)
async def download_zip(request: Request, id: JobId) -> Stream:
    """Download all of a completed job's files, and the job itself as `metadata.json`."""
    return await serve_zip(request, request.user, id)


async def serve_zip(request: Request, caller: Caller, job_id: UUID) -> Stream:
    services = services_of(request)
    job = await completed_job(services.db, caller, job_id)
    body = await archive_of(services, job)
    return await serve_body(
        request, body, "application/zip", _download_headers(f"{_stem(job)}.zip")
    )


def _download_headers(name: str) -> dict[str, str]:
    return {"Content-Disposition": attachment(name), "Cache-Control": "private, no-cache"}


def _stem(job: Job) -> str:
    return PurePosixPath(job.filename or "").stem.strip(". ") or str(job.id)

"""Routes that serve what a job has published."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any
from uuid import UUID

from litestar import get, route
from litestar.params import PathParameter
from litestar.response import Stream

from transcoder.api.access.guard import FILES
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.ranges import Body, attachment, serve, serve_body
from transcoder.api.jobs.routes import JobId
from transcoder.api.playback.archive import archive_of
from transcoder.api.playback.files import file_within
from transcoder.api.playback.metering import metered
from transcoder.api.playback.thumbnails import ThumbnailQuery, serve_thumbnail
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.jobs.actions import job_not_found
from transcoder.app.jobs.files import completed_job, published_file
from transcoder.app.links.files import current_selection, is_segment
from transcoder.app.services import Services
from transcoder.documents import PlayerDocument
from transcoder.domain.access import Caller
from transcoder.domain.jobs import Job
from transcoder.domain.links import NO_LIMITS
from transcoder.playback.player import player_document

FilePath = Annotated[str, PathParameter(description="A `path` of the job's result.")]

_A_YEAR = 365 * 24 * 3600


def result_route(path: str, access: Mapping[str, Any], *, has_thumbnails: bool = False) -> route:
    return route(
        path,
        http_method=["GET", "HEAD"],
        opt={**access, "is_file": True, "query": ThumbnailQuery if has_thumbnails else None},
        responses=errors(404, 409, 410, 416),
    )


@result_route("/api/jobs/{id:str}/files/{path:path}", FILES, has_thumbnails=True)
async def get_file(request: Request, id: JobId, path: FilePath) -> Stream:
    """Get one published file. `thumbnail.jpg`, `.png` and `.webp` are any frame of the video."""
    api, path = api_of(request), path.lstrip("/")
    job = await _visible_job(request, id)
    if reply := await serve_thumbnail(request, job, NO_LIMITS, path, request.user.id, "private"):
        return metered(request, job, reply)
    file = await file_within(api, request, job, NO_LIMITS, path)
    reply = await serve(request, file.content, file.content_type, _cache_headers(path))
    return metered(request, job, reply)


@get("/api/jobs/{id:str}/files/_player.json", opt=FILES, responses=errors(404, 409, 410))
async def get_player_document(request: Request, id: JobId) -> Envelope[PlayerDocument]:
    """List what a player shows of a job: videos, poster, storyboard, chapters and subtitles."""
    job = await _visible_job(request, id)
    selection = await current_selection(api_of(request).lookups.links, job, NO_LIMITS, fresh=True)
    return ok(player_document(selection, expires_at=None))


async def _visible_job(request: Request, job_id: UUID) -> Job:
    job = await api_of(request).lookups.links.job(job_id, fresh=True)
    if not request.user.can_see(job.owner_id):
        raise job_not_found(job_id)
    return job


def _cache_headers(path: str) -> dict[str, str]:
    """Only a media segment is cached as immutable, since its playlist is revalidated."""
    if not is_segment(path):
        return {"Cache-Control": "private, no-cache"}
    return {"Cache-Control": f"private, max-age={_A_YEAR}, immutable", "Vary": "Authorization"}


@result_route("/api/jobs/{id:str}/download", FILES)
async def download(request: Request, id: JobId) -> Stream:
    """Download a completed job's first output."""
    job, file = await published_file(services_of(request).db, request.user, id, None)
    name = _stem(job) + PurePosixPath(file.path).suffix
    reply = await serve(request, file.content, file.content_type, _download_headers(name))
    return metered(request, job, reply)


@result_route("/api/jobs/{id:str}/download/zip", FILES)
async def download_zip(request: Request, id: JobId) -> Stream:
    """Download all of a completed job's files, and the job itself as `metadata.json`."""
    job, body, headers = await zip_of(services_of(request), request.user, id)
    return metered(request, job, await serve_body(request, body, "application/zip", headers))


async def zip_of(
    services: Services, caller: Caller, job_id: UUID
) -> tuple[Job, Body, dict[str, str]]:
    """With its job, and the headers of its reply."""
    job = await completed_job(services.db, caller, job_id)
    return job, await archive_of(services, job), _download_headers(f"{_stem(job)}.zip")


def _download_headers(name: str) -> dict[str, str]:
    return {"Content-Disposition": attachment(name), "Cache-Control": "private, no-cache"}


def _stem(job: Job) -> str:
    return PurePosixPath(job.filename or "").stem.strip(". ") or str(job.id)

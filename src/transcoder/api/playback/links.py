"""Signed links: a job's published files, to whoever has the link, until it expires."""

from datetime import UTC, datetime
from uuid import UUID

from litestar import post
from litestar.params import FromPath
from litestar.response import Stream
from msgspec import Struct

from transcoder.api.access.guard import OPEN, READ
from transcoder.api.http.bodies import json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.urls import expiry, public_url
from transcoder.api.jobs.routes import JobId
from transcoder.api.playback.downloads import FilePath, result_route, serve_published, serve_zip
from transcoder.api.state import Request, api_of
from transcoder.app.jobs.actions import find_job
from transcoder.documents import Link
from transcoder.domain.access import OPERATOR
from transcoder.domain.submissions import Seconds

_FILES, _ZIP = "job files", "job zip"  # Separate, since the ZIP also shows the job's metadata.


class LinkRequest(Struct, rename="camel", forbid_unknown_fields=True):
    ttl_seconds: Seconds = 3600


@post("/api/jobs/{id:str}/links", opt=READ | {"body": LinkRequest}, responses=errors(404, 408, 413))
async def create_link(request: Request, id: JobId) -> Envelope[Link]:
    """Make a base URL under which the job's published files need no key."""
    refuse_unknown_parameters(request)
    api = api_of(request)
    expires = expiry(api, (await json_body(request, LinkRequest)).ttl_seconds)
    async with api.services.db.autocommit() as work:
        await find_job(work, request.user, id)
    files, archive = (
        public_url(request, f"/api/links/{api.signer.sign(purpose, id.hex, expires)}")
        for purpose in (_FILES, _ZIP)
    )
    return ok(Link(f"{files}/", archive, datetime.fromtimestamp(expires, UTC)), 201)


@result_route("/api/links/{token:str}/{path:path}", OPEN)
async def get_linked_file(request: Request, token: FromPath[str], path: FilePath) -> Stream:
    """Get a published file through a signed link."""
    signer = api_of(request).signer
    job_id = UUID(signer.subject(_FILES, token))
    # A CDN may keep a segment, though not past the link's end.
    return await serve_published(
        request, OPERATOR, job_id, path, "public", signer.seconds_left(token)
    )


@result_route("/api/links/{token:str}", OPEN)
async def get_linked_zip(request: Request, token: FromPath[str]) -> Stream:
    """Download all of a job's files through a signed link."""
    return await serve_zip(request, OPERATOR, UUID(api_of(request).signer.subject(_ZIP, token)))

"""Routes that cancel or delete every job that a filter matches."""

from typing import Annotated

import msgspec
from litestar import post
from msgspec import Meta, Struct, field

from transcoder.api.access.guard import SUBMIT
from transcoder.api.http.bodies import json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.state import Request, services_of
from transcoder.app.accounts.manage import visible_owner
from transcoder.app.jobs import bulk
from transcoder.documents import CancelledJobs, DeletedJobs
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import JobFilter, Status
from transcoder.domain.periods import parse_period
from transcoder.domain.submissions import CURSOR, NO_NUL

_SECONDS = 20  # Well inside the minute that proxies commonly wait for a reply.
_Text = Annotated[str, Meta(min_length=1, max_length=1000, pattern=NO_NUL)]


class JobSelection(Struct, rename="camel", forbid_unknown_fields=True):
    """The filters of `GET /api/jobs`."""

    status: Status | None = None
    job_type: _Text | None = None
    external_id: _Text | None = None
    failure_code: _Text | None = None
    account: _Text | None = None
    search: _Text | None = None
    start: _Text | None = field(default=None, name="from")
    to: _Text | None = None
    all: Annotated[bool, Meta(description="Needed if there is no filter.")] = False
    cursor: Annotated[str, Meta(pattern=CURSOR)] | None = None


_ACCESS = SUBMIT | {"body": JobSelection}


@post("/api/jobs/cancel", status_code=200, opt=_ACCESS, responses=errors(404, 408, 413))
async def cancel_jobs(request: Request) -> Envelope[CancelledJobs]:
    """Cancel every unfinished job that the filters match."""
    done = await bulk.cancel_jobs(services_of(request).db, *await _selected(request), _SECONDS)
    return ok(CancelledJobs(done.count, _cursor(done)))


@post("/api/jobs/delete", status_code=200, opt=_ACCESS, responses=errors(404, 408, 413))
async def delete_jobs(request: Request) -> Envelope[DeletedJobs]:
    """Delete every job that the filters match, with its files."""
    done = await bulk.delete_jobs(services_of(request).db, *await _selected(request), _SECONDS)
    return ok(DeletedJobs(done.count, _cursor(done)))


async def _selected(request: Request) -> tuple[JobFilter, int | None]:
    refuse_unknown_parameters(request)
    asked = await json_body(request, JobSelection)
    if msgspec.structs.replace(asked, cursor=None) == JobSelection():
        raise Refused("invalid_request", 'Give a filter, or `"all": true` for every job.')
    filter = JobFilter(
        status=asked.status,
        job_type=asked.job_type,
        external_id=asked.external_id,
        failure_code=asked.failure_code,
        owner_id=await visible_owner(services_of(request).db, request.user, asked.account),
        period=parse_period(asked.start, asked.to),
        search=asked.search,
    )
    return filter, None if asked.cursor is None else int(asked.cursor)


def _cursor(done: bulk.Outcome) -> str | None:
    return None if done.before is None else str(done.before)

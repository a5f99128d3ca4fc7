"""Routes that list, show and change jobs."""

from typing import Annotated, Any, cast
from uuid import UUID

import msgspec
from litestar import MediaType, Response, delete, get, post
from litestar.params import PathParameter, QueryParameter
from litestar.response import Stream
from msgspec import Struct

from transcoder.api.access.guard import READ, SUBMIT
from transcoder.api.access.privacy import attempt_for
from transcoder.api.http.bodies import json_body, refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.encoding import attempt_chunks, page_chunks
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.accounts.manage import visible_owner
from transcoder.app.jobs import actions, views
from transcoder.documents import AttemptDocument, JobDocument, Page, Retried
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import JobFilter, Status
from transcoder.domain.periods import parse_period
from transcoder.domain.submissions import CURSOR, NO_NUL, Name

JobId = Annotated[UUID, PathParameter(name="id", description="The job's id.")]
PageNumber = Annotated[int, QueryParameter(ge=0, le=10**9, description="Counted from 0.")]
PageSize = Annotated[int, QueryParameter(ge=1, le=500)]
Cursor = Annotated[
    str | None,
    QueryParameter(pattern=CURSOR, description="A page's `nextCursor`, for the next."),
]
TypeFilter = Annotated[str | None, QueryParameter(name="jobType", pattern=NO_NUL)]
ExternalIdFilter = Annotated[str | None, QueryParameter(name="externalId", pattern=NO_NUL)]
FailureFilter = Annotated[str | None, QueryParameter(name="failureCode", pattern=NO_NUL)]
ParentFilter = Annotated[
    UUID | None, QueryParameter(name="parentId", description="Only the additions to this job.")
]
AccountFilter = Annotated[
    str | None, QueryParameter(pattern=NO_NUL, description="For an admin: only this account's.")
]
Search = Annotated[
    str | None,
    QueryParameter(
        pattern=NO_NUL, max_length=1000, description="Part of the file's name or the external id."
    ),
]
From = Annotated[
    str | None, QueryParameter(name="from", description="A day in UTC, or a time in ISO 8601.")
]
To = Annotated[str | None, QueryParameter(description="A day, which is included, or a time.")]

_PARAMETERS = ("page", "size", "cursor", "jobType", "externalId", "failureCode")
_NARROWING = ("account", "search", "from", "to")


class BulkRetry(Struct, rename="camel", forbid_unknown_fields=True):
    failure_code: Name | None = None


class Deleted(Struct):
    id: UUID


@get("/api/jobs", opt=READ, responses=errors(404))
async def list_jobs(
    request: Request,
    page: PageNumber = 0,
    size: PageSize = 20,
    cursor: Cursor = None,
    status: Annotated[Status | None, QueryParameter()] = None,
    job_type: TypeFilter = None,
    external_id: ExternalIdFilter = None,
    failure_code: FailureFilter = None,
    parent_id: ParentFilter = None,
    account: AccountFilter = None,
    search: Search = None,
    start: From = None,
    to: To = None,
) -> Response[Envelope[Page[JobDocument]]]:
    """List jobs, newest first."""
    refuse_unknown_parameters(request, (*_PARAMETERS, *_NARROWING, "status", "parentId"))
    filter = JobFilter(
        status=status,
        job_type=job_type,
        external_id=external_id,
        failure_code=failure_code,
        owner_id=await visible_owner(services_of(request).db, request.user, account),
        parent_id=parent_id,
        period=parse_period(start, to),
        search=search or None,
    )
    return await _page(request, filter, page, size, cursor)


@get("/api/jobs/dlq", opt=READ, responses=errors())
async def list_dead_letters(
    request: Request,
    page: PageNumber = 0,
    size: PageSize = 20,
    cursor: Cursor = None,
    job_type: TypeFilter = None,
    external_id: ExternalIdFilter = None,
    failure_code: FailureFilter = None,
) -> Response[Envelope[Page[JobDocument]]]:
    """List the jobs that have used up their retries."""
    refuse_unknown_parameters(request, _PARAMETERS)
    dead = Status.DEAD_LETTER
    filter = JobFilter(dead, job_type, external_id, failure_code, request.user.owner_filter)
    return await _page(request, filter, page, size, cursor)


async def _page(
    request: Request, filter: JobFilter, page: int, size: int, cursor: str | None
) -> Response[Envelope[Page[JobDocument]]]:
    services = services_of(request)
    before = None if cursor is None else int(cursor)
    found = await views.list_jobs(services.db, services.broker, filter, page, size, before)
    if all(view.has_content for view in found.items):
        documents = [view.document for view in found.items]
        return Response(ok(cast(Any, msgspec.structs.replace(found, items=documents))))
    # Streamed, not cut short: a caller that counts pages would miss the jobs left out.
    chunks = page_chunks(api_of(request).lookups, found)
    return cast(Response[Any], Stream(chunks, media_type=MediaType.JSON))


@post(
    "/api/jobs/dlq/retry",
    status_code=200,
    opt=SUBMIT | {"body": BulkRetry},
    responses=errors(408, 413),
)
async def retry_dead_letters(
    request: Request, failure_code: FailureFilter = None
) -> Envelope[Retried]:
    """Retry every dead letter, or those with one `failureCode`."""
    refuse_unknown_parameters(request, ["failureCode"])
    code = (await json_body(request, BulkRetry)).failure_code or failure_code
    return ok(await actions.retry_dead_letters(services_of(request).db, request.user, code))


@get("/api/jobs/{id:str}", opt=READ, responses=errors(404))
async def get_job(request: Request, id: JobId) -> Envelope[JobDocument]:
    """Show a job."""
    lookups = api_of(request).lookups
    return ok(await lookups.whole(await lookups.job(request.user, id)))


@delete("/api/jobs/{id:str}", status_code=200, opt=SUBMIT, responses=errors(404))
async def delete_job(request: Request, id: JobId) -> Envelope[Deleted]:
    """Stop a job's work and remove its files, its additions, and the inputs that only they use."""
    await actions.delete_job(services_of(request).db, request.user, id)
    return ok(Deleted(id))


@post("/api/jobs/{id:str}/cancel", status_code=200, opt=SUBMIT, responses=errors(404, 409))
async def cancel_job(request: Request, id: JobId) -> Envelope[JobDocument]:
    """Stop a job and remove its partial outputs. Its source stays, so it can be retried."""
    services = services_of(request)
    content = await actions.job_content(services.db, request.user, id)
    job = await actions.cancel_job(services.db, request.user, id)
    return ok(await views.describe_after_commit(services.db, services.broker, job, content))


@post("/api/jobs/{id:str}/retry", status_code=200, opt=SUBMIT, responses=errors(404, 409))
async def retry_job(request: Request, id: JobId) -> Envelope[JobDocument]:
    """Queue a dead-lettered, failed or cancelled job again, with all its retries."""
    services = services_of(request)
    content = await actions.job_content(services.db, request.user, id)
    job = await actions.retry_job(services.db, request.user, id)
    return ok(await views.describe_after_commit(services.db, services.broker, job, content))


@get("/api/jobs/{id:str}/attempts", opt=READ, responses=errors(404))
async def list_attempts(
    request: Request,
    id: JobId,
    limit: Annotated[int | None, QueryParameter(ge=1, description="By default, all.")] = None,
    after: Annotated[UUID | None, QueryParameter(description="The last attempt's id.")] = None,
) -> Response[Envelope[list[AttemptDocument]]]:
    """List each run of each of a job's tasks, oldest first."""
    db = services_of(request).db
    async with db.autocommit() as work:
        await actions.find_job(work, request.user, id)
        last = await work.attempts.get(after) if after else None
    if after and (last is None or last.job_id != id):
        raise Refused("invalid_request", "`after` is not an attempt of this job.")
    attempts = views.job_attempts(db, id, last, limit)
    chunks = attempt_chunks(attempt_for(request.user, each) async for each in attempts)
    return cast(Response[Any], Stream(chunks, media_type=MediaType.JSON))

"""Routes that add outputs to a completed job, and remove them."""

from functools import partial
from typing import Annotated

from litestar import Response, delete, post
from litestar.params import PathParameter

from transcoder.api.access.guard import SUBMIT
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.routes import JobId
from transcoder.api.jobs.submit import IdempotencyKey, receive_job
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.jobs import additions
from transcoder.app.jobs.views import describe_after_commit
from transcoder.documents import JobDocument
from transcoder.domain.submissions import Submission

OutputName = Annotated[str, PathParameter(description="A `name` in the job's `result.outputs`.")]


@post(
    "/api/jobs/{id:str}/outputs",
    opt=SUBMIT | {"body": Submission},
    responses=errors(404, 408, 409, 410, 413, 415, 507),
)
async def add_outputs(
    request: Request, id: JobId, idempotency_key: IdempotencyKey = None
) -> Response[Envelope[JobDocument]]:
    """Add outputs to a completed job. The reply is a new job, which makes and publishes them."""
    services = services_of(request)
    async with services.db.autocommit() as work:  # Refuse before any file is sent.
        await additions.find_parent(services, work, request.user, id)
    submit = partial(additions.submit_addition, services, request.user, id)
    return await receive_job(request, submit, idempotency_key)


@delete(
    "/api/jobs/{id:str}/outputs/{name:str}",
    status_code=200,
    opt=SUBMIT,
    responses=errors(404, 409, 410),
)
async def remove_output(request: Request, id: JobId, name: OutputName) -> Envelope[JobDocument]:
    """Remove one output of a completed job, with its files."""
    services = services_of(request)
    job, content = await additions.remove_output(services, request.user, id, name)
    api_of(request).lookups.links.expire()
    return ok(await describe_after_commit(services.db, services.broker, job, content))

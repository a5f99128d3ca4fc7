"""`POST /api/jobs`."""

import anyio
from litestar import Response, post
from loguru import logger

from transcoder.api.access import SUBMIT
from transcoder.api.bodies import json_body
from transcoder.api.envelope import Envelope, ok
from transcoder.api.errors import errors
from transcoder.api.forms import read_form
from transcoder.api.state import Request, services_of
from transcoder.app.receiving import Reception, Upload
from transcoder.app.submitting import submit_job
from transcoder.app.views import describe_quietly
from transcoder.domain.documents import JobDocument
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Job
from transcoder.domain.submissions import Submission


@post("/api/jobs", opt=SUBMIT, responses=errors(404, 408, 409, 413, 415, 507))
async def create_job(request: Request) -> Response[Envelope[JobDocument]]:
    """Submit a job, as a multipart form with a `file`, or as JSON that names its input."""
    match request.content_type[0].lower():
        case "multipart/form-data":
            job = await _from_form(request)
        case "application/json":
            job = await _submit(request, await json_body(request, Submission), None)
        case _:
            raise Refused(
                "unsupported_content_type",
                "Send multipart/form-data with a `file`, or application/json.",
            )
    logger.bind(job=str(job.id)).info("Accepted a {} job", job.job_type)
    services = services_of(request)
    document = await describe_quietly(services.db, services.broker, job)
    return Response(ok(document, 201), headers={"Location": f"/api/jobs/{job.id}"})


async def _from_form(request: Request) -> Job:
    services = services_of(request)
    reception = Reception(services.db, services.storage, 2 * services.policy.lease_seconds)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reception.keep_alive)
            submission, upload = await read_form(request, reception)
            tasks.cancel_scope.cancel()
        return await _submit(request, submission, upload)
    except BaseException:
        await reception.discard_if_unused()
        raise


async def _submit(request: Request, submission: Submission, upload: Upload | None) -> Job:
    services = services_of(request)
    return await submit_job(services.db, services.types, request.user, submission, upload)

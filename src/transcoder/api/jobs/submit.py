"""`POST /api/jobs`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

import anyio
from litestar import Response, post
from litestar.params import HeaderParameter
from loguru import logger

from transcoder.api.access.guard import SUBMIT
from transcoder.api.http.bodies import refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.forms import read_form, read_json
from transcoder.api.state import Request, services_of
from transcoder.app.accounts.limits import require_queue_capacity
from transcoder.app.jobs.submit import Accepted, Parts, submit_job
from transcoder.app.jobs.views import describe_after_commit
from transcoder.app.uploads.receive import UploadReceiver
from transcoder.documents import JobDocument
from transcoder.domain.errors import Refused
from transcoder.domain.submissions import Submission
from transcoder.domain.validation import described

Submit = Callable[[Submission, Parts, str | None], Awaitable[Accepted]]
IdempotencyKey = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        pattern=described(r"^[ -~]{1,255}$", "1 to 255 printable ASCII characters"),
        description="The same key and request give the same job, for as long as that job stays.",
    ),
]


@post(
    "/api/jobs", opt=SUBMIT | {"body": Submission}, responses=errors(404, 408, 409, 413, 415, 507)
)
async def create_job(
    request: Request, idempotency_key: IdempotencyKey = None
) -> Response[Envelope[JobDocument]]:
    """Submit a job, as a multipart form with a `file`, or as JSON that names its input."""
    submit = partial(submit_job, services_of(request), request.user)
    return await receive_job(request, submit, idempotency_key)


async def receive_job(
    request: Request, submit: Submit, idempotency_key: str | None
) -> Response[Envelope[JobDocument]]:
    refuse_unknown_parameters(request)
    services = services_of(request)
    match request.content_type[0].lower():
        case "multipart/form-data":
            accepted = await _from_form(request, submit, idempotency_key)
        case "application/json":
            accepted = await submit(await read_json(request), {}, idempotency_key)
        case _:
            raise Refused(
                "unsupported_content_type",
                "Send multipart/form-data with a `file`, or application/json.",
            )
    job = accepted.job
    headers = {"Location": f"/api/jobs/{job.id}"}
    if accepted.is_replay:
        headers["Idempotent-Replayed"] = "true"
    else:
        logger.bind(job=str(job.id)).info("Accepted a job of type {}", job.job_type)
    document = await describe_after_commit(services.db, services.broker, job, accepted.content)
    return Response(ok(document, 201), headers=headers)


async def _from_form(request: Request, submit: Submit, idempotency_key: str | None) -> Accepted:
    services = services_of(request)
    limited = request.user.account
    async with services.db.autocommit() as work:
        if idempotency_key and await work.jobs.by_idempotency_key(idempotency_key, request.user.id):
            limited = None  # A replay adds no job, and its files are not kept.
        else:  # Refuse before the file is sent.
            await require_queue_capacity(work, request.user)
    lease = 2 * services.policy.lease_seconds
    receiver = UploadReceiver(services.db, services.storage, lease, limited)
    accepted = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(receiver.keep_alive)
            submission, parts = await read_form(request, receiver)
            tasks.cancel_scope.cancel()
        accepted = await submit(submission, parts, idempotency_key)
        return accepted
    finally:
        if accepted is None or accepted.is_replay:
            await receiver.discard_if_unused()

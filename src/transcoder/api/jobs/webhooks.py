"""Routes that show a job's webhooks, and send one again."""

from typing import Annotated
from uuid import UUID

from litestar import get, post
from litestar.params import PathParameter

from transcoder.api.access.guard import ADMIN, READ, SUBMIT
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.jobs.routes import JobId
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.accounts.secrets import webhook_secret
from transcoder.app.jobs.actions import find_job
from transcoder.documents import DeliveryDocument, WebhookSecret, delivery_document
from transcoder.domain.errors import Refused


@get("/api/jobs/{id:str}/webhooks", opt=READ, responses=errors(404))
async def list_webhooks(request: Request, id: JobId) -> Envelope[list[DeliveryDocument]]:
    """List a job's webhook events, each with its tries."""
    async with services_of(request).db.autocommit() as work:
        await find_job(work, request.user, id)
        return ok([delivery_document(delivery) for delivery in await work.deliveries.of_job(id)])


@post(
    "/api/jobs/{id:str}/webhooks/{webhook:str}/resend",
    status_code=200,
    opt=SUBMIT,
    responses=errors(404),
)
async def resend_webhook(
    request: Request, id: JobId, webhook: Annotated[UUID, PathParameter(description="Its id.")]
) -> Envelope[DeliveryDocument]:
    """Send an event again now, under the same `webhook-id`, with another day of retries."""
    async with services_of(request).db.unit_of_work() as work:
        await find_job(work, request.user, id)
        if (delivery := await work.deliveries.resend(id, webhook)) is None:
            raise Refused("webhook_not_found", f"Webhook not found with id: {webhook}")
        return ok(delivery_document(delivery))


@get("/api/webhooks/secret", opt=ADMIN, responses=errors())
async def get_webhook_secret(request: Request) -> Envelope[WebhookSecret]:
    """Show the secret with which the webhooks of your own jobs are signed."""
    api = api_of(request)
    async with api.services.db.autocommit() as work:
        return ok(await webhook_secret(work, request.user.id, api.webhook_secret))

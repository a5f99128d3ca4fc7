"""A typed client for a Transcoder service. Importing it loads none of the server."""

from transcoder.client.client import Client
from transcoder.client.transport import ApiError, ClientError, Unreachable
from transcoder.client.webhooks import InvalidWebhook, verify_webhook
from transcoder.documents import AttemptDocument as Attempt
from transcoder.documents import JobDocument as Job
from transcoder.documents import Link, Page, UploadUrl, WebhookEvent
from transcoder.domain.jobs import Priority, Status
from transcoder.domain.workers import Worker

__all__ = [
    "ApiError",
    "Attempt",
    "Client",
    "ClientError",
    "InvalidWebhook",
    "Job",
    "Link",
    "Page",
    "Priority",
    "Status",
    "Unreachable",
    "UploadUrl",
    "WebhookEvent",
    "Worker",
    "verify_webhook",
]

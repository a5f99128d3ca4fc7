"""A typed client for a Transcoder service. Importing it loads none of the server."""

from transcoder.client.client import Client
from transcoder.client.transport import ApiError, ClientError, Unreachable
from transcoder.client.webhooks import InvalidWebhook, verify_webhook
from transcoder.documents import AttemptDocument as Attempt
from transcoder.documents import CreatedKey, Link, Page, UploadUrl, WebhookEvent, WebhookSecret
from transcoder.documents import JobDocument as Job
from transcoder.domain.access import Key
from transcoder.domain.accounts import Account
from transcoder.domain.jobs import Priority, Status
from transcoder.domain.usage import Usage
from transcoder.domain.workers import Worker

__all__ = [
    "Account",
    "ApiError",
    "Attempt",
    "Client",
    "ClientError",
    "CreatedKey",
    "InvalidWebhook",
    "Job",
    "Key",
    "Link",
    "Page",
    "Priority",
    "Status",
    "Unreachable",
    "UploadUrl",
    "Usage",
    "WebhookEvent",
    "WebhookSecret",
    "Worker",
    "verify_webhook",
]

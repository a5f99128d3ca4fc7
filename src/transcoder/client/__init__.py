"""Typed clients for a Transcoder service. Importing them loads none of the server."""

from transcoder.client.calls.events import DeletedJob
from transcoder.client.calls.results import FileInfo
from transcoder.client.client import AsyncClient, Client
from transcoder.client.errors import ApiError, ClientError, Unreachable
from transcoder.client.webhooks import InvalidWebhook, verify_webhook
from transcoder.documents import AttemptDocument as Attempt
from transcoder.documents import (
    CreatedKey,
    Health,
    Link,
    Page,
    UploadUrl,
    WebhookEvent,
    WebhookSecret,
)
from transcoder.documents import DeliveryDocument as Delivery
from transcoder.documents import JobDocument as Job
from transcoder.domain.access import Key
from transcoder.domain.accounts import Account
from transcoder.domain.jobs import Priority, Status
from transcoder.domain.stats import Stats
from transcoder.domain.usage import Usage
from transcoder.domain.workers import Worker

__all__ = [
    "Account",
    "ApiError",
    "AsyncClient",
    "Attempt",
    "Client",
    "ClientError",
    "CreatedKey",
    "DeletedJob",
    "Delivery",
    "FileInfo",
    "Health",
    "InvalidWebhook",
    "Job",
    "Key",
    "Link",
    "Page",
    "Priority",
    "Stats",
    "Status",
    "Unreachable",
    "UploadUrl",
    "Usage",
    "WebhookEvent",
    "WebhookSecret",
    "Worker",
    "verify_webhook",
]

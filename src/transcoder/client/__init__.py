"""A typed client for a Transcoder service. Importing it loads none of the server."""

from transcoder.client.client import Client
from transcoder.client.transport import ApiError, ClientError, Unreachable
from transcoder.domain.documents import AttemptDocument as Attempt
from transcoder.domain.documents import JobDocument as Job
from transcoder.domain.documents import Page
from transcoder.domain.jobs import Priority, Status
from transcoder.domain.workers import Worker

__all__ = [
    "ApiError",
    "Attempt",
    "Client",
    "ClientError",
    "Job",
    "Page",
    "Priority",
    "Status",
    "Unreachable",
    "Worker",
]

"""Events that are sent to a job's `webhookUrl`."""

from datetime import datetime
from enum import StrEnum
from uuid import UUID

from msgspec import Struct


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class DeliveryAttempt(Struct, frozen=True, rename="camel"):
    at: datetime
    seconds: float
    status_code: int | None
    error: str | None


class Delivery(Struct, frozen=True, kw_only=True):
    id: UUID
    job_id: UUID
    owner_id: UUID | None
    event: str
    url: str
    receiver: str  # The URL's host and port.
    body: str
    state: DeliveryState
    tries: int  # Since it was written, or last sent again by hand.
    attempts: list[DeliveryAttempt]
    next_attempt_at: datetime | None
    created_at: datetime

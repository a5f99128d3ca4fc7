"""A worker's heartbeat. It can be lost, so no claim or fence depends on it."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import Meta, Struct

HEARTBEAT_SECONDS = 5
GONE_AFTER_SECONDS = 35
LISTED_AS_LOST_SECONDS = 24 * 3600


class RunningTask(Struct, frozen=True, rename="camel"):
    job_id: UUID
    attempt_id: UUID
    kind: str
    started_at: datetime


class Worker(Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    host: str
    version: str
    slots: int
    running: list[RunningTask]
    capabilities: list[str]
    healthy: bool
    taking_work: bool  # An unhealthy worker may still take the job types that it has left.
    problem: str | None
    started_at: datetime
    last_heartbeat_at: datetime
    lost: Annotated[bool, Meta(description="It fell silent, and did not shut down.")] = False

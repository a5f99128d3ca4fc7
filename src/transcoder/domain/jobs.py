"""A job, its states, and the filters for listing jobs."""

from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from msgspec import Raw, Struct

from transcoder.domain.periods import Period


class Status(StrEnum):
    QUEUED = "QUEUED"
    PROCESSING = "PROCESSING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    DEAD_LETTER = "DEAD_LETTER"
    CANCELLED = "CANCELLED"

    @property
    def is_final(self) -> bool:
        return self not in (Status.QUEUED, Status.PROCESSING)


class Priority(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


class Failure(Struct, frozen=True):
    code: str
    reason: str


class NewJob(Struct, frozen=True, kw_only=True):
    job_type: str
    payload: dict[str, Any]  # As submitted, for display.
    request: Any  # As its job type accepted it, for the tasks.
    needs: tuple[str, ...]
    phase: str
    priority: Priority = Priority.NORMAL
    max_retries: int = 3
    external_id: str | None = None
    metadata: Any = None
    webhook_url: str | None = None
    ttl_seconds: int | None = None
    owner_id: UUID | None = None
    parent_id: UUID | None = None
    filename: str | None = None  # By default, its source's.
    idempotency_key: str | None = None
    fingerprint: str | None = None  # A hash of the request, checked on a replay.


class Job(Struct, frozen=True, kw_only=True):
    id: UUID
    number: int  # Rises with each job; lists are paged by it.
    job_type: str
    priority: Priority
    max_retries: int
    external_id: str | None
    webhook_url: str | None
    ttl_seconds: int | None
    owner_id: UUID | None  # Its account's id, or None for the operator.
    account: str | None
    parent_id: UUID | None  # The job that it adds its outputs to.
    fingerprint: str | None
    source_id: UUID | None
    filename: str | None
    status: Status
    phase: str
    progress: float  # Percent, of recorded work only.
    run: int  # Counts the times that a user has had it retried.
    replans: int
    retry_count: int
    playback_path: str | None
    counters: dict[str, int]
    failure_code: str | None
    failure_reason: str | None
    results_removed_at: datetime | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    updated_at: datetime

    @property
    def has_results(self) -> bool:
        return self.status is Status.COMPLETED and self.results_removed_at is None


class JobContent(Struct, frozen=True, weakref=True):
    """A job's JSON values, in the order of a job document's fields.

    They can be large, so they are read only to be shown, and stay encoded: parsed, they can take
    25 times the memory. Only `result` changes once it is set, and the job's `updated_at` with it.
    """

    payload: Raw
    metadata: Raw
    result: Raw


class JobFilter(Struct, frozen=True):
    status: Status | None = None
    job_type: str | None = None
    external_id: str | None = None
    failure_code: str | None = None
    owner_id: UUID | None = None
    parent_id: UUID | None = None
    period: Period = Period()  # In which it was created.
    search: str | None = None  # Part of its file's name or its external id, in any letter case.


class Total(Struct, frozen=True):
    count: int
    is_estimate: bool = False


class Progress(Struct, frozen=True):
    """A job's latest reported progress, running tasks included."""

    percent: float
    eta_seconds: float | None

"""Tasks, the unit of claim, lease and retry, and attempts, the runs of a task."""

from datetime import datetime
from enum import StrEnum, auto
from uuid import UUID

import msgspec
from msgspec import Struct

from transcoder.domain.additions import Parent
from transcoder.domain.jobs import Job, JobContent
from transcoder.domain.sources import Source

# The queue's own kinds of task. A plan's steps have the stages from 1 up.
FETCH, FETCH_STAGE = "fetch", -1
START, START_STAGE = "start", 0
# A task of this stage exists only because a viewer asked for its segment. The plan's own steps
# make that segment too, so nothing waits for it, and its failure does not fail the job.
ON_DEMAND_STAGE = 1_000_000


def type_capability(job_type: str) -> str:
    return f"type:{job_type}"


class FetchParams(Struct, frozen=True):
    """Of a `fetch` task for an input inside the payload. That for the job's own input has none."""

    source_id: UUID
    place: str


def fetch_params(params: str) -> FetchParams | None:
    found: FetchParams | None = msgspec.json.decode(params, type=FetchParams | None)
    return found


class Task(Struct, frozen=True, kw_only=True):
    id: int
    job_id: UUID
    stage: int
    seq: int
    kind: str
    phase: str
    params: str  # JSON.
    after: list[str]
    weight: float
    failures: int
    crashes: int

    @property
    def is_on_demand(self) -> bool:
        return self.stage == ON_DEMAND_STAGE

    @property
    def label(self) -> str:
        return f"step {self.seq} ({self.kind})" if self.stage > START_STAGE else self.phase


class AttemptOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    LOST = "lost"  # Its worker died or stopped renewing.
    HANDED_BACK = "handed_back"
    CANCELLED = "cancelled"


class AttemptLog(Struct):
    """What an attempt leaves behind besides its outcome. Filled in as it runs."""

    command: str | None = None
    log: str | None = None
    saved_files: bool = False
    cpu_seconds: float = 0


class Attempt(Struct, frozen=True, kw_only=True):
    id: UUID
    job_id: UUID
    stage: int
    seq: int
    kind: str
    worker_id: str
    started_at: datetime
    finished_at: datetime | None
    outcome: AttemptOutcome | None
    failure_code: str | None
    failure_reason: str | None
    command: str | None
    log: str | None
    cpu_seconds: float
    predates_restore: bool  # It was running in the copy from which the database was restored.

    @property
    def may_have_succeeded(self) -> bool:
        """Its files may then be a result, or the only copy of a source."""
        return self.predates_restore and self.outcome in (
            AttemptOutcome.LOST,
            AttemptOutcome.CANCELLED,
        )


class Claimant(Struct, frozen=True):
    worker_id: str
    capabilities: tuple[str, ...]
    is_idle: bool


class Claim(Struct, frozen=True, kw_only=True):
    """A task, all that is needed to run it, and the token that every write must name."""

    attempt_id: UUID
    job: Job
    task: Task
    source: Source | None  # The job's own, or the one that a `fetch` task is to make.
    inputs: list[Source]  # Those inside the payload.
    parent: Parent | None
    request: bytes
    plan: bytes
    results: list[tuple[str, bytes]]  # The kind and the value of each step that it waited for.
    job_progress: float  # The share of the job that is finished, from 0 to 1.
    progress_share: float  # This task's share of the job.
    others_ready: int  # How many more of the job's tasks this worker could start.


class NoClaim(StrEnum):
    NOTHING_READY = auto()
    NOT_CAPABLE = auto()  # A task is due that needs another worker.
    NEEDS_ISOLATION = auto()  # The next task must have its worker to itself.
    TRY_AGAIN = auto()


class QueueState(Struct, frozen=True):
    """The state of an unfinished job's tasks."""

    is_running: bool
    is_due: bool
    next_retry_at: datetime | None
    needs: list[str]


class JobSnapshot(Struct, frozen=True):
    """A job and its tasks as they were at one moment."""

    job: Job
    waiting: QueueState | None
    content: JobContent | None  # None if it is large.
    source_removed: bool = False

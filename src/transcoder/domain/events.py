"""What a transaction publishes to Redis after it commits."""

from enum import Enum, auto
from uuid import UUID

from msgspec import Struct

from transcoder.domain.jobs import Job, Priority
from transcoder.domain.metrics import Increment


class QueuePosition(Enum):
    BACK = auto()
    NEAR_FRONT = auto()  # Lets a handful of jobs share the slots in turn.
    FRONT = auto()


class QueueEntry(Struct, frozen=True):
    job_id: UUID
    priority: Priority


class Events(Struct):
    queued: list[tuple[QueueEntry, QueuePosition]] = []
    changed: set[UUID] = set()
    indexed: set[UUID] = set()  # The jobs that have gained a file that a player may wait for.
    counts: list[Increment] = []
    cancels_attempts: bool = False  # Workers then renew leases at once, and see the cancel.

    def enqueue(self, job: Job, position: QueuePosition) -> None:
        self.queued.append((QueueEntry(job.id, job.priority), position))

"""What a transaction has to tell Redis once it has committed."""

from enum import Enum, auto
from uuid import UUID

from msgspec import Struct

from transcoder.domain.jobs import Job, Priority
from transcoder.domain.metrics import Increment


class Place(Enum):
    BACK = auto()
    NEAR_FRONT = auto()  # Lets a handful of jobs share the slots in turn.
    FRONT = auto()


class Ticket(Struct, frozen=True):
    job_id: UUID
    priority: Priority


class Events(Struct):
    queued: list[tuple[Ticket, Place]] = []
    changed: set[UUID] = set()
    counts: list[Increment] = []
    stops_work: bool = False  # Hurries the workers' next renewal, which is what stops it.

    def enqueue(self, job: Job, place: Place) -> None:
        self.queued.append((Ticket(job.id, job.priority), place))

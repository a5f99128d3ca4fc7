"""What a transaction publishes to Redis after it commits."""

from uuid import UUID

from msgspec import Struct

from transcoder.domain.jobs import Job
from transcoder.domain.metrics import Increment


class Events(Struct):
    ready: set[UUID] = set()  # The jobs that have a task for an idle slot.
    changed: set[UUID] = set()
    indexed: set[UUID] = set()  # The jobs that have gained a file that a player may wait for.
    counts: list[Increment] = []
    cancels_attempts: bool = False  # Workers then renew leases at once, and see the cancel.

    def wake(self, job: Job) -> None:
        self.ready.add(job.id)

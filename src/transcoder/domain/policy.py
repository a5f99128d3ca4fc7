"""When to try again, and when to give up."""

import random
from typing import Annotated

from msgspec import Meta, Struct

_JITTER = 0.1
_MAX_DELAY = 3600.0
MAX_REPLANS = 200  # Stops a job type that replaces its steps for ever.


class Policy(Struct, frozen=True, kw_only=True):
    retry_delay: Annotated[
        float, Meta(ge=0, description="Seconds before the first retry. It doubles, up to an hour.")
    ] = 10
    lease_seconds: Annotated[
        float,
        Meta(ge=1, description="How long a silent worker keeps a task. It renews at a third."),
    ] = 15
    max_crashes: Annotated[
        int, Meta(ge=2, description="How many lost workers dead-letter a task.")
    ] = 3
    replan_seconds: Annotated[
        float,
        Meta(gt=0, description="How long a plan waits for a matching worker before it is remade."),
    ] = 120

    def delay_after(self, failures: int) -> float:
        """Jitter keeps jobs that failed together from returning together."""
        delay = min(self.retry_delay * 2.0 ** (failures - 1), max(_MAX_DELAY, self.retry_delay))
        return delay * random.uniform(1, 1 + _JITTER)

    @property
    def crashes_before_isolation(self) -> int:
        """A task's last attempt runs alone, so another task's crash cannot dead-letter it."""
        return self.max_crashes - 1

    @property
    def renewal_seconds(self) -> float:
        return self.lease_seconds / 3

"""Queue statistics: current counts, and their history."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from transcoder.domain.jobs import Status

STEPS = 60

# A job is queued, and ends in a status. `running` counts those with an attempt at a step's end.
Event = Literal["queued", "running"] | Status


class StatusCount(Struct, frozen=True, rename="camel"):
    status: Status
    count: int
    is_estimate: bool


class HistoryStep(Struct, frozen=True, kw_only=True, rename="camel"):
    starts_at: datetime
    waiting: Annotated[int, Meta(description="The other unfinished jobs at the step's end.")]
    running: Annotated[int, Meta(description="Jobs with a task running at the step's end.")]
    completed: int
    failed: Annotated[int, Meta(description="Dead letters included.")]
    cancelled: int


class History(Struct, frozen=True, rename="camel"):
    step_seconds: Annotated[float, Meta(description="Less than was asked for on a busy service.")]
    steps: list[HistoryStep]


class Cause(Struct, frozen=True, rename="camel"):
    failure_code: str
    count: int
    source_removed: Annotated[int, Meta(description="Those of them that cannot be retried.")]
    failure_reason: Annotated[str | None, Meta(description="That of the newest such job.")]
    last_failed_at: datetime


class Stats(Struct, frozen=True, kw_only=True, rename="camel"):
    counts: list[StatusCount]
    history: History
    dead_letters: Annotated[
        list[Cause], Meta(description="The newest 20,000 by cause, the commonest first.")
    ]


def history(start: datetime, step: timedelta, events: Mapping[tuple[int, Event], int]) -> History:
    """`events` counts by step. Step 0 also holds all that came before it."""
    steps, unfinished = [], 0
    for n in range(STEPS):
        ended = {status: events.get((n, status), 0) for status in Status if status.is_final}
        unfinished += events.get((n, "queued"), 0) - sum(ended.values())
        running = events.get((n, "running"), 0)
        steps.append(
            HistoryStep(
                starts_at=start + n * step,
                waiting=max(unfinished - running, 0),
                running=running,
                completed=ended[Status.COMPLETED],
                failed=ended[Status.FAILED] + ended[Status.DEAD_LETTER],
                cancelled=ended[Status.CANCELLED],
            )
        )
    return History(step.total_seconds(), steps)

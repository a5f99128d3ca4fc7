"""Leases and retries. `queue.py` has the claims, and `steps.py` treats tasks as a graph."""

from collections.abc import Sequence
from uuid import UUID

from transcoder.domain.tasks import START_STAGE, Task
from transcoder.postgres.engine import columns_of, fetch, fetch_column, fetch_one

_TASK = columns_of(Task)
_CLEAR_LEASE = "attempt_id = NULL, lease_until = NULL"
# Only ready tasks have a `run_at`. Naming their state would lead the planner to scan all of
# `tasks_ready`, which its statistics often take to be empty.
_NEXT_NEEDS = """SELECT needs FROM tasks WHERE job_id = jobs.id AND run_at <= clock_timestamp()
    ORDER BY rank, seq LIMIT 1"""
# The fields of `QueueState`, for one row of `jobs`. Each reads an index, and not all of its tasks.
WAITING = f"""SELECT EXISTS (
        SELECT FROM tasks WHERE job_id = jobs.id AND attempt_id IS NOT NULL
    ) AS is_running, due.needs IS NOT NULL AS is_due, coalesce(due.needs, '{{}}') AS needs, (
        SELECT min(run_at) FROM tasks
        WHERE job_id = jobs.id AND failures > 0 AND run_at > clock_timestamp()
    ) AS next_retry_at
    FROM (SELECT ({_NEXT_NEEDS}) OFFSET 0) AS due (needs) WHERE jobs.finished_at IS NULL"""


class TaskRepository:
    async def renew(self, attempt_ids: Sequence[UUID], lease: float) -> set[UUID]:
        """Returns the attempts that still hold their task."""
        # Never waits for a lock: one busy row must not cost the others their leases.
        held = await fetch_column(
            """WITH renewed AS (
                UPDATE tasks SET lease_until = clock_timestamp() + make_interval(secs => $2)
                WHERE id IN (SELECT id FROM tasks WHERE attempt_id = ANY($1) FOR UPDATE SKIP LOCKED)
            ) SELECT attempt_id FROM tasks WHERE attempt_id = ANY($1)""",
            *(attempt_ids, lease),
        )
        return set(held)

    async def lock_by_attempt(self, attempt_id: UUID, *, if_expired: bool = False) -> Task | None:
        """The fence: the attempt's task, locked, or None if the task has moved on."""
        return await fetch_one(
            Task,
            f"""SELECT {_TASK} FROM tasks
            WHERE attempt_id = $1 AND (NOT $2 OR lease_until < clock_timestamp()) FOR UPDATE""",
            *(attempt_id, if_expired),
        )

    async def requeue(self, task_id: int, *, delay: float, failures: int, crashes: int) -> None:
        await fetch(
            f"""UPDATE tasks SET state = 'ready', failures = $3, crashes = $4, {_CLEAR_LEASE},
                run_at = clock_timestamp() + make_interval(secs => $2)
            WHERE id = $1""",
            *(task_id, delay, failures, crashes),
        )

    async def stop(self, task_id: int, *, failures: int, crashes: int) -> None:
        await fetch(
            f"""UPDATE tasks SET state = 'stopped', failures = $2, crashes = $3, {_CLEAR_LEASE}
            WHERE id = $1""",
            *(task_id, failures, crashes),
        )

    async def stop_unfinished(self, job_id: UUID) -> None:
        await fetch(
            f"""UPDATE tasks SET state = 'stopped', run_at = NULL, {_CLEAR_LEASE}
            WHERE job_id = $1 AND state <> 'done'""",
            job_id,
        )

    async def reopen(self, job_id: UUID) -> None:
        await fetch(
            """UPDATE tasks SET state = 'blocked', failures = 0, crashes = 0,
                queued_at = (SELECT queued_at FROM jobs WHERE id = $1)
            WHERE job_id = $1 AND state <> 'done'""",
            job_id,
        )

    async def expired(self) -> list[tuple[UUID, UUID]]:
        """Job and attempt of each lease that has run out."""
        rows = await fetch(
            """SELECT job_id, attempt_id FROM tasks
            WHERE attempt_id IS NOT NULL AND lease_until < clock_timestamp()"""
        )
        return [(row[0], row[1]) for row in rows]

    async def running(self) -> list[tuple[UUID, UUID]]:
        """Job and attempt of each lease."""
        rows = await fetch("SELECT job_id, attempt_id FROM tasks WHERE attempt_id IS NOT NULL")
        return [(row[0], row[1]) for row in rows]

    async def long_unclaimed(self, seconds: float) -> list[tuple[UUID, list[str], list[str]]]:
        """Job, the needs of a step that has waited that long, and the needs of planning anew."""
        rows = await fetch(
            """SELECT *, (SELECT needs FROM tasks WHERE job_id = step.job_id AND stage = $2) FROM (
                SELECT DISTINCT job_id, needs FROM tasks WHERE state = 'ready' AND stage > $2
                    AND run_at < clock_timestamp() - make_interval(secs => $1)
            ) AS step""",
            *(seconds, START_STAGE),
        )
        return [(row[0], row[1], row[2]) for row in rows]

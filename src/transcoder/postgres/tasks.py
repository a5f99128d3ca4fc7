"""Claims, leases and retries. `steps.py` has the queries that treat tasks as a graph."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import START_STAGE, Due, Task
from transcoder.postgres.engine import columns_of, fetch, fetch_column, fetch_one, to_json

_TASK = columns_of(Task)
_DUE = "state = 'ready' AND run_at <= clock_timestamp()"
_CLEAR_LEASE = "attempt_id = NULL, lease_until = NULL"
# Only ready tasks have a `run_at`. Naming their state would lead the planner to scan all of
# `tasks_ready`, which its statistics often take to be empty.
_OWN_DUE = "FROM tasks WHERE job_id = $1 AND run_at <= clock_timestamp()"
_NEXT_NEEDS = f"SELECT needs {_OWN_DUE} ORDER BY rank, seq LIMIT 1".replace("$1", "jobs.id")
# The fields of `Waiting`, for one row of `jobs`. Each reads an index, and not all of its tasks.
WAITING = f"""SELECT EXISTS (
        SELECT FROM tasks WHERE job_id = jobs.id AND attempt_id IS NOT NULL
    ) AS is_running, due.needs IS NOT NULL AS is_due, coalesce(due.needs, '{{}}') AS needs, (
        SELECT min(run_at) FROM tasks
        WHERE job_id = jobs.id AND failures > 0 AND run_at > clock_timestamp()
    ) AS next_retry_at
    FROM (SELECT ({_NEXT_NEEDS}) OFFSET 0) AS due (needs) WHERE jobs.finished_at IS NULL"""


class TaskRepository:
    async def due(self, job_id: UUID, capabilities: Sequence[str]) -> Due | None:
        """The job's next task that a worker with these capabilities can run, if it has any due."""
        (row,) = await fetch(
            f"""SELECT (array_agg(id))[1], (array_agg(crashes))[1], count(*),
                (SELECT count(*) FROM (SELECT {_OWN_DUE} ORDER BY rank, seq LIMIT 2) AS first)
            FROM (
                SELECT id, crashes {_OWN_DUE} AND needs <@ $2 ORDER BY rank, seq LIMIT 64
            ) AS capable""",
            *(job_id, capabilities),
        )
        return Due(row[0], row[1], row[2], has_others=row[3] > 1) if row[3] else None

    async def lock_next_job(
        self, order: Sequence[Priority], capabilities: Sequence[str]
    ) -> UUID | None:
        """The unlocked job that has waited longest with a task that the worker can run."""
        oldest = (
            f"""(SELECT jobs.id FROM tasks JOIN jobs ON jobs.id = job_id
            WHERE tasks.priority = '{priority.value}' AND {_DUE} AND needs <@ $1
            ORDER BY tasks.queued_at LIMIT 1 FOR UPDATE OF jobs SKIP LOCKED)"""
            for priority in order
        )
        # coalesce() stops at the first that finds a job, so only one is locked.
        found: list[UUID | None] = await fetch_column(
            f"SELECT coalesce({', '.join(oldest)})", capabilities
        )
        return found[0]

    async def claim(self, task_id: int, attempt_id: UUID, lease: float) -> Task:
        # Not `IS NOT NULL`: on old statistics, the planner would scan all of `tasks_next`.
        task = await fetch_one(
            Task,
            f"""UPDATE tasks SET state = 'running', run_at = NULL, attempt_id = $2,
                lease_until = clock_timestamp() + make_interval(secs => $3)
            WHERE id = $1 AND num_nulls(run_at) = 0 RETURNING {_TASK}""",
            *(task_id, attempt_id, lease),
        )
        assert task is not None, "its job is locked"
        return task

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

    async def finish(self, task_id: int, value: Any) -> None:
        await fetch(
            f"UPDATE tasks SET state = 'done', result = $2, {_CLEAR_LEASE} WHERE id = $1",
            *(task_id, to_json(value)),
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

    async def oldest_due_jobs(self, limit: int) -> dict[Priority, list[UUID]]:
        # A loose index scan, which reads one task of each job. DISTINCT would read them all.
        rows = await fetch(
            f"""WITH RECURSIVE oldest (priority, position, queued_at, job_id) AS (
                SELECT unnest($1::text[]), 0, '-infinity'::timestamptz, $3::uuid
                UNION ALL SELECT priority, position + 1, next.* FROM oldest, LATERAL (
                    SELECT queued_at, job_id FROM tasks WHERE priority = oldest.priority AND {_DUE}
                        AND (queued_at, job_id) > (oldest.queued_at, oldest.job_id)
                    ORDER BY queued_at, job_id LIMIT 1
                ) AS next WHERE position < $2
            ) SELECT priority, job_id FROM oldest WHERE position > 0 ORDER BY position""",
            *(list(Priority), limit, UUID(int=0)),
        )
        due: dict[Priority, list[UUID]] = {}
        for priority, job_id in rows:
            due.setdefault(Priority(priority), []).append(job_id)
        return due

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

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from transcoder.domain.jobs import Priority
from transcoder.domain.tasks import START_STAGE, Due, Task
from transcoder.domain.work import Step
from transcoder.postgres.engine import columns_of, fetch, fetch_column, fetch_one, to_json

_TASK = columns_of(Task)
_DUE = "state = 'ready' AND run_at <= clock_timestamp()"
_LET_GO = "attempt_id = NULL, lease_until = NULL"
# The fields of `Waiting`, for one row of `jobs`.
WAITING = f"""SELECT bool_or(state = 'running') AS is_running, bool_or({_DUE}) AS is_due,
        min(run_at) FILTER (WHERE run_at > clock_timestamp() AND failures > 0) AS next_retry_at,
        coalesce(min(needs) FILTER (WHERE {_DUE}), '{{}}') AS needs
    FROM tasks WHERE job_id = jobs.id AND jobs.finished_at IS NULL GROUP BY job_id"""


class TaskRepository:
    async def add(self, job_id: UUID, steps: Sequence[Step]) -> None:
        rows = [
            {
                "stage": step.stage,
                "seq": seq,
                "kind": step.kind,
                "phase": step.phase,
                "params": to_json(step.params),
                "needs": step.needs,
                "weight": step.weight,
            }
            for seq, step in enumerate(steps)
        ]
        await fetch(
            """INSERT INTO tasks
                (job_id, priority, queued_at, stage, seq, kind, phase, params, needs, weight)
            SELECT id, priority, queued_at, step.* FROM jobs, json_to_recordset($2) AS step (
                stage int, seq int, kind text, phase text, params text, needs text[], weight float8
            ) WHERE id = $1""",
            job_id,
            to_json(rows),
        )

    async def release_stage(self, job_id: UUID) -> bool:
        """Make the lowest unfinished stage ready, and say whether it was not yet."""
        return bool(
            await fetch(
                """UPDATE tasks SET state = 'ready', run_at = clock_timestamp()
                WHERE job_id = $1 AND state = 'blocked' AND stage = (
                    SELECT min(stage) FROM tasks WHERE job_id = $1 AND state <> 'done'
                ) RETURNING 1""",
                job_id,
            )
        )

    async def due(self, job_id: UUID, capabilities: Sequence[str]) -> list[Due]:
        """The job's next two tasks, those within reach first."""
        rows = await fetch(
            # Only ready tasks have a `run_at`. Saying so would tempt the planner to scan all of
            # `tasks_ready`, which its statistics often take to be empty.
            """SELECT id, needs <@ $2 AS capable, crashes,
                count(*) FILTER (WHERE needs <@ $2) OVER ()
            FROM tasks WHERE job_id = $1 AND run_at <= clock_timestamp()
            ORDER BY capable DESC, stage, seq LIMIT 2""",
            job_id,
            capabilities,
        )
        return [Due(*row) for row in rows]

    async def lock_next_job(
        self, order: Sequence[Priority], capabilities: Sequence[str]
    ) -> UUID | None:
        """The job that has waited longest with a task within reach, and that nobody has locked."""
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
        task = await fetch_one(
            Task,
            f"""UPDATE tasks SET state = 'running', run_at = NULL, attempt_id = $2,
                lease_until = clock_timestamp() + make_interval(secs => $3)
            WHERE id = $1 AND run_at IS NOT NULL RETURNING {_TASK}""",
            task_id,
            attempt_id,
            lease,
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
            attempt_ids,
            lease,
        )
        return set(held)

    async def hold(self, attempt_id: UUID, *, if_expired: bool = False) -> Task | None:
        """The fence: the attempt's task, locked, or None if the task has moved on."""
        return await fetch_one(
            Task,
            f"""SELECT {_TASK} FROM tasks
            WHERE attempt_id = $1 AND (NOT $2 OR lease_until < clock_timestamp()) FOR UPDATE""",
            attempt_id,
            if_expired,
        )

    async def finish(self, task_id: int, value: Any) -> None:
        await fetch(
            f"UPDATE tasks SET state = 'done', result = $2, {_LET_GO} WHERE id = $1",
            task_id,
            to_json(value),
        )

    async def requeue(self, task_id: int, *, delay: float, failures: int, crashes: int) -> None:
        await fetch(
            f"""UPDATE tasks SET state = 'ready', failures = $3, crashes = $4, {_LET_GO},
                run_at = clock_timestamp() + make_interval(secs => $2)
            WHERE id = $1""",
            task_id,
            delay,
            failures,
            crashes,
        )

    async def stop_unfinished(self, job_id: UUID) -> None:
        await fetch(
            f"""UPDATE tasks SET state = 'stopped', run_at = NULL, {_LET_GO}
            WHERE job_id = $1 AND state <> 'done'""",
            job_id,
        )

    async def forget_plan(self, job_id: UUID, hint: Any) -> None:
        await fetch("DELETE FROM tasks WHERE job_id = $1 AND stage > $2", job_id, START_STAGE)
        await fetch(
            f"""UPDATE tasks SET state = 'blocked', params = $3, result = NULL, run_at = NULL,
                {_LET_GO}
            WHERE job_id = $1 AND stage = $2""",
            job_id,
            START_STAGE,
            to_json(hint),
        )

    async def reopen(self, job_id: UUID) -> None:
        await fetch(
            """UPDATE tasks SET state = 'blocked', failures = 0, crashes = 0,
                queued_at = (SELECT queued_at FROM jobs WHERE id = $1)
            WHERE job_id = $1 AND state <> 'done'""",
            job_id,
        )

    async def tally(self, job_id: UUID) -> tuple[float, int]:
        """The weight of the plan's finished steps, and the number of unfinished tasks."""
        (row,) = await fetch(
            """SELECT coalesce(sum(weight) FILTER (WHERE state = 'done' AND stage > $2), 0),
                count(*) FILTER (WHERE state <> 'done')
            FROM tasks WHERE job_id = $1""",
            job_id,
            START_STAGE,
        )
        return row[0], row[1]

    async def parts(self, job_id: UUID, below: int | None = None) -> list[tuple[str, bytes]]:
        rows = await fetch(
            """SELECT kind, result FROM tasks
            WHERE job_id = $1 AND state = 'done' AND stage > $2 AND (stage < $3) IS NOT FALSE
            ORDER BY seq""",
            job_id,
            START_STAGE,
            below,
        )
        return [(kind, value.encode()) for kind, value in rows]

    async def expired(self) -> list[tuple[UUID, UUID]]:
        """Job and attempt of each lease that has run out."""
        rows = await fetch(
            """SELECT job_id, attempt_id FROM tasks
            WHERE attempt_id IS NOT NULL AND lease_until < clock_timestamp()"""
        )
        return [(row[0], row[1]) for row in rows]

    async def oldest_due_jobs(self, limit: int) -> dict[Priority, list[UUID]]:
        rows = await fetch(
            f"""SELECT lists.priority, job_id FROM unnest($1::text[]) AS lists (priority), LATERAL (
                SELECT DISTINCT queued_at, job_id FROM tasks
                WHERE priority = lists.priority AND {_DUE} ORDER BY queued_at, job_id LIMIT $2
            ) AS oldest ORDER BY queued_at""",
            list(Priority),
            limit,
        )
        due: dict[Priority, list[UUID]] = {}
        for priority, job_id in rows:
            due.setdefault(Priority(priority), []).append(job_id)
        return due

    async def long_unclaimed(self, seconds: float) -> list[tuple[UUID, list[str], list[str]]]:
        """Job, the needs of a step that has waited that long, and the needs of planning anew."""
        rows = await fetch(
            """SELECT DISTINCT step.job_id, step.needs, planner.needs
            FROM tasks AS step JOIN tasks AS planner USING (job_id)
            WHERE step.state = 'ready' AND step.stage > $2 AND planner.stage = $2
                AND step.run_at < clock_timestamp() - make_interval(secs => $1)""",
            seconds,
            START_STAGE,
        )
        return [(row[0], row[1], row[2]) for row in rows]

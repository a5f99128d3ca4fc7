from collections.abc import Collection
from typing import Any
from uuid import UUID

from transcoder.domain.jobs import Failure, Job
from transcoder.domain.tasks import Attempt, AttemptLog, AttemptOutcome
from transcoder.postgres.engine import (
    columns_of,
    fetch,
    fetch_all,
    fetch_column,
    fetch_one,
    storable,
    to_json,
)

_ATTEMPT = columns_of(Attempt)
_JOB = columns_of(Job)


def release_attempts(tasks: str) -> str:
    """SQL that cancels the attempts of these tasks of job $1, and has their files swept.

    `tasks` names a table expression that has their `stage`, `seq` and `lease_until`.
    """
    return f"""UPDATE attempts SET outcome = coalesce(outcome, 'cancelled'),
            finished_at = coalesce(finished_at, clock_timestamp()),
            writes_until = CASE WHEN outcome IS NULL THEN lease_until ELSE writes_until END,
            sweep_at = clock_timestamp()
        FROM {tasks} WHERE job_id = $1 AND has_files
            AND (attempts.stage, attempts.seq) = ({tasks}.stage, {tasks}.seq)"""


class AttemptRepository:
    async def save_trace(self, attempt_id: UUID, trace: AttemptLog) -> None:
        await fetch(
            "UPDATE attempts SET command = $2, log = $3 WHERE id = $1 AND outcome IS NULL",
            *(attempt_id, storable(trace.command), storable(trace.log)),
        )

    async def succeed(
        self, job_id: UUID, attempt_id: UUID, trace: AttemptLog, value: Any
    ) -> Job | None:
        """Locks the job, and ends the attempt and its task. None if the task has moved on."""
        # Each part reads the one before it, so the job's row is locked first.
        return await fetch_one(
            Job,
            f"""WITH job AS MATERIALIZED (
                SELECT {_JOB} FROM jobs WHERE id = $1 FOR UPDATE
            ), task AS (
                UPDATE tasks SET state = 'done', result = $3, attempt_id = NULL, lease_until = NULL
                WHERE attempt_id = $2 AND EXISTS (SELECT FROM job) RETURNING 1
            ), attempt AS (
                UPDATE attempts SET outcome = 'succeeded', finished_at = clock_timestamp(),
                    command = coalesce($4, command), log = coalesce($5, log), has_files = $6,
                    cpu_seconds = $7
                WHERE id = $2 AND EXISTS (SELECT FROM task)
            ) SELECT * FROM job WHERE EXISTS (SELECT FROM task)""",
            *(job_id, attempt_id, to_json(value), storable(trace.command), storable(trace.log)),
            *(trace.saved_files, trace.cpu_seconds),
        )

    async def end(
        self,
        attempt_id: UUID,
        ending: AttemptOutcome,
        trace: AttemptLog,
        failure: Failure | None = None,
    ) -> None:
        """For an attempt that has not succeeded."""
        await fetch(
            """UPDATE attempts SET outcome = $2, finished_at = clock_timestamp(),
                command = coalesce($3, command), log = coalesce($4, log),
                failure_code = $5, failure_reason = $6, has_files = $7, cpu_seconds = $8,
                sweep_at = CASE WHEN $7 THEN clock_timestamp() END
            WHERE id = $1""",
            attempt_id,
            ending,
            storable(trace.command),
            storable(trace.log),
            failure and storable(failure.code),
            failure and storable(failure.reason),
            trace.saved_files,
            trace.cpu_seconds,
        )

    async def cancel_running(self, job_id: UUID) -> int:
        """`writes_until` is when the lease ends: the worker may write files until then."""
        return len(
            await fetch(
                """UPDATE attempts SET outcome = 'cancelled', finished_at = clock_timestamp(),
                    sweep_at = clock_timestamp(), writes_until = lease_until
                FROM tasks WHERE tasks.job_id = $1 AND attempts.id = attempt_id AND outcome IS NULL
                RETURNING 1""",
                job_id,
            )
        )

    async def schedule_sweep(self, job_id: UUID, from_stage: int) -> None:
        """Have the sweeper remove what the job's ended attempts saved and did not publish."""
        await fetch(
            """UPDATE attempts SET sweep_at = clock_timestamp()
            WHERE job_id = $1 AND stage >= $2 AND has_files AND outcome IS NOT NULL""",
            *(job_id, from_stage),
        )

    async def sweep_again(self, attempt_ids: Collection[UUID]) -> None:
        """For attempts of which a published file has been withdrawn."""
        query = "UPDATE attempts SET sweep_at = clock_timestamp() WHERE id = ANY($1)"
        await fetch(query, list(attempt_ids))

    async def confirm_stopped(self, attempt_id: UUID, cpu_seconds: float = 0) -> None:
        """Records that a superseded attempt's worker has stopped writing."""
        await fetch(
            """UPDATE attempts SET sweep_at = clock_timestamp(), writes_until = NULL,
                has_files = true,
                cpu_seconds = greatest(cpu_seconds, $2)
            WHERE id = $1 AND outcome <> 'succeeded'""",
            *(attempt_id, cpu_seconds),
        )

    async def get(self, attempt_id: UUID) -> Attempt | None:
        return await fetch_one(
            Attempt, f"SELECT {_ATTEMPT} FROM attempts WHERE id = $1", attempt_id
        )

    async def params(self, attempt: Attempt) -> str:
        """Its task's, as JSON."""
        query = "SELECT params FROM tasks WHERE (job_id, stage, seq) = ($1, $2, $3)"
        found = await fetch_column(query, attempt.job_id, attempt.stage, attempt.seq)
        return str(found[0]) if found else "null"

    async def ids_of_job(self, job_id: UUID) -> set[UUID]:
        return set(await fetch_column("SELECT id FROM attempts WHERE job_id = $1", job_id))

    async def of_job(self, job_id: UUID, after: Attempt | None, limit: int) -> list[Attempt]:
        """Oldest first."""
        return await fetch_all(
            Attempt,
            f"""SELECT {_ATTEMPT} FROM attempts WHERE job_id = $1
                AND (started_at, id) > (coalesce($2::timestamptz, '-infinity'), $3)
            ORDER BY started_at, id LIMIT $4""",
            *(job_id, after and after.started_at, after and after.id, limit),
        )

    async def take_for_sweeping(self, limit: int, lease: float) -> list[Attempt]:
        """They are due again after `lease` seconds, unless they are reported `swept`."""
        return await fetch_all(
            Attempt,
            f"""UPDATE attempts SET sweep_at = clock_timestamp() + make_interval(secs => $2),
                writes_until = CASE WHEN writes_until > clock_timestamp() THEN writes_until END
            WHERE id IN (
                SELECT id FROM attempts WHERE sweep_at <= statement_timestamp()
                ORDER BY sweep_at LIMIT $1 FOR UPDATE SKIP LOCKED
            ) RETURNING {_ATTEMPT}""",
            *(limit, lease),
        )

    async def swept(self, attempt_id: UUID, *, kept_files: bool) -> None:
        # A `sweep_at` in the past was set during the sweep, and asks for another.
        await fetch(
            """UPDATE attempts SET sweep_at = writes_until,
                has_files = $2 OR writes_until IS NOT NULL
            WHERE id = $1 AND sweep_at > clock_timestamp()""",
            *(attempt_id, kept_files),
        )

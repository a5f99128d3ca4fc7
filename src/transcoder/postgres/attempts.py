from collections.abc import Collection
from uuid import UUID

from transcoder.domain.jobs import Failure
from transcoder.domain.tasks import Attempt, AttemptOutcome, Task, Trace
from transcoder.postgres.engine import (
    columns_of,
    fetch,
    fetch_all,
    fetch_column,
    fetch_one,
    storable,
)

_ATTEMPT = columns_of(Attempt)


class AttemptRepository:
    async def start(self, attempt_id: UUID, task: Task, worker_id: str) -> None:
        await fetch(
            """INSERT INTO attempts (id, job_id, stage, seq, kind, worker_id)
            VALUES ($1, $2, $3, $4, $5, $6)""",
            *(attempt_id, task.job_id, task.stage, task.seq, task.kind, worker_id),
        )

    async def save_trace(self, attempt_id: UUID, trace: Trace) -> None:
        await fetch(
            "UPDATE attempts SET command = $2, log = $3 WHERE id = $1 AND outcome IS NULL",
            *(attempt_id, storable(trace.command), storable(trace.log)),
        )

    async def end(
        self, attempt_id: UUID, ending: AttemptOutcome, trace: Trace, failure: Failure | None = None
    ) -> None:
        await fetch(
            """UPDATE attempts SET outcome = $2, finished_at = clock_timestamp(),
                command = coalesce($3, command), log = coalesce($4, log),
                failure_code = $5, failure_reason = $6, has_files = $7, cpu_seconds = $8,
                sweep_at = CASE WHEN $7 AND $2 <> 'succeeded' THEN clock_timestamp() END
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
        """`quiet_at` is when the lease ends: the worker may write files until then."""
        return len(
            await fetch(
                """UPDATE attempts SET outcome = 'cancelled', finished_at = clock_timestamp(),
                    sweep_at = clock_timestamp(), quiet_at = lease_until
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
            """UPDATE attempts SET sweep_at = clock_timestamp(), quiet_at = NULL, has_files = true,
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
                quiet_at = CASE WHEN quiet_at > clock_timestamp() THEN quiet_at END
            WHERE id IN (
                SELECT id FROM attempts WHERE sweep_at <= statement_timestamp()
                ORDER BY sweep_at LIMIT $1 FOR UPDATE SKIP LOCKED
            ) RETURNING {_ATTEMPT}""",
            *(limit, lease),
        )

    async def swept(self, attempt_id: UUID, *, kept_files: bool) -> None:
        # A `sweep_at` in the past was set during the sweep, and asks for another.
        await fetch(
            """UPDATE attempts SET sweep_at = quiet_at, has_files = $2 OR quiet_at IS NOT NULL
            WHERE id = $1 AND sweep_at > clock_timestamp()""",
            *(attempt_id, kept_files),
        )

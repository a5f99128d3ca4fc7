"""Finds expired jobs, results and sources, and classifies stored files."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from transcoder.domain.retention import FileState
from transcoder.domain.storage_keys import attempt_of, owner_of
from transcoder.domain.tasks import FETCH_STAGE
from transcoder.postgres.engine import fetch, fetch_column, fetch_value

_AGO = "statement_timestamp() - make_interval(secs => $1)"
_PAST_TTL = "expires_at <= statement_timestamp()"
# A job's own `ttlSeconds` overrides the setting.
_PAST_RETENTION = f"(finished_at <= {_AGO} AND expires_at IS NULL AND deleted_at IS NULL)"


class RetentionRepository:
    async def old_jobs(self, seconds: float | None, limit: int) -> list[UUID]:
        # Ordered, so that each half is read off its index whatever the planner guesses.
        return await fetch_column(
            f"""(SELECT id FROM jobs WHERE {_PAST_TTL} ORDER BY expires_at LIMIT $2)
            UNION (SELECT id FROM jobs WHERE {_PAST_RETENTION} ORDER BY finished_at LIMIT $2)""",
            *(seconds, limit),
        )

    async def is_old_job(self, seconds: float | None, job_id: UUID) -> bool:
        is_old = f"SELECT {_PAST_TTL} OR {_PAST_RETENTION} FROM jobs WHERE id = $2"
        return any(await fetch_column(is_old, seconds, job_id))

    async def old_results(self, seconds: float, limit: int) -> list[UUID]:
        return await fetch_column(
            f"""SELECT id FROM jobs WHERE status = 'COMPLETED' AND results_removed_at IS NULL
                AND finished_at <= {_AGO} AND deleted_at IS NULL ORDER BY finished_at LIMIT $2""",
            *(seconds, limit),
        )

    async def old_sources(self, seconds: float, limit: int, only: UUID | None = None) -> list[UUID]:
        return await fetch_column(
            f"""SELECT id FROM sources
            WHERE state IN ('pending', 'ready') AND created_at <= {_AGO} AND expires_at IS NULL
                AND (id = $3) IS NOT FALSE AND NOT EXISTS (
                    SELECT FROM jobs
                    WHERE source_id = sources.id AND (finished_at <= {_AGO}) IS NOT TRUE
                ) AND NOT EXISTS (
                    SELECT FROM job_inputs JOIN jobs ON jobs.id = job_id
                    WHERE job_inputs.source_id = sources.id AND (finished_at <= {_AGO}) IS NOT TRUE
                ) LIMIT $2""",
            *(seconds, limit, only),
        )

    async def file_states(self, keys: Sequence[str]) -> dict[str, FileState]:
        rows = await fetch(
            """SELECT file.key, CASE
                WHEN EXISTS (SELECT FROM files WHERE files.key = file.key)
                    OR sources.state IN ('receiving', 'pending')
                    OR (sources.key = file.key AND sources.state <> 'removed')
                    OR (attempts.id IS NOT NULL AND outcome IS NULL) THEN 'needed'
                WHEN sources.predates_restore THEN 'orphaned'
                WHEN sources.state IN ('removing', 'removed')
                    OR (sources.state = 'ready' AND split_part(file.key, '/', 3) = 'pieces')
                    THEN 'abandoned'
                WHEN outcome = 'succeeded' AND (
                    status IN ('QUEUED', 'PROCESSING', 'DEAD_LETTER')
                    OR sweep_at IS NOT NULL OR deleted_at IS NOT NULL
                ) THEN 'needed'
                WHEN attempts.predates_restore AND outcome IN ('lost', 'cancelled') THEN 'orphaned'
                WHEN outcome <> 'succeeded' OR EXISTS (
                    SELECT FROM tombstones WHERE id IN (file.owner_id, file.attempt_id)
                ) THEN 'abandoned'
                ELSE 'orphaned' END
            FROM unnest($1::text[], $2::uuid[], $3::uuid[]) AS file (key, owner_id, attempt_id)
            LEFT JOIN sources ON sources.id = file.owner_id
            LEFT JOIN attempts ON attempts.id = file.attempt_id
            LEFT JOIN jobs ON jobs.id = attempts.job_id""",
            keys,
            [owner_of(key) for key in keys],
            [attempt_of(key) for key in keys],
        )
        return {key: FileState(state) for key, state in rows}

    async def add_tombstones(self, job_id: UUID) -> None:
        """Before a job's rows go, record those of its attempts whose files may yet appear."""
        # A fetch writes under its source, which may outlive the job. A stale attempt's file may be
        # the source of jobs that the restored database does not know.
        await fetch(
            """INSERT INTO tombstones SELECT id FROM attempts
            WHERE job_id = $1 AND (outcome <> 'succeeded' OR stage = $2) AND NOT predates_restore
            ON CONFLICT DO NOTHING""",
            *(job_id, FETCH_STAGE),
        )

    async def expire_tombstones(self, seconds: float) -> None:
        await fetch(f"DELETE FROM tombstones WHERE created_at <= {_AGO}", seconds)

    async def mark_stale(self) -> int:
        """Mark the rows that a restore may have outdated, and count the unfinished ones."""
        # A minted upload URL can begin a second upload under the same id, so neither a tombstone
        # nor a finished upload's row can be trusted for the whole prefix.
        await fetch("DELETE FROM tombstones")
        await fetch("UPDATE sources SET predates_restore = true FROM uploads WHERE id = source_id")
        sources = await fetch(
            """UPDATE sources SET predates_restore = true,
                key = CASE WHEN state <> 'removing' THEN key END
            WHERE state = 'pending' OR expires_at IS NOT NULL RETURNING 1"""
        )
        # A worker's reaper may have ended the attempt before the restore was noticed.
        attempts = await fetch(
            """UPDATE attempts SET predates_restore = true
            WHERE outcome IS NULL OR (outcome IN ('lost', 'cancelled') AND sweep_at IS NOT NULL)
            RETURNING 1"""
        )
        return len(sources) + len(attempts)

    async def last_activity(self) -> datetime | None:
        """When a job was last accepted or ended."""
        latest: datetime | None = await fetch_value(
            """SELECT greatest(
                (SELECT created_at FROM jobs WHERE deleted_at IS NULL ORDER BY number DESC LIMIT 1),
                (SELECT max(finished_at) FROM jobs)
            )"""
        )
        return latest

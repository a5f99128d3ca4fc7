"""Finding what has outstayed its time, and what no row accounts for."""

from collections.abc import Sequence
from uuid import UUID

from transcoder.domain.keys import attempt_of, owner_of
from transcoder.postgres.engine import fetch_column

_AGO = "statement_timestamp() - make_interval(secs => $1)"
_PAST_TTL = "expires_at <= statement_timestamp()"
# A job's own `ttlSeconds` stands in place of the setting.
_PAST_KEEPING = f"(finished_at <= {_AGO} AND expires_at IS NULL AND deleted_at IS NULL)"


class RetentionRepository:
    async def old_jobs(self, seconds: float | None, limit: int) -> list[UUID]:
        # Ordered, so that each half is read off its index whatever the planner guesses.
        return await fetch_column(
            f"""(SELECT id FROM jobs WHERE {_PAST_TTL} ORDER BY expires_at LIMIT $2)
            UNION (SELECT id FROM jobs WHERE {_PAST_KEEPING} ORDER BY finished_at LIMIT $2)""",
            seconds,
            limit,
        )

    async def is_old_job(self, seconds: float | None, job_id: UUID) -> bool:
        is_old = f"SELECT {_PAST_TTL} OR {_PAST_KEEPING} FROM jobs WHERE id = $2"
        return any(await fetch_column(is_old, seconds, job_id))

    async def old_results(self, seconds: float, limit: int) -> list[UUID]:
        return await fetch_column(
            f"""SELECT id FROM jobs WHERE status = 'COMPLETED' AND results_removed_at IS NULL
                AND finished_at <= {_AGO} AND deleted_at IS NULL ORDER BY finished_at LIMIT $2""",
            seconds,
            limit,
        )

    async def old_sources(self, seconds: float, limit: int, only: UUID | None = None) -> list[UUID]:
        return await fetch_column(
            f"""SELECT id FROM sources
            WHERE state IN ('pending', 'ready') AND created_at <= {_AGO} AND expires_at IS NULL
                AND (id = $3) IS NOT FALSE AND NOT EXISTS (
                    SELECT FROM jobs
                    WHERE source_id = sources.id AND (finished_at <= {_AGO}) IS NOT TRUE
                ) LIMIT $2""",
            *(seconds, limit, only),
        )

    async def strays(self, keys: Sequence[str]) -> list[str]:
        return await fetch_column(
            """SELECT file.key FROM unnest($1::text[], $2::uuid[], $3::uuid[])
                AS file (key, owner_id, attempt_id)
            WHERE NOT EXISTS (SELECT FROM files WHERE files.key = file.key)
            AND NOT EXISTS (
                SELECT FROM sources WHERE id = file.owner_id
                    AND (state IN ('receiving', 'pending') OR sources.key = file.key)
            ) AND NOT EXISTS (
                SELECT FROM attempts JOIN jobs ON jobs.id = job_id
                WHERE attempts.id = attempt_id AND (outcome IS NULL OR (
                    outcome = 'succeeded' AND status IN ('QUEUED', 'PROCESSING', 'DEAD_LETTER')
                ))
            )""",
            keys,
            [owner_of(key) for key in keys],
            [attempt_of(key) for key in keys],
        )

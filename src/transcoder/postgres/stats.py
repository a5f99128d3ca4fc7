"""Statistics from the live tables. Each query reads a bounded number of finished jobs."""

from datetime import datetime, timedelta
from uuid import UUID

from transcoder.domain.metrics import Backlog
from transcoder.domain.stats import STEPS, Cause, History, history
from transcoder.postgres.engine import fetch, fetch_all

_MAX_ROWS = 20_000
_MIN_STEP = timedelta(milliseconds=1)


class StatsRepository:
    async def history(self, span: timedelta, owner_id: UUID | None) -> History:
        start, step = await self._steps(span, owner_id)
        rows = await fetch(
            f"""WITH recent AS (
                (SELECT status, queued_at, started_at, finished_at FROM jobs
                 WHERE {_visible(owner_id)} AND finished_at > $2
                 ORDER BY finished_at DESC LIMIT {_MAX_ROWS})
                UNION ALL
                SELECT status, queued_at, started_at, finished_at FROM jobs
                WHERE {_visible(owner_id)} AND status IN ('QUEUED', 'PROCESSING')
            )
            SELECT least(greatest(floor(date_part('epoch', at - $2) / $3), 0), {STEPS - 1})::int,
                   event, count(*)
            FROM recent, LATERAL (VALUES
                ('queued', queued_at),
                ('begun', CASE WHEN status = 'QUEUED' THEN NULL
                               ELSE greatest(coalesce(started_at, finished_at), queued_at) END),
                (status, finished_at)
            ) AS events (event, at)
            WHERE at IS NOT NULL GROUP BY 1, 2""",
            *(owner_id, start, step.total_seconds()),
        )
        return history(start, step, {(row[0], row[1]): row[2] for row in rows})

    async def dead_letters(self, owner_id: UUID | None) -> list[Cause]:
        return await fetch_all(
            Cause,
            f"""SELECT causes.failure_code AS "failureCode", count,
                       failure_reason AS "failureReason", last AS "lastFailedAt"
            FROM (
                SELECT failure_code, count(*), max(number) AS newest, max(finished_at) AS last
                FROM (
                    SELECT failure_code, number, finished_at FROM jobs
                    WHERE {_visible(owner_id)} AND status = 'DEAD_LETTER'
                    ORDER BY number DESC LIMIT {_MAX_ROWS}
                ) AS dead GROUP BY 1
            ) AS causes JOIN jobs ON number = newest AND deleted_at IS NULL
            ORDER BY count DESC, 1""",
            owner_id,
        )

    async def backlog(self) -> Backlog:
        jobs = await fetch(
            """SELECT status, job_type, count(*) FROM jobs
            WHERE status IN ('QUEUED', 'PROCESSING', 'DEAD_LETTER') AND deleted_at IS NULL
            GROUP BY status, job_type"""
        )
        due = await fetch(
            """SELECT priority, count(DISTINCT job_id),
                extract(epoch FROM clock_timestamp() - min(run_at))::float8
            FROM tasks WHERE state = 'ready' AND run_at <= clock_timestamp() GROUP BY priority"""
        )
        (webhooks,) = await fetch(
            """SELECT count(*),
                coalesce(extract(epoch FROM clock_timestamp() - min(created_at))::float8, 0)
            FROM deliveries WHERE next_attempt_at IS NOT NULL"""
        )
        return Backlog([(*row,) for row in jobs], [(*row,) for row in due], *webhooks)

    async def _steps(self, span: timedelta, owner_id: UUID | None) -> tuple[datetime, timedelta]:
        """The start and step. The span is shortened if more than `_MAX_ROWS` jobs ended in it."""
        step = span / STEPS
        # Steps are aligned to the clock, so that a chart's bars stay put between refreshes.
        ((now, start, horizon),) = await fetch(
            f"""SELECT now(), start, (
                SELECT finished_at FROM jobs WHERE {_visible(owner_id)} AND finished_at > start
                ORDER BY finished_at DESC OFFSET {_MAX_ROWS} LIMIT 1
            ) FROM date_bin($2, now() - $2::interval * {STEPS - 1}, 'epoch') AS start""",
            *(owner_id, step),
        )
        if horizon is None:
            return start, step
        return horizon, max((now - horizon) / STEPS, _MIN_STEP)


def _visible(owner_id: UUID | None) -> str:
    """Two SQL strings, so that the one with an owner gets its own plan and uses that index."""
    return f"deleted_at IS NULL AND {'owner_id = $1' if owner_id else '$1::uuid IS NULL'}"

"""Statistics of the queue. Each query reads a bounded number of finished jobs."""

from datetime import datetime, timedelta
from uuid import UUID

from transcoder.domain.metrics import Backlog
from transcoder.domain.stats import STEPS, Cause, History, history
from transcoder.postgres.engine import fetch, fetch_all
from transcoder.postgres.sources import SOURCE_REMOVED

_MAX_ROWS = 20_000
_MIN_STEP = timedelta(milliseconds=1)


class StatsRepository:
    async def history(self, span: timedelta, owner_id: UUID | None) -> History:
        """From the record of what ended, which a retry or a deletion leaves as it is."""
        start, step = await self._steps(span, owner_id)
        own = _of_account(owner_id)
        rows = await fetch(
            f"""WITH unsettled AS MATERIALIZED (
                SELECT job_id, since, at, status FROM ledger
                WHERE {own} AND since IS NOT NULL AND at > $2
            ), runs AS (
                (SELECT since, at, status FROM history
                 WHERE {own} AND status IS NOT NULL AND at > $2 ORDER BY at DESC LIMIT {_MAX_ROWS})
                UNION ALL SELECT since, at, status FROM unsettled WHERE status IS NOT NULL
                UNION ALL SELECT queued_at, NULL, status FROM jobs
                WHERE {_visible(owner_id)} AND status IN ('QUEUED', 'PROCESSING')
            ), latest AS MATERIALIZED (
                SELECT job_id, since, at FROM unsettled WHERE status IS NULL
                UNION ALL SELECT jobs.id, attempts.started_at, 'infinity'
                FROM tasks JOIN attempts ON attempts.id = attempt_id
                JOIN jobs ON jobs.id = tasks.job_id
                WHERE attempt_id IS NOT NULL AND ($1::uuid IS NULL OR owner_id = $1)
            )
            SELECT least(
                greatest(floor(date_part('epoch', moment - $2) / $3), 0), {STEPS - 1}
            )::int, event, count(*)
            FROM runs, LATERAL (VALUES ('queued', since), (status, at)) AS events (event, moment)
            WHERE moment IS NOT NULL GROUP BY 1, 2
            UNION ALL SELECT n, 'running', count(DISTINCT job_id)
            FROM generate_series(0, {STEPS - 1}) AS n,
                least($2 + make_interval(secs => $3 * (n + 1)), now()) AS moment,
                LATERAL (
                    SELECT job_id FROM history
                    WHERE {own} AND status IS NULL AND tstzrange(since, at) @> moment
                    UNION ALL SELECT job_id FROM latest WHERE since <= moment AND moment < at
                    OFFSET 0
                ) AS attempts GROUP BY n""",
            *(owner_id, start, step.total_seconds()),
        )
        return history(start, step, {(row[0], row[1]): row[2] for row in rows})

    async def forget_old(self, limit: int) -> None:
        await fetch(
            """DELETE FROM history WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM history WHERE at < now() - interval '366 days'
                ORDER BY at LIMIT $1 FOR UPDATE SKIP LOCKED
            ))""",
            limit,
        )

    async def dead_letters(self, owner_id: UUID | None) -> list[Cause]:
        return await fetch_all(
            Cause,
            f"""SELECT causes.failure_code AS "failureCode", count, removed AS "sourceRemoved",
                       failure_reason AS "failureReason", last AS "lastFailedAt"
            FROM (
                SELECT failure_code, count(*), max(number) AS newest, max(finished_at) AS last,
                    count(*) FILTER (WHERE {SOURCE_REMOVED}) AS removed
                FROM (
                    SELECT id, source_id, failure_code, number, finished_at FROM jobs
                    WHERE {_visible(owner_id)} AND status = 'DEAD_LETTER'
                    ORDER BY number DESC LIMIT {_MAX_ROWS}
                ) AS jobs GROUP BY 1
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
                SELECT at FROM history
                WHERE {_of_account(owner_id)} AND status IS NOT NULL AND at > start
                ORDER BY at DESC OFFSET {_MAX_ROWS} LIMIT 1
            ) FROM date_bin($2, now() - $2::interval * {STEPS - 1}, 'epoch') AS start""",
            *(owner_id, step),
        )
        if horizon is None:
            return start, step
        return horizon, max((now - horizon) / STEPS, _MIN_STEP)


def _visible(owner_id: UUID | None) -> str:
    """Two SQL strings, so that the one with an owner gets its own plan and uses that index."""
    return f"deleted_at IS NULL AND {'owner_id = $1' if owner_id else '$1::uuid IS NULL'}"


def _of_account(owner_id: UUID | None) -> str:
    return "account_id = $1" if owner_id else "$1::uuid IS NULL"

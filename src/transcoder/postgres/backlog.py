from transcoder.domain.metrics import Backlog
from transcoder.postgres.engine import fetch


class BacklogRepository:
    async def measure(self) -> Backlog:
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

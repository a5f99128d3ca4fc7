"""Finds the stored files that an unfinished job relies on, and resets the steps that made them."""

from collections.abc import Collection
from uuid import UUID

from msgspec import Struct

from transcoder.domain.storage_keys import job_prefix
from transcoder.postgres.attempts import release_attempts
from transcoder.postgres.engine import fetch, fetch_all, fetch_column, fetch_value


class StepNode(Struct, frozen=True):
    id: int
    stage: int
    key: str
    after: list[str]
    has_no_value: bool  # It is done, and returned nothing or a plan.


async def published(job_id: UUID) -> dict[str, int]:
    """The size of each file that the job itself has stored and published, by key."""
    query = "SELECT key, bytes FROM files WHERE job_id = $1 AND key ^@ $2"
    return {row[0]: row[1] for row in await fetch(query, job_id, job_prefix(job_id))}


async def handed_on(job_id: UUID) -> list[str]:
    """The keys of its own that occur in its plan, or in what its steps were given or returned."""
    return await fetch_column(
        """SELECT DISTINCT (regexp_matches(text, $2, 'g'))[1] FROM (
            SELECT concat(params, result) FROM tasks WHERE job_id = $1
            UNION ALL SELECT shared::text FROM jobs WHERE id = $1
        ) AS stored (text)""",
        *(job_id, f'"({job_prefix(job_id)}[0-9a-f-]{{36}}/[A-Za-z0-9_./-]+)"'),
    )


async def makers(job_id: UUID, attempt_ids: Collection[UUID | None]) -> set[int | None]:
    """The finished task of each attempt, or None if it has none any longer."""
    found = await fetch_column(
        """SELECT tasks.id FROM unnest($2::uuid[]) AS wanted (id)
        LEFT JOIN attempts ON attempts.id = wanted.id
        LEFT JOIN tasks ON (tasks.job_id, tasks.stage, tasks.seq, state)
            = ($1, attempts.stage, attempts.seq, 'done')""",
        *(job_id, list(attempt_ids)),
    )
    return set(found)


async def graph(job_id: UUID) -> list[StepNode]:
    return await fetch_all(
        StepNode,
        """SELECT id, stage, key, after, result IS NOT DISTINCT FROM 'null' AS has_no_value
        FROM tasks WHERE job_id = $1""",
        job_id,
    )


async def hand_backs(job_id: UUID, code: str) -> int:
    """How many attempts were handed back with this code since the job was queued or retried."""
    count: int = await fetch_value(
        """SELECT count(*) FROM attempts JOIN jobs ON jobs.id = job_id
        WHERE job_id = $1 AND attempts.started_at >= queued_at
            AND outcome = 'handed_back' AND attempts.failure_code = $2""",
        *(job_id, code),
    )
    return count


async def reset(job_id: UUID, task_ids: Collection[int], lost: Collection[str]) -> int:
    """Withdraws what these tasks made, and blocks them. Returns how many of them were running.

    Their segments stay unless they are lost, since a viewer may have had them.
    """
    running: int = await fetch_value(
        f"""WITH before AS (
            SELECT stage, seq, lease_until FROM tasks WHERE id = ANY($2)
        ), withdrawn AS (
            DELETE FROM files WHERE job_id = $1 AND (key = ANY($3) OR task_id = ANY($2)
                AND NOT EXISTS (SELECT FROM segments WHERE file_id = files.id))
        ), released AS (
            {release_attempts("before")}
        ), blocked AS (
            UPDATE tasks SET state = 'blocked', result = NULL, run_at = NULL, attempt_id = NULL,
                lease_until = NULL
            WHERE id = ANY($2)
        ) SELECT count(lease_until) FROM before""",
        *(job_id, list(task_ids), list(lost)),
    )
    return running

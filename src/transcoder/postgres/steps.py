"""A job's tasks as a graph. Finishing one reads a few index entries, however many the job has.

Keys are stored with a final slash, so that a prefix match is a match of whole parts.
"""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from transcoder.domain.tasks import ON_DEMAND_STAGE, START_STAGE
from transcoder.domain.work import Step
from transcoder.postgres.attempts import release_attempts
from transcoder.postgres.engine import fetch, fetch_column, fetch_value, to_json

# Only done tasks have a result. An index on `state <> 'done'` would also qualify for every query
# about one state, and the planner would then read all of a job's unfinished tasks.
_UNFINISHED = "FROM tasks WHERE job_id = $1 AND result IS NULL"
_PLANNED = f"stage < {ON_DEMAND_STAGE}"
# `0` is the character after the slash, so the range is that of the prefix.
_HAS_PREFIX = "key >= prefix AND key < left(prefix, -1) || '0'"


def _as_prefixes(keys: Sequence[str]) -> list[str]:
    return [key and f"{key}/" for key in keys]


class StepRepository:
    async def add(self, job_id: UUID, steps: Sequence[Step], first_seq: int = 0) -> None:
        rows = [
            msgspec.structs.asdict(step)
            | {
                "seq": seq,
                "key": f"{step.key or f'{step.kind}/{seq}'}/",
                "after": _as_prefixes(step.after),
                "params": to_json(step.params),
            }
            for seq, step in enumerate(steps, first_seq)
        ]
        await fetch(
            """INSERT INTO tasks (job_id, account_id, priority, queued_at, stage, seq, rank, key,
                after, kind, phase, params, needs, weight)
            SELECT id, account_key(owner_id), priority, queued_at, step.*
            FROM jobs, json_to_recordset($2) AS step (
                stage int, seq int, rank int8, key text, after text[], kind text,
                phase text, params text, needs text[], weight float8
            ) WHERE id = $1""",
            *(job_id, to_json(rows)),
        )

    async def next_seq(self, job_id: UUID, stages: range) -> int:
        found: list[int] = await fetch_column(
            # For one stage, this reads one index entry.
            f"""SELECT coalesce(max(seq) + 1, 0) FROM tasks
            WHERE job_id = $1 AND stage {"=" if len(stages) == 1 else ">="} $2 AND stage < $3""",
            *(job_id, stages.start, stages.stop),
        )
        return found[0]

    async def make_ready(self, job_id: UUID, stage: int, key: str) -> int | None:
        """The id of the unfinished task with this stored key, if there is one."""
        task_id: int | None = await fetch_value(
            f"""UPDATE tasks SET state = 'ready', run_at = clock_timestamp()
            WHERE id = (SELECT id {_UNFINISHED} AND stage = $2 AND key = $3 LIMIT 1)
            RETURNING id""",
            *(job_id, stage, key),
        )
        return task_id

    async def remove(
        self, job_id: UUID, prefixes: Sequence[str], keys: Sequence[str] = ()
    ) -> tuple[int, int]:
        """Returns how many steps were removed, and how many of those were running.

        Their published files go with them, and the sweeper then removes all that they saved.
        """
        (row,) = await fetch(
            f"""WITH removed AS (
                DELETE FROM tasks
                WHERE job_id = $1 AND stage > $2 AND (key ^@ ANY($3) OR key = ANY($4))
                RETURNING stage, seq, lease_until
            ), released AS (
                {release_attempts("removed")}
            ) SELECT count(*), count(lease_until) FROM removed""",
            *(job_id, START_STAGE, _as_prefixes(prefixes), _as_prefixes(keys)),
        )
        return row[0], row[1]

    async def restart(self, job_id: UUID) -> None:
        """Removes the plan's steps, so that the job's first task runs again."""
        await self.remove(job_id, [""])
        await fetch(
            """UPDATE tasks SET state = 'blocked', result = NULL, run_at = NULL, attempt_id = NULL,
                lease_until = NULL
            WHERE job_id = $1 AND stage = $2""",
            *(job_id, START_STAGE),
        )

    async def unblock(self, job_id: UUID) -> bool:
        """Makes ready each task that has nothing left to wait for. True if there was one."""
        return bool(
            await fetch(
                f"""UPDATE tasks AS waiting SET state = 'ready', run_at = clock_timestamp()
                WHERE job_id = $1 AND state = 'blocked'
                    AND stage = (SELECT stage {_UNFINISHED} AND {_PLANNED} ORDER BY stage LIMIT 1)
                    AND NOT EXISTS (SELECT FROM unnest(after) AS prefix WHERE (
                        SELECT true {_UNFINISHED} AND stage = waiting.stage AND {_HAS_PREFIX}
                        LIMIT 1
                    ))
                RETURNING 1""",
                job_id,
            )
        )

    async def has_active_and_blocked(self, job_id: UUID) -> tuple[bool, bool]:
        """Whether the job has a task that is ready or running, and whether it has a blocked one."""
        (row,) = await fetch(
            f"""SELECT (
                SELECT true FROM tasks WHERE job_id = $1 AND run_at IS NOT NULL
                ORDER BY rank, seq LIMIT 1
            ) OR EXISTS (
                SELECT FROM tasks
                WHERE job_id = $1 AND attempt_id IS NOT NULL AND stage <> {ON_DEMAND_STAGE}
            ), EXISTS (SELECT FROM tasks WHERE job_id = $1 AND state = 'blocked' AND {_PLANNED})""",
            job_id,
        )
        return bool(row[0]), row[1]

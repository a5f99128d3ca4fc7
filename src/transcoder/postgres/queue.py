"""Claims. The policy that orders them is in `routines/`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Struct

from transcoder.domain.additions import Parent
from transcoder.domain.jobs import Job
from transcoder.domain.policy import Policy
from transcoder.domain.scaling import TaskCounts
from transcoder.domain.sources import Source
from transcoder.domain.tasks import (
    FETCH_STAGE,
    ON_DEMAND_STAGE,
    START_STAGE,
    AttemptLog,
    Claim,
    Claimant,
    NoClaim,
    Task,
    fetch_params,
)
from transcoder.postgres.demands import CLAIMABLE
from transcoder.postgres.engine import (
    call_routine,
    fetch_all,
    fetch_column,
    fetch_value,
    storable,
    to_json,
)


class _Claimed(Struct):
    job: Job
    task: Task
    source: Source | None
    inputs: list[Source]
    parent: list[str | None] | None
    request: str
    plan: str
    results: list[tuple[str, str]]
    done_weight: float
    total_weight: float
    others_ready: int


class QueueRepository:
    async def claim_next(
        self, attempt_id: UUID, claimant: Claimant, policy: Policy, skipped: Sequence[UUID] = ()
    ) -> Claim | NoClaim | UUID:
        """An id is that of the job whose turn it is, and whose row another transaction has locked.

        Call it outside a transaction, since all other claims wait until this one commits.
        """
        claim, refusal, locked = await call_routine(
            "SELECT * FROM claim_next($1, $2, $3, $4, $5, $6)",
            *(*_claiming(attempt_id, claimant, policy), skipped),
        )
        return _claim(attempt_id, claim) if claim else locked or NoClaim(refusal)

    async def complete_and_claim(
        self,
        done: Claim,
        trace: AttemptLog,
        result: Any,
        counters: Mapping[str, int],
        seconds: tuple[float, float],
        attempt_id: UUID,
        claimant: Claimant,
        policy: Policy,
    ) -> tuple[datetime | None, Claim | None]:
        """When the job was completed, and the next task. Neither, if `done` has lost its task."""
        finished_at, claim = await call_routine(
            """SELECT finished_at, CASE WHEN finished_at IS NOT NULL
                THEN (claim_next($1, $2, $3, $4, $5, '{}')).claim END
            FROM complete_lone_task($6, $7, $8, $9, $10, $11, $12, $13, $14) AS finished_at""",
            *_claiming(attempt_id, claimant, policy),
            *(done.job.id, done.attempt_id, storable(trace.command), storable(trace.log)),
            *(trace.cpu_seconds, to_json(result), to_json(counters), *seconds),
        )
        return finished_at, _claim(attempt_id, claim) if claim else None

    async def start(self, task_id: int, attempt_id: UUID, worker_id: str, lease: float) -> Claim:
        """Claims a ready task out of turn. Lock its job first."""
        query = "SELECT start_task($1, $2, $3, $4, NULL, 0)"
        return _claim(attempt_id, await fetch_value(query, task_id, attempt_id, worker_id, lease))

    async def held_by(self, attempt_id: UUID) -> Claim | None:
        claim = await fetch_value(
            """SELECT (SELECT describe_claim(jobs, tasks, 0) FROM jobs WHERE id = job_id)
            FROM tasks WHERE attempt_id = $1""",
            attempt_id,
        )
        return _claim(attempt_id, claim) if claim else None

    async def settle_shares(self) -> None:
        """Waits for any claim that is under way. Call it outside a transaction."""
        await call_routine("SELECT settle_running_shares()")

    async def due_needs(self) -> list[list[str]]:
        """Each list of needs that some due task may have."""
        return await fetch_column(
            """WITH RECURSIVE due (needs) AS (
                (SELECT needs FROM queues WHERE due_at <= now() ORDER BY needs LIMIT 1)
                UNION ALL SELECT next.* FROM due, LATERAL (
                    SELECT needs FROM queues WHERE due_at <= now() AND needs > due.needs
                    ORDER BY needs LIMIT 1
                ) AS next
            ) SELECT needs FROM due"""
        )

    async def task_counts(self) -> list[TaskCounts]:
        """One statement, so that a task which is claimed meanwhile is counted once."""
        return await fetch_all(
            TaskCounts,
            f"""SELECT counts.*, max_running_tasks AS max_running FROM (
                SELECT account_id, needs, count(*) FILTER (WHERE state = 'running') AS running,
                    count(*) FILTER (WHERE state = 'due') AS due, count(stage) AS demanded,
                    count(*) FILTER (WHERE stage = {ON_DEMAND_STAGE}) AS on_demand
                FROM (
                    SELECT account_id, needs, 'running' AS state, NULL::int AS stage
                    FROM tasks WHERE attempt_id IS NOT NULL
                    UNION ALL SELECT account_id, needs, 'due', NULL
                    FROM tasks WHERE state = 'ready' AND run_at <= statement_timestamp()
                    UNION ALL SELECT account_key(owner_id), demanded.needs, 'demanded', stage
                    FROM (SELECT DISTINCT job_id, stage, key, needs FROM {CLAIMABLE}) AS demanded
                    JOIN jobs ON id = job_id
                ) AS work GROUP BY account_id, needs
            ) AS counts LEFT JOIN accounts ON id = account_id""",
        )


def _claiming(attempt_id: UUID, claimant: Claimant, policy: Policy) -> tuple[Any, ...]:
    max_crashes = None if claimant.is_idle else policy.crashes_before_isolation
    return attempt_id, claimant.worker_id, claimant.capabilities, policy.lease_seconds, max_crashes


def _claim(attempt_id: UUID, text: str) -> Claim:
    found = msgspec.json.decode(text, type=_Claimed)
    task, source = found.task, found.source
    if task.stage == FETCH_STAGE and (further := fetch_params(task.params)):
        source = next(each for each in found.inputs if each.id == further.source_id)
    is_planned = task.stage > START_STAGE
    scale = 1 / found.total_weight if found.total_weight and is_planned else 0
    return Claim(
        attempt_id=attempt_id,
        job=found.job,
        task=task,
        source=source,
        inputs=found.inputs,
        parent=Parent(*((t or "null").encode() for t in found.parent)) if found.parent else None,
        request=found.request.encode(),
        plan=found.plan.encode(),
        results=[(kind, value.encode()) for kind, value in found.results],
        job_progress=found.done_weight * scale,
        progress_share=task.weight * (scale if is_planned else 1),
        others_ready=found.others_ready,
    )

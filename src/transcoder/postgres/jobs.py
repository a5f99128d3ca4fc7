from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID, uuid4

import msgspec

from transcoder.domain.additions import Parent
from transcoder.domain.events import Events
from transcoder.domain.jobs import Failure, Job, JobContent, JobFilter, NewJob, Status, Total
from transcoder.domain.sources import Source
from transcoder.domain.tasks import JobSnapshot, QueueState
from transcoder.postgres.engine import (
    columns_of,
    fetch,
    fetch_all,
    fetch_column,
    fetch_one,
    fetch_value,
    storable,
    to_json,
)
from transcoder.postgres.job_filters import Matching, index_names, matching
from transcoder.postgres.segments import PLAYBACK_PATH
from transcoder.postgres.sources import SOURCE_REMOVED
from transcoder.postgres.tasks import WAITING

_JOB = columns_of(Job)
# Not `IS NULL`: on old statistics, the planner would scan a whole partial index to find one id.
_NOT_DELETED = "num_nulls(deleted_at) = 1"
_MAX_EXACT_COUNT = 20_000
_CONTENT = ", ".join(
    f"convert_to(coalesce({column}::text, 'null'), 'UTF8') AS {column}"
    for column in JobContent.__struct_fields__
)
# Larger content is read one job at a time, so that a read of many jobs is bounded.
_MAX_INLINE_BYTES = 16_384


class JobRepository:
    """Every transition locks the job's row first, and only then touches its other rows.

    One that needs both an addition and its parent locks the parent first.
    """

    def __init__(self, events: Events) -> None:
        self._events = events

    async def add(self, new: NewJob, source: Source | None) -> tuple[Job, JobContent]:
        values = msgspec.structs.asdict(new) | {
            "id": uuid4(),
            "payload": to_json(new.payload),
            "request": to_json(new.request),
            "metadata": None if new.metadata is None else to_json(new.metadata),
            "source_id": source and source.id,
            "filename": new.filename or (source and source.filename),
        }
        del values["needs"], values["phase"]  # They belong to the job's first task.
        placeholders = ", ".join(f"${n}" for n, _ in enumerate(values, 1))
        insert = f"INSERT INTO jobs ({', '.join(values)}) VALUES ({placeholders})"
        (row,) = await fetch(f"{insert} RETURNING {_JOB}, {_CONTENT}", *values.values())
        self._events.changed.add(row["id"])
        return msgspec.convert(dict(row), Job), _content(row)

    async def lock(self, job_id: UUID) -> Job | None:
        return await fetch_one(
            Job, f"SELECT {_JOB} FROM jobs WHERE id = $1 AND {_NOT_DELETED} FOR UPDATE", job_id
        )

    async def lock_parent(self, job_id: UUID) -> None:
        """Call it before locking a job that may be an addition and will be updated twice.

        Postgres checks the foreign key on the second update, and for that locks the parent.
        """
        parent_id = "SELECT parent_id FROM jobs WHERE id = $1"
        await fetch(f"SELECT FROM jobs WHERE id = ({parent_id}) FOR UPDATE", job_id)

    async def lock_even_if_deleted(self, job_id: UUID) -> None:
        await fetch("SELECT FROM jobs WHERE id = $1 FOR UPDATE", job_id)

    async def lock_additions(self, parent_id: UUID) -> list[Job]:
        """With those that are deleted and not yet purged."""
        query = f"SELECT {_JOB} FROM jobs WHERE parent_id = $1 ORDER BY number FOR UPDATE"
        return await fetch_all(Job, query, parent_id)

    async def as_parent(self, job_id: UUID) -> Parent:
        query = "SELECT request::text, shared::text, result::text FROM jobs WHERE id = $1"
        (row,) = await fetch(query, job_id)
        return Parent(*((text or "null").encode() for text in row))

    async def by_idempotency_key(self, key: str, owner_id: UUID | None) -> Job | None:
        return await fetch_one(
            Job,
            f"SELECT {_JOB} FROM jobs WHERE idempotency_key = $1"
            " AND owner_id IS NOT DISTINCT FROM $2",
            *(key, owner_id),
        )

    async def get(self, job_id: UUID) -> Job | None:
        return await fetch_one(
            Job, f"SELECT {_JOB} FROM jobs WHERE id = $1 AND {_NOT_DELETED}", job_id
        )

    async def by_ids(self, job_ids: Sequence[UUID]) -> list[Job]:
        return await fetch_all(
            Job, f"SELECT {_JOB} FROM jobs WHERE id = ANY($1) AND {_NOT_DELETED}", job_ids
        )

    async def request(self, job_id: UUID) -> str | None:
        text: str | None = await fetch_value("SELECT request::text FROM jobs WHERE id = $1", job_id)
        return text

    async def content(self, job_id: UUID) -> JobContent | None:
        rows = await fetch(f"SELECT {_CONTENT} FROM jobs WHERE id = $1", job_id)
        return _content(rows[0]) if rows else None

    async def result(self, job_id: UUID) -> str | None:
        text: str | None = await fetch_value("SELECT result::text FROM jobs WHERE id = $1", job_id)
        return text

    async def snapshots(self, job_ids: Sequence[UUID]) -> list[JobSnapshot]:
        return await _snapshots(f"WHERE id = ANY($1) AND {_NOT_DELETED}", job_ids)

    async def newest(
        self, filter: JobFilter, limit: int, offset: int = 0, before: int | None = None
    ) -> list[JobSnapshot]:
        found = await matching(filter)
        where, arguments = found.where, found.arguments
        if before is not None:
            where += f" AND number < {before:d}"
        page = f"ORDER BY number DESC LIMIT {limit:d} OFFSET ${len(arguments) + 1}"
        return await _snapshots(f"{where} {page}", *arguments, offset)

    async def ids(
        self, filter: JobFilter, statuses: Sequence[Status], before: int | None, limit: int
    ) -> list[tuple[UUID, int]]:
        """With their numbers, newest first."""
        found = await matching(msgspec.structs.replace(filter, status=None))
        if before is not None:
            found.add("number < {}", before)
        page = f"ORDER BY number DESC LIMIT {limit:d}"
        tests = [f" AND status = '{each.value}'" for each in statuses]
        parts = (
            f"(SELECT id, number FROM jobs {found.where}{test} {page})"
            for test in ([""] if len(tests) == len(Status) else tests)
        )
        query = f"SELECT * FROM ({' UNION ALL '.join(parts)}) AS jobs {page}"
        return [(row[0], row[1]) for row in await fetch(query, *found.arguments)]

    async def count(self, filter: JobFilter) -> Total:
        found = await matching(filter)
        if found.unsearched is None:
            return found.total or await _count(found)
        return Total(round(found.share * (await _count(found.unsearched)).count), is_estimate=True)

    async def make_searchable(self, job: Job) -> None:
        await index_names(job)

    async def count_unfinished(self, owner_id: UUID) -> int:
        count: int = await fetch_value(
            """SELECT count(*) FROM jobs
            WHERE owner_id = $1 AND status IN ('QUEUED', 'PROCESSING') AND deleted_at IS NULL""",
            owner_id,
        )
        return count

    async def requeue(self, job_id: UUID, failures: int) -> None:
        """A task went back to the queue. So does the job, unless another of its tasks runs."""
        await self._change(
            job_id,
            """retry_count = greatest(retry_count, $2), (status, phase) = (
                SELECT CASE WHEN busy THEN status ELSE 'QUEUED' END,
                       CASE WHEN busy THEN phase ELSE 'queued' END
                FROM (SELECT EXISTS (
                    SELECT FROM tasks WHERE job_id = $1 AND attempt_id IS NOT NULL
                )) AS tasks (busy)
            )""",
            failures,
        )

    async def plan(self, job_id: UUID, shared: Any, *, replaced: bool) -> None:
        """Call it when the job's steps have changed."""
        await fetch(
            """UPDATE jobs SET shared = coalesce($2, shared), replans = replans + $3,
            (done_weight, total_weight) = (
                SELECT coalesce(sum(weight) FILTER (WHERE state = 'done'), 0),
                    coalesce(sum(weight), 0)
                FROM tasks WHERE job_id = $1 AND stage > 0
            ) WHERE id = $1""",
            *(job_id, None if shared is None else to_json(shared), int(replaced)),
        )

    async def advance(self, job_id: UUID, weight: float, counters: Mapping[str, int]) -> Job:
        """Records that a step of this weight has finished."""
        return await self._change(
            job_id,
            f"""done_weight = done_weight + $2, counters = $3, playback_path = {PLAYBACK_PATH},
            progress = greatest(progress, least(
                coalesce(100 * (done_weight + $2) / nullif(total_weight, 0), 0), 99
            ))""",
            *(weight, to_json(counters)),
        )

    async def replan(self, job_id: UUID) -> None:
        await self._change(
            job_id, "shared = NULL, playback_path = NULL, counters = '{}', replans = replans + 1"
        )

    async def complete(
        self, job_id: UUID, result: Any, counters: Mapping[str, int], seconds: tuple[float, float]
    ) -> Job:
        """`seconds` is the length of its input and of its outputs."""
        return await self._change(
            job_id,
            f"status = 'COMPLETED', phase = 'completed', {_FINISHED},"
            f" progress = 100, result = $2, counters = $3, playback_path = {PLAYBACK_PATH},"
            " input_seconds = $4, output_seconds = $5",
            *(to_json(result), to_json(counters), *seconds),
        )

    async def change_result(self, job_id: UUID, result: Any) -> Job:
        changes = f"result = $2, playback_path = {PLAYBACK_PATH}"
        return await self._change(job_id, changes, to_json(result))

    async def stop(self, job_id: UUID, status: Status, failure: Failure | None) -> Job:
        return await self._change(
            job_id,
            f"status = $2, phase = lower($2), {_FINISHED},"
            " playback_path = NULL, failure_code = $3, failure_reason = $4",
            status,
            failure and storable(failure.code),
            failure and storable(failure.reason),
        )

    async def reopen(self, job_id: UUID, *, keep_plan: bool) -> Job:
        forget = "" if keep_plan else ", shared = NULL, progress = 0, counters = '{}'"
        return await self._change(
            job_id,
            "status = 'QUEUED', phase = 'queued', run = run + 1, replans = 0, retry_count = 0,"
            " failure_code = NULL, failure_reason = NULL, finished_at = NULL, expires_at = NULL,"
            f" queued_at = clock_timestamp(){forget}",
        )

    async def mark_results_removed(self, job_id: UUID) -> None:
        await self._change(job_id, "results_removed_at = clock_timestamp(), playback_path = NULL")

    async def mark_deleted(self, job_id: UUID) -> None:
        await self._change(
            job_id,
            "deleted_at = clock_timestamp(), source_id = NULL, idempotency_key = NULL,"
            " expires_at = NULL",
        )

    async def deleted(self, limit: int) -> list[tuple[UUID, bool]]:
        """Each id, and whether its rows may go: it has no additions left, and all of its
        cancelled attempts have stopped or lost their lease.

        An addition is left out for as long as its parent publishes a file that it stored.
        """
        rows = await fetch(
            """SELECT id, NOT EXISTS (
                SELECT FROM attempts WHERE job_id = jobs.id AND writes_until > clock_timestamp()
            ) AND NOT EXISTS (SELECT FROM jobs AS additions WHERE parent_id = jobs.id)
            FROM jobs WHERE deleted_at IS NOT NULL
                AND (parent_id IS NULL OR status <> 'COMPLETED' OR results_removed_at IS NOT NULL)
            ORDER BY deleted_at LIMIT $1""",
            limit,
        )
        return [(row[0], row[1]) for row in rows]

    async def purge(self, job_id: UUID) -> None:
        await fetch("DELETE FROM jobs WHERE id = $1 AND deleted_at IS NOT NULL", job_id)

    async def _change(self, job_id: UUID, changes: str, *arguments: Any) -> Job:
        (job,) = await fetch_all(
            Job,
            f"UPDATE jobs SET {changes}, updated_at = clock_timestamp() WHERE id = $1"
            f" RETURNING {_JOB}",
            job_id,
            *arguments,
        )
        self._events.changed.add(job_id)
        return job


_FINISHED = (
    "finished_at = clock_timestamp(),"
    " expires_at = clock_timestamp() + make_interval(secs => ttl_seconds)"
)


async def _snapshots(which: str, *arguments: Any) -> list[JobSnapshot]:
    """In one statement: between two, a job could change and be shown in an inconsistent state."""
    rows = await fetch(
        f"""SELECT {_JOB}, waiting.*, content.*,
            finished_at IS NOT NULL AND {SOURCE_REMOVED} AS source_removed
        FROM (SELECT {_JOB}, {columns_of(JobContent)} FROM jobs {which}) AS jobs
        LEFT JOIN LATERAL (
            SELECT {_CONTENT}
            WHERE octet_length(concat(payload, metadata, result)) <= {_MAX_INLINE_BYTES} OFFSET 0
        ) AS content ON true
        LEFT JOIN LATERAL ({WAITING}) AS waiting ON true ORDER BY number DESC""",
        *arguments,
    )
    return [
        JobSnapshot(
            msgspec.convert(row, Job),
            None if row["needs"] is None else msgspec.convert(row, QueueState),
            None if row["payload"] is None else _content(row),
            row["source_removed"],
        )
        for row in map(dict, rows)
    ]


async def _count(found: Matching) -> Total:
    """The planner's estimate where it is large, so that the cost does not grow with history."""
    rows = f"SELECT 1 FROM jobs {found.where}"
    (plans,) = await fetch_column(f"EXPLAIN (FORMAT JSON) {rows}", *found.arguments)
    estimate = int(plans[0]["Plan"]["Plan Rows"])
    if estimate >= _MAX_EXACT_COUNT:
        return Total(estimate, is_estimate=True)
    (count,) = await fetch_column(
        f"SELECT count(*) FROM ({rows} LIMIT {_MAX_EXACT_COUNT}) AS some_jobs", *found.arguments
    )
    return Total(count, is_estimate=count == _MAX_EXACT_COUNT)


def _content(row: Any) -> JobContent:
    return JobContent(*(msgspec.Raw(row[column]) for column in JobContent.__struct_fields__))

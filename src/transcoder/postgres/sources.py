from collections.abc import Iterable, Mapping
from uuid import UUID, uuid4

from transcoder.domain.inputs import Input
from transcoder.domain.sources import Received, Source, SourceState
from transcoder.postgres.engine import (
    columns_of,
    fetch,
    fetch_all,
    fetch_column,
    fetch_one,
    to_json,
)

_SOURCE = columns_of(Source)
_UNUSED = """NOT EXISTS (SELECT FROM jobs WHERE source_id = sources.id)
    AND NOT EXISTS (SELECT FROM job_inputs WHERE source_id = sources.id)"""
# For one row of `jobs`. OFFSET keeps the planner from reading every removed source instead.
SOURCE_REMOVED = """EXISTS (
    SELECT FROM sources WHERE state IN ('removing', 'removed') AND id = ANY(
        jobs.source_id || ARRAY(SELECT source_id FROM job_inputs WHERE job_id = jobs.id)
    ) OFFSET 0)"""
_EXPIRE = """UPDATE sources SET expires_at = clock_timestamp() + make_interval(secs => $2)
    WHERE id = $1 AND state NOT IN ('removing', 'removed')"""


class SourceRepository:
    async def add(
        self,
        state: SourceState,
        *,
        source_id: UUID | None = None,
        owner_id: UUID | None,
        filename: str | None,
        url: str | None = None,
        expires_in: float | None = None,
    ) -> Source:
        (source,) = await fetch_all(
            Source,
            f"""WITH reused AS (DELETE FROM tombstones WHERE id = $1)
            INSERT INTO sources (id, state, owner_id, filename, url, expires_at)
            VALUES ($1, $2, $3, $4, $5, clock_timestamp() + make_interval(secs => $6))
            RETURNING {_SOURCE}""",
            *(source_id or uuid4(), state, owner_id, filename, url, expires_in),
        )
        return source

    async def get(self, source_id: UUID) -> Source | None:
        return await fetch_one(Source, f"SELECT {_SOURCE} FROM sources WHERE id = $1", source_id)

    async def lock(self, source_id: UUID) -> Source | None:
        return await fetch_one(
            Source, f"SELECT {_SOURCE} FROM sources WHERE id = $1 FOR NO KEY UPDATE", source_id
        )

    async def lock_all(self, source_ids: Iterable[UUID]) -> dict[UUID, Source]:
        """In the order of their ids, so that two jobs that share several cannot deadlock."""
        if not (wanted := list(source_ids)):
            return {}
        query = f"SELECT {_SOURCE} FROM sources WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE"
        return {source.id: source for source in await fetch_all(Source, query, wanted)}

    async def attach(self, job_id: UUID, inputs: Mapping[Input, Source]) -> None:
        if inputs:
            await fetch(
                "INSERT INTO job_inputs SELECT $1, * FROM unnest($2::uuid[], $3::text[])",
                job_id,
                [source.id for source in inputs.values()],
                [to_json(each.shown) for each in inputs],
            )

    async def attached(self, job_id: UUID) -> list[Source]:
        """The sources of the inputs inside a job's payload."""
        query = f"SELECT {_SOURCE} FROM job_inputs JOIN sources ON id = source_id WHERE job_id = $1"
        return await fetch_all(Source, query, job_id)

    async def shown_as(self, job_id: UUID, shown: Input) -> list[UUID]:
        query = "SELECT source_id FROM job_inputs WHERE job_id = $1 AND shown = $2"
        return await fetch_column(query, job_id, to_json(shown))

    async def detach(self, job_id: UUID) -> list[UUID]:
        query = "DELETE FROM job_inputs WHERE job_id = $1 RETURNING source_id"
        return await fetch_column(query, job_id)

    async def allow_reuse(self, source_id: UUID, seconds: float, origin: str | None = None) -> None:
        """It will outlast its last job by `seconds`."""
        query = "UPDATE sources SET reuse_seconds = $2, origin = $3 WHERE id = $1"
        await fetch(query, source_id, seconds, origin)

    async def renew_copy(self, origin: str) -> Source | None:
        """The newest copy of a preset's file. If no job uses it, its time starts again."""
        return await fetch_one(
            Source,
            f"""UPDATE sources SET expires_at = CASE WHEN expires_at IS NOT NULL
                THEN clock_timestamp() + make_interval(secs => reuse_seconds) END
            WHERE state = 'ready' AND id = (
                SELECT id FROM sources WHERE origin = $1 AND state = 'ready'
                ORDER BY created_at DESC LIMIT 1
            ) RETURNING {_SOURCE}""",
            origin,
        )

    async def release(self, source_id: UUID) -> None:
        """No job needs it any longer, so it is removed: now, or after its time for reuse."""
        if not await fetch(
            """UPDATE sources
            SET expires_at = clock_timestamp() + make_interval(secs => reuse_seconds)
            WHERE id = $1 AND reuse_seconds IS NOT NULL AND state IN ('pending', 'ready')
            RETURNING 1""",
            source_id,
        ):
            await self.start_removing(source_id)

    async def any_stored(self) -> bool:
        stored = """SELECT FROM sources WHERE state = 'ready' UNION ALL SELECT FROM pieces
            UNION ALL SELECT FROM files WHERE key IS NOT NULL LIMIT 1"""
        return bool(await fetch(stored))

    async def mark_stale(self, source_id: UUID) -> None:
        await fetch("UPDATE sources SET predates_restore = true WHERE id = $1", source_id)

    async def expire_in(self, source_id: UUID, seconds: float | None) -> None:
        await fetch(_EXPIRE, source_id, seconds)

    async def renew(self, source_id: UUID, seconds: float) -> None:
        """`expire_in` for use outside a transaction. A Postgres crash may lose the renewal."""
        # Uploads keep the disk busy, and each would hold a connection while its commit waited.
        unflushed = "RETURNING set_config('synchronous_commit', 'off', true)"
        await fetch(f"{_EXPIRE} {unflushed}", source_id, seconds)

    async def reserve(self, source_id: UUID, size: int) -> None:
        """It counts as `size` bytes of its account's until it is ready."""
        await fetch("UPDATE sources SET reserved_bytes = $2 WHERE id = $1", source_id, size)

    async def mark_pending(self, source_id: UUID) -> None:
        await fetch("UPDATE sources SET state = 'pending' WHERE id = $1", source_id)

    async def make_ready(self, source_id: UUID, received: Received) -> Source:
        # A stale upload's pieces are removed by name, not by prefix, so their rows stay.
        await fetch(
            """DELETE FROM pieces USING sources
            WHERE source_id = $1 AND id = $1 AND NOT predates_restore""",
            source_id,
        )
        # The URL may hold credentials, and is no longer needed.
        (source,) = await fetch_all(
            Source,
            f"""UPDATE sources SET state = 'ready', key = $2, bytes = $3, sha256 = $4,
                url = NULL, expires_at = NULL
            WHERE id = $1 RETURNING {_SOURCE}""",
            *(source_id, received.file.key, received.file.bytes, received.sha256),
        )
        return source

    async def is_unused(self, source_id: UUID) -> bool:
        return bool(await fetch(f"SELECT FROM sources WHERE id = $1 AND {_UNUSED}", source_id))

    async def start_removing(self, source_id: UUID) -> None:
        await fetch(
            """UPDATE sources SET state = 'removing', url = NULL, expires_at = clock_timestamp()
            WHERE id = $1""",
            source_id,
        )

    async def take_expired(self, limit: int) -> list[UUID]:
        # A stale upload may have been used by a job, so its expiry removes only the row.
        return await fetch_column(
            """UPDATE sources SET state = 'removing', url = NULL,
                key = CASE WHEN state = 'removing' OR NOT predates_restore THEN key END
            WHERE id IN (
                SELECT id FROM sources WHERE expires_at <= statement_timestamp()
                ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
            ) RETURNING id""",
            limit,
        )

    async def removed(self, source_id: UUID) -> None:
        await fetch(
            """UPDATE sources SET state = 'removed', expires_at = NULL
            WHERE id = $1 AND state = 'removing'""",
            source_id,
        )
        await fetch(
            f"""WITH gone AS (
                DELETE FROM sources WHERE id = $1 AND state = 'removed' AND {_UNUSED}
                RETURNING id, predates_restore
            ) INSERT INTO tombstones SELECT id FROM gone WHERE NOT predates_restore
            ON CONFLICT DO NOTHING""",
            source_id,
        )

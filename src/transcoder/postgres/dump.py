"""Copies the whole database out and in with COPY, which needs no `pg_dump` of the server's version.

Each function runs in the caller's transaction, and leaves no session state for a pooler to lose.
"""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any
from uuid import UUID

from transcoder.postgres.database import Database
from transcoder.postgres.engine import (
    current,
    fetch,
    fetch_column,
    fetch_value,
    outages,
    run_script,
)

Sink = Callable[[bytes], Coroutine[Any, Any, None]]

# What the migrations create. The schema may also hold another program's, which we leave alone.
TABLES = (
    *("accounts", "api_keys", "attempts", "deliveries", "files", "history", "job_inputs"),
    *("job_names", "jobs", "ledger", "links", "metadata", "pieces", "queues", "segments", "shares"),
    *("slot_changes", "sources", "tasks", "tombstones", "tracks", "uploads", "usage"),
)
UNSAVED_TABLES = ("demands", "migration")
SEQUENCES = ("share_clock",)  # Besides those of the tables' columns.
_FUNCTIONS = (  # Those in `routines/` can be created twice, and are not listed.
    *("account_key", "count_attempt", "count_job", "count_source", "counted_bytes"),
    *("follow_account", "jobs_named_like"),
)

# Whatever the server's defaults are, values are written exactly, and nothing times out.
_SETTINGS = """SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL enable_seqscan = on"""
_IN_SCHEMA = "relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

# Key, size, SHA-256 and job of each file that must exist. The sweep removes none of these.
_NEEDED = """SELECT key, bytes, NULL AS sha256, job_id FROM files JOIN jobs ON jobs.id = job_id
        WHERE deleted_at IS NULL
    UNION ALL SELECT key, bytes, sha256, NULL FROM sources WHERE state = 'ready'
    UNION ALL SELECT pieces.key, pieces.bytes, NULL, NULL FROM pieces
        JOIN sources ON id = source_id WHERE state IN ('receiving', 'pending')"""
# What a finished step saved for later ones has no row, so its attempt's prefix stands for it.
_NEEDED_PREFIXES = """SELECT concat('jobs/', job_id, '/', attempts.id, '/'), 0, NULL
    FROM attempts JOIN jobs ON jobs.id = job_id
    WHERE status IN ('QUEUED', 'PROCESSING', 'DEAD_LETTER') AND deleted_at IS NULL
        AND outcome = 'succeeded' AND stage >= 0 AND has_files AND sweep_at IS NULL"""


@asynccontextmanager
async def snapshot(db: Database) -> AsyncIterator[datetime]:
    """Every read inside sees the database as it was at the time that this gives."""
    async with db.autocommit():
        await run_script(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}")
        taken_at = await fetch_value("SELECT now()")
        # All at once, so that a migration waits for us and does not deadlock with us.
        await run_script(f"LOCK {', '.join(await tables())} IN ACCESS SHARE MODE")
        yield taken_at
        await run_script("COMMIT")


async def tables() -> dict[str, list[str]]:
    """Those of ours that exist, with their columns."""
    rows = await fetch(
        f"""SELECT relname, array_agg(attname::text ORDER BY attnum)
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE relname = ANY($1) AND {_IN_SCHEMA}
            AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        GROUP BY 1 ORDER BY 1""",
        TABLES,
    )
    return {row[0]: row[1] for row in rows}


async def sequences() -> dict[str, int]:
    """The last value of each that has been used. It may be ahead of the snapshot, never behind."""
    rows = await fetch(
        f"""SELECT relname, pg_sequence_last_value(oid) FROM pg_class
        WHERE relkind = 'S' AND {_IN_SCHEMA} AND (relname = ANY($2) OR oid IN (
            SELECT objid FROM pg_depend JOIN pg_class ON pg_class.oid = refobjid
            WHERE classid = 'pg_class'::regclass AND relname = ANY($1)
        ))""",
        *(TABLES, SEQUENCES),
    )
    return {name: value for name, value in rows if value is not None}


async def count_jobs() -> int:
    return int(await fetch_value("SELECT count(*) FROM jobs WHERE deleted_at IS NULL"))


async def copy_out(table: str, columns: Sequence[str], sink: Sink) -> None:
    with outages():
        await current.get().copy_from_table(table, columns=columns, output=sink)


async def copy_needed_files(sink: Sink) -> None:
    """Lines of a key, a size and a SHA-256 or nothing, with tabs between, in the order of keys.

    A key that ends in a slash stands for all the files under it. A key may repeat.
    """
    query = f"""SELECT * FROM (
        SELECT key, bytes, sha256 FROM ({_NEEDED}) AS files UNION ALL {_NEEDED_PREFIXES}
    ) AS needed ORDER BY key COLLATE "C", sha256 NULLS FIRST"""
    with outages():
        await current.get().copy_from_query(query, output=sink, null="")


async def users_of(key: str, source_id: UUID | None) -> list[UUID] | None:
    """The jobs that a file belongs to, or None if it is no longer needed."""
    needed = f"""SELECT job_id FROM ({_NEEDED}) AS files WHERE key = $1 COLLATE "C" """
    if not (found := await fetch_column(needed, key)):
        return None
    found += await fetch_column(
        """SELECT id FROM jobs WHERE source_id = $1
        UNION SELECT job_id FROM job_inputs WHERE source_id = $1 LIMIT 10""",
        source_id,
    )
    return sorted(set(filter(None, found)))


async def holds_data() -> bool:
    """Whether it has more than `serve` makes by itself."""
    for table in {"accounts", "api_keys", "jobs", "sources", "usage"} & (await tables()).keys():
        if await fetch(f"SELECT FROM {table} LIMIT 1"):
            return True
    return False


async def lock_for_loading() -> None:
    await run_script(_SETTINGS)
    if existing := await tables():
        await run_script(f"LOCK {', '.join(existing)}")


async def drop_schema() -> None:
    await run_script(
        f"""DROP TABLE IF EXISTS {", ".join(TABLES + UNSAVED_TABLES)} CASCADE;
        DROP SEQUENCE IF EXISTS {", ".join(SEQUENCES)};
        DROP FUNCTION IF EXISTS {", ".join(_FUNCTIONS)} CASCADE"""
    )


@asynccontextmanager
async def loading(names: Sequence[str]) -> AsyncIterator[None]:
    """Inside, these tables take rows in any order, and no trigger counts them a second time."""
    ours = f"SELECT oid FROM pg_class WHERE relname = ANY($1) AND {_IN_SCHEMA}"
    changes = await fetch(
        f"""SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
            format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
                pg_get_constraintdef(oid))
        FROM pg_constraint WHERE contype = 'f' AND conrelid IN ({ours})
        UNION ALL SELECT format('ALTER TABLE %s DISABLE TRIGGER USER', oid::regclass),
            format('ALTER TABLE %s ENABLE TRIGGER USER', oid::regclass)
        FROM ({ours}) AS tables""",
        names,
    )
    await run_script(";".join(before for before, _ in changes))
    yield
    await run_script(";".join(after for _, after in changes))


async def copy_in(table: str, columns: Sequence[str], chunks: AsyncIterable[bytes]) -> None:
    with outages():
        await current.get().copy_to_table(table, columns=columns, source=chunks)


async def set_sequences(values: Mapping[str, int]) -> None:
    await fetch(
        "SELECT setval(name::regclass, n) FROM unnest($1::text[], $2::int8[]) AS saved (name, n)",
        *(list(values), list(values.values())),
    )


async def analyze() -> None:
    await run_script(f"ANALYZE {', '.join(TABLES)}")

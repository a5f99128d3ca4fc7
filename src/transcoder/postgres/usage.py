"""Usage. Triggers write each change to `ledger`, and `settle` adds that up by account and day.

Every read takes in the ledger too, so it is exact whether or not `settle` has run.
"""

from collections.abc import Mapping
from datetime import date
from uuid import UUID

from transcoder.domain.usage import Usage
from transcoder.postgres.engine import fetch, fetch_value, from_row

_FLOWS = (
    "jobs",
    "failed_jobs",
    "input_seconds",
    "output_seconds",
    "cpu_seconds",
    "delivered_bytes",
)
_MEASURES = (*_FLOWS, "stored_bytes")
_COLUMNS = ", ".join(("account_id", "day", *_MEASURES))
# A row can be written for an account just after it was merged into another.
_ACCOUNT_ID = "coalesce((SELECT merged_into FROM accounts WHERE id = account_id), account_id)"
_AS_USAGE = f"""SELECT {_ACCOUNT_ID} AS account_id, (at AT TIME ZONE 'UTC')::date AS day,
    ((status = 'COMPLETED') IS TRUE)::int AS jobs,
    ((status IN ('FAILED', 'DEAD_LETTER')) IS TRUE)::int AS failed_jobs,
    input_seconds, output_seconds, cpu_seconds, delivered_bytes, stored_bytes"""
_ADD = f"""INSERT INTO usage ({_COLUMNS})
    SELECT account_id, day, {", ".join(f"sum({name})" for name in _MEASURES)}
    FROM added GROUP BY 1, 2 ON CONFLICT (account_id, day) DO UPDATE
    SET {", ".join(f"{name} = usage.{name} + excluded.{name}" for name in _MEASURES)}"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended('usage', 0))"
_TODAY = "(now() AT TIME ZONE 'UTC')::date"


class UsageRepository:
    async def settle(self, limit: int) -> int:
        """Call it in a transaction. Returns how many rows it took from the ledger."""
        await fetch(_LOCK)
        taken: int = await fetch_value(
            f"""WITH taken AS (
                DELETE FROM ledger WHERE ctid = ANY(ARRAY(
                    SELECT ctid FROM ledger ORDER BY account_id LIMIT $1
                )) RETURNING *
            ), remembered AS (
                INSERT INTO history SELECT {_ACCOUNT_ID}, job_id, least(since, at), at, status
                FROM taken WHERE since IS NOT NULL
            ), added AS ({_AS_USAGE} FROM taken), summed AS ({_ADD})
            SELECT count(*) FROM taken""",
            limit,
        )
        return taken

    async def merge(self, account_id: UUID, into: UUID) -> None:
        await fetch(_LOCK)
        await fetch(
            f"""WITH added AS (
                DELETE FROM usage WHERE account_id = $1
                RETURNING $2::uuid AS account_id, day, {", ".join(_MEASURES)}
            ) {_ADD}""",
            *(account_id, into),
        )
        for table in ("ledger", "history"):
            query = f"UPDATE {table} SET account_id = $2 WHERE account_id = $1"
            await fetch(query, account_id, into)

    async def add_delivered(self, sizes: Mapping[UUID | None, int]) -> None:
        await fetch(
            """INSERT INTO ledger (account_id, at, delivered_bytes)
            SELECT account_key(owner_id), clock_timestamp(), bytes
            FROM unnest($1::uuid[], $2::int8[]) AS delivered (owner_id, bytes)""",
            *(list(sizes), list(sizes.values())),
        )

    async def stored_bytes(self, account_id: UUID) -> int:
        stored: int = await fetch_value(
            """SELECT coalesce(sum(stored_bytes), 0)::int8 FROM (
                SELECT stored_bytes FROM usage WHERE account_id = $1
                UNION ALL SELECT stored_bytes FROM ledger WHERE account_id = $1
            ) AS changes""",
            account_id,
        )
        return stored

    async def totals(
        self, first: date = date.min, last: date = date.max, account_ids: list[UUID] | None = None
    ) -> list[Usage]:
        """One for each account, and for a removed one or the operator only if it used anything."""
        sums = ", ".join(_sum(name, "FILTER (WHERE day >= $1)") for name in _FLOWS)
        rows = await fetch(
            f"""WITH {_entries(account_ids)}, totals AS (
                SELECT account_id AS id, {sums}, sum(stored_bytes)::int8 AS stored_bytes FROM (
                    SELECT * FROM entries UNION ALL
                    SELECT id, NULL, {", ".join("0" for _ in _MEASURES)} FROM accounts
                    WHERE removed_at IS NULL AND {_among("id", account_ids)}
                ) AS entries GROUP BY 1
            ) SELECT name AS account, accounts.id AS account_id, NULL AS day, totals.*
            FROM totals LEFT JOIN accounts ON accounts.id = totals.id
            WHERE (name IS NOT NULL AND removed_at IS NULL) OR greatest({", ".join(_MEASURES)}) > 0
            ORDER BY name NULLS FIRST, created_at""",
            *(first, last, account_ids),
        )
        return [from_row(Usage, row) for row in rows]

    async def days(self, first: date, last: date, account_ids: list[UUID] | None) -> list[Usage]:
        """One for each account and day up to today on which it used or stored anything."""
        sums = ", ".join(_sum(name, "FILTER (WHERE is_within)") for name in _FLOWS)
        rows = await fetch(
            f"""WITH {_entries(account_ids)}, daily AS (
                SELECT account_id AS id, greatest(day, $1) AS day, {sums},
                    (sum(sum(stored_bytes)) OVER earlier)::int8 AS stored_bytes
                FROM (
                    SELECT *, day >= $1 AS is_within FROM entries UNION ALL
                    SELECT account_id, $1 + n, {", ".join("0" for _ in _MEASURES)}, true
                    FROM (SELECT DISTINCT account_id FROM entries) AS active,
                        generate_series(0, least($2, {_TODAY}) - $1) AS n
                ) AS entries WHERE $1 <= {_TODAY} GROUP BY account_id, greatest(day, $1)
                WINDOW earlier AS (PARTITION BY account_id ORDER BY greatest(day, $1))
            ) SELECT name AS account, accounts.id AS account_id, daily.*
            FROM daily LEFT JOIN accounts ON accounts.id = daily.id
            WHERE greatest({", ".join(_MEASURES)}) > 0
            ORDER BY day, name NULLS FIRST, created_at""",
            *(first, last, account_ids),
        )
        return [from_row(Usage, row) for row in rows]

    async def accounts_named(self, name: str) -> list[UUID]:
        """With removed ones, whose last bill may still be due."""
        query = "SELECT id FROM accounts WHERE $1 IN (name, id::text) AND merged_into IS NULL"
        return [row[0] for row in await fetch(query, name)]


def _entries(account_ids: list[UUID] | None) -> str:
    among = _among("account_id", account_ids)
    return f"""entries AS (SELECT * FROM (
        SELECT {_COLUMNS} FROM usage WHERE {among} UNION ALL {_AS_USAGE} FROM ledger WHERE {among}
    ) AS both_tables WHERE day <= $2::date AND $1::date <= $2)"""


def _among(column: str, account_ids: list[UUID] | None) -> str:
    """Two SQL strings, so that the one for an account gets its own plan and uses the index."""
    return "$3::uuid[] IS NULL" if account_ids is None else f"{column} = ANY($3::uuid[])"


def _sum(name: str, which: str) -> str:
    total = f"coalesce(sum({name}) {which}, 0)"
    if name.endswith("_seconds"):
        return f"round({total}::numeric, 3)::float8 AS {name}"
    return f"{total}::int8 AS {name}"

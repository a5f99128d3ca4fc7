"""Holds on the removal of files. Each is a row of `metadata`, whose value is when it ends."""

from uuid import UUID

from transcoder.postgres.engine import fetch

_PREFIX = "sweep_hold/"
_NOW = "date_part('epoch', clock_timestamp())"
# NULL for other rows: only a CASE keeps Postgres from casting their values.
_IS_ACTIVE = f"CASE WHEN name ^@ '{_PREFIX}' THEN value::float8 > {_NOW} END"


async def place(hold_id: UUID, seconds: float) -> None:
    """Or renews it."""
    await fetch(
        f"""INSERT INTO metadata VALUES ($1, {_NOW} + $2)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value""",
        *(f"{_PREFIX}{hold_id}", seconds),
    )


async def release(hold_id: UUID) -> None:
    """With any that a killed process left."""
    await fetch(f"DELETE FROM metadata WHERE name = $1 OR NOT {_IS_ACTIVE}", f"{_PREFIX}{hold_id}")


async def release_all() -> None:
    await fetch("DELETE FROM metadata WHERE name ^@ $1", _PREFIX)


async def any_active() -> bool:
    return bool(await fetch(f"SELECT FROM metadata WHERE {_IS_ACTIVE}"))

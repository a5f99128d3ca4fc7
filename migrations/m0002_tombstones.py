"""Records which files may be removed, so that none is removed for lack of a row."""

from transcoder.postgres.engine import run_script

ID = "0002_tombstones"

SQL = """
-- The row may be older than the files under its prefix, as after a restore of the database.
ALTER TABLE sources ADD COLUMN predates_restore boolean NOT NULL DEFAULT false;
ALTER TABLE attempts ADD COLUMN predates_restore boolean NOT NULL DEFAULT false;

-- The id of a deleted source or attempt, under whose prefix a write may still arrive.
CREATE TABLE tombstones (
    id uuid PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
"""


async def forwards() -> None:
    await run_script(SQL)

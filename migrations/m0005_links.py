"""Stores links, so that they can be limited, listed and revoked."""

from transcoder.postgres.engine import run_script

ID = "0005_links"

SQL = """
CREATE TABLE links (
    id uuid PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY,
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    owner_id uuid,  -- The key that made it, or NULL for the operator.
    viewer text,
    limits json NOT NULL,
    is_listed boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    revoked_at timestamptz
);
CREATE INDEX links_of_job ON links (job_id, number);
CREATE INDEX links_of_viewer ON links (viewer) WHERE viewer IS NOT NULL;
CREATE INDEX links_by_expiry ON links (expires_at) WHERE expires_at IS NOT NULL;
"""


async def forwards() -> None:
    await run_script(SQL)

"""Moves the order of the queue to Postgres, and shares the slots out between accounts.

The functions and triggers that use these tables are in `transcoder/postgres/routines/`.
"""

from transcoder.postgres.engine import run_script

ID = "0008_fair_shares"

# As in `usage`, the operator is the nil UUID. No table refers to `accounts`, so that a claim takes
# no lock there.
SQL = """
-- Seconds of slot time divided by the account's weight. Only `settle_shares` writes a row.
CREATE TABLE shares (
    account_id uuid PRIMARY KEY,
    used double precision NOT NULL DEFAULT 0,
    settled_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    running integer NOT NULL DEFAULT 0,
    claims bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- The `used` of the account that was served last, in milliseconds. Setting it locks no row.
CREATE SEQUENCE share_clock MINVALUE 0;
SELECT setval('share_clock', 0);

-- Starts (1) and ends (-1) of attempts that are not yet in `shares`.
CREATE TABLE slot_changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    change smallint NOT NULL CHECK (change BETWEEN -1 AND 1),
    at timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- Says that an account may have ready tasks with these needs. Every ready task has such a row.
CREATE TABLE queues (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    needs text[] NOT NULL,
    due_at timestamptz NOT NULL,
    used double precision NOT NULL  -- The account's, or an earlier value of it.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX queues_in_order ON queues (needs, used, due_at);
CREATE INDEX queues_by_account ON queues (account_id);

-- The account's count of claims when the job last had its turn, and the time of that.
ALTER TABLE jobs ADD COLUMN turn bigint, ADD COLUMN turn_at timestamptz;
-- NULL for an attempt that began before this migration, and so is in no share.
ALTER TABLE attempts ADD COLUMN account_id uuid;
ALTER TABLE tasks ADD COLUMN account_id uuid NOT NULL DEFAULT account_key(NULL);

UPDATE tasks SET account_id = owner_id FROM jobs
WHERE jobs.id = job_id AND owner_id IS NOT NULL AND status <> 'COMPLETED';
DROP INDEX tasks_ready;
CREATE INDEX tasks_ready ON tasks (account_id, needs, priority, queued_at, job_id, run_at DESC)
    WHERE state = 'ready';
INSERT INTO queues (account_id, needs, due_at, used)
SELECT account_id, needs, min(run_at), 0 FROM tasks WHERE state = 'ready' GROUP BY 1, 2;
"""


async def forwards() -> None:
    await run_script(SQL)

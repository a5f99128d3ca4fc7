"""Adds accounts, their usage, and a history that outlasts the jobs."""

import unicodedata

from transcoder.postgres.engine import fetch, run_script

ID = "0007_accounts"

# Each key becomes an account with the key's id, so no `owner_id` changes.
ACCOUNTS = """
CREATE TABLE accounts (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    weight double precision NOT NULL DEFAULT 1 CHECK (weight > 0),
    max_running_tasks integer CHECK (max_running_tasks > 0),
    max_waiting_jobs integer CHECK (max_waiting_jobs > 0),
    requests_per_minute integer CHECK (requests_per_minute > 0),
    max_event_streams integer CHECK (max_event_streams > 0),
    max_stored_bytes bigint CHECK (max_stored_bytes >= 0),
    -- In both, NULL stands for the installation's secret.
    webhook_secret text,
    previous_secret text,
    previous_secret_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The row stays, so that its usage can still be billed.
    removed_at timestamptz,
    merged_into uuid REFERENCES accounts,
    CONSTRAINT merged_is_removed CHECK (merged_into IS NULL OR removed_at IS NOT NULL)
);
CREATE UNIQUE INDEX accounts_by_name ON accounts (name) WHERE removed_at IS NULL;

-- Of the keys that share a name, the oldest that is still in use keeps it.
UPDATE api_keys SET name = name || '-' || left(id::text, 8) WHERE id NOT IN (
    SELECT DISTINCT ON (name) id FROM api_keys ORDER BY name, revoked_at IS NOT NULL, created_at
);
INSERT INTO accounts (id, name, created_at) SELECT id, name, created_at FROM api_keys;

ALTER TABLE api_keys
    ADD COLUMN account_id uuid REFERENCES accounts,
    DROP CONSTRAINT api_keys_scopes_check,
    ADD CONSTRAINT api_keys_scopes_check
        CHECK (scopes <@ '{read,submit,admin,worker,metrics}' AND scopes <> '{}');
UPDATE api_keys SET account_id = id;
ALTER TABLE api_keys ALTER account_id SET NOT NULL;
CREATE UNIQUE INDEX api_keys_by_name ON api_keys (name) WHERE revoked_at IS NULL;
CREATE INDEX api_keys_by_account ON api_keys (account_id);

ALTER TABLE jobs
    DROP CONSTRAINT jobs_owner_id_fkey,
    ADD FOREIGN KEY (owner_id) REFERENCES accounts,
    ADD COLUMN account text,  -- The owner's name, so that showing a job needs no join.
    ADD COLUMN input_seconds double precision NOT NULL DEFAULT 0,
    ADD COLUMN output_seconds double precision NOT NULL DEFAULT 0,
    ADD COLUMN stored_bytes bigint NOT NULL DEFAULT 0;  -- As the ledger was last told.
ALTER TABLE sources
    DROP CONSTRAINT sources_owner_id_fkey,
    ADD FOREIGN KEY (owner_id) REFERENCES accounts,
    -- What it counts as until its size is known: an upload's stated length.
    ADD COLUMN reserved_bytes bigint NOT NULL DEFAULT 0 CHECK (reserved_bytes >= 0);
ALTER TABLE attempts ADD COLUMN cpu_seconds double precision NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN owner_id uuid;

UPDATE jobs SET account = name FROM accounts WHERE accounts.id = owner_id;
UPDATE jobs SET stored_bytes = published.bytes
FROM (SELECT job_id, sum(bytes) AS bytes FROM files GROUP BY 1) AS published
WHERE job_id = jobs.id AND finished_at IS NOT NULL
    AND num_nonnulls(deleted_at, results_removed_at, parent_id) = 0;
UPDATE sources SET reserved_bytes = length FROM uploads WHERE source_id = id;
UPDATE deliveries SET owner_id = jobs.owner_id FROM jobs WHERE jobs.id = job_id;

CREATE INDEX jobs_by_owner_and_status ON jobs (owner_id, status, number)
    WHERE owner_id IS NOT NULL AND deleted_at IS NULL;
CREATE INDEX jobs_by_date ON jobs (created_at) WHERE deleted_at IS NULL;
CREATE INDEX sources_by_owner ON sources (owner_id, created_at) WHERE owner_id IS NOT NULL;

-- A request that began before a merge or a renaming may insert its row after it. The lock makes
-- the insert wait for one that is under way.
CREATE FUNCTION follow_account() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    found_account record;
BEGIN
    LOOP
        SELECT name, merged_into INTO found_account FROM accounts
        WHERE id = NEW.owner_id FOR KEY SHARE;
        EXIT WHEN found_account.merged_into IS NULL;
        NEW.owner_id := found_account.merged_into;
    END LOOP;
    IF TG_TABLE_NAME = 'jobs' THEN
        NEW.account := found_account.name;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER follow_account BEFORE INSERT ON jobs
    FOR EACH ROW WHEN (NEW.owner_id IS NOT NULL) EXECUTE FUNCTION follow_account();
CREATE TRIGGER follow_account BEFORE INSERT ON sources
    FOR EACH ROW WHEN (NEW.owner_id IS NOT NULL) EXECUTE FUNCTION follow_account();
CREATE TRIGGER follow_account BEFORE INSERT ON links
    FOR EACH ROW WHEN (NEW.owner_id IS NOT NULL) EXECUTE FUNCTION follow_account();
"""

# In these tables the operator, who has no account, is the nil UUID.
USAGE = """
-- What has happened and is not yet added to `usage` and `history`. Rows are only inserted, so an
-- account's jobs never wait for one another.
CREATE TABLE ledger (
    account_id uuid NOT NULL,
    at timestamptz NOT NULL,
    -- With these two, the row is also one of `history`.
    job_id uuid,
    since timestamptz,
    status text,
    input_seconds double precision NOT NULL DEFAULT 0,
    output_seconds double precision NOT NULL DEFAULT 0,
    cpu_seconds double precision NOT NULL DEFAULT 0,
    stored_bytes bigint NOT NULL DEFAULT 0,
    delivered_bytes bigint NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX ledger_by_account ON ledger (account_id);

CREATE TABLE usage (
    account_id uuid NOT NULL,
    day date NOT NULL,  -- In UTC.
    jobs bigint NOT NULL DEFAULT 0,
    failed_jobs bigint NOT NULL DEFAULT 0,
    input_seconds double precision NOT NULL DEFAULT 0,
    output_seconds double precision NOT NULL DEFAULT 0,
    cpu_seconds double precision NOT NULL DEFAULT 0,
    stored_bytes bigint NOT NULL DEFAULT 0,  -- That day's change.
    delivered_bytes bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (account_id, day)
);

-- With a status, a job from the time that it was queued to its end. With none, an attempt.
CREATE TABLE history (
    account_id uuid NOT NULL,
    job_id uuid NOT NULL,
    since timestamptz NOT NULL,
    at timestamptz NOT NULL,
    status text
);
CREATE INDEX history_by_end ON history (at);
CREATE INDEX history_of_jobs ON history (at) WHERE status IS NOT NULL;
CREATE INDEX history_of_account ON history (account_id, at) WHERE status IS NOT NULL;
CREATE INDEX history_of_attempts ON history USING gist (tstzrange(since, at)) WHERE status IS NULL;

CREATE FUNCTION account_key(owner_id uuid) RETURNS uuid LANGUAGE sql IMMUTABLE
AS $$ SELECT coalesce(owner_id, '00000000-0000-0000-0000-000000000000') $$;

CREATE FUNCTION counted_bytes(source sources) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN source.state IN ('receiving', 'pending', 'ready')
        THEN coalesce(source.bytes, source.reserved_bytes) ELSE 0 END
$$;

-- These triggers count a change in the statement that makes it. So it is counted once, whichever
-- code makes it and however often that is retried, and at no further round trip.
CREATE FUNCTION count_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stored_bytes := 0;
    -- An addition's files count in its parent, which publishes them.
    IF NEW.finished_at IS NOT NULL
        AND num_nonnulls(NEW.deleted_at, NEW.results_removed_at, NEW.parent_id) = 0
    THEN
        SELECT coalesce(sum(bytes), 0) INTO NEW.stored_bytes FROM files WHERE job_id = NEW.id;
    END IF;
    IF OLD.finished_at IS NULL THEN
        INSERT INTO ledger
            (account_id, at, job_id, since, status, input_seconds, output_seconds, stored_bytes)
        VALUES (account_key(NEW.owner_id), NEW.finished_at, NEW.id, NEW.queued_at, NEW.status,
            NEW.input_seconds, NEW.output_seconds, NEW.stored_bytes - OLD.stored_bytes);
    ELSIF NEW.stored_bytes <> OLD.stored_bytes THEN
        INSERT INTO ledger (account_id, at, stored_bytes)
        VALUES (account_key(NEW.owner_id), clock_timestamp(), NEW.stored_bytes - OLD.stored_bytes);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER count_job BEFORE UPDATE OF status, result, results_removed_at, deleted_at ON jobs
    FOR EACH ROW WHEN (OLD.finished_at IS NOT NULL OR NEW.finished_at IS NOT NULL)
    EXECUTE FUNCTION count_job();

-- A cancelled attempt ends before its worker reports the processor time that it used.
CREATE FUNCTION count_attempt() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ledger (account_id, at, job_id, since, cpu_seconds)
    SELECT account_key(owner_id), NEW.finished_at, id,
        CASE WHEN OLD.outcome IS NULL THEN NEW.started_at END, NEW.cpu_seconds - OLD.cpu_seconds
    FROM jobs WHERE id = NEW.job_id;
    RETURN NULL;
END $$;
CREATE TRIGGER count_attempt AFTER UPDATE OF outcome, cpu_seconds ON attempts FOR EACH ROW
    WHEN (NEW.outcome IS NOT NULL AND (OLD.outcome IS NULL OR NEW.cpu_seconds <> OLD.cpu_seconds))
    EXECUTE FUNCTION count_attempt();

CREATE FUNCTION count_source() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change bigint := counted_bytes(NEW) - counted_bytes(OLD);
BEGIN
    IF change <> 0 THEN
        INSERT INTO ledger (account_id, at, stored_bytes)
        VALUES (account_key(coalesce(NEW.owner_id, OLD.owner_id)), clock_timestamp(), change);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER count_source AFTER INSERT OR DELETE OR UPDATE OF state, bytes, reserved_bytes
    ON sources FOR EACH ROW EXECUTE FUNCTION count_source();

-- What is stored counts from today. Earlier work is in the history, and is not billed.
INSERT INTO usage (account_id, day, stored_bytes)
SELECT account_key(owner_id), (now() AT TIME ZONE 'UTC')::date, sum(bytes) FROM (
    SELECT owner_id, stored_bytes FROM jobs
    UNION ALL SELECT owner_id, counted_bytes(sources) FROM sources
) AS stored (owner_id, bytes) WHERE bytes > 0 GROUP BY 1;

INSERT INTO history
SELECT account_key(owner_id), id, least(queued_at, finished_at), finished_at, status FROM jobs
WHERE finished_at > now() - interval '366 days';
INSERT INTO history
SELECT account_key(owner_id), job_id, least(attempts.started_at, attempts.finished_at),
    attempts.finished_at
FROM attempts JOIN jobs ON jobs.id = job_id
WHERE attempts.finished_at > now() - interval '366 days';
"""

# Apart from `jobs`, each of whose updates would otherwise write to the trigram index.
SEARCH = """
CREATE TABLE job_names (
    job_id uuid PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    folded text NOT NULL
);
INSERT INTO job_names SELECT id, lower(concat_ws(E'\\n', filename, external_id) COLLATE "C")
FROM jobs WHERE num_nonnulls(filename, external_id) > 0 AND deleted_at IS NULL;

-- Our connections turn off both scans, and the trigram index can be read only as a bitmap.
CREATE FUNCTION jobs_named_like(pattern text) RETURNS SETOF uuid LANGUAGE plpgsql STABLE
SET enable_bitmapscan = on SET enable_seqscan = on AS $$ BEGIN
    RETURN QUERY EXECUTE 'SELECT job_id FROM job_names WHERE folded LIKE $1' USING pattern;
END $$;

DO $$ BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_trgm;
    CREATE INDEX job_names_by_trigram ON job_names USING gin (folded gin_trgm_ops);
EXCEPTION WHEN undefined_file OR undefined_object OR feature_not_supported
    OR insufficient_privilege
THEN
    NULL;  -- A search then finds the same jobs, by reading every name.
END $$;
"""
NEXT_NAMES = """
SELECT job_id, folded FROM job_names
WHERE ($1::uuid IS NULL OR job_id > $1) AND octet_length(folded) > length(folded)
ORDER BY job_id LIMIT 5000
"""
FOLD_NAMES = """
UPDATE job_names SET folded = changed.folded
FROM unnest($1::uuid[], $2::text[]) AS changed (id, folded) WHERE job_id = changed.id
"""


async def forwards() -> None:
    for script in (ACCOUNTS, USAGE, SEARCH):
        await run_script(script)
    # In the C locale, Postgres changes the case of ASCII letters alone.
    last = None
    while rows := await fetch(NEXT_NAMES, last):
        folded = [unicodedata.normalize("NFKC", row["folded"]).casefold() for row in rows]
        await fetch(FOLD_NAMES, [row["job_id"] for row in rows], folded)
        last = rows[-1]["job_id"]

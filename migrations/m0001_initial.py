"""The first schema."""

from transcoder.postgres.engine import run_script

ID = "0001_initial"

SQL = """
CREATE TABLE facts (
    name text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE api_keys (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    hint text NOT NULL,
    hash text NOT NULL UNIQUE,
    scopes text[] NOT NULL CHECK (scopes <@ '{read,submit,admin,worker}' AND scopes <> '{}'),
    requests_per_minute integer CHECK (requests_per_minute > 0),
    max_waiting_jobs integer CHECK (max_waiting_jobs > 0),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    revoked_at timestamptz
);

CREATE TABLE sources (
    id uuid PRIMARY KEY,
    state text NOT NULL CHECK (state IN ('receiving', 'pending', 'ready', 'removing', 'removed')),
    owner_id uuid REFERENCES api_keys,
    filename text,
    key text,
    bytes bigint CHECK (bytes >= 0),
    sha256 text,
    url text,
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT ready_has_a_file CHECK (state <> 'ready' OR (key, bytes, sha256) IS NOT NULL),
    CONSTRAINT receiving_expires CHECK (state <> 'receiving' OR expires_at IS NOT NULL)
);
CREATE INDEX sources_expiring ON sources (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sources_kept ON sources (created_at) WHERE state IN ('pending', 'ready');

CREATE TABLE uploads (
    source_id uuid PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    length bigint NOT NULL CHECK (length > 0),
    received bigint NOT NULL DEFAULT 0 CHECK (received BETWEEN 0 AND length),
    metadata text
);

CREATE TABLE pieces (
    key text PRIMARY KEY,
    source_id uuid NOT NULL REFERENCES sources ON DELETE CASCADE,
    start bigint NOT NULL CHECK (start >= 0),
    bytes bigint NOT NULL CHECK (bytes > 0),
    UNIQUE (source_id, start)
);

CREATE TABLE jobs (
    id uuid PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY,
    job_type text NOT NULL,
    payload json NOT NULL,
    request json NOT NULL,
    plan json,
    priority text NOT NULL CHECK (priority IN ('high', 'normal', 'low')),
    max_retries integer NOT NULL CHECK (max_retries >= 0),
    external_id text,
    metadata json,
    webhook_url text,
    ttl_seconds integer CHECK (ttl_seconds > 0),
    owner_id uuid REFERENCES api_keys,
    idempotency_key text,
    fingerprint text,
    source_id uuid REFERENCES sources,
    filename text,
    status text NOT NULL DEFAULT 'QUEUED' CHECK (
        status IN ('QUEUED', 'PROCESSING', 'COMPLETED', 'FAILED', 'DEAD_LETTER', 'CANCELLED')
    ),
    phase text NOT NULL DEFAULT 'queued',
    progress double precision NOT NULL DEFAULT 0 CHECK (progress BETWEEN 0 AND 100),
    run integer NOT NULL DEFAULT 0,
    replans integer NOT NULL DEFAULT 0,
    retry_count integer NOT NULL DEFAULT 0,
    playback_path text,
    counters json NOT NULL DEFAULT '{}',
    failure_code text,
    failure_reason text,
    result json,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    finished_at timestamptz,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    results_removed_at timestamptz,
    deleted_at timestamptz,
    CONSTRAINT final_has_finished
        CHECK ((status IN ('QUEUED', 'PROCESSING')) = (finished_at IS NULL)),
    CONSTRAINT completed_has_a_result CHECK ((status = 'COMPLETED') = (result IS NOT NULL)),
    CONSTRAINT completed_is_100 CHECK ((status = 'COMPLETED') = (progress = 100)),
    CONSTRAINT failed_says_why
        CHECK ((status IN ('FAILED', 'DEAD_LETTER')) = (failure_code IS NOT NULL)),
    CONSTRAINT playable_is_alive
        CHECK (playback_path IS NULL OR status IN ('QUEUED', 'PROCESSING', 'COMPLETED')),
    CONSTRAINT deleted_is_final CHECK (deleted_at IS NULL OR finished_at IS NOT NULL)
);
CREATE UNIQUE INDEX jobs_newest ON jobs (number) WHERE deleted_at IS NULL;
CREATE INDEX jobs_by_status ON jobs (status, number) WHERE deleted_at IS NULL;
CREATE INDEX jobs_by_type ON jobs (job_type, number) WHERE deleted_at IS NULL;
CREATE INDEX jobs_by_external_id ON jobs (external_id, number) WHERE external_id IS NOT NULL;
CREATE INDEX jobs_by_owner ON jobs (owner_id, number) WHERE owner_id IS NOT NULL;
CREATE INDEX jobs_by_source ON jobs (source_id) WHERE source_id IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_idempotency_key
    ON jobs (idempotency_key, coalesce(owner_id::text, '')) WHERE idempotency_key IS NOT NULL;
CREATE INDEX jobs_finished ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_with_results ON jobs (finished_at)
    WHERE status = 'COMPLETED' AND results_removed_at IS NULL;
CREATE INDEX jobs_expiring ON jobs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX jobs_deleted ON jobs (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE tasks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    stage integer NOT NULL CHECK (stage >= -1),
    seq integer NOT NULL CHECK (seq >= 0),
    kind text NOT NULL,
    phase text NOT NULL,
    params text NOT NULL,
    needs text[] NOT NULL,
    weight double precision NOT NULL CHECK (weight BETWEEN 0 AND 1),
    -- The job's, so that one index gives the order of the queue.
    priority text NOT NULL,
    queued_at timestamptz NOT NULL,
    state text NOT NULL DEFAULT 'blocked'
        CHECK (state IN ('blocked', 'ready', 'running', 'done', 'stopped')),
    run_at timestamptz,
    attempt_id uuid,
    lease_until timestamptz,
    failures integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    result text,
    UNIQUE (job_id, stage, seq),
    CONSTRAINT running_has_an_attempt CHECK ((state = 'running') = (attempt_id IS NOT NULL)),
    CONSTRAINT running_has_a_lease CHECK ((state = 'running') = (lease_until IS NOT NULL)),
    CONSTRAINT ready_has_a_time CHECK ((state = 'ready') = (run_at IS NOT NULL)),
    CONSTRAINT done_has_a_result CHECK ((state = 'done') = (result IS NOT NULL))
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX tasks_ready ON tasks (priority, queued_at, job_id) WHERE state = 'ready';
CREATE UNIQUE INDEX tasks_running ON tasks (attempt_id) WHERE attempt_id IS NOT NULL;

CREATE TABLE attempts (
    id uuid PRIMARY KEY,
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    stage integer NOT NULL,
    seq integer NOT NULL,
    kind text NOT NULL,
    worker_id text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    outcome text CHECK (outcome IN ('succeeded', 'failed', 'lost', 'handed_back', 'cancelled')),
    failure_code text,
    failure_reason text,
    command text,
    log text,
    has_files boolean NOT NULL DEFAULT true,
    -- When the sweeper is to remove its unpublished files.
    sweep_at timestamptz,
    -- Until then its worker may not know that it has ended, and may still write.
    quiet_at timestamptz,
    CONSTRAINT ended_says_how CHECK ((finished_at IS NULL) = (outcome IS NULL)),
    CONSTRAINT running_keeps_its_files CHECK (sweep_at IS NULL OR outcome IS NOT NULL)
);
CREATE INDEX attempts_by_job ON attempts (job_id, started_at);
CREATE INDEX attempts_to_sweep ON attempts (sweep_at) WHERE sweep_at IS NOT NULL;

CREATE TABLE files (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    path text COLLATE "C" NOT NULL,
    content_type text NOT NULL,
    key text COLLATE "C",
    bytes bigint,
    text text,
    is_preview boolean NOT NULL,
    UNIQUE (job_id, path),
    CONSTRAINT stored_or_inline CHECK (num_nonnulls(key, text) = 1),
    CONSTRAINT stored_has_a_size CHECK ((key IS NULL) = (bytes IS NULL))
);
CREATE INDEX files_by_key ON files (key) WHERE key IS NOT NULL;

-- No reference to jobs: a job that expires must not take an unsent event with it.
CREATE TABLE deliveries (
    id uuid PRIMARY KEY,
    job_id uuid NOT NULL,
    event text NOT NULL,
    url text NOT NULL,
    receiver text NOT NULL,
    body text NOT NULL,
    state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'delivered', 'failed')),
    tries integer NOT NULL DEFAULT 0,
    attempts json NOT NULL DEFAULT '[]',
    next_attempt_at timestamptz DEFAULT clock_timestamp(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CONSTRAINT pending_has_a_time CHECK ((state = 'pending') = (next_attempt_at IS NOT NULL))
);
CREATE INDEX deliveries_by_job ON deliveries (job_id, created_at);
CREATE INDEX deliveries_due ON deliveries (next_attempt_at) WHERE next_attempt_at IS NOT NULL;
"""


async def forwards() -> None:
    await run_script(SQL)

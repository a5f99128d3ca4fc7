"""Many waiting jobs in one statement, as that many submits would leave them."""

# The owners, the jobs for each, the job type, its request as JSON, and the priority.
WAITING_JOBS = """
WITH job AS (
    INSERT INTO jobs (id, owner_id, job_type, payload, request, priority, max_retries)
    SELECT gen_random_uuid(), owner_id, $3, $4::text::json, $4::text::json, $5, 3
    FROM unnest($1::uuid[]) AS owner_id, generate_series(1, $2) RETURNING *
)
INSERT INTO tasks (job_id, account_id, stage, seq, key, kind, phase, params, needs, weight,
    priority, queued_at, state, run_at)
SELECT id, account_key(owner_id), 0, 0, 'start/0/', 'start', 'processing', 'null',
    ARRAY['type:' || job_type], 1, priority, queued_at, 'ready', queued_at
FROM job
"""

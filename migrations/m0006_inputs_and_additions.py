"""Lets a job have several inputs, and add its outputs to another job."""

from transcoder.postgres.engine import run_script

ID = "0006_inputs_and_additions"

SQL = """
-- The inputs inside a job's payload. Its own input is `jobs.source_id`.
CREATE TABLE job_inputs (
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    source_id uuid NOT NULL REFERENCES sources,
    -- As the job's `payload` shows it, in JSON.
    shown text NOT NULL
);
CREATE INDEX job_inputs_by_job ON job_inputs (job_id);
CREATE INDEX job_inputs_by_source ON job_inputs (source_id);

ALTER TABLE sources
    -- How long it stays once no job needs it. NULL removes it at once.
    ADD COLUMN reuse_seconds double precision CHECK (reuse_seconds > 0),
    -- For a copy of a preset's file: that file's path, size and modification time.
    ADD COLUMN origin text;
CREATE INDEX sources_by_origin ON sources (origin) WHERE origin IS NOT NULL;

ALTER TABLE jobs ADD COLUMN parent_id uuid REFERENCES jobs;
CREATE INDEX jobs_by_parent ON jobs (parent_id, number) WHERE parent_id IS NOT NULL;

-- A deleted addition's rows stay for as long as its parent publishes a file that it stored.
DROP INDEX jobs_deleted;
CREATE INDEX jobs_deleted ON jobs (deleted_at) WHERE deleted_at IS NOT NULL
    AND (parent_id IS NULL OR status <> 'COMPLETED' OR results_removed_at IS NOT NULL);
"""


async def forwards() -> None:
    await run_script(SQL)

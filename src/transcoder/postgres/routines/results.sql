-- Completes a job whose first task has returned a result and made nothing else, with the same lock
-- and fence as `finish_task`. Returns when it did so, or NULL if the task has moved on.
CREATE OR REPLACE FUNCTION complete_lone_task(
    job uuid, attempt uuid, last_command text, last_log text, used_cpu_seconds float8,
    job_result json, job_counters json, input_length float8, output_length float8
) RETURNS timestamptz LANGUAGE plpgsql
SET jit = off SET enable_bitmapscan = off SET enable_seqscan = off AS $$
DECLARE
    moment timestamptz;
BEGIN
    PERFORM FROM jobs WHERE id = job FOR UPDATE;
    UPDATE tasks SET state = 'done', result = 'null', attempt_id = NULL, lease_until = NULL
    WHERE attempt_id = attempt;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    moment := clock_timestamp();
    UPDATE attempts SET outcome = 'succeeded', finished_at = moment, has_files = false,
        command = coalesce(last_command, command), log = coalesce(last_log, log),
        cpu_seconds = used_cpu_seconds
    WHERE id = attempt;
    UPDATE jobs SET status = 'COMPLETED', phase = 'completed', progress = 100, result = job_result,
        counters = job_counters, input_seconds = input_length, output_seconds = output_length,
        finished_at = moment, updated_at = moment,
        expires_at = moment + make_interval(secs => ttl_seconds)
    WHERE id = job;
    RETURN moment;
END $$;

-- The scheduling policy. `claim_next` picks an account, then a job of it, then a task of that.
--
-- It is one statement, so it costs one round trip and no frozen worker can hold its lock. It never
-- waits for a job's row. Each query reads the first entries of an index, whatever the statistics
-- say: sorting is off, and so are plans made for one call's arguments. A function that Python calls
-- with `call_routine` also repeats the connection's settings, which a pooler does not keep.

-- Of the accounts that are under their limit and have a task for this worker, the one that has
-- used the least. `has_other_work` says that a task is due which the worker cannot run.
CREATE OR REPLACE FUNCTION next_account(
    capabilities text[], passed uuid[], moment timestamptz,
    OUT account uuid, OUT least_used float8, OUT claim_count bigint, OUT has_other_work boolean
) LANGUAGE plpgsql AS $$
DECLARE
    wanted text[] := (SELECT needs FROM queues ORDER BY needs LIMIT 1);
    queue record;
    share record;
BEGIN
    has_other_work := false;
    WHILE wanted IS NOT NULL LOOP
        FOR queue IN
            SELECT account_id, used FROM queues WHERE needs = wanted AND due_at <= moment
            ORDER BY used, due_at
        LOOP
            has_other_work := has_other_work OR NOT wanted <@ capabilities;
            -- `queues.used` lags for an account with a task running, so a later row may be less.
            EXIT WHEN NOT wanted <@ capabilities OR queue.used >= least_used;
            CONTINUE WHEN queue.account_id = ANY(passed);
            SELECT * INTO share FROM share_of(queue.account_id, moment);
            CONTINUE WHEN share.running >= share.max_running OR share.used >= least_used;
            account := queue.account_id;
            least_used := share.used;
            claim_count := share.claims;
        END LOOP;
        wanted := (SELECT needs FROM queues WHERE needs > wanted ORDER BY needs LIMIT 1);
    END LOOP;
END $$;

-- The account's highest priority, and within it, turns among the nine oldest jobs.
CREATE OR REPLACE FUNCTION next_job(
    account uuid, claim_count bigint, capabilities text[], skipped uuid[], moment timestamptz
) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    taking_turns CONSTANT int := 9;
    wanted text;
    candidate record;
    after_time timestamptz := '-infinity';
    after_id uuid := account_key(NULL);
    chosen uuid;
    earliest_turn bigint;
BEGIN
    -- One claim in sixteen prefers each lower priority, so that neither starves.
    FOREACH wanted IN ARRAY CASE claim_count % 16
        WHEN 7 THEN ARRAY['low', 'normal', 'high']
        WHEN 15 THEN ARRAY['normal', 'low', 'high']
        ELSE ARRAY['high', 'normal', 'low']
    END LOOP
        FOR place IN 1..taking_turns LOOP
            -- One task of the next job: the one that became due last.
            SELECT task.*, turn, turn_at INTO candidate FROM (
                SELECT first.* FROM queues, LATERAL (
                    SELECT queued_at, job_id, run_at FROM tasks
                    WHERE account_id = account AND needs = queues.needs AND priority = wanted
                        AND (queued_at, job_id) > (after_time, after_id)
                        AND state = 'ready' AND run_at <= moment AND job_id <> ALL(skipped)
                    ORDER BY queued_at, job_id, run_at DESC LIMIT 1
                ) AS first WHERE account_id = account AND needs <@ capabilities
                ORDER BY queued_at, job_id, run_at DESC LIMIT 1
            ) AS task, LATERAL (SELECT turn, turn_at FROM jobs WHERE id = job_id OFFSET 0) AS job;
            EXIT WHEN NOT FOUND;

            IF candidate.turn_at IS NULL OR candidate.turn_at < candidate.queued_at THEN
                -- It has not started. Only a job that has waited a whole round goes before it.
                RETURN CASE WHEN earliest_turn + taking_turns <= claim_count
                    THEN chosen ELSE candidate.job_id END;
            ELSIF candidate.run_at > candidate.turn_at THEN
                -- Its last turn made this task ready, or this is a retry: it has already waited.
                RETURN candidate.job_id;
            ELSIF chosen IS NULL OR candidate.turn < earliest_turn THEN
                chosen := candidate.job_id;
                earliest_turn := candidate.turn;
            END IF;
            after_time := candidate.queued_at;
            after_id := candidate.job_id;
        END LOOP;
        EXIT WHEN chosen IS NOT NULL;
    END LOOP;
    RETURN chosen;
END $$;

-- All that a worker needs to run the task, as `_Claimed` in queue.py reads it.
CREATE OR REPLACE FUNCTION describe_claim(job jobs, task tasks, others_ready int) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    start_stage CONSTANT int := 0;
    on_demand_stage CONSTANT int := 1000000;
    accepted text := job.request;
    brief json;
    plan text := coalesce(job.shared::text, 'null');
    results json;
    source json;
    inputs json[];
    parent text[];
BEGIN
    -- What the steps that it waited for returned, in plan order.
    IF task.after <> '{}' OR task.stage BETWEEN start_stage + 2 AND on_demand_stage - 1 THEN
        SELECT json_agg(json_build_array(kind, result) ORDER BY seq) INTO results FROM (
            SELECT seq, kind, result FROM tasks
            WHERE task.stage <> on_demand_stage AND job_id = job.id AND state = 'done'
                AND stage > start_stage AND stage < task.stage
            UNION SELECT step.* FROM unnest(task.after) AS prefix, LATERAL (
                SELECT seq, kind, result FROM tasks
                WHERE job_id = job.id AND result IS NOT NULL AND stage <> on_demand_stage
                    -- `0` is the character after the slash, so the range is that of the prefix.
                    AND key >= prefix COLLATE "C" AND key < left(prefix, -1) || '0' COLLATE "C"
                OFFSET 0
            ) AS step
        ) AS awaited;
    END IF;
    IF job.source_id IS NOT NULL THEN
        SELECT to_json(sources) INTO source FROM sources WHERE id = job.source_id;
    END IF;
    SELECT array_agg((SELECT to_json(sources) FROM sources WHERE id = source_id)) INTO inputs
    FROM job_inputs WHERE job_id = job.id;
    IF job.parent_id IS NOT NULL THEN
        SELECT ARRAY[request::text, shared::text, result::text] INTO parent
        FROM jobs WHERE id = job.parent_id;
    END IF;
    -- The fields of `Job`, so that no large JSON column is read.
    SELECT to_json(fields) INTO brief FROM (SELECT
        job.id, job.number, job.job_type, job.priority, job.max_retries, job.external_id,
        job.webhook_url, job.ttl_seconds, job.owner_id, job.account, job.parent_id, job.fingerprint,
        job.source_id, job.filename, job.status, job.phase, job.progress, job.run, job.replans,
        job.retry_count, job.playback_path, job.counters, job.failure_code, job.failure_reason,
        job.results_removed_at, job.created_at, job.started_at, job.finished_at, job.updated_at
    ) AS fields;
    RETURN json_build_object(
        'job', brief, 'task', task, 'request', accepted, 'plan', plan,
        'others_ready', others_ready,
        'done_weight', job.done_weight, 'total_weight', job.total_weight,
        'results', coalesce(results, '[]'),
        'source', source, 'inputs', coalesce(inputs, '{}'), 'parent', parent
    );
END $$;

-- Starts an attempt at a ready task, whose job is locked. With no `new_turn` the job keeps its own.
CREATE OR REPLACE FUNCTION start_task(
    task_id bigint, attempt uuid, worker text, lease float8, new_turn bigint, others_ready int
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    task tasks;
    job jobs;
BEGIN
    -- Not `IS NOT NULL`: on old statistics, the planner would scan all of `tasks_next`.
    UPDATE tasks SET state = 'running', run_at = NULL, attempt_id = attempt,
        lease_until = moment + make_interval(secs => lease)
    WHERE id = task_id AND num_nulls(run_at) = 0 RETURNING * INTO STRICT task;
    INSERT INTO attempts (id, job_id, stage, seq, kind, worker_id, account_id, started_at)
    VALUES (attempt, task.job_id, task.stage, task.seq, task.kind, worker, task.account_id, moment);
    INSERT INTO slot_changes (account_id, change, at) VALUES (task.account_id, 1, moment);
    UPDATE jobs SET status = 'PROCESSING', phase = task.phase, updated_at = moment,
        started_at = coalesce(started_at, moment), turn = coalesce(new_turn, turn),
        turn_at = CASE WHEN new_turn IS NULL THEN turn_at ELSE moment END
    WHERE id = task.job_id RETURNING * INTO job;
    RETURN describe_claim(job, task, others_ready);
END $$;

-- Gives a `claim`, or a `refusal` (a value of `NoClaim`), or the job whose turn it is and whose row
-- is `locked`. A task that has lost `max_crashes` workers or more is not taken.
CREATE OR REPLACE FUNCTION claim_next(
    attempt uuid, worker text, capabilities text[], lease float8, max_crashes int, skipped uuid[],
    OUT claim text, OUT refusal text, OUT locked uuid
) LANGUAGE plpgsql SET enable_sort = off SET plan_cache_mode = force_generic_plan
SET jit = off SET enable_bitmapscan = off SET enable_seqscan = off AS $$
DECLARE
    max_skipped CONSTANT int := 16;
    moment timestamptz := settle_shares();
    passed uuid[] := '{}';
    share record;
    job uuid;
    task record;
BEGIN
    -- A bulk cancel can leave thousands of empty queues. Each call closes a hundred at most.
    FOR try IN 1..100 LOOP
        share := next_account(capabilities, passed, moment);
        IF share.account IS NULL THEN
            refusal := CASE WHEN share.has_other_work THEN 'not_capable' ELSE 'nothing_ready' END;
            RETURN;
        END IF;

        job := next_job(share.account, share.claim_count, capabilities, skipped, moment);
        IF job IS NULL THEN
            PERFORM close_queues(share.account, moment);
            passed := passed || share.account;
            CONTINUE;
        END IF;
        PERFORM FROM jobs WHERE id = job FOR UPDATE SKIP LOCKED;
        IF NOT FOUND AND cardinality(skipped) >= max_skipped THEN
            -- A merge or a renaming locks all of an account's jobs. The others must not wait.
            passed := passed || share.account;
            CONTINUE;
        ELSIF NOT FOUND THEN
            locked := job;
            RETURN;
        END IF;

        SELECT (array_agg(id))[1] AS id, (array_agg(crashes))[1] AS crashes,
            count(*)::int - 1 AS others INTO task
        FROM (
            SELECT id, crashes FROM tasks
            WHERE job_id = job AND run_at <= moment AND needs <@ capabilities
            ORDER BY rank, seq LIMIT 64
        ) AS capable;
        CONTINUE WHEN task.id IS NULL;  -- The job changed just before it was locked.
        IF task.crashes >= max_crashes THEN
            refusal := 'needs_isolation';
            RETURN;
        END IF;

        claim := start_task(task.id, attempt, worker, lease, share.claim_count, task.others);
        IF skipped = '{}' THEN  -- Or an account whose job was skipped would lose its lead.
            share.least_used := advance_share_clock(share.least_used);
        END IF;
        RETURN;
    END LOOP;
    refusal := 'try_again';
END $$;

-- Fair shares, by start-time fair queueing.
--
-- An account's `used` grows by one second for each second of each running attempt, divided by its
-- weight, and the account with the least goes next. `share_clock` is the `used` of the account that
-- went last. One that starts a task from below the clock is first raised to it, so that time spent
-- idle earns no credit.
--
-- Transactions only append to `slot_changes`. They never lock a row that all of an account's jobs
-- would wait for, and a worker that freezes in one stops no claim.

-- The account's share at `moment`, with the time that its running attempts have taken so far.
CREATE OR REPLACE FUNCTION share_of(account uuid, moment timestamptz)
RETURNS TABLE (used float8, running int, claims bigint, max_running int)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
            used + running * date_part('epoch', moment - settled_at) / coalesce(weight, 1), 0
        ), coalesce(running, 0), coalesce(claims, 0), max_running_tasks
    FROM (SELECT) AS always
    LEFT JOIN shares ON account_id = account
    LEFT JOIN accounts ON id = account
$$;

-- Returns the clock, which never goes back. The function that `pg_sequences` uses needs no query.
CREATE OR REPLACE FUNCTION advance_share_clock(used float8) RETURNS float8 LANGUAGE sql AS $$
    SELECT CASE WHEN floor(1000 * used) > pg_sequence_last_value('share_clock')
        THEN setval('share_clock', floor(1000 * used)::bigint)
        ELSE pg_sequence_last_value('share_clock') END / 1000::float8
$$;

-- Takes the lock that every claim holds, and brings `shares` up to the time that it returns.
CREATE OR REPLACE FUNCTION settle_shares() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    changes record;
    settled float8;
    clock float8;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('claiming', 0));
    moment := clock_timestamp();
    clock := advance_share_clock(0);
    FOR changes IN
        WITH taken AS (DELETE FROM slot_changes WHERE id > 0 RETURNING *)
        SELECT account_id, sum(change) AS running, count(*) FILTER (WHERE change = 1) AS starts,
            sum(change * date_part('epoch', moment - at)) AS seconds,
            min(at) FILTER (WHERE change = 1) AS first_start,
            coalesce((SELECT weight FROM accounts WHERE id = account_id), 1) AS weight
        FROM taken GROUP BY account_id
    LOOP
        LOOP
            UPDATE shares SET used = greatest(
                    used,
                    -- NULL, which `greatest` ignores, if no attempt has started.
                    clock - running * date_part('epoch', changes.first_start - settled_at)
                        / changes.weight
                ) + (
                    running * date_part('epoch', moment - settled_at) + changes.seconds
                ) / changes.weight,
                settled_at = moment, running = running + changes.running,
                claims = claims + changes.starts
            WHERE account_id = changes.account_id RETURNING used INTO settled;
            EXIT WHEN FOUND;
            INSERT INTO shares (account_id) VALUES (changes.account_id);
        END LOOP;

        -- Two ranges, since `<>` would read through the account's own rows.
        IF EXISTS (SELECT FROM queues WHERE account_id < changes.account_id AND due_at <= moment)
            OR EXISTS (SELECT FROM queues WHERE account_id > changes.account_id AND due_at <= moment)
        THEN
            UPDATE queues SET used = settled WHERE account_id = changes.account_id;
        ELSE  -- No other account is waiting, so this time is not held against it later.
            settled := advance_share_clock(settled);
        END IF;
    END LOOP;
    RETURN moment;
END $$;

-- Settles the accounts that have a task running, which may be long with no claim in between.
CREATE OR REPLACE FUNCTION settle_running_shares() RETURNS void LANGUAGE plpgsql
SET jit = off SET enable_bitmapscan = off SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO slot_changes (account_id, change, at)
    SELECT account_id, 0, clock_timestamp() FROM tasks WHERE attempt_id IS NOT NULL GROUP BY 1;
    PERFORM settle_shares();
    -- With every slot busy, no claim finds out that the other accounts have stopped waiting.
    PERFORM close_queues(account_id, clock_timestamp())
    FROM (SELECT account_id FROM queues ORDER BY account_id LIMIT 20) AS some_queues;
END $$;

CREATE OR REPLACE FUNCTION release_slot() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ended_at timestamptz := NEW.finished_at;
BEGIN
    -- After an outage or a restore, such an attempt may end days after its worker did.
    IF NEW.outcome IN ('lost', 'cancelled') THEN
        ended_at := least(ended_at, greatest(
            NEW.started_at,
            coalesce((SELECT lease_until FROM tasks WHERE attempt_id = NEW.id), ended_at)
        ));
    END IF;
    INSERT INTO slot_changes (account_id, change, at) VALUES (NEW.account_id, -1, ended_at);
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER release_slot AFTER UPDATE OF outcome ON attempts FOR EACH ROW
    WHEN (OLD.outcome IS NULL AND NEW.outcome IS NOT NULL AND NEW.account_id IS NOT NULL)
    EXECUTE FUNCTION release_slot();

-- `queues` lists which accounts have ready tasks, and with which needs. A claim therefore reads
-- neither the accounts that have nothing to do, nor the tasks that its worker cannot run.

-- The key-share lock lasts until the task is committed. It keeps `close_queues` from removing the
-- row in the meantime, and blocks nothing else. Two submits may each add a row, which does no harm.
CREATE OR REPLACE FUNCTION open_queue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Not `needs =`, for which the planner might read every account's row of `queues_in_order`.
    PERFORM FROM queues
    WHERE account_id = NEW.account_id AND needs IS NOT DISTINCT FROM NEW.needs
        AND due_at <= NEW.run_at
    LIMIT 1 FOR KEY SHARE;
    IF NOT FOUND THEN
        INSERT INTO queues (account_id, needs, due_at, used)
        VALUES (NEW.account_id, NEW.needs, NEW.run_at,
            coalesce((SELECT used FROM shares WHERE account_id = NEW.account_id), 0));
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER open_queue AFTER INSERT OR UPDATE OF run_at, needs, account_id ON tasks
    FOR EACH ROW WHEN (NEW.run_at IS NOT NULL) EXECUTE FUNCTION open_queue();

-- Removes the account's rows that have no task due, or puts them off until their first retry.
CREATE OR REPLACE FUNCTION close_queues(account uuid, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    queue queues;
    first_due timestamptz;
BEGIN
    FOR queue IN
        SELECT * FROM queues WHERE account_id = account AND due_at <= moment AND (
            SELECT true FROM tasks
            WHERE account_id = account AND needs = queues.needs AND state = 'ready'
                AND run_at <= moment
            ORDER BY priority LIMIT 1
        ) IS NULL FOR UPDATE SKIP LOCKED
    LOOP
        -- A new statement, which also sees a task that was committed just before the lock.
        SELECT min(run_at) INTO first_due FROM (
            SELECT run_at FROM tasks
            WHERE account_id = account AND needs = queue.needs AND state = 'ready'
            ORDER BY priority OFFSET 0
        ) AS ready;
        DELETE FROM queues WHERE id = queue.id;
        IF first_due IS NOT NULL AND NOT EXISTS (
            SELECT FROM queues WHERE account_id = account
                AND needs IS NOT DISTINCT FROM queue.needs AND due_at <= first_due
        ) THEN
            INSERT INTO queues (account_id, needs, due_at, used)
            VALUES (account, queue.needs, first_due, queue.used);
        END IF;
    END LOOP;
END $$;

-- For a merge of two accounts.
CREATE OR REPLACE FUNCTION move_tasks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tasks SET account_id = account_key(NEW.owner_id) WHERE job_id = NEW.id;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER move_tasks AFTER UPDATE OF owner_id ON jobs FOR EACH ROW
    WHEN (NEW.status <> 'COMPLETED') EXECUTE FUNCTION move_tasks();

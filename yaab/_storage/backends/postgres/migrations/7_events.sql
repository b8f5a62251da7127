-- The event store. docs/format.md describes the columns, and _storage/event_store.py says what each
-- function does. The notes at the top of 5_functions.sql hold here too.

CREATE TABLE IF NOT EXISTS {logs} (
    thread bigint,
    log bigint,
    due bigint NOT NULL,
    is_over boolean NOT NULL,
    PRIMARY KEY (thread, log)
);

CREATE TABLE IF NOT EXISTS {events} (
    thread bigint,
    log bigint,
    number bigint,
    body bytea NOT NULL,
    PRIMARY KEY (thread, log, number)
);

-- These fail on another program's tables of those names.
SELECT thread, log, due, is_over FROM {logs} LIMIT 0;
SELECT thread, log, number, body FROM {events} LIMIT 0;

CREATE INDEX IF NOT EXISTS {log_due_bare} ON {logs} (due);

-- If the table of threads was dropped, new threads must not inherit what the old ones left.
DELETE FROM {logs} WHERE NOT EXISTS (SELECT FROM {threads});
DELETE FROM {events} WHERE NOT EXISTS (SELECT FROM {threads});

-- Each role gets on the new tables what it has on the threads, so an upgrade needs no new grant.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT privilege_type,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS who
        FROM pg_catalog.pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = to_regclass({threads_name}) AND grantee <> to_regrole(quote_ident(current_user))
    LOOP
        EXECUTE format('GRANT %s ON %s, %s TO %s', granted.privilege_type,
                       {logs_name}, {events_name}, granted.who);
    END LOOP;
END $$;

-- A verdict is NULL if its thread is locked. The lock that this takes keeps the thread from being
-- deleted, and lets its lease be renewed. It also lets the thread be claimed, so a new runner first
-- waits for it (see "is_quiet" in events.sql). The owner is read only once the lock is held.
CREATE OR REPLACE FUNCTION {log_add}(
    ids bytea[], logs bigint[], numbers bigint[], bodies bytea[], owners text[], dues bigint[]
) RETURNS SETOF boolean
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    key bigint;
    is_locked boolean;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        PERFORM FROM {threads} t WHERE t.thread_id = ids[i] FOR KEY SHARE SKIP LOCKED;
        is_locked := NOT FOUND;
        SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = ids[i]
            AND (owners[i] = '' OR (t.owner = owners[i] AND t.status = 'running'));
        IF key IS NULL OR is_locked THEN
            RETURN NEXT CASE WHEN key IS NULL THEN false END;
            CONTINUE;
        END IF;
        IF numbers[i] = 1 THEN
            INSERT INTO {logs} VALUES (key, logs[i], dues[i], false) ON CONFLICT DO NOTHING;
        END IF;
        INSERT INTO {events} VALUES (key, logs[i], numbers[i], bodies[i]) ON CONFLICT DO NOTHING;
        RETURN NEXT true;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION {log_get}(ids bytea[], logs bigint[], starts bigint[], counts bigint[])
RETURNS TABLE (item integer, body bytea) STABLE
SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        RETURN QUERY
        SELECT i - 1, e.body FROM {events} e
        WHERE e.thread = (SELECT t.id FROM {threads} t WHERE t.thread_id = ids[i])
            AND e.log = logs[i] AND e.number >= starts[i] AND e.number < starts[i] + counts[i]
        ORDER BY e.number;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION {expired}(moment bigint, most bigint)
RETURNS TABLE (thread_id bytea, log bigint, due bigint, is_over boolean)
STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY
    SELECT t.thread_id, l.log, l.due, l.is_over
    FROM (SELECT * FROM {logs} l WHERE l.due <= moment ORDER BY l.due LIMIT most) l
    JOIN {threads} t ON t.id = l.thread;
END $$;

-- A due time of -1 removes the log. One that is locked is left, as somebody else is at it.
CREATE OR REPLACE FUNCTION {log_set}(ids bytea[], logs bigint[], dues bigint[], are_over bigint[])
RETURNS void SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    key bigint;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = ids[i] FOR KEY SHARE SKIP LOCKED;
        PERFORM FROM {logs} l WHERE l.thread = key AND l.log = logs[i] FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        IF dues[i] = -1 THEN
            DELETE FROM {events} e WHERE e.thread = key AND e.log = logs[i];
            DELETE FROM {logs} l WHERE l.thread = key AND l.log = logs[i];
        ELSE
            UPDATE {logs} l SET due = dues[i], is_over = are_over[i] = 1
            WHERE l.thread = key AND l.log = logs[i];
        END IF;
    END LOOP;
END $$;

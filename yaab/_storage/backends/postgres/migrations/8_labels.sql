-- The index of labels. _storage/tenants/index.py explains it, and says what each function does. The
-- notes at the top of 5_functions.sql hold here too. A thread's row is the lock on its labels.

-- Moves a labelled thread that has just been written.
CREATE OR REPLACE FUNCTION {refile}(key bigint, status text, written timestamptz) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE {labels} l SET shelf = status, time = written WHERE l.thread = key;
    RETURN true;
END $$;

-- A row has the status "" if 0.5.0 has deleted its thread, which leaves the labels here.
CREATE OR REPLACE FUNCTION {shelved}(
    wanted text, shelves text[], direction bigint, after_time bigint, after bytea, most bigint
) RETURNS TABLE (
    thread_id bytea, status text, owner text, step bigint, updated bigint, lease_left bigint,
    graph bytea, labels text
) STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    entries {labels}[];
    since timestamptz := timestamptz 'epoch' + after_time * interval '1 microsecond';
    at_rest text[] := array_remove(shelves, 'running');
    asked_at timestamptz := clock_timestamp();
BEGIN
    IF direction = 0 THEN
        entries := ARRAY(
            SELECT e.l FROM unnest(shelves) s, LATERAL (
                SELECT l FROM {labels} l
                WHERE l.word = wanted AND l.shelf = s AND l.thread_id >= after
                ORDER BY l.thread_id LIMIT most
            ) e ORDER BY (e.l).thread_id LIMIT most
        );
    ELSIF direction < 0 THEN
        entries := ARRAY(
            SELECT e.l FROM unnest(at_rest) s, LATERAL (
                SELECT l FROM {labels} l
                WHERE l.word = wanted AND l.shelf = s AND (l.time, l.thread_id) < (since, after)
                ORDER BY l.time DESC, l.thread_id DESC LIMIT most
            ) e ORDER BY (e.l).time DESC, (e.l).thread_id DESC LIMIT most
        );
    ELSE
        entries := ARRAY(
            SELECT e.l FROM unnest(at_rest) s, LATERAL (
                SELECT l FROM {labels} l
                WHERE l.word = wanted AND l.shelf = s AND (l.time, l.thread_id) > (since, after)
                ORDER BY l.time, l.thread_id LIMIT most
            ) e ORDER BY (e.l).time, (e.l).thread_id LIMIT most
        );
    END IF;
    IF direction <> 0 AND 'running' = ANY (shelves) THEN
        entries := entries || ARRAY(
            SELECT l FROM {labels} l WHERE l.word = wanted AND l.shelf = 'running'
            ORDER BY l.thread_id
        );
    END IF;
    RETURN QUERY
    SELECT f.thread_id, coalesce(t.status, ''), coalesce(t.owner, ''), coalesce(t.step, 0),
        round(date_part('epoch', w.written) * 1e6)::bigint,
        coalesce(ceil(date_part('epoch', t.lease_until - asked_at) * 1000)::bigint, 0),
        t.graph, t.labels
    FROM unnest(entries) f
    LEFT JOIN LATERAL (SELECT * FROM {threads} t WHERE t.id = f.thread LIMIT 1) t ON true,
    LATERAL (SELECT coalesce(t.updated_at, f.time)) w (written)
    WHERE direction = 0 OR (direction < 0 AND (w.written, f.thread_id) < (since, after))
        OR (direction > 0 AND (w.written, f.thread_id) > (since, after))
    ORDER BY (w.written - since) * direction, CASE WHEN direction >= 0 THEN f.thread_id END,
        f.thread_id DESC
    LIMIT most;
END $$;

-- This and `hush` pass over a thread that is locked. This one then returns NULL.
CREATE OR REPLACE FUNCTION {relabel}(wanted bytea, old_labels text, new_labels text)
RETURNS boolean SET enable_seqscan = off LANGUAGE plpgsql AS $$
DECLARE
    held {threads};
BEGIN
    SELECT * INTO held FROM {threads} t WHERE t.thread_id = wanted FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN CASE WHEN NOT EXISTS (SELECT FROM {threads} t WHERE t.thread_id = wanted)
            THEN false END;
    ELSIF coalesce(held.labels, '') <> old_labels THEN
        RETURN false;
    END IF;
    UPDATE {threads} t SET labels = new_labels WHERE t.thread_id = wanted;
    INSERT INTO {labels}
    SELECT held.id, held.updated_at, word, held.status, wanted
    FROM unnest(string_to_array(new_labels, ' ')) word ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION {hush}(ids bytea[], heads bigint[]) RETURNS void
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    FOR i IN 1 .. cardinality(ids) LOOP
        SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = ids[i] AND t.head = heads[i]
        FOR NO KEY UPDATE SKIP LOCKED;
        UPDATE {labels} l SET shelf = l.shelf || '.'
        WHERE l.thread = key AND l.shelf || '' IN ('paused', 'failed', 'cancelled');
    END LOOP;
END $$;

-- Returns whether each thread is gone, or NULL if it is locked.
CREATE OR REPLACE FUNCTION {purge}(ids bytea[], expected text[]) RETURNS SETOF boolean
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan LANGUAGE plpgsql AS $$
DECLARE
    actual text;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        SELECT t.labels INTO actual FROM {threads} t WHERE t.thread_id = ids[i]
        FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            RETURN NEXT CASE WHEN actual = expected[i] THEN {remove}(ids[i], 0) ELSE false END;
        ELSIF EXISTS (SELECT FROM {threads} t WHERE t.thread_id = ids[i]) THEN
            RETURN NEXT NULL;
        ELSE
            PERFORM {confirm}();
            RETURN NEXT true;
        END IF;
    END LOOP;
END $$;

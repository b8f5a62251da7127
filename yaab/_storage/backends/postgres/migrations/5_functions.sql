-- The functions that statements.sql calls. They run with the caller's privileges.
--
-- A plan is kept for long, and one made for a nearly empty table must still walk the index. That is
-- what the planner settings are for. Frames are stored uncompressed, so `substr` fetches only the
-- bytes that it names (see csrc/layout.h). Every writer locks a thread's row before anything else
-- of that thread, and none waits for a row for more than a moment: the saver's other runs share
-- its connection.

CREATE OR REPLACE FUNCTION {guard}(actual integer, known integer) RETURNS boolean
IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF actual > known THEN
        RAISE 'a newer yaab has migrated this store to schema version %; upgrade yaab', actual;
    END IF;
    RETURN true;
END $$;

-- Whether a write that missed the fence is an earlier attempt's twin. If so it lies after its
-- parent, so the search goes back no further than that.
CREATE OR REPLACE FUNCTION {holds}(wanted bytea, parent bigint, name bigint, frame_count bigint)
RETURNS boolean STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (
        SELECT FROM {threads} t
        WHERE t.thread_id = wanted AND (t.head = name OR int8send(name) = (
            SELECT named.frame_name FROM {records} r, LATERAL (
                SELECT CASE substr(r.frame, 6, 1)
                    WHEN decode('04', 'hex') THEN substr(r.frame, 11, 8)
                    ELSE substr(r.frame, length(r.frame) - 7) END
            ) named (frame_name)
            WHERE r.thread = t.id
                AND r.sequence <= CASE parent WHEN 0 THEN frame_count ELSE t.sequence END
                AND named.frame_name IN (int8send(name), int8send(parent))
            ORDER BY r.sequence DESC LIMIT 1
        ))
    );
END $$;

-- For a repeated call that finds its work done. The first may have lost its connection while it
-- waited for a synchronous standby, and only a transaction that has written waits for one.
CREATE OR REPLACE FUNCTION {confirm}() RETURNS void SET enable_seqscan = off LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {records} VALUES (0, pg_backend_pid(), '');
    DELETE FROM {records} r WHERE r.thread = 0 AND r.sequence = pg_backend_pid();
END $$;

-- Returns the id of a new thread's row, or NULL if the thread exists. A row that another
-- transaction is adding cannot be seen or passed over, so this raises lock_not_available.
CREATE OR REPLACE FUNCTION {enlist}(
    wanted bytea, frame_count bigint, new_head bigint, new_status text, new_step bigint,
    new_owner text, new_graph bytea, lease bigint, new_labels text
) RETURNS bigint SET lock_timeout = '5ms' LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
    written timestamptz := clock_timestamp();
BEGIN
    INSERT INTO {threads}
        (thread_id, sequence, head, status, step, owner, graph, updated_at, lease_until, labels)
    VALUES (wanted, frame_count, new_head, new_status, new_step, new_owner, nullif(new_graph, ''),
            written, written + lease * interval '1 ms', new_labels)
    ON CONFLICT DO NOTHING RETURNING id INTO key;
    IF NOT FOUND THEN
        -- After logical replication the sequence is behind, and moving it takes a privilege that
        -- workers lack. It never hands out a negative id.
        INSERT INTO {threads} (id, thread_id, sequence, head, status, step, owner, graph,
                               updated_at, lease_until, labels)
        OVERRIDING SYSTEM VALUE
        VALUES (-1 - floor(random() * 2 ^ 52), wanted, frame_count, new_head, new_status, new_step,
                new_owner, nullif(new_graph, ''), written, written + lease * interval '1 ms',
                new_labels)
        ON CONFLICT (thread_id) DO NOTHING RETURNING id INTO key;
    END IF;
    IF new_labels IS NOT NULL AND key IS NOT NULL THEN
        INSERT INTO {labels} SELECT key, written, word, new_status, wanted
        FROM unnest(string_to_array(new_labels, ' ')) word;
    END IF;
    RETURN key;
END $$;

-- Returns the positions of the writes that it did not take, and for each whether that is only
-- because its thread is locked. Stricter levels than READ COMMITTED may raise a serialization
-- failure, and the saver calls again.
--
-- `is_wary` is for a second call, after `enlist` has raised. It costs a subtransaction for each new
-- thread, and many of those slow the whole database down.
CREATE OR REPLACE FUNCTION {append}(
    ids bytea[], parents bigint[], heads bigint[], statuses text[], steps bigint[], leases bigint[],
    owners text[], graphs bytea[], if_lapsed bigint[], counts bigint[], frames bytea[],
    is_wary bigint, labels text[]
) RETURNS TABLE (item integer, is_locked boolean)
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    key bigint;
    newest bigint;
    passed integer := 0;
    is_refiled boolean;
    -- It takes the rows that are free, and keeps the ids of those that exist and are not.
    locked bytea[] := ARRAY(
        SELECT given.wanted FROM unnest(ids) given (wanted) WHERE coalesce(
            (SELECT false FROM {threads} t WHERE t.thread_id = given.wanted
             FOR NO KEY UPDATE SKIP LOCKED),
            (SELECT true FROM {threads} t WHERE t.thread_id = given.wanted)
        )
    );
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        item := i;
        newest := counts[i];
        IF ids[i] = ANY (locked) THEN
            key := NULL;
        ELSIF parents[i] <> 0 THEN
            UPDATE {threads} t
            SET head = heads[i], status = statuses[i], step = steps[i], owner = owners[i],
                graph = nullif(coalesce(graphs[i], t.graph), ''), sequence = t.sequence + counts[i],
                updated_at = clock_timestamp(),
                lease_until = clock_timestamp() + leases[i] * interval '1 ms'
            WHERE t.thread_id = ids[i] AND t.head = parents[i]
                AND (if_lapsed[i] = 0 OR t.lease_until <= clock_timestamp())
            RETURNING t.id, t.sequence,
                CASE WHEN leases[i] = 0 OR graphs[i] IS NOT NULL THEN {refiled} END
            INTO key, newest, is_refiled;
        ELSIF if_lapsed[i] <> 0 AND to_regclass({upstream_name}) IS NOT NULL AND EXISTS (
            SELECT FROM {load}(ids[i:i], ARRAY[9223372036854775807], ARRAY[1::bigint], NULL)
        ) THEN
            key := NULL;
        ELSIF is_wary = 0 THEN
            key := {enlist}(ids[i], counts[i], heads[i], statuses[i], steps[i], owners[i],
                            graphs[i], leases[i], labels[i]);
        ELSE
            BEGIN
                key := {enlist}(ids[i], counts[i], heads[i], statuses[i], steps[i], owners[i],
                                graphs[i], leases[i], labels[i]);
            EXCEPTION WHEN lock_not_available THEN
                key := NULL;
                locked := locked || ids[i];
            END;
        END IF;
        IF key IS NOT NULL THEN
            FOR j IN 1 .. counts[i] LOOP
                INSERT INTO {records} VALUES (key, newest - counts[i] + j, frames[passed + j]);
            END LOOP;
        ELSE
            is_locked := ids[i] = ANY (locked);
            IF is_locked OR NOT {holds}(ids[i], parents[i], heads[i], counts[i]) THEN
                RETURN NEXT;
            ELSE
                PERFORM {confirm}();
            END IF;
        END IF;
        passed := passed + counts[i];
    END LOOP;
END $$;

-- Returns whether each lease was extended. It passes over a row that is locked, so it never
-- waits while it holds others, and cannot deadlock with a batch of commits.
CREATE OR REPLACE FUNCTION {extend}(ids bytea[], owners text[], leases bigint[])
RETURNS SETOF boolean SET enable_seqscan = off LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        PERFORM FROM {threads} t WHERE t.thread_id = ids[i] FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE {threads} t SET lease_until = clock_timestamp() + leases[i] * interval '1 ms'
            WHERE t.thread_id = ids[i] AND t.status = 'running' AND t.owner = owners[i];
        END IF;
        RETURN NEXT FOUND;
    END LOOP;
END $$;

-- A thread's id in upstream's table. NULL if there is no such table, if some other program's has
-- its name, or if the database's encoding cannot spell the id.
CREATE OR REPLACE FUNCTION {up_id}(wanted bytea) RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT CASE count(*) WHEN 3 THEN convert_from(wanted, 'UTF8') END
        FROM pg_catalog.pg_attribute a
        WHERE a.attrelid = to_regclass({upstream_name}) AND (a.attname, a.atttypid) IN (
            ('thread_id', 'text'::regtype), ('thread_id', 'varchar'::regtype),
            ('step', 'integer'::regtype), ('step', 'bigint'::regtype), ('blob', 'bytea'::regtype)
        )
    );
EXCEPTION WHEN untranslatable_character THEN
    RETURN NULL;
END $$;

-- Each thread's frames, newest first. Being STABLE, it sees one snapshot throughout.
CREATE OR REPLACE FUNCTION {load}(
    ids bytea[], lasts bigint[], upstream_only bigint[], known bigint[]
) RETURNS TABLE (item integer, head bigint, lease_left bigint, number bigint, frame bytea)
STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    key bigint;
    old_id text;
    has_upstream boolean := to_regclass({upstream_name}) IS NOT NULL;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        item := i;
        SELECT t.id, t.head,
            ceil(date_part('epoch', t.lease_until - clock_timestamp()) * 1000)::bigint
        INTO key, head, lease_left FROM {threads} t WHERE t.thread_id = ids[i];
        IF FOUND AND head = nullif(known[i], 0) THEN
            RETURN NEXT;
        ELSIF FOUND AND upstream_only[i] = 0 THEN
            IF lasts[i] = -1 THEN
                lasts[i] := (SELECT min(r.sequence) FROM {records} r WHERE r.thread = key);
            END IF;
            RETURN QUERY
            SELECT i, head, lease_left, r.sequence, r.frame FROM {records} r
            WHERE r.thread = key AND r.sequence <= lasts[i] AND r.sequence >= coalesce((
                SELECT r.sequence FROM {records} r
                WHERE r.thread = key AND r.sequence <= lasts[i]
                    AND (substr(r.frame, 6, 1) IN (
                        decode('01', 'hex'), decode('04', 'hex'), decode('06', 'hex')
                    ) OR known[i] <> 0 AND substr(r.frame, 11, 8) = int8send(known[i]))
                ORDER BY r.sequence DESC LIMIT 1
            ), 0)
            ORDER BY r.sequence DESC;
            IF NOT FOUND THEN
                RETURN NEXT;
            END IF;
        ELSIF has_upstream THEN
            old_id := {up_id}(ids[i]);
            CONTINUE WHEN old_id IS NULL;
            RETURN QUERY
            SELECT i, 0::bigint, 0::bigint, u.step::bigint, u.blob FROM {upstream} u
            WHERE u.thread_id = old_id AND u.step <= lasts[i] ORDER BY u.step DESC LIMIT 1;
        END IF;
    END LOOP;
END $$;

-- Asking for a range of statuses, not for one, leaves the planner no other index to pick.
CREATE OR REPLACE FUNCTION {page}(wanted text, after bytea, most bigint)
RETURNS TABLE (
    thread_id bytea, status text, owner text, step bigint, updated bigint, lease_left bigint,
    graph bytea, labels text
) STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    lowest bytea := coalesce(after || decode('00', 'hex'), '');
    asked_at timestamptz := clock_timestamp();
BEGIN
    IF wanted IS NULL THEN
        RETURN QUERY
        SELECT t.thread_id, t.status, t.owner, t.step,
            round(date_part('epoch', t.updated_at) * 1e6)::bigint,
            ceil(date_part('epoch', t.lease_until - asked_at) * 1000)::bigint, t.graph, t.labels
        FROM {threads} t WHERE t.thread_id >= lowest ORDER BY t.thread_id LIMIT most;
    ELSE
        RETURN QUERY
        SELECT t.thread_id, t.status, t.owner, t.step,
            round(date_part('epoch', t.updated_at) * 1e6)::bigint,
            ceil(date_part('epoch', t.lease_until - asked_at) * 1000)::bigint, t.graph, t.labels
        FROM {threads} t WHERE (t.status, t.thread_id) >= (wanted, lowest) AND t.status <= wanted
        ORDER BY t.status, t.thread_id LIMIT most;
    END IF;
END $$;

-- This and `remove` return NULL, and change nothing, if something of the thread is locked.
CREATE OR REPLACE FUNCTION {rebase}(wanted bytea, number bigint, checksum bytea, base bytea)
RETURNS boolean SET enable_seqscan = off SET lock_timeout = '20ms' LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    key bigint;
BEGIN
    SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = wanted FOR UPDATE;
    UPDATE {records} r SET frame = base
    WHERE r.thread = key AND r.sequence = number
        AND substr(r.frame, length(r.frame) - 7) = checksum;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM {records} r WHERE r.thread = key AND r.sequence < number;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION {remove}(wanted bytea, expected bigint) RETURNS boolean
SET enable_seqscan = off SET enable_sort = off SET jit = off SET lock_timeout = '20ms'
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    doomed bigint;
    head bigint;
    old_id text;
BEGIN
    SELECT t.id, t.head INTO doomed, head FROM {threads} t WHERE t.thread_id = wanted FOR UPDATE;
    IF FOUND THEN
        PERFORM FROM {agenda} a WHERE a.thread = doomed FOR UPDATE;
        IF expected <> 0 AND (expected <> head OR EXISTS (
            SELECT FROM {inbox} i WHERE i.thread = doomed AND i.kind <> 'message'
        )) THEN
            RETURN false;
        END IF;
        DELETE FROM {records} r WHERE r.thread = doomed;
        DELETE FROM {agenda} a WHERE a.thread = doomed;
        DELETE FROM {inbox} i WHERE i.thread = doomed;
        DELETE FROM {keys} k WHERE k.thread = doomed;
        DELETE FROM {labels} l WHERE l.thread = doomed;
        DELETE FROM {events} e WHERE e.thread = doomed;
        DELETE FROM {logs} l WHERE l.thread = doomed;
        DELETE FROM {threads} t WHERE t.thread_id = wanted;
    ELSE
        PERFORM {confirm}();
    END IF;
    IF to_regclass({upstream_name}) IS NOT NULL THEN
        old_id := {up_id}(wanted);
    END IF;
    IF old_id IS NOT NULL THEN
        DELETE FROM {upstream} u WHERE u.thread_id = old_id;
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

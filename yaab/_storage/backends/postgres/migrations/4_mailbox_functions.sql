-- The functions that mailbox.sql calls. _storage/mailbox.py says what each does, and has the
-- verdicts' numbers. The notes at the top of the next migration hold here too.
--
-- A thread's row of the agenda is the lock on its inbox and its keys, so mail does not contend with
-- the thread's commits. Nothing here waits for a row that it can see. A row that another
-- transaction is adding cannot be seen, and after a moment the whole call returns NULL instead.

-- Locks the thread's row of the agenda, which it adds if `may_add`. Otherwise all fields but
-- `thread` may be NULL. That is NULL for an unknown thread, and 0 if something is locked.
CREATE OR REPLACE FUNCTION {slot}(wanted bytea, may_add boolean) RETURNS {agenda}
LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
    box {agenda};
BEGIN
    SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = wanted;
    IF NOT FOUND THEN
        RETURN box;
    END IF;
    SELECT * INTO box FROM {agenda} a WHERE a.thread = key FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        RETURN box;
    ELSIF EXISTS (SELECT FROM {agenda} a WHERE a.thread = key) THEN
        key := 0;
    ELSIF may_add THEN
        -- This lock keeps the thread from being deleted, and lets it commit.
        INSERT INTO {agenda} (thread)
        SELECT t.id FROM {threads} t WHERE t.id = key FOR KEY SHARE SKIP LOCKED
        ON CONFLICT DO NOTHING RETURNING * INTO box;
        key := coalesce(box.thread, 0);
    END IF;
    box.thread := key;
    RETURN box;
END $$;

-- A verdict is NULL if its thread is locked. "" stands for no kind, no record and no labels, and -1
-- for no due time. `flags` has 1 for an urgent entry, and 2 for a record that needs a lapsed lease.
CREATE OR REPLACE FUNCTION {post}(
    ids bytea[], kinds text[], times bigint[], bodies bytea[], key_counts bigint[], keys bytea[],
    queues bytea[], lanes bytea[], dues bigint[], flags bigint[], frames bytea[], parents bigint[],
    heads bigint[], statuses text[], steps bigint[], graphs bytea[], labels text[],
    OUT verdicts integer[], OUT positions bigint[], OUT key_indexes integer[]
) SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
SET lock_timeout = '5ms' LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    box {agenda};
    passed integer := 0;
    verdict integer;
    place bigint;
    key_index integer;
    number bigint;
    is_repeat boolean := false;
    is_refiled boolean;
    -- MAX_ENTRIES.
    most CONSTANT integer := 1000;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        <<judging>>
        BEGIN
            verdict := NULL;
            place := 0;
            key_index := NULL;
            box := {slot}(ids[i], kinds[i] <> '');
            EXIT judging WHEN box.thread = 0;
            FOR j IN 1 .. CASE WHEN box.last_position > 0 THEN key_counts[i] ELSE 0 END LOOP
                SELECT k.position INTO number FROM {keys} k
                WHERE k.thread = box.thread AND k.key = keys[passed + j];
                IF FOUND THEN
                    verdict := 1;
                    place := number;
                    key_index := j - 1;
                    is_repeat := is_repeat OR kinds[i] <> '';
                    EXIT judging;
                END IF;
            END LOOP;
            IF kinds[i] = '' THEN
                verdict := 2;
            ELSIF box.thread IS NULL AND (frames[i] = '' OR parents[i] <> 0) THEN
                verdict := CASE frames[i] WHEN '' THEN 4 ELSE 3 END;
            ELSIF box.last_position >= most AND flags[i] & 1 = 0 THEN
                SELECT CASE WHEN count(*) >= most THEN 5 END INTO verdict
                FROM {inbox} e WHERE e.thread = box.thread;
            END IF;
            EXIT judging WHEN verdict IS NOT NULL;

            IF box.thread IS NULL THEN
                number := 1;
                box.thread := {enlist}(ids[i], 1, heads[i], statuses[i], steps[i], '', graphs[i], 0,
                                       nullif(labels[i], ''));
                -- Whoever has just made the thread may have brought one of the keys.
                EXIT judging WHEN box.thread IS NULL;
            ELSIF frames[i] <> '' THEN
                PERFORM FROM {threads} t WHERE t.thread_id = ids[i] FOR NO KEY UPDATE SKIP LOCKED;
                EXIT judging WHEN NOT FOUND;
                UPDATE {threads} t
                SET head = heads[i], status = statuses[i], step = steps[i], owner = '',
                    graph = nullif(coalesce(graphs[i], t.graph), ''), sequence = t.sequence + 1,
                    updated_at = clock_timestamp(), lease_until = clock_timestamp()
                WHERE t.thread_id = ids[i] AND t.head = parents[i]
                    AND (flags[i] & 2 = 0 OR t.lease_until <= clock_timestamp())
                RETURNING t.sequence, {refiled} INTO number, is_refiled;
                IF NOT FOUND THEN
                    verdict := 3;
                    EXIT judging;
                END IF;
            END IF;
            IF frames[i] <> '' THEN
                INSERT INTO {records} VALUES (box.thread, number, frames[i]);
            END IF;

            verdict := 0;
            -- `first_position`, or the next.
            place := coalesce(nullif(box.last_position, 0), times[i] * 16) + 1;
            IF dues[i] >= 0 AND (box.due IS NULL OR dues[i] < box.due) THEN
                box.queue := queues[i];
                box.lane := lanes[i];
                box.due := dues[i];
            END IF;
            IF box.version IS NULL THEN
                INSERT INTO {agenda} VALUES (box.thread, place, place, box.due, box.queue, box.lane);
            ELSE
                UPDATE {agenda} a
                SET version = a.version + place - a.last_position, last_position = place,
                    due = box.due, queue = box.queue, lane = box.lane
                WHERE a.thread = box.thread;
            END IF;
            INSERT INTO {inbox}
            VALUES (box.thread, place, times[i], flags[i] & 1 = 1, kinds[i], bodies[i]);
            FOR j IN passed + 1 .. passed + key_counts[i] LOOP
                INSERT INTO {keys} VALUES (box.thread, place, keys[j]) ON CONFLICT DO NOTHING;
            END LOOP;
        END;
        verdicts[i] := verdict;
        positions[i] := place;
        key_indexes[i] := key_index;
        passed := passed + key_counts[i];
    END LOOP;
    IF is_repeat THEN
        PERFORM {confirm}();
    END IF;
EXCEPTION WHEN lock_not_available THEN
    verdicts := NULL;
    positions := NULL;
    key_indexes := NULL;
END $$;

-- Returns whether each plan was carried out, which it is unless its thread is locked. -1 stands for
-- no due time and for no version.
CREATE OR REPLACE FUNCTION {plan}(
    ids bytea[], queues bytea[], lanes bytea[], dues bigint[], versions bigint[], counts bigint[],
    removed bigint[]
) RETURNS boolean[] SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
SET lock_timeout = '5ms' LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    box {agenda};
    passed integer := 0;
    due bigint;
    is_done boolean[];
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        due := nullif(dues[i], -1);
        box := {slot}(ids[i], due IS NOT NULL OR versions[i] > 0);
        is_done[i] := box.thread IS DISTINCT FROM 0;
        passed := passed + counts[i];
        CONTINUE WHEN box.version IS NULL;
        FOR j IN passed - counts[i] + 1 .. passed LOOP
            DELETE FROM {inbox} e WHERE e.thread = box.thread AND e.position = removed[j];
        END LOOP;
        CONTINUE WHEN versions[i] = -1 AND due IS NULL;
        IF versions[i] = box.version OR box.due IS NULL OR (versions[i] = -1 AND due < box.due) THEN
            box.queue := queues[i];
            box.lane := lanes[i];
            box.due := due;
        END IF;
        IF versions[i] = -1 THEN
            box.version := box.version + 1;
        ELSIF versions[i] <> box.version THEN
            box.due := 0;
        END IF;
        UPDATE {agenda} a SET version = box.version, due = box.due, queue = box.queue, lane = box.lane
        WHERE a.thread = box.thread;
    END LOOP;
    RETURN is_done;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION {peek}(ids bytea[], afters bigint[])
RETURNS TABLE (item integer, version bigint, place bigint, kind text, sent bigint, body bytea)
STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        RETURN QUERY
        SELECT i - 1, a.version, e.position, e.kind, e.time, e.body FROM {agenda} a
        LEFT JOIN LATERAL (
            SELECT * FROM {inbox} e WHERE e.thread = a.thread AND e.position > afters[i] OFFSET 0
        ) e ON true
        WHERE a.thread = (SELECT t.id FROM {threads} t WHERE t.thread_id = ids[i])
        ORDER BY e.position;
    END LOOP;
END $$;

-- It leaps from the first row of each queue to that of the next.
CREATE OR REPLACE FUNCTION {lanes}(graph bytea) RETURNS TABLE (lane bytea, due bigint)
STABLE SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan
SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    passed bytea := graph;
    highest bytea := graph || int8send(-1);
BEGIN
    LOOP
        SELECT a.queue, a.lane, a.due INTO passed, lane, due FROM {agenda} a
        WHERE a.due IS NOT NULL AND a.queue > passed AND a.queue <= highest
        ORDER BY a.queue, a.due LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
    END LOOP;
END $$;

-- It does not wait for the disk, so a crash can undo it. The version therefore takes a leap of its
-- own, which the posts and takes after the crash will not make again.
CREATE OR REPLACE FUNCTION {take}(
    wanted bytea, moment bigint, most bigint, held_until bigint, busy_until bigint, room bigint
) RETURNS TABLE (id bytea, version bigint, place bigint, kind text, sent bigint, body bytea)
SET enable_seqscan = off SET enable_sort = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
    is_busy boolean;
    leap bigint := floor((1 + random()) * 2 ^ 20);
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    FOR key IN
        SELECT a.thread FROM {agenda} a WHERE a.queue = wanted AND a.due <= moment
        ORDER BY a.due, a.thread LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        SELECT t.thread_id, t.status = 'running' AND t.lease_until > clock_timestamp()
        INTO id, is_busy FROM {threads} t WHERE t.id = key;
        -- A thread that 0.5.0 has deleted leaves the agenda here.
        UPDATE {agenda} a
        SET due = CASE is_busy WHEN true THEN busy_until WHEN false THEN held_until END,
            version = a.version + CASE WHEN is_busy THEN 0 ELSE leap END
        WHERE a.thread = key RETURNING a.version INTO version;
        CONTINUE WHEN is_busy IS NOT FALSE;
        FOR place, kind, sent, body IN
            SELECT e.position, e.kind, e.time, e.body FROM {inbox} e WHERE e.thread = key
            ORDER BY e.position
        LOOP
            room := room - length(body);
            RETURN NEXT;
        END LOOP;
        IF NOT FOUND THEN
            place := NULL;
            body := NULL;
            RETURN NEXT;
        END IF;
        EXIT WHEN room <= 0;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION {urgent}() RETURNS SETOF bytea
STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT (SELECT t.thread_id FROM {threads} t WHERE t.id = e.thread)
    FROM {inbox} e WHERE e.is_urgent GROUP BY e.thread;
END $$;

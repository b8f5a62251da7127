-- What a Postgres store runs. A name in braces stands for an earlier section, for one of the
-- store's tables or functions (see names.py), or for `latest`, the newest schema version.
--
-- Each operation calls a function on the server. That makes it one round trip, and the server keeps
-- its plans even behind a pooler, where nothing can be prepared. Migrations define the functions.

-- name: is_ours
-- Raises if a newer yaab has migrated the store. Both functions are immutable, so this is worked
-- out when a statement is planned, and a migration has every statement planned again.
{guard}({schema}(), {latest})

-- name: refiled
-- For the RETURNING clause of a write to the thread `t`. A write with a lease and no graph is a
-- later one of a run, and need not ask.
CASE WHEN t.labels IS NOT NULL THEN {refile}(t.id, t.status, t.updated_at) END

-- name: commit_one
-- One more frame for a known thread. It changes no row if it cannot tell, and `commit` decides.
WITH moved AS (
    UPDATE {threads} t
    SET head = $3, status = $4, step = $5, owner = $7,
        graph = nullif(coalesce($8, t.graph), ''),
        sequence = t.sequence + 1, updated_at = clock_timestamp(),
        lease_until = clock_timestamp() + $6 * interval '1 ms'
    WHERE {is_ours} AND t.ctid = (
        SELECT ctid FROM {threads}
        WHERE thread_id = $1 AND head = $2 AND ($9 = 0 OR lease_until <= clock_timestamp())
        FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING t.id, t.sequence, CASE WHEN $6 = 0 OR $8 IS NOT NULL THEN {refiled} END
)
INSERT INTO {records} SELECT id, sequence, $10 FROM moved;

-- name: commit
SELECT * FROM {append}($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) WHERE {is_ours};

-- name: read
SELECT * FROM {load}($1, $2, $3, $4) WHERE {is_ours};

-- name: renew
SELECT * FROM {extend}($1, $2, $3) WHERE {is_ours};

-- name: list
SELECT * FROM {page}($1, $2, $3) WHERE {is_ours};

-- name: trim
SELECT {rebase}($1, $2, $3, $4) WHERE {is_ours};

-- name: delete
SELECT {remove}($1, $2) WHERE {is_ours};

-- name: has_cells
SELECT 1 FROM {cells} WHERE family = $1;

-- name: risks
SELECT name FROM unnest(ARRAY['fsync', 'synchronous_commit']) name
WHERE current_setting(name) = 'off';


-- Schema versions. The version is the body of a function, which any role may look at.

-- name: schema_of_threads
-- Without a schema in the saver's `table`, it is the first on the search path that has the table.
(SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = to_regclass({threads_name}))

-- name: found_version
-- Tables without the function are what 0.5.0 made, or were restored without their functions. So
-- every migration after the first must be safe to apply again.
CASE WHEN {schema_of_threads} = (
    SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = to_regclass({records_name})
) AND EXISTS (
    SELECT FROM pg_catalog.pg_attribute
    WHERE attrelid = to_regclass({threads_name}) AND attname = 'lease_until'
) THEN coalesce((
    SELECT substr(prosrc, length('SELECT ') + 1)::integer
    FROM pg_catalog.pg_proc
    WHERE oid = to_regproc({schema_name}) AND pronamespace = {schema_of_threads}
), 1) ELSE 0 END

-- name: version
SELECT {found_version};

-- name: homes
-- The schemas of our tables and of upstream's, where they exist, and the one for new tables.
SELECT (SELECT nspname::text FROM pg_catalog.pg_namespace WHERE oid = {schema_of_threads}), (
    SELECT nspname::text FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n
    WHERE c.oid = to_regclass({upstream_name}) AND n.oid = c.relnamespace
), current_schema()::text;

-- name: take_turn
-- Starts a migration's transaction. 0.5.0 takes the same lock to make its tables. Locking a catalog
-- makes the session refresh its caches, so that whoever waited sees what the first has made.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock({lock});
LOCK pg_catalog.pg_namespace IN ACCESS SHARE MODE;
DO $$ BEGIN
    IF ({found_version}) <> {number} - 1 THEN
        RAISE 'another process has applied this migration';
    END IF;
END $$;
-- All the table's users queue up behind a statement that waits for it. So give up, and try again.
SET LOCAL lock_timeout = '200ms';

-- name: mark
CREATE OR REPLACE FUNCTION {schema}() RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT {number}';
COMMENT ON FUNCTION {schema}() IS NULL;


-- A migration that is one CREATE INDEX CONCURRENTLY, which cannot be part of a transaction.

-- name: is_small
-- Such a table is indexed in less time than a concurrent build would wait for other transactions.
SELECT pg_relation_size(to_regclass({threads_name})) < 4 * 1024 * 1024;

-- name: is_index_valid
(SELECT indisvalid FROM pg_catalog.pg_index WHERE indexrelid = to_regclass({index_name}))

-- name: drop_unfinished
-- A build that failed leaves an invalid index. One that is under way holds a lock on the table
-- until it ends, even if its process has died. It lets go just before its last commit, and dropping
-- the index in that moment fails with an internal error.
DO $$ BEGIN
    IF NOT {is_index_valid} THEN
        LOCK {threads} IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
    END IF;
    IF NOT {is_index_valid} THEN
        DROP INDEX {index};
    END IF;
EXCEPTION WHEN lock_not_available OR internal_error THEN
    RAISE lock_not_available USING MESSAGE = 'an index is still being built';
END $$;

-- name: claim_build
-- Two concurrent builds deadlock, so one process is chosen. A comment holds its claim for the
-- moment until its build has begun.
{drop_unfinished};
DO $$
DECLARE
    mark regprocedure := to_regproc({schema_name});
    now bigint := date_part('epoch', clock_timestamp());
BEGIN
    IF {is_index_valid} IS NULL AND obj_description(mark, 'pg_proc')::bigint > now THEN
        RAISE lock_not_available USING MESSAGE = 'another process is about to build an index';
    END IF;
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', mark, now + 2);
END $$;

-- name: check_build
DO $$ BEGIN
    IF {is_index_valid} IS NOT TRUE THEN
        RAISE lock_not_available USING MESSAGE = 'an index is still being built';
    END IF;
END $$;


-- Upstream's table.

-- name: has_upstream
SELECT count(*) = 3 FROM pg_catalog.pg_attribute
WHERE attrelid = to_regclass({upstream_name}) AND attname IN ('thread_id', 'step', 'blob');

-- name: upstream_ids
SELECT DISTINCT thread_id::text FROM {upstream} WHERE thread_id IS NOT NULL;

-- name: read_upstream
SELECT step::bigint, coalesce(blob, '') FROM {upstream}
WHERE thread_id = convert_from($1, 'UTF8') AND step <= $2 ORDER BY step DESC LIMIT 1;

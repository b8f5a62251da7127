-- docs/format.md describes the columns.

-- This lock holds up no reader or writer, and waiting a second for it makes autovacuum give way.
SET LOCAL lock_timeout = '2s';
LOCK {threads} IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '200ms';

-- Rows of these two tables keep changing at the front of an index, which is slow to walk until it is
-- vacuumed. That must not wait for a share of all the sleeping threads to change.
CREATE TABLE IF NOT EXISTS {agenda} (
    thread bigint PRIMARY KEY,
    version bigint NOT NULL DEFAULT 0,
    last_position bigint NOT NULL DEFAULT 0,
    due bigint,
    queue bytea,
    lane bytea
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

CREATE TABLE IF NOT EXISTS {inbox} (
    thread bigint,
    position bigint,
    time bigint NOT NULL,
    is_urgent boolean NOT NULL,
    kind text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (thread, position)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

CREATE TABLE IF NOT EXISTS {keys} (
    thread bigint,
    position bigint NOT NULL,
    key bytea,
    PRIMARY KEY (thread, key)
);

-- Its rows move to another shelf with each run, and leave dead entries where pages start.
CREATE TABLE IF NOT EXISTS {labels} (
    thread bigint,
    time timestamptz NOT NULL,
    word text COLLATE "C",
    shelf text COLLATE "C" NOT NULL,
    thread_id bytea NOT NULL,
    PRIMARY KEY (thread, word)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000);

-- These fail on another program's tables of those names.
SELECT thread, version, last_position, due, queue, lane FROM {agenda} LIMIT 0;
SELECT thread, position, time, is_urgent, kind, body FROM {inbox} LIMIT 0;
SELECT thread, position, key FROM {keys} LIMIT 0;
SELECT thread, time, word, shelf, thread_id FROM {labels} LIMIT 0;

CREATE INDEX IF NOT EXISTS {due_bare} ON {agenda} (queue, due, thread) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS {urgents_bare} ON {inbox} (thread) WHERE is_urgent;
CREATE INDEX IF NOT EXISTS {lab_id_bare} ON {labels} (word, shelf, thread_id);
CREATE INDEX IF NOT EXISTS {lab_at_bare} ON {labels} (word, shelf, time, thread_id);

-- If the table of threads was dropped, new threads must not inherit what the old ones left.
DELETE FROM {agenda} WHERE NOT EXISTS (SELECT FROM {threads});
DELETE FROM {inbox} WHERE NOT EXISTS (SELECT FROM {threads});
DELETE FROM {keys} WHERE NOT EXISTS (SELECT FROM {threads});
DELETE FROM {labels} WHERE NOT EXISTS (SELECT FROM {threads});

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
        EXECUTE format('GRANT %s ON %s, %s, %s, %s TO %s', granted.privilege_type,
                       {agenda_name}, {inbox_name}, {keys_name}, {labels_name}, granted.who);
    END LOOP;
END $$;

-- Last, since it shuts everyone out until the commit. Adding a column that is NULL rewrites no row.
ALTER TABLE {threads}
    ADD COLUMN IF NOT EXISTS graph bytea,
    ADD COLUMN IF NOT EXISTS labels text;

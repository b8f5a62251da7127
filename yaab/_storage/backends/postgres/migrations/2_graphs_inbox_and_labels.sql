-- docs/format.md describes the columns.

-- This lock holds up no reader or writer, and waiting a second for it makes autovacuum give way.
SET LOCAL lock_timeout = '2s';
LOCK {threads} IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '200ms';

CREATE TABLE IF NOT EXISTS {inbox} (
    thread bigint,
    position bigint,
    due_at timestamptz NOT NULL,
    kind text COLLATE "C" NOT NULL,
    topic bytea,
    key bytea,
    body bytea,
    PRIMARY KEY (thread, position),
    UNIQUE (thread, kind, key)
);

CREATE TABLE IF NOT EXISTS {labels} (
    thread bigint,
    settled_at timestamptz,
    name bytea,
    value bytea NOT NULL,
    thread_id bytea NOT NULL,
    PRIMARY KEY (thread, name),
    UNIQUE (name, value, thread_id),
    UNIQUE (name, value, settled_at, thread)
);

-- These fail on another program's tables of those names.
SELECT thread, position, due_at, kind, topic, key, body FROM {inbox} LIMIT 0;
SELECT thread, settled_at, name, value, thread_id FROM {labels} LIMIT 0;

-- If the table of threads was dropped, new threads must not inherit what the old ones left.
DELETE FROM {inbox} WHERE NOT EXISTS (SELECT FROM {threads});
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
        EXECUTE format('GRANT %s ON %s, %s TO %s',
                       granted.privilege_type, {inbox_name}, {labels_name}, granted.who);
    END LOOP;
END $$;

-- Last, since it shuts everyone out until the commit. Adding a column that is NULL rewrites no row.
ALTER TABLE {threads}
    ADD COLUMN IF NOT EXISTS graph bytea,
    ADD COLUMN IF NOT EXISTS graph_version integer,
    ADD COLUMN IF NOT EXISTS wake_at timestamptz;

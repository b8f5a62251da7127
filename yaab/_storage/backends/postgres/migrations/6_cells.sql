-- Limits and schedules. _storage/cells.py says what a cell is.
CREATE TABLE IF NOT EXISTS {cells} (
    family bytea,
    name bytea,
    version bigint NOT NULL,
    due bigint NOT NULL,
    body bytea NOT NULL,
    CONSTRAINT {cellkey_bare} PRIMARY KEY (family, name)
);
CREATE INDEX IF NOT EXISTS {celldue_bare} ON {cells} (family, due);

-- Each role gets on the new table what it has on the threads.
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
        EXECUTE format('GRANT %s ON %s TO %s', granted.privilege_type, {cells_name}, granted.who);
    END LOOP;
END $$;

-- Returns the cells that exist afterwards. It waits for rows that another call of it has locked,
-- which lasts for one commit. All calls lock in the same order, so they cannot deadlock.
CREATE OR REPLACE FUNCTION {swap}(
    expected bigint[], families bytea[], names bytea[], versions bigint[], dues bigint[],
    bodies bytea[]
) RETURNS TABLE (item integer, its_version bigint, its_due bigint, its_body bytea)
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
LANGUAGE plpgsql AS $$
DECLARE
    i integer;
BEGIN
    FOR i IN SELECT n FROM generate_subscripts(names, 1) n ORDER BY families[n], names[n], n LOOP
        IF versions[i] = 0 THEN
            DELETE FROM {cells}
            WHERE family = families[i] AND name = names[i] AND version = expected[i];
        ELSIF expected[i] = 0 THEN
            INSERT INTO {cells} VALUES (families[i], names[i], versions[i], dues[i], bodies[i])
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE {cells} SET version = versions[i], due = dues[i], body = bodies[i]
            WHERE family = families[i] AND name = names[i] AND version = expected[i];
        END IF;
        RETURN QUERY
        SELECT i - 1, version, due, body FROM {cells} WHERE family = families[i] AND name = names[i];
    END LOOP;
END $$;

-- The tables that yaab 0.5.0 made. It also made functions, whose names no migration may use or
-- overload: commit, read, list, trim, erase, stored and old_id. If it misses one, it replaces all.

DO $$ BEGIN
    IF to_regnamespace({home_name}) IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS {home};
    END IF;
END $$;

-- Ids are UTF-8 in a bytea, so that neither the database's encoding nor its collation matters.
-- Moving a head changes no indexed value, and the low fillfactor leaves it room on its page.
CREATE TABLE {threads} (
    id bigint GENERATED ALWAYS AS IDENTITY,
    sequence bigint NOT NULL,
    head bigint NOT NULL,
    step bigint NOT NULL,
    updated_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    thread_id bytea PRIMARY KEY,
    status text COLLATE "C" NOT NULL,
    owner text NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON {threads} (status, thread_id);

CREATE TABLE {records} (
    thread bigint,
    sequence bigint,
    frame bytea NOT NULL,
    PRIMARY KEY (thread, sequence)
);
ALTER TABLE {records} ALTER frame SET STORAGE EXTERNAL;

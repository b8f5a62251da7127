-- docs/format.md describes the columns. Adding one that is NULL rewrites no row.
ALTER TABLE yaab_threads ADD COLUMN graph TEXT;

-- These are here already only if yaab_threads was dropped, and new threads must not inherit them.
DROP TABLE IF EXISTS yaab_agenda;
DROP TABLE IF EXISTS yaab_inbox;
DROP TABLE IF EXISTS yaab_keys;

CREATE TABLE yaab_agenda (
    thread INTEGER PRIMARY KEY,
    version INTEGER NOT NULL DEFAULT 0,
    last_position INTEGER NOT NULL DEFAULT 0,
    due INTEGER,
    queue BLOB,
    lane BLOB
);
CREATE INDEX yaab_agenda_by_due ON yaab_agenda (queue, due) WHERE due NOT NULL;

CREATE TABLE yaab_inbox (
    thread INTEGER NOT NULL,
    position INTEGER NOT NULL,
    time INTEGER NOT NULL,
    is_urgent INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (thread, position)
);
CREATE INDEX yaab_inbox_urgent ON yaab_inbox (thread) WHERE is_urgent;

CREATE TABLE yaab_keys (
    thread INTEGER,
    key TEXT,
    position INTEGER NOT NULL,
    PRIMARY KEY (thread, key)
) WITHOUT ROWID;

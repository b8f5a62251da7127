-- docs/format.md describes the columns. Adding one that is NULL rewrites no row.
ALTER TABLE yaab_threads ADD COLUMN graph TEXT;
ALTER TABLE yaab_threads ADD COLUMN graph_version INTEGER;
ALTER TABLE yaab_threads ADD COLUMN wake_at INTEGER;
CREATE INDEX yaab_threads_by_wake ON yaab_threads (graph, wake_at) WHERE wake_at NOT NULL;

-- These are here already only if yaab_threads was dropped, and new threads must not inherit them.
DROP TABLE IF EXISTS yaab_inbox;
DROP TABLE IF EXISTS yaab_labels;

CREATE TABLE yaab_inbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    thread INTEGER NOT NULL,
    kind TEXT NOT NULL,
    topic BLOB,
    key BLOB,
    due_at INTEGER NOT NULL,
    body BLOB,
    UNIQUE (thread, kind, key)
);

CREATE TABLE yaab_labels (
    thread INTEGER,
    name TEXT,
    value TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    settled_at INTEGER,
    PRIMARY KEY (thread, name),
    UNIQUE (name, value, thread_id),
    UNIQUE (name, value, settled_at, thread)
) WITHOUT ROWID;

-- docs/format.md describes the columns.

-- These are here already only if yaab_threads was dropped, and new threads must not inherit them.
DROP TABLE IF EXISTS yaab_logs;
DROP TABLE IF EXISTS yaab_events;

CREATE TABLE yaab_logs (
    thread INTEGER,
    log INTEGER,
    due INTEGER NOT NULL,
    is_over INTEGER NOT NULL,
    PRIMARY KEY (thread, log)
) WITHOUT ROWID;
CREATE INDEX yaab_logs_by_due ON yaab_logs (due);

CREATE TABLE yaab_events (
    thread INTEGER NOT NULL,
    log INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (thread, log, number)
);

-- The index of labels. _storage/tenants/index.py explains it, and docs/format.md has the columns.
ALTER TABLE yaab_threads ADD COLUMN labels TEXT;
ALTER TABLE yaab_threads ADD COLUMN microseconds INTEGER;

-- It is here already only if yaab_threads was dropped, and new threads must not inherit it.
DROP TABLE IF EXISTS yaab_labels;

CREATE TABLE yaab_labels (
    thread INTEGER,
    word TEXT,
    shelf TEXT NOT NULL,
    time INTEGER NOT NULL,
    thread_id TEXT NOT NULL,
    PRIMARY KEY (thread, word)
) WITHOUT ROWID;
CREATE INDEX yaab_labels_by_id ON yaab_labels (word, shelf, thread_id);
CREATE INDEX yaab_labels_by_time ON yaab_labels (word, shelf, time, thread_id);

CREATE TRIGGER yaab_label AFTER INSERT ON yaab_threads WHEN new.labels NOT NULL BEGIN
    INSERT INTO yaab_labels
    SELECT new.id, value, new.status, new.updated_at * 1000 + ifnull(new.microseconds, 0),
        new.thread_id
    FROM json_each('["' || replace(new.labels, ' ', '","') || '"]'); END;

CREATE TRIGGER yaab_extend AFTER UPDATE OF labels ON yaab_threads BEGIN
    INSERT OR IGNORE INTO yaab_labels
    SELECT new.id, value, new.status, new.updated_at * 1000 + ifnull(new.microseconds, 0),
        new.thread_id
    FROM json_each('["' || replace(new.labels, ' ', '","') || '"]'); END;

-- A step of a run does not assign the status.
CREATE TRIGGER yaab_refile AFTER UPDATE OF status ON yaab_threads WHEN new.labels NOT NULL BEGIN
    UPDATE yaab_labels
    SET shelf = new.status, time = new.updated_at * 1000 + ifnull(new.microseconds, 0)
    WHERE thread = new.id; END;

CREATE TRIGGER yaab_unlabel AFTER DELETE ON yaab_threads WHEN old.labels NOT NULL BEGIN
    DELETE FROM yaab_labels WHERE thread = old.id; END;

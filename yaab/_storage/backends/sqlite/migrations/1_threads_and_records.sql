-- What yaab 0.5.0 made.

-- New tables would hide the threads of a file with pages but no table, or records but no threads.
CREATE TEMP TABLE damage (
    found CONSTRAINT "the list of tables in the file is damaged" CHECK (NOT found)
);
INSERT INTO damage SELECT page_count - freelist_count > 2
    FROM pragma_page_count, pragma_freelist_count WHERE NOT EXISTS (SELECT 1 FROM sqlite_master);
CREATE TABLE IF NOT EXISTS yaab_records (key INTEGER PRIMARY KEY, frame BLOB NOT NULL);
INSERT INTO damage SELECT EXISTS (SELECT 1 FROM yaab_records)
    WHERE NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'yaab_threads');
DROP TABLE temp.damage;

-- AUTOINCREMENT keeps a new thread from taking over the records of one whose row was lost.
CREATE TABLE yaab_threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL,
    head INTEGER NOT NULL,
    status TEXT NOT NULL,
    step INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    lease_until INTEGER NOT NULL,
    owner TEXT NOT NULL
);
CREATE INDEX yaab_threads_by_status ON yaab_threads (status, thread_id);

-- What a SQLite store runs, natively and in the reference. A name in braces stands for an earlier
-- section, or for `latest`, the newest schema version.
--
-- A record's key is its thread's id, then its own number in the low 32 bits. Keeping both in the
-- rowid stores a thread's records side by side, with no index.

-- name: now
-- The store's clock, in milliseconds since the epoch.
CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER)

-- name: lease_left
CAST(lease_until - {now} AS INTEGER)

-- name: settings
-- A short log is soon written over, which syncs faster than a file that grows. Every write
-- overwrites what it frees, as any may move a thread that is erased later.
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 128;
PRAGMA secure_delete = ON;

-- name: begin_read
BEGIN;

-- name: begin_write
-- A reader that turns writer fails at once if it is stale, whatever the timeout.
BEGIN IMMEDIATE;

-- name: commit
COMMIT;


-- Schema versions. `user_version` is left alone, since the file may be the application's own.

-- name: tables
SELECT name FROM sqlite_master WHERE type = 'table';

-- name: version
SELECT ifnull(max(version), 1) FROM yaab_schema;

-- name: journal_mode
SELECT journal_mode FROM pragma_journal_mode;

-- name: encoding
SELECT encoding FROM pragma_encoding;

-- name: use_wal
PRAGMA journal_mode = WAL;

-- name: mark
-- It fails if another process has applied the migration. Marks beyond it are left from a store
-- whose tables were dropped.
CREATE TABLE IF NOT EXISTS yaab_schema (
    version INTEGER PRIMARY KEY,
    applied_at INTEGER
        CONSTRAINT "a newer yaab has migrated this store; upgrade yaab" CHECK (applied_at NOT NULL)
);
DELETE FROM yaab_schema WHERE :version = 1;
INSERT INTO yaab_schema VALUES (:version, {now});

-- name: check_schema
-- Starts every write. It changes nothing, and breaks the constraint above if there is a newer mark.
UPDATE yaab_schema SET applied_at = NULL WHERE version > {latest};


-- Commits and reads.

-- name: new_graph
nullif(ifnull(:graph, graph), '')

-- name: find_thread
-- The last column says whether it needs no relisting, which also refiles its labels.
SELECT id, sequence, head, {lease_left},
    status = :status AND graph IS {new_graph} AND (labels IS NULL OR status = 'running')
FROM yaab_threads WHERE thread_id = :thread_id;

-- name: find_by_status
-- SQLite has no checksums, and a thread that one damaged index hid would run from its start. So an
-- unknown thread is also looked for in the other index, under each status that is there.
WITH RECURSIVE statuses (name) AS (
    SELECT min(status) FROM yaab_threads
    UNION ALL
    SELECT (SELECT min(status) FROM yaab_threads WHERE status > name) FROM statuses
    WHERE name NOT NULL
)
SELECT 1 FROM statuses CROSS JOIN yaab_threads INDEXED BY yaab_threads_by_status
WHERE status = name AND thread_id = :thread_id;

-- name: add_thread
INSERT INTO yaab_threads
    (thread_id, sequence, head, status, step, updated_at, microseconds, lease_until, owner, graph,
    labels)
VALUES (:thread_id, :sequence, :head, :status, :step, :now_us / 1000, :now_us % 1000,
    {now} + :lease_ms, :owner, nullif(:graph, ''), :labels);

-- name: set_time
-- SQLite's own clock is too coarse to put writes in order.
updated_at = :now_us / 1000, microseconds = :now_us % 1000

-- name: set_head
sequence = :sequence, head = :head, step = :step, owner = :owner,
{set_time}, lease_until = {now} + :lease_ms

-- name: move_head
-- Assigning an indexed column rewrites a page of its index, even if it stays the same.
UPDATE yaab_threads SET {set_head} WHERE id = :id;

-- name: relist
UPDATE yaab_threads SET {set_head}, status = :status, graph = {new_graph} WHERE id = :id;

-- name: add_record
INSERT INTO yaab_records (key, frame) VALUES ((:id << 32) + :number, :frame);

-- name: read_records
-- The frame is left as it is, since any function of it would copy it. -1 stands for the oldest.
SELECT key & 0xFFFFFFFF, frame FROM yaab_records
WHERE key BETWEEN :id << 32 AND (:id << 32) + max(0, min(0xFFFFFFFF, CASE :last
    WHEN -1 THEN (SELECT min(key) - (:id << 32) FROM yaab_records WHERE key >= :id << 32)
    ELSE :last
END))
ORDER BY key DESC;


-- Everything else.

-- name: has_cells
SELECT 1 FROM yaab_cells WHERE family = :family;

-- name: renew
UPDATE yaab_threads SET lease_until = {now} + :lease_ms
WHERE thread_id = :thread_id AND status = 'running' AND owner = :owner;
SELECT changes();

-- name: written
CAST(updated_at * 1000 + ifnull(microseconds, 0) AS INTEGER)

-- name: rows
-- The casts keep one damaged row from hiding all the others.
SELECT CAST(thread_id AS TEXT), CAST(status AS TEXT), CAST(owner AS TEXT), CAST(step AS INTEGER),
    {written}, {lease_left}, graph, CAST(labels AS TEXT)
FROM yaab_threads

-- name: rows_after
{rows} WHERE thread_id >= ifnull(:after, '') AND thread_id IS NOT :after

-- name: threads
{rows_after} ORDER BY thread_id LIMIT :limit;

-- name: threads_by_status
{rows_after} AND status = :status ORDER BY thread_id LIMIT :limit;

-- name: threads_in_utf16
-- There the index is not in the order of the code points. SQLite has RTRIM only for UTF-8, so it
-- converts what it compares. The last character keeps it from ignoring spaces at the end.
{rows} WHERE status = ifnull(:status, status)
    AND (:after IS NULL OR (thread_id || char(1)) COLLATE RTRIM > :after || char(1))
ORDER BY (thread_id || char(1)) COLLATE RTRIM LIMIT :limit;

-- name: first_key
((SELECT id FROM yaab_threads WHERE thread_id = :thread_id) << 32)

-- name: trim
UPDATE yaab_records SET frame = :base
WHERE :number BETWEEN 1 AND 0xFFFFFFFF AND key = {first_key} + :number
    AND substr(frame, -8) = :checksum;
SELECT changes();
DELETE FROM yaab_records WHERE key BETWEEN {first_key} AND (
    SELECT key - 1 FROM yaab_records
    WHERE :number BETWEEN 1 AND 0xFFFFFFFF AND key = {first_key} + :number AND frame = :base
);

-- name: id_to_delete
(SELECT id FROM yaab_threads
WHERE thread_id = :thread_id AND labels IS ifnull(:labels, labels) AND (:head = 0 OR :head = head
    AND NOT EXISTS (SELECT 1 FROM yaab_inbox WHERE thread = id AND kind <> 'message')))

-- name: is_gone
NOT EXISTS (SELECT 1 FROM yaab_threads WHERE thread_id = :thread_id)

-- name: delete
DELETE FROM yaab_records
WHERE key BETWEEN {id_to_delete} << 32 AND ({id_to_delete} << 32) + 0xFFFFFFFF;
DELETE FROM yaab_agenda WHERE thread = {id_to_delete};
DELETE FROM yaab_inbox WHERE thread = {id_to_delete};
DELETE FROM yaab_keys WHERE thread = {id_to_delete};
DELETE FROM yaab_events WHERE thread = {id_to_delete};
DELETE FROM yaab_logs WHERE thread = {id_to_delete};
DELETE FROM yaab_threads WHERE id = {id_to_delete};
SELECT {is_gone};


-- Upstream's table.

-- name: has_upstream
SELECT 1 WHERE 3 = (
    SELECT count(*) FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.name LIKE 'checkpoints' AND columns.name IN ('thread_id', 'step', 'blob')
);

-- name: upstream_ids
SELECT DISTINCT CAST(thread_id AS TEXT) FROM checkpoints WHERE thread_id NOT NULL;

-- name: read_upstream
SELECT step, CAST(ifnull(blob, '') AS BLOB) FROM checkpoints
WHERE thread_id = :thread_id AND step <= :last ORDER BY step DESC LIMIT 1;

-- name: delete_upstream
DELETE FROM checkpoints WHERE thread_id = :thread_id AND {is_gone};

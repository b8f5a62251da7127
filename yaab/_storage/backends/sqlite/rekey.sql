-- What `yaab rekey` runs. _storage/encryption/rewrites.py says what each operation does.

-- name: thread
(SELECT id FROM yaab_threads WHERE thread_id = :thread_id)

-- name: record
UPDATE yaab_records SET frame = :new WHERE key = {first_key} + :number AND substr(frame, -8) = :tail;
UPDATE yaab_threads SET head = :new_name
WHERE thread_id = :thread_id AND head = :old_name AND head <> :new_name AND changes();

-- name: entry
UPDATE yaab_inbox SET body = :new
WHERE thread = {thread} AND position = :number AND substr(body, -8) = :tail;

-- name: chunk
UPDATE yaab_events SET body = :new
WHERE thread = {thread} AND log = :log AND number = :number AND substr(body, -8) = :tail;

-- name: key
DELETE FROM yaab_keys WHERE thread = {thread} AND key = :key;

-- name: blob
UPDATE checkpoints SET blob = :new
WHERE thread_id = :thread_id AND step = :number AND substr(CAST(blob AS BLOB), -8) = :tail;

-- name: families
SELECT DISTINCT family FROM yaab_cells;

-- name: forget_lanes
-- A thread that is off the agenda keeps the name of its last lane.
UPDATE yaab_agenda SET queue = NULL, lane = NULL WHERE due IS NULL AND lane NOT NULL;

-- name: vacuum
VACUUM;

-- name: empty_log
PRAGMA wal_checkpoint(TRUNCATE);

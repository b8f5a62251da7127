-- What the event store runs. _storage/event_store.py says what each operation does.

-- name: thread
(SELECT id FROM yaab_threads WHERE thread_id = :thread_id)

-- name: if_owned
FROM yaab_threads
WHERE thread_id = :thread_id AND (:owner = '' OR (owner = :owner AND status = 'running'))

-- name: begin
INSERT OR IGNORE INTO yaab_logs SELECT id, :log, :due, 0 {if_owned};

-- name: append
INSERT OR IGNORE INTO yaab_events SELECT id, :log, :number, :body {if_owned};
SELECT count(*) {if_owned};

-- name: read
SELECT :item, body FROM yaab_events
WHERE thread = {thread} AND log = :log AND number >= :start AND number < :start + :most
ORDER BY number;

-- name: due
SELECT thread_id, log, due, is_over FROM yaab_logs CROSS JOIN yaab_threads ON id = thread
WHERE due <= :now ORDER BY due LIMIT :most;

-- name: put_off
UPDATE yaab_logs SET due = :due, is_over = :is_over WHERE thread = {thread} AND log = :log;

-- name: remove
DELETE FROM yaab_events WHERE thread = {thread} AND log = :log;
DELETE FROM yaab_logs WHERE thread = {thread} AND log = :log;

-- name: logs
SELECT :item, log, due, is_over FROM yaab_logs WHERE thread = {thread};

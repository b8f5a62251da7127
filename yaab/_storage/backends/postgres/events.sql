-- What the event store runs. Its functions are in its migration.

-- name: append
SELECT * FROM {log_add}($1, $2, $3, $4, $5, $6) WHERE {is_ours};

-- name: is_quiet
-- False while a chunk is being added to the thread.
SELECT EXISTS (SELECT FROM {threads} WHERE thread_id = $1 FOR UPDATE SKIP LOCKED)
    OR NOT EXISTS (SELECT FROM {threads} WHERE thread_id = $1);

-- name: read
SELECT * FROM {log_get}($1, $2, $3, $4) WHERE {is_ours};

-- name: due
SELECT * FROM {expired}($1, $2) WHERE {is_ours};

-- name: change
SELECT count(*) FROM {log_set}($1, $2, $3, $4) WHERE {is_ours};

-- name: logs
SELECT item - 1, l.log, l.due, l.is_over FROM unnest($1) WITH ORDINALITY given (thread_id, item)
JOIN {threads} t USING (thread_id) JOIN {logs} l ON l.thread = t.id WHERE {is_ours};

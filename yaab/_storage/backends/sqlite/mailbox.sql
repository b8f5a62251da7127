-- What the mailbox runs. _storage/mailbox.py says what each operation does, and has the verdicts'
-- numbers. Lists come as JSON, and keys in hexadecimal.
--
-- A statement with `WHERE changes()` does its part only if the statement before it did.

-- name: thread
(SELECT id FROM yaab_threads WHERE thread_id = :thread_id)

-- name: known_keys
FROM json_each(:keys) AS given CROSS JOIN yaab_keys AS known
WHERE known.thread = {thread} AND known.key = given.value

-- name: verdict
CASE
    WHEN {thread} IS NULL THEN
        CASE WHEN :kind IS NULL THEN 2 WHEN :parent IS NULL THEN 4 WHEN :parent THEN 3 ELSE 0 END
    WHEN EXISTS (SELECT 1 {known_keys}) THEN 1
    WHEN :kind IS NULL THEN 2
    WHEN NOT :is_urgent AND (SELECT count(*) FROM yaab_inbox WHERE thread = {thread}) >= :most THEN 5
    WHEN :parent NOT NULL AND NOT EXISTS (
        SELECT 1 FROM yaab_threads
        WHERE thread_id = :thread_id AND head = :parent AND NOT (:if_lapsed AND {lease_left} > 0)
    ) THEN 3
    ELSE 0
END

-- name: next
CASE last_position WHEN 0 THEN :first ELSE last_position + 1 END

-- name: judge
-- The verdict, the next position, and the first known key's position and index.
SELECT {verdict}, ifnull((SELECT {next} FROM yaab_agenda WHERE thread = {thread}), :first),
    position, key_index
FROM (SELECT known.position, min(given.key) AS key_index {known_keys})

-- name: is_earlier
(:due < due OR due IS NULL)

-- name: add_entry
ON CONFLICT (thread) DO UPDATE SET
    version = version + {next} - last_position, last_position = {next},
    queue = CASE WHEN {is_earlier} THEN :queue ELSE queue END,
    lane = CASE WHEN {is_earlier} THEN :lane ELSE lane END,
    due = CASE WHEN {is_earlier} THEN :due ELSE due END;
INSERT INTO yaab_inbox
SELECT thread, last_position, :time, :is_urgent, :kind, :body FROM yaab_agenda
WHERE thread = {thread} AND changes();
INSERT OR IGNORE INTO yaab_keys
SELECT thread, given.value, last_position FROM yaab_agenda, json_each(:keys) AS given
WHERE thread = {thread} AND changes()

-- name: post
{judge};
INSERT INTO yaab_agenda SELECT {thread}, :first, :first, :due, :queue, :lane WHERE {verdict} = 0
{add_entry};

-- name: post_with_record
{judge};
INSERT INTO yaab_threads
    (thread_id, sequence, head, status, step, updated_at, microseconds, lease_until, owner, graph,
    labels)
SELECT :thread_id, 1, :head, :status, :step, :now_us / 1000, :now_us % 1000, {now}, '',
    nullif(:graph, ''), :labels
WHERE {verdict} = 0
ON CONFLICT (thread_id) DO UPDATE SET
    sequence = sequence + 1, head = :head, status = :status, step = :step, owner = '',
    {set_time}, lease_until = {now}, graph = {new_graph};
INSERT INTO yaab_records
SELECT (id << 32) + sequence, :frame FROM yaab_threads WHERE thread_id = :thread_id AND changes();
INSERT INTO yaab_agenda SELECT {thread}, :first, :first, :due, :queue, :lane WHERE changes()
{add_entry};

-- name: peek
SELECT :item, version, position, kind, time, body FROM yaab_agenda AS agenda
LEFT JOIN yaab_inbox AS inbox ON inbox.thread = agenda.thread AND position > :after
WHERE agenda.thread = {thread} ORDER BY position;

-- name: remove
DELETE FROM yaab_inbox WHERE thread = {thread} AND position IN (SELECT value FROM json_each(:remove));

-- name: add_slot
INSERT OR IGNORE INTO yaab_agenda (thread) SELECT id FROM yaab_threads WHERE thread_id = :thread_id

-- name: nudge
{add_slot};
UPDATE yaab_agenda SET queue = :queue, lane = :lane, due = :due
WHERE thread = {thread} AND {is_earlier};
UPDATE yaab_agenda SET version = version + 1 WHERE thread = {thread};

-- name: plan
{add_slot};
UPDATE yaab_agenda SET
    queue = CASE WHEN version = :version OR due IS NULL THEN :queue ELSE queue END,
    lane = CASE WHEN version = :version OR due IS NULL THEN :lane ELSE lane END,
    due = CASE WHEN version = :version THEN :due ELSE 0 END
WHERE thread = {thread};

-- name: lanes
-- It leaps from the first row of each queue to that of the next.
SELECT lane, due FROM (
    WITH RECURSIVE firsts (queue, lane, due) AS (
        SELECT :graph, NULL, NULL
        UNION ALL
        SELECT agenda.queue, agenda.lane, agenda.due FROM firsts CROSS JOIN yaab_agenda AS agenda
        WHERE agenda.thread = (
            SELECT thread FROM yaab_agenda INDEXED BY yaab_agenda_by_due
            WHERE due NOT NULL AND queue > firsts.queue AND queue <= :highest
            ORDER BY queue, due LIMIT 1
        )
    )
    SELECT * FROM firsts
) WHERE due NOT NULL;

-- name: is_busy
(SELECT status = 'running' AND {lease_left} > 0 FROM yaab_threads WHERE id = thread)

-- name: take
-- The choice is noted down, since a lease may lapse between two statements. `is_busy` is NULL for
-- a thread that 0.5.0 has deleted, which leaves the agenda here.
CREATE TEMP TABLE IF NOT EXISTS yaab_taken (thread INTEGER, is_busy INTEGER);
DELETE FROM temp.yaab_taken;
INSERT INTO temp.yaab_taken SELECT thread, is_busy FROM (
    SELECT *, sum(size) OVER (ORDER BY due, thread) - size AS earlier FROM (
        SELECT thread, due, {is_busy} AS is_busy, (
            SELECT total(length(body)) FROM yaab_inbox WHERE thread = agenda.thread
        ) AS size
        FROM yaab_agenda AS agenda WHERE queue = :queue AND due <= :now
        ORDER BY due, thread LIMIT :most
    )
) WHERE earlier < :room ORDER BY due, thread;
UPDATE yaab_agenda SET version = version + 1, due = :held_until
WHERE thread IN (SELECT thread FROM temp.yaab_taken WHERE NOT is_busy);
UPDATE yaab_agenda SET due = :busy_until
WHERE thread IN (SELECT thread FROM temp.yaab_taken WHERE is_busy);
UPDATE yaab_agenda SET due = NULL
WHERE thread IN (SELECT thread FROM temp.yaab_taken WHERE is_busy IS NULL);
SELECT :item, thread_id, version, position, kind, time, body FROM temp.yaab_taken AS taken
CROSS JOIN yaab_threads ON id = taken.thread
CROSS JOIN yaab_agenda AS agenda ON agenda.thread = taken.thread
LEFT JOIN yaab_inbox AS inbox ON inbox.thread = taken.thread
WHERE NOT is_busy ORDER BY taken.rowid, position;

-- name: urgent
SELECT DISTINCT thread_id FROM yaab_inbox INDEXED BY yaab_inbox_urgent
CROSS JOIN yaab_threads ON id = thread WHERE is_urgent;

-- name: export
SELECT :item, 'agenda', last_position, version, due, queue, lane, NULL
FROM yaab_agenda WHERE thread = {thread}
UNION ALL
SELECT :item, 'inbox', position, is_urgent, time, NULL, body, kind
FROM yaab_inbox WHERE thread = {thread}
UNION ALL
SELECT :item, 'keys', position, NULL, NULL, NULL, NULL, key FROM yaab_keys WHERE thread = {thread};

-- name: unchanged
FROM yaab_agenda WHERE thread = {thread} AND version = :expected

-- name: begin_restoring
{add_slot};
DELETE FROM yaab_inbox WHERE thread = (SELECT thread {unchanged});

-- name: restore_entry
INSERT INTO yaab_inbox SELECT thread, :position, :time, :is_urgent, :kind, :body {unchanged};

-- name: restore_key
INSERT OR IGNORE INTO yaab_keys SELECT thread, :key, :position {unchanged};

-- name: end_restoring
UPDATE yaab_agenda
SET version = :version, last_position = :last_position, queue = :queue, lane = :lane, due = :due
WHERE thread = {thread} AND version = :expected;
SELECT changes();

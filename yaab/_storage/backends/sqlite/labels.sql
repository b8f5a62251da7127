-- What the index of labels runs. _storage/tenants/index.py says what each operation does, and the
-- triggers of the labels' migration keep the index. Lists come as JSON.

-- name: shelves
(SELECT value FROM json_each(:shelves))

-- name: by_id
{rows} WHERE id IN (
    SELECT thread FROM yaab_labels INDEXED BY yaab_labels_by_id
    WHERE word = :word AND shelf IN {shelves}
        AND thread_id >= ifnull(:after, '') AND thread_id IS NOT :after
    ORDER BY thread_id LIMIT :most
) ORDER BY thread_id;

-- name: at_rest
SELECT thread FROM yaab_labels INDEXED BY yaab_labels_by_time
WHERE word = :word AND shelf IN (SELECT value FROM json_each(:shelves) WHERE value <> 'running')

-- name: running
SELECT thread FROM yaab_labels INDEXED BY yaab_labels_by_id
WHERE word = :word AND shelf = 'running' AND 'running' IN {shelves}

-- name: newest
{rows} WHERE ({written}, +thread_id) < (:time, :after) AND id IN (
    SELECT thread FROM (
        {at_rest} AND (time, thread_id) < (:time, :after)
        ORDER BY time DESC, thread_id DESC LIMIT :most
    ) UNION ALL {running}
) ORDER BY {written} DESC, thread_id DESC LIMIT :most;

-- name: oldest
{rows} WHERE ({written}, +thread_id) > (:time, :after) AND id IN (
    SELECT thread FROM (
        {at_rest} AND (time, thread_id) > (:time, :after) ORDER BY time, thread_id LIMIT :most
    ) UNION ALL {running}
) ORDER BY {written}, thread_id LIMIT :most;

-- name: row
{rows} WHERE thread_id = :thread_id;

-- name: extend
UPDATE yaab_threads SET labels = :new WHERE thread_id = :thread_id AND ifnull(labels, '') = :old;
SELECT changes();

-- name: quieten
UPDATE yaab_labels SET shelf = shelf || '.'
WHERE shelf IN ('paused', 'failed', 'cancelled')
    AND thread = (SELECT id FROM yaab_threads WHERE thread_id = :thread_id AND head = :head);

-- name: size
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;

-- name: vacuum
VACUUM;

-- name: empty_log
-- The log still has the pages as they were. It gives 1 first if a reader is in the way.
PRAGMA wal_checkpoint(TRUNCATE);

-- What `yaab rekey` runs. _storage/encryption/rewrites.py says what each operation does.
--
-- A rotation locks no thread's row, so it holds up no commit.

-- name: record
WITH replaced AS (
    UPDATE {records} r SET frame = g.new
    FROM unnest($1, $2, $3, $4, $5, $6) g (thread_id, number, tail, new, old_name, new_name)
    JOIN {threads} t USING (thread_id)
    WHERE r.thread = t.id AND r.sequence = g.number
        AND substr(r.frame, length(r.frame) - 7) = g.tail AND {is_ours}
    RETURNING g.thread_id, g.old_name, g.new_name
)
UPDATE {threads} t SET head = g.new_name FROM replaced g
WHERE t.thread_id = g.thread_id AND t.head = g.old_name AND t.head <> g.new_name;

-- name: entry
UPDATE {inbox} e SET body = g.new
FROM unnest($1, $2, $3, $4) g (thread_id, number, tail, new) JOIN {threads} t USING (thread_id)
WHERE e.thread = t.id AND e.position = g.number
    AND substr(e.body, length(e.body) - 7) = g.tail AND {is_ours};

-- name: chunk
UPDATE {events} e SET body = g.new
FROM unnest($1, $2, $3, $4, $5) g (thread_id, number, tail, new, log)
JOIN {threads} t USING (thread_id)
WHERE e.thread = t.id AND e.log = g.log AND e.number = g.number
    AND substr(e.body, length(e.body) - 7) = g.tail AND {is_ours};

-- name: key
DELETE FROM {keys} k USING unnest($1, $2) g (thread_id, key) JOIN {threads} t USING (thread_id)
WHERE k.thread = t.id AND k.key = g.key AND {is_ours};

-- name: blob
UPDATE {upstream} u SET blob = g.new FROM unnest($1, $2, $3, $4) g (thread_id, number, tail, new)
WHERE u.thread_id = convert_from(g.thread_id, 'UTF8') AND u.step = g.number
    AND substr(u.blob, length(u.blob) - 7) = g.tail AND {is_ours};

-- name: families
SELECT DISTINCT family FROM {cells} WHERE {is_ours};

-- name: forget_lanes
-- A thread that is off the agenda keeps the name of its last lane.
UPDATE {agenda} SET queue = NULL, lane = NULL WHERE due IS NULL AND lane IS NOT NULL AND {is_ours};

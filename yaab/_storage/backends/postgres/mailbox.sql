-- What the mailbox runs. Its functions are in the migration 4_mailbox_functions.sql.

-- name: post
SELECT outcome.* FROM {post}(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17
) posted, unnest(posted.verdicts, posted.positions, posted.key_indexes) outcome WHERE {is_ours};

-- name: plan
SELECT unnest({plan}($1, $2, $3, $4, $5, $6, $7)) WHERE {is_ours};

-- name: peek
SELECT * FROM {peek}($1, $2) WHERE {is_ours};

-- name: lanes
SELECT * FROM {lanes}($1) WHERE {is_ours};

-- name: take
SELECT * FROM {take}($1, $2, $3, $4, $5, $6) WHERE {is_ours};

-- name: urgent
SELECT * FROM {urgent}() WHERE {is_ours};

-- name: export
SELECT item - 1, part.* FROM unnest($1) WITH ORDINALITY given (thread_id, item)
JOIN {threads} t USING (thread_id), LATERAL (
    SELECT 'agenda', a.last_position, a.version, a.due, a.queue, a.lane, NULL::text
    FROM {agenda} a WHERE a.thread = t.id
    UNION ALL
    SELECT 'inbox', e.position, e.is_urgent::integer, e.time, NULL, e.body, e.kind
    FROM {inbox} e WHERE e.thread = t.id
    UNION ALL
    SELECT 'keys', k.position, NULL, NULL, NULL, NULL, encode(k.key, 'hex')
    FROM {keys} k WHERE k.thread = t.id
) part WHERE {is_ours};

-- name: restore
-- Each array has one item too many at its start, which gives it its type even if it is empty.
WITH box AS (
    INSERT INTO {agenda} AS a
    SELECT t.id, $3, $4, nullif($5, -1), $6::bytea, $7::bytea FROM {threads} t
    WHERE t.thread_id = $1 AND {is_ours} FOR KEY SHARE
    ON CONFLICT (thread) DO UPDATE
    SET version = $3, last_position = $4, due = excluded.due, queue = $6, lane = $7
    WHERE a.version = $2 RETURNING a.thread
), dropped AS (
    DELETE FROM {inbox} e USING box WHERE e.thread = box.thread AND e.position <> ALL ($8)
), entries AS (
    INSERT INTO {inbox} SELECT box.thread, e.place, e.sent, e.urgency = 1, e.kind, e.body
    FROM box, unnest($8, $9, $10, $11, $12) e (place, sent, urgency, kind, body) WHERE e.place > 0
    ON CONFLICT DO NOTHING
), known AS (
    INSERT INTO {keys} SELECT box.thread, k.* FROM box, unnest($13, $14) k (place, key)
    WHERE k.place > 0 ON CONFLICT DO NOTHING
)
SELECT count(*) FROM box;

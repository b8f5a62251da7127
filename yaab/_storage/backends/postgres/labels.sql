-- What the index of labels runs. Its functions are in its migration.

-- name: page
SELECT * FROM {shelved}($1, $2, $3, $4, $5, $6) WHERE {is_ours};

-- name: rows
SELECT t.thread_id, status, owner, step, round(date_part('epoch', updated_at) * 1e6)::bigint,
    ceil(date_part('epoch', lease_until - clock_timestamp()) * 1000)::bigint, graph, labels
FROM {threads} t WHERE t.thread_id = ANY ($1) AND {is_ours};

-- name: extend
SELECT {relabel}($1, $2, $3) WHERE {is_ours};

-- name: quieten
SELECT count(*) FROM {hush}($1, $2) WHERE {is_ours};

-- name: erase
SELECT * FROM {purge}($1, $2) WHERE {is_ours};

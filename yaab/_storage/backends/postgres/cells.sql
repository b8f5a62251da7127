-- What the cells run. Their table and their function are in the migration that is named for them.

-- name: read
SELECT item - 1, version, due, body FROM unnest($1, $2) WITH ORDINALITY given (family, name, item)
JOIN {cells} USING (family, name) WHERE {is_ours};

-- name: swap
SELECT * FROM {swap}($1, $2, $3, $4, $5, $6) WHERE {is_ours};

-- name: scan
SELECT * FROM {cells} WHERE family = $1 AND due <= $2 AND {is_ours} ORDER BY due LIMIT $3;

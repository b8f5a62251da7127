-- Wake-ups between processes.

-- name: channel
-- A channel belongs to the whole database. The table's id tells its stores apart, however they were
-- named or found along the search path.
SELECT 'yaab_' || {threads_name}::regclass::oid;

-- name: publish
-- It writes no row, so its commit does not wait for the disk.
SELECT count(pg_catalog.pg_notify('yaab_' || {threads_name}::regclass::oid || suffix, message))
FROM unnest($1::text[], $2::text[]) AS sent (suffix, message);

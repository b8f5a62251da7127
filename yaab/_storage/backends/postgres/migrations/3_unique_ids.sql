-- Logical replication does not carry sequences, so a new primary could hand out an id again.
CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS {by_id} ON {threads} (id);

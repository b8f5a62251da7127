-- A step changes neither column, so it still updates its thread's row in place.
CREATE INDEX CONCURRENTLY IF NOT EXISTS {by_wake} ON {threads} (graph, wake_at)
WHERE wake_at IS NOT NULL;

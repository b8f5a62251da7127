-- Limits and schedules. _storage/cells.py says what a cell is.
CREATE TABLE IF NOT EXISTS yaab_cells (
    family BLOB,
    name BLOB,
    version INTEGER NOT NULL,
    due INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (family, name)
);
CREATE INDEX IF NOT EXISTS yaab_cells_by_due ON yaab_cells (family, due);

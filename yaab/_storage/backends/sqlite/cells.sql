-- What the cells run. _storage/cells.py says what each operation does.

-- name: read
SELECT :family, :name, ifnull(version, 0), ifnull(due, 0), ifnull(body, x'')
FROM (SELECT 1) LEFT JOIN yaab_cells ON family = :family AND name = :name

-- name: swap
INSERT OR REPLACE INTO yaab_cells SELECT :family, :name, :version, :due, :body
WHERE :expected = ifnull((SELECT version FROM yaab_cells WHERE family = :family AND name = :name), 0);
{read}

-- name: remove
DELETE FROM yaab_cells WHERE family = :family AND name = :name AND version = :expected;
{read}

-- name: scan
SELECT * FROM yaab_cells WHERE family = :family AND due <= :until ORDER BY due LIMIT :most

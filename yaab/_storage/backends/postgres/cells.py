"""The cells' operations on Postgres. Each column of a batch travels as an array."""

from typing import Any

from ...cells import Cell, Scan, Swap
from .database import PostgresDatabase


def read(database: PostgresDatabase, cells: list[Cell]) -> list[Cell]:
    families, names, *_ = zip(*cells, strict=True)
    return _as_found(cells, database.rows("cells.read", families, names))


def swap(database: PostgresDatabase, swaps: list[Swap]) -> list[Cell]:
    columns = zip(*[(expected, *new) for expected, new in swaps], strict=True)
    return _as_found([new for _, new in swaps], database.rows("cells.swap", *columns))


def scan(database: PostgresDatabase, scans: list[Scan]) -> list[list[Cell]]:
    return [[Cell(*row) for row in database.rows("cells.scan", *each)] for each in scans]


def _as_found(cells: list[Cell], rows: list[Any]) -> list[Cell]:
    found = {item: rest for item, *rest in rows}
    return [Cell(cell.family, cell.name, *found.get(item, ())) for item, cell in enumerate(cells)]

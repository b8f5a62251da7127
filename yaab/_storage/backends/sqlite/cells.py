"""The cells' operations on SQLite. Their SQL is in cells.sql."""

from typing import Any

from ...cells import Cell, Scan, Swap
from .database import Request, SqliteDatabase


def read(database: SqliteDatabase, cells: list[Cell]) -> list[Cell]:
    requests: list[Request] = []
    for cell in cells:
        requests += database.requests("cells.read", family=cell.family, name=cell.name)
    return _cells(database.connector.run(requests))


def swap(database: SqliteDatabase, swaps: list[Swap]) -> list[Cell]:
    requests: list[Request] = []
    for expected, new in swaps:
        name = "cells.swap" if new.version else "cells.remove"
        requests += database.requests(name, expected=expected, **new._asdict())
    return _cells(database.change(requests))


def scan(database: SqliteDatabase, scans: list[Scan]) -> list[list[Cell]]:
    return [_cells(database.query("cells.scan", **each._asdict())) for each in scans]


def _cells(rows: list[Any]) -> list[Cell]:
    return [Cell(*row) for row in rows]

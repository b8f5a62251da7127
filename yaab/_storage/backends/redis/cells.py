"""The cells' operations on Redis. scripts/cells/swap.lua has the layout."""

from typing import Any

from ...._stores import POSTPONED
from ...cells import Cell, Scan, Swap
from .database import RedisDatabase
from .requests import COMMAND, MAY_BE_POSTPONED, how


def read(database: RedisDatabase, cells: list[Cell]) -> list[Cell]:
    requests = [
        (COMMAND, "HGET", database.keys.of_family(cell.family)[0], cell.name) for cell in cells
    ]
    fields = database.connector.run(requests)
    return [_cell(cell.family, cell.name, field) for cell, field in zip(cells, fields, strict=True)]


def swap(database: RedisDatabase, swaps: list[Swap]) -> list[Any]:
    script, requests = how(database.script("cells/swap"), 2, MAY_BE_POSTPONED), []
    for expected, (family, name, version, due, body) in swaps:
        field = b"%016x%016d%b" % (version, due, body) if version else b""
        known = b"%016x" % expected if expected else b""
        requests.append((script, *database.keys.of_family(family), name, known, field))
    return [
        POSTPONED if field is None else _cell(new.family, new.name, field)
        for (_, new), field in zip(swaps, database.connector.run(requests), strict=True)
    ]


def scan(database: RedisDatabase, scans: list[Scan]) -> list[Any]:
    script = how(database.script("cells/scan"), 2, MAY_BE_POSTPONED)
    requests = [
        (script, *database.keys.of_family(s.family), f"{s.until:016}", s.most) for s in scans
    ]
    return [
        POSTPONED if found is None else [_cell(each.family, *pair) for pair in found]
        for each, found in zip(scans, database.connector.run(requests), strict=True)
    ]


def _cell(family: bytes, name: bytes, field: bytes | None) -> Cell:
    if not field:
        return Cell(family, name)
    return Cell(family, name, int(field[:16], 16), int(field[16:32]), field[32:])

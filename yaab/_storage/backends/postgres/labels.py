"""The operations of the index of labels on Postgres. Their SQL is in labels.sql."""

from typing import Any, Final

from ...._stores import POSTPONED, ThreadRow
from ...durable_mailbox import signed
from ...tenants.index import Extension, Page
from .database import PostgresDatabase

#: By order, its direction in time and a time before its start. Floats are exact up to there.
_ORDERS: Final = {"id": (0, 0), "newest": (-1, 2**53), "oldest": (1, 0)}
#: Each deletion is a subtransaction, and more than 64 in one transaction slow the database down.
_MOST_DELETIONS: Final = 50


def page(database: PostgresDatabase, pages: list[Page]) -> list[list[ThreadRow]]:
    return [_page(database, each) for each in pages]


def rows(database: PostgresDatabase, ids: list[str]) -> list[ThreadRow | None]:
    found = database.rows("labels.rows", tuple(map(str.encode, ids)), as_text=True)
    return list(map({row[0]: row for row in found}.get, ids))


def extend(database: PostgresDatabase, extensions: list[Extension]) -> list[Any]:
    return _verdicts([database.rows("labels.extend", *each)[0] for each in extensions])


def quieten(database: PostgresDatabase, heads: list[tuple[str, int]]) -> list[None]:
    ids, names = zip(*heads, strict=True)
    database.rows("labels.quieten", tuple(map(str.encode, ids)), tuple(map(signed, names)))
    return [None] * len(heads)


def erase(database: PostgresDatabase, threads: list[tuple[str, str]]) -> list[Any]:
    outcomes = []
    for start in range(0, len(threads), _MOST_DELETIONS):
        ids, labels = zip(*threads[start : start + _MOST_DELETIONS], strict=True)
        outcomes += database.rows("labels.erase", tuple(map(str.encode, ids)), labels)
    return _verdicts(outcomes)


def scrub(database: PostgresDatabase, askers: list[None]) -> list[None]:
    """Only the tables' owner may vacuum them."""
    return askers


def _page(database: PostgresDatabase, page: Page) -> list[ThreadRow]:
    word, shelves, order, position, most = page
    direction, start = _ORDERS[order]
    time, thread_id = position or (start, "")
    after = thread_id.encode() + b"\0" * (order == "id" and position is not None)
    time = max(-(2**53), min(time, 2**53))
    return database.rows("labels.page", word, shelves, direction, time, after, most, as_text=True)


def _verdicts(outcomes: list[Any]) -> list[Any]:
    return [POSTPONED if verdict is None else bool(verdict) for (verdict,) in outcomes]

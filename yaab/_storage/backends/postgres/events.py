"""The event store's operations on Postgres. Each column of a batch travels as an array."""

from collections.abc import Iterable
from typing import Any, Final

from ...._stores import POSTPONED
from ...durable_event_store import bodies_from, logs_from
from ...event_store import Chunk, Expiry, Page
from .database import PostgresDatabase

_REMOVED: Final = -1


def append(database: PostgresDatabase, chunks: list[Chunk]) -> list[Any]:
    verdicts = database.rows("events.append", *_columns(chunks))
    return [POSTPONED if verdict is None else bool(verdict) for (verdict,) in verdicts]


def read(database: PostgresDatabase, pages: list[Page]) -> list[Any]:
    busy = {page for page in pages if page.is_takeover and not _is_quiet(database, page.thread_id)}
    found = bodies_from(len(pages), database.rows("events.read", *_columns(pages)[:4]))
    return [POSTPONED if page in busy else each for page, each in zip(pages, found, strict=True)]


def due(database: PostgresDatabase, asks: list[tuple[int, int]]) -> list[list[Expiry]]:
    return [
        [Expiry(whose.decode(), log, time, bool(is_over)) for whose, log, time, is_over in rows]
        for rows in (database.rows("events.due", *ask) for ask in asks)
    ]


def put_off(database: PostgresDatabase, expiries: list[Expiry]) -> list[None]:
    database.rows("events.change", *_columns((*each[:3], int(each.is_over)) for each in expiries))
    return [None] * len(expiries)


def remove(database: PostgresDatabase, logs: list[tuple[str, int]]) -> list[None]:
    database.rows("events.change", *_columns((*log, _REMOVED, 0) for log in logs))
    return [None] * len(logs)


def logs(database: PostgresDatabase, ids: list[str]) -> list[list[Expiry]]:
    return logs_from(ids, database.rows("events.logs", tuple(map(str.encode, ids))))


def _is_quiet(database: PostgresDatabase, thread_id: str) -> bool:
    return bool(database.rows("events.is_quiet", thread_id.encode())[0][0])


def _columns(items: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Each item starts with its thread's id."""
    ids, *others = zip(*items, strict=True)
    return [tuple(map(str.encode, ids)), *others]

"""The operations of the index of labels on SQLite. Their SQL is in labels.sql."""

from typing import Any, Final

from ...._stores import POSTPONED, ThreadRow
from ...durable_mailbox import signed
from ...tenants.index import Extension, Page
from .database import SqliteDatabase

#: In bytes. Rewriting a larger file would hold its writers up for more than a moment.
_MOST_TO_VACUUM: Final = 64 << 20


def page(database: SqliteDatabase, pages: list[Page]) -> list[list[ThreadRow]]:
    return [_page(database, each) for each in pages]


def rows(database: SqliteDatabase, ids: list[str]) -> list[ThreadRow | None]:
    requests = [r for each in ids for r in database.requests("labels.row", thread_id=each)]
    found = {row[0]: row for row in database.connector.run(requests)}
    return list(map(found.get, ids))


def extend(database: SqliteDatabase, extensions: list[Extension]) -> list[bool]:
    requests = [r for e in extensions for r in database.requests("labels.extend", **e._asdict())]
    return [bool(changed) for (changed,) in database.change(requests)]


def quieten(database: SqliteDatabase, heads: list[tuple[str, int]]) -> list[None]:
    requests = []
    for thread_id, head in heads:
        requests += database.requests("labels.quieten", thread_id=thread_id, head=signed(head))
    database.change(requests)
    return [None] * len(heads)


def erase(database: SqliteDatabase, threads: list[tuple[str, str]]) -> list[bool]:
    requests, has_upstream = [], database.has_upstream()
    for thread_id, labels in threads:
        requests += database.requests("delete", thread_id=thread_id, head=0, labels=labels)
        if has_upstream:
            requests += database.requests("delete_upstream", thread_id=thread_id)
    return [bool(is_gone) for (is_gone,) in database.change(requests)]


def scrub(database: SqliteDatabase, askers: list[None]) -> list[Any]:
    """`secure_delete` misses the copies that SQLite leaves in a page when it moves rows out."""
    # VACUUM may renumber the rows of an application's own tables.
    is_ours = all(name.startswith(("yaab_", "sqlite_")) for name in database.tables())
    if is_ours and database.query("labels.size")[0][0] <= _MOST_TO_VACUUM:
        database.query("labels.vacuum")
    [(is_held_up, _, _)] = database.query("labels.empty_log")
    return [POSTPONED if is_held_up else None] * len(askers)


def _page(database: SqliteDatabase, page: Page) -> list[ThreadRow]:
    word, shelves, order, position, most = page
    values = {"word": word, "shelves": str(list(shelves)).replace("'", '"'), "most": most}
    if order == "id":
        return database.query("labels.by_id", after=position and position.thread_id, **values)
    time, after = position or (2**63 - 1 if order == "newest" else -(2**63), "")
    return database.query(f"labels.{order}", time=time, after=after, **values)

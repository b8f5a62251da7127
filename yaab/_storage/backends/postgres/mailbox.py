"""The mailbox's operations on Postgres. Each column of a batch travels as an array."""

from collections.abc import Callable
from typing import Any, Final

from ...._layout import name_of, parent_of
from ...._stores import POSTPONED
from ...durable_mailbox import (
    Contents,
    Restore,
    Take,
    contents_from,
    lane_from,
    mail_from,
    names_of,
    signed,
    storable,
)
from ...listing import name_for_row
from ...mailbox import BUSY_MS, MAX_TAKEN_BYTES, Append, Mail, Plan, Post, Posted, Verdict
from .database import PostgresDatabase

_Record = tuple[bytes, int, int, str, int, bytes | None, str]

_VERDICTS: Final = tuple(Verdict)
_NO_RECORD: Final[_Record] = b"", 0, 0, "", 0, None, ""
_URGENT, _IF_LAPSED = 1, 2


def post(database: PostgresDatabase, posts: list[Post]) -> list[Any]:
    rows, keys = [], list[bytes]()
    for thread_id, kind, time, body, given, graph, lane, due, is_urgent, write in posts:
        keys += given
        flags, record = _URGENT * is_urgent, _NO_RECORD
        if write is not None:
            write = Append(*write)
            flags, record = flags + _IF_LAPSED * write.if_lapsed, _record(write)
        slot = *names_of(graph, lane), -1 if due is None else storable(due)
        rows.append((thread_id.encode(), kind or "", time, body, len(given), *slot, flags, *record))
    columns = list(zip(*rows, strict=True))
    outcomes = database.rows("mailbox.post", *columns[:5], tuple(keys), *columns[5:])
    if not outcomes:
        return _in_halves(post, database, posts)
    return [
        POSTPONED if verdict is None else Posted(_VERDICTS[verdict], position, key_index)
        for verdict, position, key_index in outcomes
    ]


def peek(database: PostgresDatabase, peeks: list[tuple[str, int]]) -> list[Mail]:
    ids, afters = zip(*peeks, strict=True)
    found = mail_from(database.rows("mailbox.peek", tuple(map(str.encode, ids)), afters))
    return [found.get(item) or Mail(0, []) for item in range(len(peeks))]


def plan(database: PostgresDatabase, plans: list[Plan]) -> list[Any]:
    rows, removed = [], list[int]()
    for thread_id, graph, lane, due, version, remove in plans:
        removed += remove
        slot = *names_of(graph, lane), -1 if due is None else storable(due)
        rows.append((thread_id.encode(), *slot, -1 if version is None else version, len(remove)))
    # The last 0 gives the array its type.
    outcomes = database.rows("mailbox.plan", *zip(*rows, strict=True), (*removed, 0))
    if not outcomes:
        return _in_halves(plan, database, plans)
    return [None if is_done else POSTPONED for (is_done,) in outcomes]


def lanes(database: PostgresDatabase, graphs: list[bytes]) -> list[list[tuple[str, int]]]:
    found = {graph: database.rows("mailbox.lanes", graph) for graph in set(graphs)}
    return [[(lane_from(lane), due) for lane, due in found[graph]] for graph in graphs]


def take(database: PostgresDatabase, takes: list[Take]) -> list[list[tuple[str, Mail]]]:
    results = []
    for each in takes:
        rows = database.rows("mailbox.take", *each[:4], each.now + BUSY_MS, MAX_TAKEN_BYTES)
        results.append([(whose.decode(), mail) for whose, mail in mail_from(rows).items()])
    return results


def urgent(database: PostgresDatabase, askers: list[None]) -> list[list[str]]:
    rows = database.rows("mailbox.urgent")
    return [[thread_id.decode() for (thread_id,) in rows if thread_id is not None] for _ in askers]


def export(database: PostgresDatabase, ids: list[str]) -> list[Contents]:
    return contents_from(len(ids), database.rows("mailbox.export", tuple(map(str.encode, ids))))


def restore(database: PostgresDatabase, restores: list[Restore]) -> list[bool]:
    results = []
    for thread_id, expected, (version, last_position, slot, entries, keys) in restores:
        queue, lane, due = slot or (b"", b"", -1)
        rows = [(e.position, e.time, int(is_urgent), e.kind, e.body) for e, is_urgent in entries]
        box = thread_id.encode(), expected, version, last_position, due, queue, lane
        inbox = zip((0, 0, 0, "", b""), *rows, strict=True)
        counts = database.rows("mailbox.restore", *box, *inbox, (0, *keys.values()), (b"", *keys))
        results.append(counts == [(1,)])
    return results


def _record(write: Append) -> _Record:
    frame = write.frame
    graph = None if write.graph is None else name_for_row(write.graph).encode()
    names = signed(parent_of(frame)), signed(name_of(frame))
    return frame, *names, write.status, write.step, graph, write.labels or ""


def _in_halves(
    operation: Callable[[PostgresDatabase, list[Any]], list[Any]],
    database: PostgresDatabase,
    items: list[Any],
) -> list[Any]:
    """For a batch that met a row which another transaction is adding. Most need not wait."""
    if len(items) == 1:
        return [POSTPONED]
    half = len(items) // 2
    return operation(database, items[:half]) + operation(database, items[half:])

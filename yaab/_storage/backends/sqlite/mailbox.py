"""The mailbox's operations on SQLite. Their SQL is in mailbox.sql."""

from time import time_ns
from typing import Any

from ...._layout import name_of, parent_of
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
from ...mailbox import (
    BUSY_MS,
    MAX_ENTRIES,
    MAX_TAKEN_BYTES,
    Append,
    Mail,
    Plan,
    Post,
    Posted,
    Verdict,
    first_position,
)
from .database import Request, SqliteDatabase


def post(database: SqliteDatabase, posts: list[Post]) -> list[Posted]:
    requests: list[Request] = []
    for each in posts:
        requests += database.requests(
            "mailbox.post" if each.write is None else "mailbox.post_with_record",
            thread_id=each.thread_id,
            kind=each.kind,
            keys="[" + ",".join([f'"{key.hex()}"' for key in each.keys]) + "]",
            is_urgent=int(each.is_urgent),
            most=MAX_ENTRIES,
            time=each.time,
            first=first_position(each.time),
            body=each.body,
            **_slot(each),
            **_record(each.write),
        )
    return [
        Posted(Verdict(verdict), new if verdict == Verdict.STORED else known or 0, key_index)
        for verdict, new, known, key_index in database.change(requests)
    ]


def peek(database: SqliteDatabase, peeks: list[tuple[str, int]]) -> list[Mail]:
    requests: list[Request] = []
    for item, (thread_id, after) in enumerate(peeks):
        requests += database.requests("mailbox.peek", item=item, thread_id=thread_id, after=after)
    found = mail_from(database.connector.run(requests))
    return [found.get(item) or Mail(0, []) for item in range(len(peeks))]


def plan(database: SqliteDatabase, plans: list[Plan]) -> list[None]:
    requests: list[Request] = []
    for each in plans:
        thread_id, version = each.thread_id, each.version
        if each.remove:
            remove = str(list(each.remove))
            requests += database.requests("mailbox.remove", thread_id=thread_id, remove=remove)
        if version is not None or each.due is not None:
            name = "mailbox.nudge" if version is None else "mailbox.plan"
            requests += database.requests(name, thread_id=thread_id, version=version, **_slot(each))
    database.change(requests)
    return [None] * len(plans)


def lanes(database: SqliteDatabase, graphs: list[bytes]) -> list[list[tuple[str, int]]]:
    found = [database.query("mailbox.lanes", graph=g, highest=g + b"\xff" * 8) for g in graphs]
    return [[(lane_from(lane), due) for lane, due in rows] for rows in found]


def take(database: SqliteDatabase, takes: list[Take]) -> list[list[tuple[str, Mail]]]:
    requests: list[Request] = []
    for item, each in enumerate(takes):
        limits = {"busy_until": each.now + BUSY_MS, "room": MAX_TAKEN_BYTES}
        requests += database.requests("mailbox.take", item=item, **each._asdict(), **limits)
    results: list[list[tuple[str, Mail]]] = [[] for _ in takes]
    rows = [(row[:2], *row[2:]) for row in database.change(requests)]
    for (item, thread_id), mail in mail_from(rows).items():
        results[item].append((thread_id, mail))
    return results


def urgent(database: SqliteDatabase, askers: list[None]) -> list[list[str]]:
    rows = database.query("mailbox.urgent")
    return [[thread_id for (thread_id,) in rows] for _ in askers]


def export(database: SqliteDatabase, ids: list[str]) -> list[Contents]:
    requests: list[Request] = []
    for item, thread_id in enumerate(ids):
        requests += database.requests("mailbox.export", item=item, thread_id=thread_id)
    return contents_from(len(ids), database.connector.run(requests))


def restore(database: SqliteDatabase, restores: list[Restore]) -> list[bool]:
    requests: list[Request] = []
    for thread_id, expected, (version, last_position, slot, entries, keys) in restores:
        box = {"thread_id": thread_id, "expected": expected}
        requests += database.requests("mailbox.begin_restoring", **box)
        for entry, is_urgent in entries:
            values = entry._asdict() | {"is_urgent": int(is_urgent)}
            requests += database.requests("mailbox.restore_entry", **box, **values)
        for key, position in keys.items():
            values = {"key": key.hex(), "position": position}
            requests += database.requests("mailbox.restore_key", **box, **values)
        values = dict(zip(("queue", "lane", "due"), slot or (None, None, None), strict=True))
        requests += database.requests(
            "mailbox.end_restoring", **box, **values, version=version, last_position=last_position
        )
    return [bool(changed) for (changed,) in database.change(requests)]


def _slot(item: Post | Plan) -> dict[str, Any]:
    queue, lane = names_of(item.graph, item.lane)
    return {"queue": queue, "lane": lane, "due": None if item.due is None else storable(item.due)}


def _record(write: Append | None) -> dict[str, Any]:
    if write is None:
        return {"parent": None, "if_lapsed": 0}
    frame, status, step, graph, if_lapsed, labels = Append(*write)
    return {
        "parent": signed(parent_of(frame)),
        "if_lapsed": int(if_lapsed),
        "head": signed(name_of(frame)),
        "frame": frame,
        "status": status,
        "step": step,
        "labels": labels,
        "now_us": time_ns() // 1000,
        "graph": None if graph is None else name_for_row(graph),
    }

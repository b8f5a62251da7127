"""The event store's operations on SQLite. Their SQL is in events.sql."""

from ...durable_event_store import bodies_from, logs_from
from ...event_store import Chunk, Expiry, Page
from .database import Request, SqliteDatabase


def append(database: SqliteDatabase, chunks: list[Chunk]) -> list[bool]:
    requests: list[Request] = []
    for chunk in chunks:
        if chunk.number == 1:
            requests += database.requests("events.begin", **chunk._asdict())
        requests += database.requests("events.append", **chunk._asdict())
    return [bool(is_owner) for (is_owner,) in database.change(requests)]


def read(database: SqliteDatabase, pages: list[Page]) -> list[list[bytes]]:
    requests: list[Request] = []
    for item, (thread_id, log, start, most, _) in enumerate(pages):
        values = {"thread_id": thread_id, "log": log, "start": start, "most": most}
        requests += database.requests("events.read", item=item, **values)
    return bodies_from(len(pages), database.connector.run(requests))


def due(database: SqliteDatabase, asks: list[tuple[int, int]]) -> list[list[Expiry]]:
    found = [database.query("events.due", now=now, most=most) for now, most in asks]
    return [[Expiry(id_, log, due, bool(over)) for id_, log, due, over in rows] for rows in found]


def put_off(database: SqliteDatabase, expiries: list[Expiry]) -> list[None]:
    requests: list[Request] = []
    for each in expiries:
        values = each._asdict() | {"is_over": int(each.is_over)}
        requests += database.requests("events.put_off", **values)
    database.change(requests)
    return [None] * len(expiries)


def remove(database: SqliteDatabase, logs: list[tuple[str, int]]) -> list[None]:
    requests: list[Request] = []
    for thread_id, log in logs:
        requests += database.requests("events.remove", thread_id=thread_id, log=log)
    database.change(requests)
    return [None] * len(logs)


def logs(database: SqliteDatabase, ids: list[str]) -> list[list[Expiry]]:
    requests: list[Request] = []
    for item, thread_id in enumerate(ids):
        requests += database.requests("events.logs", item=item, thread_id=thread_id)
    return logs_from(ids, database.connector.run(requests))

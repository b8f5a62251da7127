"""The operations of `yaab rekey` on SQLite. Their SQL is in rekey.sql."""

from typing import Any

from ...._layout import name_of
from ....exceptions import StorageError
from ...durable_mailbox import signed
from ...encryption.rewrites import Rewrite
from .database import Request, SqliteDatabase


def rewrite(database: SqliteDatabase, rewrites: list[Rewrite]) -> list[None]:
    requests: list[Request] = []
    for each in rewrites:
        values: dict[str, Any] = {"number": each.number, "log": each.log, "tail": each.tail}
        if each.what == "record":
            values |= {"old_name": signed(name_of(each.old)), "new_name": signed(name_of(each.new))}
        elif each.what == "key":
            values["key"] = each.old.hex()
        section = f"rekey.{each.what}"
        requests += database.requests(section, thread_id=each.thread_id, new=each.new, **values)
    database.change(requests)
    return [None] * len(rewrites)


def families(database: SqliteDatabase, askers: list[None]) -> list[list[bytes]]:
    return [[family for (family,) in database.query("rekey.families")] for _ in askers]


def scrub(database: SqliteDatabase, were_clear: list[bool]) -> list[None]:
    """A vacuum holds up every writer, so a rotation does without."""
    if was_clear := any(were_clear):
        database.change(database.requests("rekey.forget_lanes"))
        database.query("rekey.vacuum")
    [(is_busy, _, _)] = database.query("rekey.empty_log")
    if is_busy and was_clear:
        error = StorageError("a reader has the file locked, so its log still holds text in clear")
        error.transient = True
        raise error
    return [None] * len(were_clear)

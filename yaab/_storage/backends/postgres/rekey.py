"""The operations of `yaab rekey` on Postgres. Their SQL is in rekey.sql."""

from collections import defaultdict

from ...._layout import name_of
from ...durable_mailbox import signed
from ...encryption.rewrites import Rewrite
from .database import PostgresDatabase


def rewrite(database: PostgresDatabase, rewrites: list[Rewrite]) -> list[None]:
    rows = defaultdict(list)
    for each in rewrites:
        rows[each.what].append((each.thread_id.encode(), *_values_of(each)))
    for what, its_rows in rows.items():
        database.rows(f"rekey.{what}", *zip(*its_rows, strict=True))
    return [None] * len(rewrites)


def families(database: PostgresDatabase, askers: list[None]) -> list[list[bytes]]:
    return [[family for (family,) in database.rows("rekey.families")] for _ in askers]


def scrub(database: PostgresDatabase, were_clear: list[bool]) -> list[None]:
    """A full vacuum takes the tables' owner, and shuts everyone out. That is left to the user."""
    if any(were_clear):
        database.rows("rekey.forget_lanes")
    return [None] * len(were_clear)


def _values_of(rewrite: Rewrite) -> tuple[int | bytes, ...]:
    common = rewrite.number, rewrite.tail, rewrite.new
    match rewrite.what:
        case "record":
            return *common, signed(name_of(rewrite.old)), signed(name_of(rewrite.new))
        case "chunk":
            return *common, rewrite.log
        case "key":
            return (rewrite.old,)
    return common

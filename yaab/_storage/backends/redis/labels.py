"""The operations of the index of labels on Redis. scripts/labels/file.lua has the layout."""

from contextlib import suppress
from math import sqrt
from typing import Any

from ...._stores import POSTPONED, ThreadRow
from ....exceptions import YaabError
from ...tenants.index import Extension, Page
from .database import RedisDatabase
from .listing import read_rows
from .requests import MAY_BE_POSTPONED, how


def page(database: RedisDatabase, pages: list[Page]) -> list[list[ThreadRow]]:
    return [_page(database, each) for each in pages]


def rows(database: RedisDatabase, ids: list[str]) -> list[ThreadRow | None]:
    return read_rows(database.connector, database.keys, ids)


def extend(database: RedisDatabase, extensions: list[Extension]) -> list[Any]:
    return _for_each_thread(database, "labels/extend", extensions)


def quieten(database: RedisDatabase, heads: list[tuple[str, int]]) -> list[None]:
    _for_each_thread(database, "labels/quieten", [(i, head.to_bytes(8)) for i, head in heads])
    return [None] * len(heads)


def erase(database: RedisDatabase, threads: list[tuple[str, str]]) -> list[Any]:
    # First, since nothing would find them after a crash.
    database.delete_upstream([thread_id for thread_id, _ in threads])
    return _for_each_thread(database, "delete", [(i, bytes(8), labels) for i, labels in threads])


def scrub(database: RedisDatabase, askers: list[None]) -> list[None]:
    """Rewriting the server's files is left to its operator."""
    return askers


def _page(database: RedisDatabase, page: Page) -> list[ThreadRow]:
    at_rest, running = _entries(database, page)
    entries = at_rest + running
    parts = [_key(entry).partition("\0") for entry in entries]
    found = rows(database, [thread_id for _, _, thread_id in parts])
    listed: list[ThreadRow] = []
    stale = []
    for entry, (time, _, thread_id), row in zip(entries, parts, found, strict=True):
        if row is None or page.word not in (row[7] or "").split():  # It has expired.
            stale.append((thread_id, entry))
            row = thread_id, "", "", 0, 0, 0, None, None
        # One that was written just now keeps the place that it was found in.
        listed.append(row if time == "=" else (*row[:4], int(time), *row[5:]))
    with suppress(YaabError):  # A user who may only read can list all the same.
        _for_each_thread(database, "unlist", stale)
    if running:
        is_newest, after = page.order == "newest", page.after
        listed[len(at_rest) :] = [
            row
            for row in listed[len(at_rest) :]
            if row[1]
            and (not after or ((row[4], row[0]) < after if is_newest else (row[4], row[0]) > after))
        ]
        listed.sort(key=lambda row: (row[4], row[0]), reverse=is_newest)
    return listed[: page.most]


def _entries(database: RedisDatabase, page: Page) -> tuple[list[str], list[str]]:
    """The first of all the buckets' entries, and apart from them any that are not in order."""
    script, is_newest = how(database.script("labels/page"), 1), page.order == "newest"
    arguments = page.word, f" {' '.join(page.shelves)} ", page.order, *_bounds(page)
    # Each bucket is asked for a little beyond its even share, and the few that have more, again.
    asked = database.keys.indexes
    share = page.most / len(asked)
    each = int(share + 2 * sqrt(share)) + 1
    buckets: dict[str, list[Any]] = {}
    while True:
        replies = database.connector.run([(script, i, *arguments, each) for i in asked], True)
        buckets |= zip(asked, replies, strict=True)
        at_rest, running, unfinished = [], [], []
        for index, lists in buckets.items():
            for found in filter(None, lists):
                if page.order != "id" and _key(found[0]).startswith("="):
                    running += found
                else:
                    at_rest += found
                    if len(found) == each < page.most:
                        unfinished.append((index, found[-1]))
        at_rest.sort(key=_key, reverse=is_newest)
        del at_rest[page.most :]
        kept = set(at_rest)
        if not (asked := list({index for index, last in unfinished if last in kept})):
            return at_rest, running
        each = page.most


def _bounds(page: Page) -> tuple[str, str]:
    if page.order == "id":
        return "[=" if page.after is None else f"(=\0{page.after.thread_id}", "(>"
    if page.after is None:
        return ("(:", "[0") if page.order == "newest" else ("[0", "(:")
    start = f"({page.after.time:016}\0{page.after.thread_id}"
    return start, "[0" if page.order == "newest" else "(:"


def _key(entry: str) -> str:
    """What follows its word and its shelf."""
    return entry.split(" ", 2)[2]


def _for_each_thread(database: RedisDatabase, name: str, items: list[Any]) -> list[Any]:
    """Each item is a thread's id and the arguments for the script, which returns 0 or 1."""
    script = how(database.script(name), 2, MAY_BE_POSTPONED)
    requests = [(script, *database.keys.of_thread(item[0]), *item[1:]) for item in items]
    replies = database.connector.run(requests) if requests else []
    return [POSTPONED if reply is None else reply == 1 for reply in replies]

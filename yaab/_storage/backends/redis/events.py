"""The event store's operations on Redis. scripts/events/append.lua has the layout."""

from typing import Any

from ...._stores import POSTPONED
from ...event_store import Chunk, Expiry, Page
from .database import RedisDatabase
from .requests import COMMAND, MAY_BE_POSTPONED, how


def append(database: RedisDatabase, chunks: list[Chunk]) -> list[Any]:
    items = [(*chunk[:5], _word(chunk.log, chunk.due, False)) for chunk in chunks]
    return _for_each_thread(database, "append", items)


def read(database: RedisDatabase, pages: list[Page]) -> list[list[bytes]]:
    script = how(database.script("events/read"), 1)
    requests = [(script, database.keys.of_thread(page.thread_id)[0], *page[1:4]) for page in pages]
    return list(map(list, database.connector.run(requests)))


def due(database: RedisDatabase, asks: list[tuple[int, int]]) -> list[list[Expiry]]:
    return [_due(database, now, most) for now, most in asks]


def put_off(database: RedisDatabase, expiries: list[Expiry]) -> list[Any]:
    items = [(each.thread_id, each.log, _word(*each[1:])) for each in expiries]
    return _for_each_thread(database, "change", items)


def remove(database: RedisDatabase, logs: list[tuple[str, int]]) -> list[Any]:
    return _for_each_thread(database, "change", [(*log, "") for log in logs])


def logs(database: RedisDatabase, ids: list[str]) -> list[list[Expiry]]:
    requests = [(COMMAND, "HGET", database.keys.of_thread(each)[0], "logs") for each in ids]
    return [
        [_expiry(thread_id, word) for word in (words or "").split()]
        for thread_id, words in zip(ids, database.connector.run(requests, True), strict=True)
    ]


def _due(database: RedisDatabase, now: int, most: int) -> list[Expiry]:
    indexes = database.keys.indexes
    bounds = "[%", f"(%{now:016}~", "LIMIT", 0, most // len(indexes) + 1
    found = database.connector.run([(COMMAND, "ZRANGEBYLEX", i, *bounds) for i in indexes], True)
    entries = [entry.split(" ", 1) for part in found for entry in part]
    verdicts = _for_each_thread(database, "confirm", [(id_, f"{word} ") for word, id_ in entries])
    return [
        _expiry(thread_id, word)
        for (word, thread_id), verdict in zip(entries, verdicts, strict=True)
        if verdict is True
    ]


def _for_each_thread(database: RedisDatabase, name: str, items: list[Any]) -> list[Any]:
    """Each item is a thread's id and the arguments for the script, which returns 0 or 1."""
    script = how(database.script(f"events/{name}"), 2, MAY_BE_POSTPONED)
    requests = [(script, *database.keys.of_thread(item[0]), *item[1:]) for item in items]
    replies = database.connector.run(requests) if requests else []
    return [POSTPONED if reply is None else reply == 1 for reply in replies]


def _word(log: int, due: int, is_over: bool) -> str:
    return f"%{due:016}{is_over:d}{log} "


def _expiry(thread_id: str, word: str) -> Expiry:
    return Expiry(thread_id, int(word[18:]), int(word[1:17]), word[17] == "1")

"""The mailbox of a store in a database. Each backend's mailbox.py has the operations."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final, NamedTuple

from .._needs import Need
from .._stores import Operation
from .mailbox import Entry, Mail, Mailbox, Plan, Post

#: For copying. The first gives a thread id's `Contents`, and the second takes a `Restore`.
EXPORT: Final = Operation("mailbox", "export", writes=False)
RESTORE: Final = Operation("mailbox", "restore")

_POST: Final = Operation("mailbox", "post")
_PEEK: Final = Operation("mailbox", "peek", writes=False, is_for_runs=True)
_PLAN: Final = Operation("mailbox", "plan", is_for_runs=True)
_LANES: Final = Operation("mailbox", "lanes", writes=False)
_TAKE: Final = Operation("mailbox", "take")
_URGENT: Final = Operation("mailbox", "urgent", writes=False)

#: Lua's numbers are exact up to here.
_LAST_TIME: Final = 2**53 - 1


class Take(NamedTuple):
    queue: bytes
    now: int
    most: int
    held_until: int
    #: The name that `queue` comes from.
    lane: bytes


class Contents(NamedTuple):
    """All that a mailbox holds for one thread."""

    version: int
    last_position: int
    #: (queue, lane, due), or None for an empty slot.
    slot: tuple[bytes, bytes, int] | None
    #: Each with whether it is urgent.
    entries: list[tuple[Entry, bool]]
    keys: dict[bytes, int]


class Restore(NamedTuple):
    """Replaces the entries and the slot, and adds the keys. It gives whether it did."""

    thread_id: str
    #: Nothing is written unless this is the slot's version.
    version: int
    contents: Contents


class DurableMailbox(Mailbox):
    def __init__(
        self,
        request: Callable[[Operation, Any], Need],
        perform: Callable[[Operation, Sequence[Any]], list[Any]],
    ) -> None:
        self._request, self._perform = request, perform

    def post(self, post: Post) -> Need:
        return self._request(_POST, post)

    def peek(self, thread_id: str, after: int = 0) -> Need:
        return self._request(_PEEK, (thread_id, after))

    def peek_many(self, ids: Sequence[str]) -> list[Mail]:
        return self._perform(_PEEK, [(thread_id, 0) for thread_id in ids])

    def plan(self, plan: Plan) -> Need:
        return self._request(_PLAN, plan)

    def lanes(self, graph: str) -> Need:
        return self._request(_LANES, names_of(graph, "")[0][:8])

    def take(self, graph: str, lane: str, now: int, count: int, hold_ms: int) -> Need:
        queue, name = names_of(graph, lane)
        return self._request(_TAKE, Take(queue, now, count, storable(now + hold_ms), name))

    def urgent(self) -> Need:
        return self._request(_URGENT, None)


@lru_cache(maxsize=1024)
def names_of(graph: str, lane: str) -> tuple[bytes, bytes]:
    """The queue and the lane, as they are stored.

    A queue is 8 bytes that stand for the graph, and 8 for the lane. So names of any length and of
    any characters fit an index, and a graph's lanes lie side by side in it.
    """
    names = [name.encode(errors="surrogatepass") for name in (graph, lane)]
    return b"".join(blake2b(name, digest_size=8).digest() for name in names), names[1]


def lane_from(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


def storable(due: int) -> int:
    return 0 if due < 0 else min(due, _LAST_TIME)


def signed(name: int) -> int:
    """A frame's name, as SQL stores it."""
    return name - (name >> 63 << 64)


def mail_from(rows: Iterable[Sequence[Any]]) -> dict[Any, Mail]:
    """Each row is (whose it is, the version, *an entry), with NULLs if there is no entry."""
    found: dict[Any, Mail] = {}
    for whose, version, position, kind, time, body in rows:
        if (mail := found.get(whose)) is None:
            mail = found[whose] = Mail(version, [])
        if position is not None:
            mail.entries.append(Entry(position, kind, time, body))
    return found


def contents_from(count: int, rows: Iterable[Sequence[Any]]) -> list[Contents]:
    """From the rows of the section "export" in either mailbox.sql, for `count` threads."""
    found = [Contents(0, 0, None, [], {}) for _ in range(count)]
    for item, table, position, number, time, name, body, kind in rows:
        if table == "agenda":
            slot = None if time is None else (name, body, time)
            found[item] = found[item]._replace(version=number, last_position=position, slot=slot)
        elif table == "inbox":
            found[item].entries.append((Entry(position, kind, time, body), bool(number)))
        else:
            found[item].keys[bytes.fromhex(kind)] = position
    for contents in found:
        contents.entries.sort()
    return found

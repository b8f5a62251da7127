"""Lists a store's threads, and tells the abandoned ones from those that are running."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from .._stores import ThreadRow
from .._thread.lifecycle import LANGGRAPH
from ..exceptions import InvalidArgumentError
from .loading import EPOCH, moment_at
from .owner import current_status

PAGE = 500
_SURROGATE = re.compile("[\ud800-\udfff]")

_ReadRows = Callable[[str | None, str | None, int], list[ThreadRow]]


class _Summary(NamedTuple):
    thread_id: str
    status: str
    step: int
    updated_at: datetime


class ThreadInfo(_Summary):
    """One thread in the list that `Saver.threads` gives. It is a tuple of the first four.

    Attributes:
        thread_id: The thread's id.
        status: "queued", "running", "paused", "waiting", "done", "failed", "cancelled" or
            "abandoned".
        step: The number of its newest step.
        updated_at: When it was last written, in UTC.
    """

    @property
    def labels(self) -> dict[str, str]:
        """The thread's labels."""
        if (text := vars(self).get("label_text")) is None:
            return {}
        from .._thread.labels import labels_in

        return labels_in(text)

    @property
    def cursor(self) -> str:
        """What to pass as `after` for the threads that follow this one, in any order."""
        from .tenants.cursors import Place, cursor_for

        time = (self.updated_at - EPOCH) // timedelta.resolution
        return cursor_for(Place(self.thread_id, (time,)), "threads")


def info_of(row: ThreadRow) -> ThreadInfo:
    info = tuple.__new__(ThreadInfo, (row[0], row[1], row[3], moment_at(row[4])))
    if row[7]:
        vars(info)["label_text"] = row[7]
    return info


def name_for_row(graph: object) -> str:
    """A snapshot's "graph", or "" for none. A snapshot takes lone surrogates, a row does not."""
    return graph if type(graph) is str and not _SURROGATE.search(graph) else ""


def labels_for_row(snapshot: Any) -> str | None:
    """A graph's snapshot's, if it has any. `put` stores any dict, so they are checked."""
    if "labels" in snapshot and ("started" in snapshot or LANGGRAPH in snapshot):
        from .._thread.labels import check_labels, text_of

        with suppress(InvalidArgumentError):
            return text_of(check_labels(snapshot["labels"])) or None
    return None


def list_threads(
    read_rows: _ReadRows, status: str | None, after: str | None, wanted: int | None
) -> Iterator[ThreadInfo]:
    return map(info_of, list_rows(read_rows, status, after, wanted))


def list_rows(
    read_rows: _ReadRows, status: str | None, after: str | None, wanted: int | None
) -> Iterator[ThreadRow]:
    """A thread is abandoned if it was handed over, or is stored as running with its runner gone."""

    def stored_as(stored_status: str | None) -> Iterator[ThreadRow]:
        rows = stored_rows(read_rows, stored_status, after, wanted)
        return (row for row in rows if status in (None, row[1]))

    if status != "abandoned":
        return stored_as(status)
    # A runner whose lease has lapsed may hand over between the two reads. In this order its thread
    # is then found twice, and in the other it would be missed.
    return merged([stored_as("running"), stored_as("abandoned")])


def stored_rows(
    read_rows: _ReadRows, status: str | None, after: str | None, wanted: int | None
) -> Iterator[ThreadRow]:
    """Those that are stored with `status`, each with its current one."""
    limit = PAGE if wanted is None else min(wanted, PAGE)
    while rows := current_rows(read_rows, status, after, limit):
        yield from rows
        after, limit = rows[-1][0], PAGE


def merged(lists: list[Iterator[ThreadRow]]) -> Iterator[ThreadRow]:
    """By id, and each thread once."""
    by_id = itemgetter(0)
    return (next(same) for _, same in groupby(merge(*lists, key=by_id), by_id))


def current_rows(read: Callable[..., list[ThreadRow]], *arguments: Any) -> list[ThreadRow]:
    """The store knows who claimed a running thread, but not whether they are still at work."""
    if not (gone := _absent_owners(rows := read(*arguments))):
        return rows
    # One that left after its row was read may have finished first.
    gone &= _absent_owners(rows := read(*arguments))
    return [(row[0], "abandoned", *row[2:]) if (row[0], row[2]) in gone else row for row in rows]


def _absent_owners(rows: list[ThreadRow]) -> set[tuple[str, str]]:
    return {
        (thread_id, owner)
        for thread_id, status, owner, _, _, lease_left_ms, _, _ in rows
        if status == "running" and current_status(status, owner, lease_left_ms) != status
    }

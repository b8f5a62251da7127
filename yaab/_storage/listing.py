"""Lists a store's threads, and tells the abandoned ones from those that are running."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from heapq import merge
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from .._stores import ThreadRow
from .loading import moment_at
from .owner import current_status

_PAGE = 500
_SURROGATE = re.compile("[\ud800-\udfff]")

_ReadRows = Callable[[str | None, str | None, int], list[ThreadRow]]


class ThreadInfo(NamedTuple):
    """One thread in the list that `Saver.threads` gives.

    Attributes:
        thread_id: The thread's id.
        status: "running", "paused", "done", "failed", "cancelled" or "abandoned".
        step: The number of its newest step.
        updated_at: When it was last written, in UTC.
    """

    thread_id: str
    status: str
    step: int
    updated_at: datetime


def name_for_row(graph: object) -> str:
    """A snapshot's "graph", or "" for none. A snapshot takes lone surrogates, a row does not."""
    return graph if type(graph) is str and not _SURROGATE.search(graph) else ""


def list_threads(
    read_rows: _ReadRows, status: str | None, after: str | None, wanted: int | None
) -> Iterator[ThreadInfo]:
    """A thread is abandoned if it was handed over, or is stored as running with its runner gone."""
    limit = _PAGE if wanted is None else min(wanted, _PAGE)

    def stored_as(stored_status: str | None) -> Iterator[ThreadInfo]:
        threads = _all_pages(read_rows, stored_status, after, limit)
        return (thread for thread in threads if status in (None, thread.status))

    if status != "abandoned":
        return stored_as(status)
    # A runner whose lease has lapsed may hand over between the two reads. In this order its thread
    # is then found twice, and in the other it would be missed.
    by_id = attrgetter("thread_id")
    both = merge(stored_as("running"), stored_as("abandoned"), key=by_id)
    return (next(same) for _, same in groupby(both, by_id))


def _all_pages(
    read_rows: _ReadRows, status: str | None, after: str | None, limit: int
) -> Iterator[ThreadInfo]:
    while threads := _page(read_rows, status, after, limit):
        yield from threads
        after, limit = threads[-1].thread_id, _PAGE


def _page(
    read_rows: _ReadRows, status: str | None, after: str | None, limit: int
) -> list[ThreadInfo]:
    """The store knows who claimed a running thread, but not whether they are still at work."""
    rows = read_rows(status, after, limit)
    if gone := _absent_owners(rows):
        # One that left after its row was read may have finished first.
        rows = read_rows(status, after, limit)
        gone &= _absent_owners(rows)
    return [
        ThreadInfo(
            thread_id,
            "abandoned" if (thread_id, owner) in gone else found,
            step,
            moment_at(updated_ms * 1000),
        )
        for thread_id, found, owner, step, updated_ms, _, _ in rows
    ]


def _absent_owners(rows: list[ThreadRow]) -> set[tuple[str, str]]:
    return {
        (thread_id, owner)
        for thread_id, status, owner, _, _, lease_left_ms, _ in rows
        if status == "running" and current_status(status, owner, lease_left_ms) != status
    }

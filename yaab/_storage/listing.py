"""Lists a store's threads, and tells the abandoned ones from those that are running."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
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
        status: "running", "paused", "failed", "done", or "abandoned" if its runner is gone.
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
    limit = _PAGE if wanted is None else min(wanted, _PAGE)
    stored_status = "running" if status == "abandoned" else status
    while threads := _page(read_rows, stored_status, after, limit):
        yield from (thread for thread in threads if status in (None, thread.status))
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

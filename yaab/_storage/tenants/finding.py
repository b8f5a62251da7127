"""Lists the threads that match a filter, in any order."""

from collections.abc import Iterator
from heapq import nlargest, nsmallest
from itertools import cycle, islice
from typing import NamedTuple, get_args

from ..._stores import ThreadRow
from ..._thread.labels import Labels, check_labels, words_of
from ...exceptions import InvalidArgumentError
from ..listing import PAGE, ThreadInfo, current_rows, info_of, list_rows
from ..storage import Storage
from .cursors import Place
from .index import Order, Page, Position, shelves_of
from .paging import PageEnds, position_after, position_of


class Filter(NamedTuple):
    labels: Labels
    graph: str | None = None

    @classmethod
    def checked(cls, labels: object, graph: object) -> "Filter":
        if graph is not None and not isinstance(graph, str):
            raise InvalidArgumentError(f"graph is the name of a graph, not {graph!r:.40}")
        return cls({} if labels is None else check_labels(labels), graph)


def page_of_threads(
    storage: Storage,
    ends: PageEnds,
    wanted: Filter,
    status: str | None,
    order: Order,
    after: object,
    limit: int,
) -> list[ThreadInfo]:
    """See `Saver.threads`."""
    if order not in get_args(Order):
        raise InvalidArgumentError(f"order is 'id', 'newest' or 'oldest', not {order!r:.40}")
    position = position_after(storage, ends, order, after)
    rows = find_rows(storage, wanted, status, order, position, limit) if limit else ()
    page = list(map(info_of, islice(rows, limit)))
    if page and order != "id":
        time, last = position_of(page[-1])
        ends.note(order, [thread.thread_id for thread in page], [last], Place(last, (time,)))
    return page


def find_rows(
    storage: Storage,
    wanted: Filter,
    status: str | None,
    order: Order,
    after: Position | None,
    count: int,
) -> Iterator[ThreadRow]:
    """`count` is how many the caller means to take. In an order by time there may be no more."""
    if wanted.labels:
        rows = walk(storage, wanted, shelves_of(status), order, after, count)
        return (row for row in rows if status in (None, row[1]))
    start = after.thread_id if after is not None and order == "id" else None
    if wanted.graph is not None:
        storage.labels  # noqa: B018  A store in memory knows its threads' graphs from then on.
    rows = list_rows(storage.rows, status, start, count if order == "id" else None)
    rows = (row for row in rows if wanted.graph in (None, row[6]))
    if order == "id":
        return rows
    # An index of all threads by time would slow every run down, so this reads them all.
    if after is not None and order == "newest":
        rows = (row for row in rows if _position(row) < after)
    elif after is not None:
        rows = (row for row in rows if _position(row) > after)
    return iter((nlargest if order == "newest" else nsmallest)(count, rows, key=_position))


def walk(
    storage: Storage,
    wanted: Filter,
    shelves: tuple[str, ...],
    order: Order,
    after: Position | None = None,
    count: int = PAGE,
) -> Iterator[ThreadRow]:
    """The labels take turns to give a page, each from where the last got to.

    A page of any label has every match up to its end. So the rarest one sets the pace.
    """
    words, most = words_of(wanted.labels), min(count, PAGE)
    needed = set(words)
    for word in cycle(words):
        rows = current_rows(storage.labels.page, Page(word, shelves, order, after, most))
        for row in rows:
            if row[1] and wanted.graph in (None, row[6]) and needed <= set((row[7] or "").split()):
                yield row
        if len(rows) < most:
            return
        after, most = Position(*_position(rows[-1])), min(2 * most, PAGE)


def _position(row: ThreadRow) -> tuple[int, str]:
    return row[4], row[0]

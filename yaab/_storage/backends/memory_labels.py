"""The index of labels of a store in memory. It costs runs nothing until somebody asks.

It learns a thread's labels from the thread's own records, when a page is next wanted.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import islice
from typing import Any, NamedTuple

from ..._locks import brief
from ..._stores import Operation, Store, ThreadRow
from ..._thread.labels import labels_in, text_of
from ..._thread.lifecycle import LANGGRAPH, has_open_wait, status_of
from ..frames import stamp_of
from ..listing import labels_for_row, name_for_row
from ..loading import replay
from ..outlines import is_a_graphs, is_outlined
from ..tenants.index import MAY_BE_QUIET, QUIET, Extension, Page
from .memory_index import MemoryIndex

# Past this many changes, sorting anew is quicker than placing each.
_FEW_CHANGES = 1000


class _Thread(NamedTuple):
    #: (time, id)
    position: tuple[int, str]
    head: int
    status: str
    shelf: str
    graph: str | None
    labels: str


class _Shelf:
    def __init__(self) -> None:
        self.ids: list[str] = []
        self.positions: list[tuple[int, str]] = []


class LabelsInMemory:
    """`row_of` takes a thread's id and its status. It and `delete` are the storage's."""

    def __init__(
        self,
        store: Store,
        index: MemoryIndex,
        row_of: Callable[[str, str], ThreadRow | None],
        delete: Callable[[str], bool],
    ) -> None:
        self._store, self._index, self._row_of, self._delete = store, index, row_of, delete
        self._threads: dict[str, _Thread] = {}
        #: The labels of a row that was given some, which its records may lack.
        self._extended: dict[str, str] = {}
        #: By word and by name.
        self._shelves: defaultdict[tuple[str, str], _Shelf] = defaultdict(_Shelf)
        #: The labelled threads as the shelves have them, and the ids of those that may differ.
        self._filed: dict[str, _Thread] = {}
        self._stale: set[str] = set()

    def perform(self, operation: Operation, items: Sequence[Any]) -> list[Any]:
        with brief:
            return list(map(getattr(self, operation.name), items))

    def details(self, thread_id: str) -> tuple[str | None, str | None]:
        """A thread's graph and its labels."""
        with brief:
            thread = self._current(thread_id)
            return (None, None) if thread is None else (thread.graph, thread.labels or None)

    def forget(self, thread_id: str) -> None:
        """The thread is deleted."""
        with brief:
            self._threads.pop(thread_id, None)
            self._extended.pop(thread_id, None)

    def page(self, page: Page) -> list[ThreadRow]:
        self._refile()
        shelves = filter(None, (self._shelves.get((page.word, name)) for name in page.shelves))
        keys = merge(*(_past(shelf, page) for shelf in shelves), reverse=page.order == "newest")
        ids = [key if page.order == "id" else key[1] for key in islice(keys, page.most)]
        return [self._row_as_filed(self._filed[thread_id]) for thread_id in ids]

    def rows(self, thread_id: str) -> ThreadRow | None:
        thread = self._current(thread_id)
        return thread and self._row_of(thread_id, thread.status)

    def extend(self, extension: Extension) -> bool:
        thread_id, old, new = extension
        if (thread := self._current(thread_id)) is None or thread.labels != old:
            return False
        self._extended[thread_id], self._threads[thread_id] = new, thread._replace(labels=new)
        self._stale.add(thread_id)
        return True

    def quieten(self, item: tuple[str, int]) -> None:
        """Here a thread with no question is filed as quiet from the start."""

    def erase(self, item: tuple[str, str]) -> bool:
        thread = self._current(item[0])
        return thread is None or (thread.labels == item[1] and self._delete(item[0]))

    def scrub(self, _: None) -> None:
        self._refile()

    def _row_as_filed(self, thread: _Thread) -> ThreadRow:
        time, thread_id = thread.position
        row = self._row_of(thread_id, thread.status) or (thread_id, "", "", 0)
        return *row[:4], time, 0, thread.graph, thread.labels

    def _current(self, thread_id: str) -> _Thread | None:
        if (segment := self._store.read(thread_id)) is None:
            return None
        if (thread := self._threads.get(thread_id)) is None or thread.head != segment[2]:
            fields = replay(thread_id, segment).fields()
            status, is_graphs = status_of(fields), is_a_graphs(fields)
            is_quiet = status in MAY_BE_QUIET and not (
                is_outlined(fields) or (is_graphs and has_open_wait(fields))
            )
            has_name = is_graphs or LANGGRAPH in fields
            labels = labels_for_row(fields) or ""
            if thread_id in self._extended:
                labels = text_of(labels_in(labels) | labels_in(self._extended[thread_id]))
            thread = self._threads[thread_id] = _Thread(
                (stamp_of(thread_id, segment[0][-1]).time, thread_id),
                *(segment[2], status, status + QUIET * is_quiet),
                *((has_name and name_for_row(fields.get("graph"))) or None, labels),
            )
        return thread

    def _refile(self) -> None:
        self._stale |= self._index.take_changed()
        is_bulk = len(self._stale) > _FEW_CHANGES
        for thread_id in self._stale:
            if (old := self._filed.pop(thread_id, None)) is not None and not is_bulk:
                self._take_off(old)
            if (new := self._current(thread_id)) is not None and new.labels:
                self._filed[thread_id] = new
                if not is_bulk:
                    self._put_on(new, insort)
        if is_bulk:
            self._shelves.clear()
            for thread in self._filed.values():
                self._put_on(thread, list.append)
            for shelf in self._shelves.values():
                shelf.ids.sort()
                shelf.positions.sort()
        self._stale = set()

    def _put_on(self, thread: _Thread, add: Callable[[list[Any], Any], None]) -> None:
        for word in thread.labels.split():
            shelf = self._shelves[word, thread.shelf]
            add(shelf.ids, thread.position[1])
            add(shelf.positions, thread.position)

    def _take_off(self, thread: _Thread) -> None:
        for word in thread.labels.split():
            shelf = self._shelves[word, thread.shelf]
            del shelf.ids[bisect_left(shelf.ids, thread.position[1])]
            del shelf.positions[bisect_left(shelf.positions, thread.position)]
            if not shelf.ids:
                del self._shelves[word, thread.shelf]


def _past(shelf: _Shelf, page: Page) -> Iterator[Any]:
    keys: list[Any] = shelf.ids if page.order == "id" else shelf.positions
    after = page.after and (page.after.thread_id if page.order == "id" else page.after)
    if page.order == "newest":
        end = len(keys) if after is None else bisect_left(keys, after)
        return iter(keys[max(end - page.most, 0) : end][::-1])
    start = 0 if after is None else bisect_right(keys, after)
    return iter(keys[start : start + page.most])

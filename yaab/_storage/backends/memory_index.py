"""Lists a memory store's threads in order, at no cost to runs until somebody asks."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable

from ..._locks import brief
from ...exceptions import StorageError
from ..storage import T

# Past this many changes, sorting anew is quicker than placing each.
_FEW_CHANGES = 1000


class MemoryIndex:
    """`changes` is the store's."""

    def __init__(self, changes: Callable[[], tuple[bool, dict[str, str | None]]]) -> None:
        self._changes = changes
        self._is_in_use = False
        self._statuses: dict[str, str] = {}
        #: The ids that have each status, and under None all of them.
        self._sorted: defaultdict[str | None, list[str]] = defaultdict(list)
        #: The status under which each thread that has changed is still sorted. None if so many have
        #: that all are to be sorted anew. Sorting is left until a page is wanted.
        self._moved: dict[str, str | None] | None = {}
        self._changed: set[str] | None = None

    def take_changed(self) -> set[str]:
        """The threads that were written or deleted since the last call. At first, all."""
        return self._look(self._take_changed)

    def _take_changed(self) -> set[str]:
        changed, self._changed = self._changed, set()
        return set(self._statuses) if changed is None else changed

    def page(self, status: str | None, after: str | None, limit: int) -> list[tuple[str, str]]:
        return self._look(lambda: self._page(status, after, limit))

    def status_of(self, thread_id: str) -> str | None:
        return self._look(lambda: self._statuses.get(thread_id))

    def _look(self, look: Callable[[], T]) -> T:
        with brief:
            if self._is_in_use:
                raise StorageError(
                    "MemorySaver(): a signal handler cannot list threads while it interrupts "
                    "another listing; set a flag, and call after the handler"
                )
            try:
                self._is_in_use = True
                self._update(*self._changes())
                return look()
            finally:
                self._is_in_use = False

    def _update(self, is_everything: bool, changes: dict[str, str | None]) -> None:
        if self._changed is not None:
            self._changed.update(changes, self._statuses if is_everything else ())
        if is_everything:
            self._statuses.clear()
            self._moved = None
        for thread_id, status in changes.items():
            old = self._statuses.pop(thread_id, None)
            if status is not None:
                self._statuses[thread_id] = status
            if self._moved is not None:
                self._moved.setdefault(thread_id, old)
        if self._moved is not None and len(self._moved) > _FEW_CHANGES:
            self._moved = None

    def _sort(self) -> None:
        moved, self._moved = self._moved, None
        if moved is None:
            self._sorted = defaultdict(list, {None: sorted(self._statuses)})
            for thread_id in self._sorted[None]:
                self._sorted[self._statuses[thread_id]].append(thread_id)
        for thread_id, old in (moved or {}).items():
            for group in () if old is None else (None, old):
                del self._sorted[group][bisect_left(self._sorted[group], thread_id)]
            for group in (None, self._statuses[thread_id]) if thread_id in self._statuses else ():
                insort(self._sorted[group], thread_id)
        self._moved = {}

    def _page(self, status: str | None, after: str | None, limit: int) -> list[tuple[str, str]]:
        self._sort()
        ids = self._sorted[status]
        start = 0 if after is None else bisect_right(ids, after)
        return [(thread_id, self._statuses[thread_id]) for thread_id in ids[start : start + limit]]

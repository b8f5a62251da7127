"""A store's index of labels.

A thread's row has its labels. They come with the write that makes the thread, so no thread is ever
stored without them, and `add` puts later ones there before the data that they come with.

For each label the store files the thread on a shelf, which is its status. A shelf is in order by id
and by the time of the last write. The store refiles a thread with each write but those of a run
that is under way, so a step costs the index nothing, and the few running threads are sorted when a
page is wanted. A thread that was found to have no question is moved to the quiet shelf of its
status, until it is next written.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from ..._stores import FILTERS, Operation, ThreadRow
from ..._thread.labels import Labels, labels_in, text_of, with_added

Order: TypeAlias = Literal["id", "newest", "oldest"]

#: Follows the status in the name of its quiet shelf.
QUIET: Final = "."
#: The statuses that have one.
MAY_BE_QUIET: Final = ("paused", "failed", "cancelled")
#: The shelves of the threads that may have an open question.
ASKING: Final = (*MAY_BE_QUIET, "running", "abandoned")

_PAGE: Final = Operation("labels", "page", writes=False)
_ROWS: Final = Operation("labels", "rows", writes=False)
_EXTEND: Final = Operation("labels", "extend")
_QUIETEN: Final = Operation("labels", "quieten")
_ERASE: Final = Operation("labels", "erase")
_SCRUB: Final = Operation("labels", "scrub")


class Position(NamedTuple):
    """A thread's place in each order."""

    #: Of its last write, in microseconds since the epoch.
    time: int
    thread_id: str


class Page(NamedTuple):
    word: str
    shelves: tuple[str, ...]
    order: Order
    after: Position | None
    most: int


class Extension(NamedTuple):
    thread_id: str
    #: The row's labels as they were read, or "", and what they are to be. Those start with the old.
    old: str
    new: str


def shelves_of(status: str | None) -> tuple[str, ...]:
    """An abandoned thread may still be stored as running."""
    if status == "abandoned":
        return "running", "abandoned"
    statuses = FILTERS if status is None else (status,)
    return *statuses, *(each + QUIET for each in statuses if each in MAY_BE_QUIET)


class LabelIndex:
    """Each method blocks."""

    def __init__(self, perform: Callable[[Operation, Sequence[Any]], list[Any]]) -> None:
        self._perform = perform

    def page(self, page: Page) -> list[ThreadRow]:
        """It is short only if it is the last. A row has the status "" if its thread is gone."""
        rows: list[ThreadRow] = self._perform(_PAGE, [page])[0]
        return rows

    def rows(self, ids: Sequence[str]) -> list[ThreadRow | None]:
        """Of any threads, whether they have labels or not."""
        return self._perform(_ROWS, ids)

    def labels_of(self, thread_id: str) -> Labels:
        [row] = self.rows([thread_id])
        return {} if row is None else labels_in(row[7])

    def add(self, thread_id: str, given: Labels) -> Labels | None:
        """Returns all the thread's labels, or None if it is unknown. Raises if one would change."""
        while (row := self.rows([thread_id])[0]) is not None:
            old = labels_in(row[7])
            if (new := with_added(thread_id, old, given)) == old:
                return new
            if self._perform(_EXTEND, [Extension(thread_id, row[7] or "", text_of(new))])[0]:
                return new
        return None

    def quieten(self, heads: Sequence[tuple[str, int]]) -> None:
        """Each thread that still has that head goes to its quiet shelf."""
        self._perform(_QUIETEN, heads)

    def erase(self, threads: Sequence[tuple[str, str]]) -> list[bool]:
        """Deletes each thread if its row has just those labels, and says whether it is gone."""
        return self._perform(_ERASE, threads)

    def scrub(self) -> None:
        """Removes what the store still holds of deleted threads, as far as a client can."""
        self._perform(_SCRUB, [None])

"""Lists the checkpoints of one thread or of all, newest first, while others write and prune."""

from bisect import insort
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import TypeVar

from ..records import ThreadGone
from .reading import Found, View
from .threads import Threads

T = TypeVar("T")


def listed(
    threads: Threads,
    thread_id: str | None,
    namespace: str | None,
    id_: str | None,
    before: str | None,
    load: Callable[[View, Found], T | None],
) -> Iterator[T]:
    """What `load` makes of each that matches, unless that is None. A None argument matches all."""

    def of_thread(thread_id: str) -> Iterator[tuple[str, T]]:
        passed = None if before is None else (before, "")
        while True:
            view = threads.view(thread_id)
            try:
                for found in view.checkpoints(namespace, id_):
                    if passed is None or (found.id, found.namespace) < passed:
                        loaded, passed = load(view, found), (found.id, found.namespace)
                        if loaded is not None:
                            yield found.id, loaded
                return
            except ThreadGone:
                continue

    if thread_id is not None:
        yield from map(itemgetter(1), of_thread(thread_id))
        return
    # A thread stands in line under its highest id, and is not read until that comes up.
    line: list[tuple[str, T | None, Iterator[tuple[str, T]]]] = [
        (highest, None, of_thread(each)) for each, highest in threads.ids()
    ]
    line.sort(key=itemgetter(0))
    while line:
        _, loaded, rest = line.pop()
        if loaded is not None:
            yield loaded
        if (following := next(rest, None)) is not None:
            insort(line, (*following, rest), key=itemgetter(0))

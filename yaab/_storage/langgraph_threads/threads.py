"""A process's LangGraph threads on one storage: their writes, and what it remembers of them.

A write makes its frame at once, from what is remembered, and then waits for the commit. So the
writes of a step's tasks share a trip. If another process has written meanwhile, the fence refuses
them, and each is made again after a load. Storing an event twice changes nothing.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Final, TypeVar

from ..._needs import Work
from ..._thread.labels import Labels, with_added
from ...exceptions import CorruptCheckpointError, ThreadBusyError
from ..journal import Journal
from ..listing import labels_for_row
from ..records import ThreadGone
from ..storage import Storage
from .layout import GRAPH, Body, Event, Past, Scribe, is_langgraphs
from .reading import View
from .tip import Tip

T = TypeVar("T")

_MAX_REMEMBERED_BYTES: Final = 128 << 20
_PAGE: Final = 500


@dataclass(slots=True)
class _Remembered:
    thread_id: str
    tip: Tip
    #: What it counts for among the remembered threads.
    weight: int = 0
    #: Open while any of `writers` waits for a commit.
    journal: Journal | None = None
    writers: int = 0


class Threads:
    """Safe for any number of OS threads and event loops. Get it from `threads_of`."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.pid = os.getpid()
        self._known: OrderedDict[str, _Remembered] = OrderedDict()
        self._weight = 0
        #: Nothing waits for a database while it is held.
        self._lock = threading.RLock()
        #: A store in memory takes a rewrite one frame at a time, and nobody may come between.
        self._between_rewrites: AbstractContextManager[object] = (
            self._lock if storage.journal("", "sync").is_in_memory else nullcontext()
        )

    def add(self, thread_id: str, event: Event, labels: Labels) -> Work[None]:
        """Ends once the event is durable. The thread gets those of `labels` that it lacks."""
        while True:
            known: _Remembered = self._known.get(thread_id) or (
                yield self.storage.calling(self._remembered_or_loaded, thread_id)
            )
            scribe, journal = known.tip.scribe, None
            is_new, added = scribe.step < 0, None
            if labels and not labels.items() <= scribe.labels.items():
                # An older thread's row gets them first, so that they find all of its data.
                index = self.storage.labels
                added = (
                    labels if is_new else (yield self.storage.calling(index.add, thread_id, labels))
                )
                if added is None:
                    self._forget(known)
            try:
                with self._lock:
                    is_overtaken = added is not None and is_new and scribe.step >= 0
                    if self._known.get(thread_id) is not known or is_overtaken:
                        continue
                    journal = self._join(known)
                    self._write(known, journal, event, added)
                if (commit := journal.flush()) is not None:
                    yield commit
                return
            except BaseException as error:
                self._forget(known)
                if not isinstance(error, ThreadBusyError):
                    raise
            finally:
                if journal is not None:
                    self._leave(known, journal)

    def body_at_hand(self, thread_id: str, namespace: str, id_: str | None) -> Body | None:
        """A checkpoint's body, if that takes no reading."""
        known = self._known.get(thread_id)
        return known.tip.body_of(namespace, id_) if known and id_ else None

    def view(self, thread_id: str) -> View:
        """The thread as the store has it now. An unknown one has no checkpoints."""
        with self._between_rewrites:
            if (known := self._known.get(thread_id)) is not None:
                _, _, head, _ = self.storage.store.read(thread_id, 0) or ([], 0, 0, 0)
                with self._lock:
                    if (view := known.tip.view_at(head)) is not None:
                        return view
            tip = self.load(thread_id)
        view = tip.view()
        self._remember(tip, instead_of=known)
        return view

    def reading(self, thread_id: str, read: Callable[[View], T]) -> T:
        """Calls `read` again if the thread is rewritten or deleted under it."""
        while True:
            try:
                return read(self.view(thread_id))
            except ThreadGone:
                continue

    def past(
        self, thread_id: str, namespace: str, id_: str | None, channels: Iterable[str]
    ) -> Past:
        """As `View.past`. The records that it takes are remembered for the next call."""
        past, view = self.reading(thread_id, lambda v: (v.past(namespace, id_, channels), v))
        with self._lock:
            if (known := self._known.get(thread_id)) and known.tip.origin is view.origin:
                known.tip.keep_back_to(view.passed)
                self._weigh(known)
        return past

    def load(self, thread_id: str) -> Tip:
        """A tip that is the caller's own."""
        with self._between_rewrites:
            return Tip(self.storage.store, thread_id)

    def append_all(self, thread_id: str, frames: list[bytes], scribe: Scribe) -> bool:
        """All or none. False if the thread has moved since `scribe` began."""
        status, labels = scribe.status, labels_for_row(scribe.snapshot)
        with self._between_rewrites:
            return self.storage.append_all(thread_id, frames, status, scribe.step, GRAPH, labels)

    def delete(self, thread_id: str) -> None:
        """Raises if it is not LangGraph's. A damaged one is deleted."""
        with suppress(CorruptCheckpointError):
            self.view(thread_id)
        self.storage.delete(thread_id)
        self.forget(thread_id)

    def forget(self, thread_id: str) -> None:
        if (known := self._known.get(thread_id)) is not None:
            self._forget(known)

    def ids(self) -> Iterator[tuple[str, str]]:
        """Every LangGraph thread's id, and the highest id of its checkpoints."""
        after = None
        while rows := self.storage.rows(None, after, _PAGE):
            after = rows[-1][0]
            # A row in memory has no graph's name.
            for thread_id in [row[0] for row in rows if row[6] in (GRAPH, None)]:
                if (stored := self.storage.load(thread_id)) and is_langgraphs(stored.raw):
                    yield thread_id, stored.raw["newest"]

    def _remembered_or_loaded(self, thread_id: str) -> _Remembered:
        return self._known.get(thread_id) or self._remember(self.load(thread_id), instead_of=None)

    def _remember(self, tip: Tip, instead_of: _Remembered | None) -> _Remembered:
        """Another caller may have loaded the thread meanwhile. Then that tip stays."""
        thread_id = tip.origin.thread_id
        with self._lock:
            if instead_of is not None:
                self._forget(instead_of)
            known = self._known.setdefault(thread_id, _Remembered(thread_id, tip))
            self._weigh(known)
            return known

    def _weigh(self, known: _Remembered) -> None:
        size = known.tip.size
        self._weight += size - known.weight
        known.weight = size
        self._known.move_to_end(known.thread_id)
        while self._weight > _MAX_REMEMBERED_BYTES:
            if (oldest := next(iter(self._known.values()))) is known or oldest.writers:
                break
            self._forget(oldest)

    def _forget(self, known: _Remembered) -> None:
        with self._lock:
            if self._known.get(known.thread_id) is known:
                del self._known[known.thread_id]
                self._weight -= known.weight

    def _write(
        self, known: _Remembered, journal: Journal, event: Event, labels: Labels | None
    ) -> None:
        scribe = known.tip.scribe
        try:
            if labels is not None:
                scribe.label(with_added(known.thread_id, scribe.labels, labels))
                journal.label(scribe.snapshot)
            frame = known.tip.write(event)
            self._weigh(known)
            journal.add(frame, scribe.status, scribe.step)
        except BaseException:
            self._forget(known)  # Before the next writer gets the lock.
            raise

    def _join(self, known: _Remembered) -> Journal:
        if known.journal is None:
            journal = self.storage.journal(known.thread_id, "sync")
            journal.begin(GRAPH, None)
            known.journal = journal
        known.writers += 1
        return known.journal

    def _leave(self, known: _Remembered, journal: Journal) -> None:
        with self._lock:
            known.writers -= 1
            if known.writers:
                return
            known.journal = None
        journal.close()


def threads_of(storage: Storage) -> Threads:
    """The one that all of this process's users of `storage` share."""
    threads: Threads | None = vars(storage).get("langgraph_threads")
    if threads is not None and threads.pid != os.getpid():
        del vars(storage)["langgraph_threads"]
        threads = None
    return threads or storage.keep_first("langgraph_threads", Threads(storage))

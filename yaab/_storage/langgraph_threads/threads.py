"""A process's LangGraph threads on one storage: their writes, and what it remembers of them.

A write makes its frame at once, from what is remembered, and then waits for the commit. So the
writes of a step's tasks share a trip. If another process has written meanwhile, the fence refuses
them, and each is made again after a load. Storing an event twice changes nothing.
"""

import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Final, TypeVar

from ..._needs import Work
from ...exceptions import CorruptCheckpointError, ThreadBusyError
from ..frames import stamp_of
from ..journal import Journal
from ..loading import Checkpoint, newest
from ..records import ThreadGone
from ..storage import Storage
from .layout import (
    GRAPH,
    Body,
    Event,
    Record,
    Scribe,
    body_in,
    check_snapshot,
    is_langgraphs,
    record_in,
    slot_of,
)
from .reading import Origin, View

T = TypeVar("T")

_TAIL_RECORDS: Final = 32
_MAX_REMEMBERED_BYTES: Final = 64 << 20
#: About what a remembered thread takes besides its data.
_OVERHEAD_BYTES: Final = 16 << 10
_PAGE: Final = 500


class Tip:
    """The end of a thread's chain, with the frames that are on their way."""

    def __init__(self, storage: Storage, thread_id: str) -> None:
        self.tail: deque[Record] = deque(maxlen=_TAIL_RECORDS)
        segment = storage.store.read(thread_id)
        is_ours = segment is not None and segment[2] and segment[0]
        last = stamp_of(thread_id, segment[0][-1]).step if segment and is_ours else 0

        def keep(step: int, raw: Any) -> None:
            if step > last - _TAIL_RECORDS and is_langgraphs(raw) and step >= raw["since"]:
                self.tail.append(record_in(step, raw))

        stored = newest(thread_id, segment, keep)
        #: By slot, the record whose body is at hand.
        self._filled: dict[str, Record] = {}
        offset = 1
        if stored is not None and segment is not None:
            check_snapshot(stored)
            self._fill_bodies(stored)
            self.tail[-1].name = stored.head
            offset = segment[1] + len(segment[0]) - 1 - stored.step
        #: As it was loaded, without its snapshot.
        self.stored = stored and stored._replace(raw=None)
        self.scribe = Scribe(thread_id, stored)
        snapshot = self.scribe.snapshot
        self._namespaces: dict[str, int] = dict(snapshot["namespaces"])
        self.origin = Origin(
            thread_id, snapshot["epoch"], snapshot["since"], offset, self._namespaces
        )
        #: Open while any of `writers` waits for a commit.
        self.journal: Journal | None = None
        self.writers = 0
        #: What it counts for among the remembered threads.
        self.weight = 0
        self._frame_sizes: deque[int] = deque(maxlen=_TAIL_RECORDS)

    def size(self) -> int:
        return self.scribe.size + sum(self._frame_sizes) + _OVERHEAD_BYTES

    def write(self, event: Event) -> bytes:
        frame, record = self.scribe.write(event)
        self._namespaces.setdefault(record.namespace, record.step)
        if record.kind == "checkpoint":
            if superseded := self._filled.get(slot := slot_of(record.namespace)):
                superseded.content = None
            self._filled[slot] = record
        if len(self.tail) == _TAIL_RECORDS and self.tail[0].kind == "checkpoint":
            self._forget_body(self.tail[0])
        self.tail.append(record)
        self._frame_sizes.append(len(frame))
        return frame

    def body_of(self, namespace: str, id_: str) -> Body | None:
        record = self._filled.get(slot_of(namespace))
        is_it = record is not None and (record.namespace, record.id) == (namespace, id_)
        return record.content if record and is_it else None

    def tail_up_to(self, head: int) -> list[Record] | None:
        """None if the store's head is nothing that this knows."""
        tail = list(self.tail)
        while tail and tail[-1].name != head:
            tail.pop()
        return tail if tail or (not head and self.stored is None and not self.tail) else None

    def _forget_body(self, record: Record) -> None:
        if self._filled.get(slot := slot_of(record.namespace)) is record:
            del self._filled[slot]

    def _fill_bodies(self, stored: Checkpoint) -> None:
        slots = {each["step"]: slot for slot, each in stored.raw["slots"].items()}
        for record in self.tail:
            if record.step in slots:
                record.content = body_in(stored.raw, record.namespace)
                self._filled[slots[record.step]] = record


class Threads:
    """Safe for any number of OS threads and event loops. Get it from `threads_of`."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.pid = os.getpid()
        self._tips: OrderedDict[str, Tip] = OrderedDict()
        self._weight = 0
        #: Nothing waits for a database while it is held.
        self._lock = threading.RLock()
        #: A store in memory takes a rewrite one frame at a time, and nobody may come between.
        self._between_rewrites: AbstractContextManager[object] = (
            self._lock if storage.journal("", "sync").is_in_memory else nullcontext()
        )

    def add(self, thread_id: str, event: Event) -> Work[None]:
        """Ends once the event is durable."""
        while True:
            tip: Tip = self._tips.get(thread_id) or (
                yield self.storage.calling(self._remembered_or_loaded, thread_id)
            )
            journal = None
            try:
                with self._lock:
                    if self._tips.get(thread_id) is tip:
                        journal = self._join(tip)
                        self._write(tip, journal, event)
                if journal is not None:
                    if (commit := journal.flush()) is not None:
                        yield commit
                    return
            except BaseException as error:
                self._forget(tip)
                if not isinstance(error, ThreadBusyError):
                    raise
            finally:
                if journal is not None:
                    self._leave(tip, journal)

    def body_at_hand(self, thread_id: str, namespace: str, id_: str | None) -> Body | None:
        """A checkpoint's body, if that takes no reading."""
        tip = self._tips.get(thread_id)
        return tip.body_of(namespace, id_) if tip and id_ else None

    def view(self, thread_id: str) -> View:
        """The thread as the store has it now. An unknown one has no checkpoints."""
        store = self.storage.store
        with self._between_rewrites:
            if (tip := self._tips.get(thread_id)) is not None:
                _, _, head, _ = store.read(thread_id, 0) or ([], 0, 0, 0)
                with self._lock:
                    tail = tip.tail_up_to(head)
                if tail is not None:
                    return View(store, tip.origin, tail)
            loaded = self.load(thread_id)
        view = View(store, loaded.origin, list(loaded.tail))
        self._remember(loaded, instead_of=tip)
        return view

    def reading(self, thread_id: str, read: Callable[[View], T]) -> T:
        """Calls `read` again if the thread is rewritten or deleted under it."""
        while True:
            try:
                return read(self.view(thread_id))
            except ThreadGone:
                continue

    def load(self, thread_id: str) -> Tip:
        """A tip that is the caller's own."""
        with self._between_rewrites:
            return Tip(self.storage, thread_id)

    def append_all(self, thread_id: str, frames: list[bytes], scribe: Scribe) -> bool:
        """All or none. False if the thread has moved since `scribe` began."""
        with self._between_rewrites:
            return self.storage.append_all(thread_id, frames, scribe.status, scribe.step, GRAPH)

    def delete(self, thread_id: str) -> None:
        """Raises if it is not LangGraph's. A damaged one is deleted."""
        with suppress(CorruptCheckpointError):
            self.view(thread_id)
        self.storage.delete(thread_id)
        self.forget(thread_id)

    def forget(self, thread_id: str) -> None:
        if (tip := self._tips.get(thread_id)) is not None:
            self._forget(tip)

    def ids(self) -> Iterator[tuple[str, str]]:
        """Every LangGraph thread's id, and the highest id of its checkpoints."""
        after = None
        while rows := self.storage.rows(None, after, _PAGE):
            after = rows[-1][0]
            # A row in memory has no graph's name.
            for thread_id in [row[0] for row in rows if row[6] in (GRAPH, None)]:
                if (stored := self.storage.load(thread_id)) and is_langgraphs(stored.raw):
                    yield thread_id, stored.raw["newest"]

    def _remembered_or_loaded(self, thread_id: str) -> Tip:
        return self._tips.get(thread_id) or self._remember(self.load(thread_id), instead_of=None)

    def _remember(self, tip: Tip, instead_of: Tip | None) -> Tip:
        """Returns the one that is remembered, which another caller may have loaded meanwhile."""
        with self._lock:
            if instead_of is not None:
                self._forget(instead_of)
            tip = self._tips.setdefault(tip.origin.thread_id, tip)
            self._weigh(tip)
            return tip

    def _weigh(self, tip: Tip) -> None:
        tips, size = self._tips, tip.size()
        self._weight += size - tip.weight
        tip.weight = size
        tips.move_to_end(tip.origin.thread_id)
        while self._weight > _MAX_REMEMBERED_BYTES:
            if (oldest := next(iter(tips.values()))) is tip or oldest.writers:
                break
            self._forget(oldest)

    def _forget(self, tip: Tip) -> None:
        with self._lock:
            if self._tips.get(tip.origin.thread_id) is tip:
                del self._tips[tip.origin.thread_id]
                self._weight -= tip.weight

    def _write(self, tip: Tip, journal: Journal, event: Event) -> None:
        try:
            journal.add(tip.write(event), tip.scribe.status, tip.scribe.step)
        except BaseException:
            self._forget(tip)  # Before the next writer gets the lock.
            raise
        self._weigh(tip)

    def _join(self, tip: Tip) -> Journal:
        if tip.journal is None:
            journal = self.storage.journal(tip.origin.thread_id, "sync")
            journal.begin(GRAPH, None)
            tip.journal = journal
        tip.writers += 1
        return tip.journal

    def _leave(self, tip: Tip, journal: Journal) -> None:
        with self._lock:
            tip.writers -= 1
            if tip.writers:
                return
            tip.journal = None
        journal.close()


def threads_of(storage: Storage) -> Threads:
    """The one that all of this process's users of `storage` share."""
    threads: Threads | None = vars(storage).get("langgraph_threads")
    if threads is not None and threads.pid != os.getpid():
        del vars(storage)["langgraph_threads"]
        threads = None
    return threads or storage.keep_first("langgraph_threads", Threads(storage))

"""What a process remembers of one thread: enough to write to it, and to read its latest."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Final

from ..._core import encode_checkpoint
from ..._stores import Store
from ..loading import newest
from .layout import Body, Event, Record, Scribe, check_snapshot, is_langgraphs, record_in, slot_of
from .reading import Origin, View

#: The bytes of older records that are kept, which serve a parent graph and its subgraphs.
_REACH: Final = 32 << 10
_LONGEST_REACH: Final = 8 << 20
_LOADED_RECORDS: Final = 12
#: About what a tip takes besides its data.
_OVERHEAD_BYTES: Final = 8 << 10


class Tip:
    """The end of a thread's chain, with the frames that are on their way. For one caller at a time.

    Making one loads the thread.
    """

    def __init__(self, store: Store, thread_id: str) -> None:
        self._store = store
        self._tail: deque[Record] = deque()
        self._tail_bytes, self._reach = 0, _REACH
        self._seed_bytes = 0
        #: By slot, the record whose body is at hand.
        self._filled: dict[str, Record] = {}
        frames, first, *_ = (segment := store.read(thread_id)) or ([], 1)
        sizes = [*map(len, reversed(frames))]

        def keep(step: int, raw: Any) -> None:
            size = sizes.pop()
            if len(sizes) < _LOADED_RECORDS and is_langgraphs(raw):
                self._append(record_in(step, raw, size, with_body=True))

        if (stored := newest(thread_id, segment, keep)) is not None:
            check_snapshot(stored)
            self._tail[-1].name = stored.head
        #: As it was loaded, without its snapshot.
        self.stored = stored and stored._replace(raw=None)
        self.scribe = Scribe(thread_id, stored)
        snapshot = self.scribe.snapshot
        self._namespaces: dict[str, int] = dict(snapshot["namespaces"])
        offset = 1 if stored is None else first + len(frames) - 1 - stored.step
        self.origin = Origin(
            thread_id, snapshot["epoch"], snapshot["since"], offset, self._namespaces
        )

    @property
    def size(self) -> int:
        """About how much memory it takes."""
        return self.scribe.size + self._tail_bytes + self._seed_bytes + _OVERHEAD_BYTES

    def write(self, event: Event) -> bytes:
        frame, record = self.scribe.write(event)
        self._namespaces.setdefault(record.namespace, record.step)
        self._append(record)
        return frame

    def body_of(self, namespace: str, id_: str) -> Body | None:
        record = self._filled.get(slot_of(namespace))
        is_it = record is not None and (record.namespace, record.id) == (namespace, id_)
        return record.content if record and is_it else None

    def view(self) -> View:
        """With all that was written to it, stored or not."""
        return View(self._store, self.origin, list(self._tail), self.scribe.labels)

    def view_at(self, head: int) -> View | None:
        """As of the store's head. None if that is nothing that this knows."""
        tail = list(self._tail)
        while tail and tail[-1].name != head:
            tail.pop()
        is_known = tail or not (head or self._tail)
        return View(self._store, self.origin, tail, self.scribe.labels) if is_known else None

    def keep_back_to(self, records: Sequence[Record]) -> None:
        """For the records that a delta channel has needed, newest first. It soon will again."""
        tail = self._tail
        self._reach = min(2 * sum(record.size for record in records) + _REACH, _LONGEST_REACH)
        self._seed_bytes = len(encode_checkpoint([each.seeds for each in records if each.seeds]))
        for record in records:
            if tail and record.step == tail[0].step - 1 and self._tail_bytes < self._reach:
                tail.appendleft(record)
                self._tail_bytes += record.size

    def _append(self, record: Record) -> None:
        if record.kind == "checkpoint":
            if superseded := self._filled.get(slot := slot_of(record.namespace)):
                superseded.content = None
            self._filled[slot] = record
        tail = self._tail
        tail.append(record)
        self._tail_bytes += record.size
        # A reader of the newest checkpoint goes back to the first record that is older.
        while len(tail) > 1 and self._tail_bytes > (
            self._reach if tail[1].newest < record.newest else _LONGEST_REACH
        ):
            oldest = tail.popleft()
            self._tail_bytes -= oldest.size
            if self._filled.get(slot := slot_of(oldest.namespace)) is oldest:
                del self._filled[slot]

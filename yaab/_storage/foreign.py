"""Lets a graph run on a checkpointer that has only `put`, `get` and `history`."""

from collections.abc import Callable, Iterator
from threading import RLock, get_ident
from typing import Any

from .._core import engine
from .._layout import checksum_of
from .._stores import Segment, Store, ThreadRow
from ..exceptions import InvalidArgumentError
from .frames import is_progress
from .journal import Durability, Journal
from .loading import Checkpoint, newest, replay
from .saver import Checkpointer, Saver
from .storage import Storage

# Without a conditional write, claims can be put in order only within this process.
_claiming = RLock()


def storage_of(checkpointer: Checkpointer) -> Storage:
    """A saver's own storage is used directly, unless `put` or `get` was overridden."""
    if isinstance(checkpointer, Saver) and all(
        getattr(getattr(checkpointer, name), "__func__", None) is getattr(Saver, name)
        for name in ("put", "get")
    ):
        return checkpointer.storage
    return _ForeignStorage(checkpointer)


class _ForeignStorage(Storage):
    def __init__(self, checkpointer: Checkpointer) -> None:
        super().__init__(_ForeignStore(checkpointer))
        self._checkpointer = checkpointer
        if isinstance(checkpointer, Saver):
            self.registered_only = checkpointer.storage.registered_only

    def journal(self, thread_id: str, durability: Durability) -> Journal:
        return _ForeignJournal(_ForeignStore(self._checkpointer), thread_id)

    def load(self, thread_id: str, step: int | None = None) -> Checkpoint | None:
        if step is None:
            return newest(thread_id, _ForeignStore(self._checkpointer).read(thread_id))
        found = next(self.backwards(thread_id, step), None)
        return found if found is not None and found.step == step else None

    def backwards(self, thread_id: str, last_step: int | None = None) -> Iterator[Checkpoint]:
        for step, snapshot in sorted(
            dict(self._checkpointer.history(thread_id)).items(), reverse=True
        ):
            if last_step is None or step <= last_step:
                yield replay(thread_id, ([_as_frame(thread_id, step, snapshot)], 1, 0, None))

    def append(
        self,
        thread_id: str,
        after: Checkpoint | None,
        frame: bytes,
        status: str,
        step: int,
        graph: str | None = None,
    ) -> bool:
        store = _ForeignStore(self._checkpointer)
        store.read(thread_id)  # The frame has to follow what this finds.
        return store.append(thread_id, frame, status, step)

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        if not isinstance(self._checkpointer, Saver):
            raise InvalidArgumentError("this checkpointer cannot list its threads")
        return self._checkpointer.storage.rows(status, after, limit)


class _ForeignJournal(Journal):
    """Keeps to the run's own OS thread, to which the checkpointer may be tied.

    The exception is `ctx.once` on another thread, whose result cannot wait.
    """

    __slots__ = ("_add_waiting", "_home")

    is_in_memory = False
    keeps_progress = needs_polling = True

    def __init__(self, store: Store, thread_id: str) -> None:
        super().__init__(store, thread_id)
        self._home = 0
        self._add_waiting: Callable[[], None] | None = None

    def add(self, frame: bytes, status: str, step: int) -> None:
        # A run may move to another OS thread. It is the one that records a step, or the claim.
        if not is_progress(frame):
            self._home = get_ident()
        super().add(frame, status, step)

    def soon(self, add_waiting: Callable[[], None]) -> None:
        self._add_waiting = add_waiting
        if get_ident() == self._home:
            self.poll()

    def poll(self) -> None:
        add_waiting, self._add_waiting = self._add_waiting, None
        if add_waiting is not None:
            add_waiting()


class _ForeignStore:
    """Turns one run's frames back into whole snapshots."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self._chain = engine.MemoryStore()
        self._seen: Any = None
        self._claimed = False

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        self._seen = frame = self._stored_frame(thread_id)
        if frame is None:
            return None
        self._chain.append(thread_id, frame, "", 0)
        return [frame], 1, checksum_of(frame), None

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        if self._claimed:
            return self._put(thread_id, frame, status, step)
        with _claiming:
            if self._stored_frame(thread_id) != self._seen:
                return False
            self._claimed = True
            return self._put(thread_id, frame, status, step)

    def read_upstream(self, thread_id: str, last_step: int | None, /) -> None:
        """Upstream never stored anything here."""

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool:
        raise InvalidArgumentError("this checkpointer cannot prune threads")

    def delete(self, thread_id: str, head: int = 0, /) -> bool:
        raise InvalidArgumentError("this checkpointer cannot delete threads")

    def _put(self, thread_id: str, frame: bytes, status: str, step: int) -> bool:
        accepted = self._chain.append(thread_id, frame, status, step)
        checkpoint = newest(thread_id, self._chain.read(thread_id))
        if accepted and checkpoint is not None:
            self._checkpointer.put(thread_id, step, checkpoint.snapshot())
        return accepted

    def _stored_frame(self, thread_id: str) -> bytes | None:
        stored = self._checkpointer.get(thread_id)
        return None if stored is None else _as_frame(thread_id, *stored)


def _as_frame(thread_id: str, step: int, snapshot: dict[str, Any]) -> bytes:
    return engine.first_frame(thread_id, step, 0, dict(snapshot))

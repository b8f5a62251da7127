"""Lets a graph run on a checkpointer that has only `put`, `get` and `history`."""

from threading import RLock
from typing import Any

from yaab._core import Tracker, engine
from yaab._stores import Segment
from yaab.exceptions import InvalidArgumentError
from yaab.graph.savers.base import Checkpointer, Saver
from yaab.graph.savers.journal import Durability, Journal, checksum_of
from yaab.graph.savers.loading import newest

# Without a conditional write, claims can be put in order only within this process.
_claiming = RLock()


def as_saver(checkpointer: Checkpointer) -> Saver:
    """Our own savers are used through their stores, unless `put` or `get` was overridden."""
    if isinstance(checkpointer, Saver) and all(
        getattr(getattr(checkpointer, name), "__func__", None) is getattr(Saver, name)
        for name in ("put", "get")
    ):
        return checkpointer
    return _ForeignSaver(checkpointer)


class _ForeignSaver(Saver):
    def __init__(self, checkpointer: Checkpointer) -> None:
        super().__init__(_ForeignStore(checkpointer))
        self._checkpointer = checkpointer

    def _journal(self, thread_id: str, durability: Durability, blocking: bool) -> Journal:
        return Journal(_ForeignStore(self._checkpointer), thread_id, True)


class _ForeignStore:
    """Turns one run's frames back into whole snapshots."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self._chain = engine.MemoryStore()
        self._seen: Any = None
        self._claimed = False

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        self._seen = frame = self._as_frame(thread_id)
        if frame is None:
            return None
        self._chain.append(thread_id, frame, "", 0)
        return [frame], 1, checksum_of(frame), None

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        if self._claimed:
            return self._put(thread_id, frame, status, step)
        with _claiming:
            if self._as_frame(thread_id) != self._seen:
                return False
            self._claimed = True
            return self._put(thread_id, frame, status, step)

    def delete(self, thread_id: str, /) -> None:
        raise InvalidArgumentError("this checkpointer cannot delete threads")

    def _put(self, thread_id: str, frame: bytes, status: str, step: int) -> bool:
        accepted = self._chain.append(thread_id, frame, status, step)
        checkpoint = newest(thread_id, self._chain.read(thread_id))
        if accepted and checkpoint is not None:
            self._checkpointer.put(thread_id, step, checkpoint.snapshot())
        return accepted

    def _as_frame(self, thread_id: str) -> bytes | None:
        stored = self._checkpointer.get(thread_id)
        if stored is None:
            return None
        tracker = Tracker(thread_id)
        tracker.snapshot = dict(stored[1])
        return tracker.record(stored[0], 0)

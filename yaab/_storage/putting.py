"""Stores the whole snapshots that `Saver.put` is given, as what changed in them."""

from contextlib import suppress
from time import time_ns
from typing import Any

from .._core import Tracker, engine
from .._thread.lifecycle import status_of
from ..exceptions import SerializationError
from .records import RecordReader
from .storage import Storage

_REMEMBERED_THREADS = 8


class SnapshotWriter:
    """Remembers what it last wrote to a few threads, so that it need not read them first."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._trackers: dict[str, tuple[Tracker, int]] = {}

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        store = self._storage.store
        remembered = self._trackers.pop(thread_id, None)
        while True:
            if remembered is None and (remembered := self._tracker_at_head(thread_id)) is None:
                # Following changes costs more than the frame does, and no second put may come.
                frame = engine.first_frame(thread_id, step, time_ns() // 1000, state)
                if store.append(thread_id, frame, status_of(state), step):
                    return
                continue
            tracker, last_step = remembered
            tracker.snapshot = state
            frame = tracker.record(step)
            if step < last_step:
                RecordReader(store, thread_id).mark_unordered()
            if store.append(thread_id, frame, status_of(state), step):
                break
            remembered = None
        self._trackers[thread_id] = tracker, step
        for oldest in list(self._trackers)[:-_REMEMBERED_THREADS]:
            self._trackers.pop(oldest, None)

    def forget(self, thread_id: str) -> None:
        self._trackers.pop(thread_id, None)

    def forget_all(self) -> None:
        self._trackers.clear()

    def _tracker_at_head(self, thread_id: str) -> tuple[Tracker, int] | None:
        """And the step of the last frame, which its next will follow. None for a new thread."""
        checkpoint = self._storage.load(thread_id)
        if checkpoint is None:
            return None
        # Old values of a class that is gone are no reason to refuse new ones.
        with suppress(SerializationError):
            return checkpoint.tracker(), checkpoint.step
        return Tracker(thread_id, checkpoint.head), checkpoint.step

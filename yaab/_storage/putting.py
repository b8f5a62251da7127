"""Stores the whole snapshots that `Saver.put` is given, as what changed in them."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from time import time_ns
from typing import Any

from .._core import Tracker, engine
from .._layout import checksum_of
from .._thread.lifecycle import status_of
from ..exceptions import SerializationError
from .listing import labels_for_row
from .loading import Checkpoint, check_thread_id
from .outlines import is_a_graphs, is_hidden, is_outlined, note_after, outline_of
from .records import RecordReader
from .staleness import check_put
from .storage import Storage

_REMEMBERED_THREADS = 8

#: The thread id and the snapshot that a subclass's `put` was called with.
_original: ContextVar[tuple[str, dict[str, Any]] | None] = ContextVar("original", default=None)


def showing_the_original(put: Callable[..., None]) -> Callable[..., None]:
    """Wraps a subclass's `put`, so that the saver sees a snapshot before that has changed it."""

    @wraps(put)
    def wrapper(self: object, *arguments: Any, **options: Any) -> None:
        given = [*arguments, *options.values()]
        snapshot = next((each for each in given if isinstance(each, dict)), None)
        if snapshot is None or _original.get() is not None:
            return put(self, *arguments, **options)
        thread_id = options.get("thread_id", given[0])
        token = _original.set((check_thread_id(thread_id), snapshot))
        try:
            return put(self, *arguments, **options)
        finally:
            _original.reset(token)

    return wrapper


def tracker_after(thread_id: str, head: Checkpoint | None) -> Tracker:
    """For a frame that follows `head`."""
    if head is None:
        return Tracker(thread_id)
    # Old values of a class that is gone are no reason to refuse new ones.
    with suppress(SerializationError):
        return head.tracker()
    return Tracker(thread_id, head.head)


class SnapshotWriter:
    """Remembers what it last wrote to a few plain threads, so that it need not read them first."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._trackers: dict[str, tuple[Tracker, int]] = {}
        #: The heads that it gave to threads by putting a snapshot whose status is "running".
        self._copied: dict[str, int] = {}

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        remembered = self._trackers.pop(thread_id, None)
        is_plain = "started" not in state and _original.get() is None
        if remembered and is_plain and self._put_plain(thread_id, step, state, *remembered):
            return
        while not self._put_after(thread_id, self._storage.load(thread_id), step, state):
            pass

    def forget(self, thread_id: str) -> None:
        self._trackers.pop(thread_id, None)
        self._copied.pop(thread_id, None)

    def forget_all(self) -> None:
        self._trackers.clear()

    def _put_plain(
        self, thread_id: str, step: int, state: dict[str, Any], tracker: Tracker, last_step: int
    ) -> bool:
        frame = self._record(thread_id, step, state, tracker, last_step)
        if not self._storage.store.append(thread_id, frame, status_of(state), step):
            return False
        self._mark_if_lower(thread_id, step, last_step)
        self._remember(thread_id, tracker, step)
        return True

    def _put_after(
        self, thread_id: str, head: Checkpoint | None, step: int, state: dict[str, Any]
    ) -> bool:
        """False if the thread is no longer at `head`."""
        outline = _outline_for(thread_id, head, state)
        shown, stored, tracker = outline or state, state, None
        if head is None:
            # Following changes costs more than the frame does, and no second put may come.
            frame = engine.first_frame(thread_id, step, time_ns() // 1000, state)
        else:
            is_copy = self._copied.get(thread_id) == head.head
            is_edit = check_put(self._storage, head, step, shown, is_copy=is_copy)
            if is_edit and outline is None and step > head.step:
                # As an edit does. The tasks' idempotency keys depend on the count of supersteps.
                stored = state | {"skipped": state.get("skipped", 0) + step - head.step}
            tracker = tracker_after(thread_id, head)
            frame = self._record(thread_id, step, stored, tracker, head.step)

        status, is_graphs = status_of(shown), is_a_graphs(shown)
        if head is None and not is_graphs:
            return self._storage.store.append(thread_id, frame, status, step)
        note = b"" if outline is None else note_after(thread_id, frame, step, outline)
        graph = shown.get("graph") if is_graphs else None
        labels = labels_for_row(shown) if is_graphs else None
        if not self._storage.append(thread_id, head, frame, status, step, graph, note, labels):
            return False

        if head is not None:
            self._mark_if_lower(thread_id, step, head.step)
        self._copied.pop(thread_id, None)
        if status == "running" and (head is None or not is_edit):
            self._copied[thread_id] = checksum_of(note or frame)
        if stored is not state:
            state["skipped"] = stored["skipped"]
        if tracker is not None and not is_graphs:
            self._remember(thread_id, tracker, step)
        return True

    def _record(
        self, thread_id: str, step: int, state: dict[str, Any], tracker: Tracker, last_step: int
    ) -> bytes:
        tracker.snapshot = state
        frame = tracker.record(step)
        self._mark_if_lower(thread_id, step, last_step)
        return frame

    def _mark_if_lower(self, thread_id: str, step: int, last_step: int) -> None:
        """Before the write, in case of a crash. After it too, as a prune may undo the mark."""
        if step < last_step:
            RecordReader(self._storage.store, thread_id).mark_unordered()

    def _remember(self, thread_id: str, tracker: Tracker, step: int) -> None:
        self._trackers[thread_id] = tracker, step
        for oldest in list(self._trackers)[:-_REMEMBERED_THREADS]:
            self._trackers.pop(oldest, None)


def _outline_for(
    thread_id: str, head: Checkpoint | None, state: dict[str, Any]
) -> dict[str, Any] | None:
    """None unless `state` stands for a graph's snapshot that it does not show."""
    was_outlined = head is not None and is_outlined(head.fields())
    if (original := _original.get()) is None:
        # A checkpointer around this saver has hidden it. Keeping the status is the safe guess.
        return (
            outline_of(head.fields()) if head and was_outlined and not is_a_graphs(state) else None
        )
    # A subclass may add to the id. It may also keep other things of its own in other threads.
    original_id, snapshot = original
    if not is_a_graphs(snapshot) or not (was_outlined or original_id in thread_id):
        return None
    outline = outline_of(snapshot)
    return outline if is_hidden(outline, state) else None

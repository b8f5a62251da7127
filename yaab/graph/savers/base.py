"""What every saver does, on top of its store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from yaab._core import Tracker
from yaab._stores import Store
from yaab.exceptions import InvalidArgumentError, SerializationError
from yaab.graph.savers.journal import Durability, Journal
from yaab.graph.savers.loading import check_thread_id, load_history, newest

T = TypeVar("T")

STATUSES = ("running", "paused", "failed", "done")

# `put` remembers what it last wrote to this many threads, to store only what changed without
# reading the thread first.
_REMEMBERED_THREADS = 8


@runtime_checkable
class Checkpointer(Protocol):
    """All that a graph needs from a checkpointer of your own."""

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None: ...

    def get(self, thread_id: str) -> tuple[int, dict[str, Any]] | None: ...

    def history(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]: ...


class Saver:
    """Keeps threads in a store. One saver serves sync and async callers, on any OS thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._put_trackers: dict[str, Tracker] = {}

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        """Make `state` the thread's newest snapshot. It replaces any earlier one of that step."""
        thread_id = check_thread_id(thread_id)
        if not isinstance(step, int) or not -(2**63) <= step < 2**63:
            raise InvalidArgumentError(f"a step is an int that fits in 64 bits, not {step!r:.40}")
        if not isinstance(state, dict):
            raise InvalidArgumentError(f"put takes a dict, not {type(state).__name__}")
        tracker = self._put_trackers.pop(thread_id, None)
        while True:
            tracker = tracker or self._tracker_at_head(thread_id)
            tracker.snapshot = state
            if self._store.append(thread_id, tracker.record(step), status_of(state), step):
                break
            tracker = None
        self._put_trackers[thread_id] = tracker
        for oldest in list(self._put_trackers)[:-_REMEMBERED_THREADS]:
            self._put_trackers.pop(oldest, None)

    def get(self, thread_id: str) -> tuple[int, dict[str, Any]] | None:
        """The step and the snapshot that were written last, or None for an unknown thread."""
        thread_id = check_thread_id(thread_id)
        checkpoint = newest(thread_id, self._store.read(thread_id))
        return None if checkpoint is None else (checkpoint.step, checkpoint.snapshot())

    def history(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]:
        """Every step and its snapshot, oldest first."""
        return load_history(self._store, check_thread_id(thread_id))

    def delete_thread(self, thread_id: str) -> None:
        """Remove the thread, if there is one. A run that holds it stops at its next write."""
        thread_id = check_thread_id(thread_id)
        self._put_trackers.pop(thread_id, None)
        self._store.delete(thread_id)

    async def aput(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        await self._off_loop(self.put, thread_id, step, state)

    async def aget(self, thread_id: str) -> tuple[int, dict[str, Any]] | None:
        return await self._off_loop(self.get, thread_id)

    async def ahistory(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]:
        return await self._off_loop(self.history, thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._off_loop(self.delete_thread, thread_id)

    def close(self) -> None:
        """Release the store's connection. Closing twice is fine."""
        self._put_trackers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def _journal(self, thread_id: str, durability: Durability, blocking: bool) -> Journal:
        return Journal(self._store, thread_id, False)

    async def _off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(call, *arguments)

    def _tracker_at_head(self, thread_id: str) -> Tracker:
        checkpoint = newest(thread_id, self._store.read(thread_id))
        if checkpoint is None:
            return Tracker(thread_id)
        # Old values of a class that is gone are no reason to refuse new ones.
        with suppress(SerializationError):
            return checkpoint.tracker()
        return Tracker(thread_id, checkpoint.head)


def status_of(snapshot: dict[Any, Any]) -> str:
    """The status that a snapshot states, or the one that its frontier implies."""
    status = snapshot.get("status")
    if type(status) is str and status in STATUSES and "started" in snapshot:
        return status
    frontier = snapshot.get("frontier")
    waiting = type(frontier) is list and any(name != "__end__" for name in map(str, frontier))
    return "paused" if waiting else "done"

"""What every saver does, on top of its store."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from time import time_ns
from types import TracebackType
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from .._core import Tracker, engine
from .._stores import Store, ThreadRow
from .._thread.lifecycle import STATUSES, status_of
from ..exceptions import CorruptCheckpointError, InvalidArgumentError, SerializationError
from .history import load_history
from .journal import Durability, Journal
from .loading import (
    Checkpoint,
    check_count,
    check_step,
    check_thread_id,
    moment_at,
    newest,
)
from .owner import is_at_work
from .records import Records
from .retention import Age, Pruned, cutoff_for, trim

T = TypeVar("T")

log = logging.getLogger("yaab.savers")

# `put` remembers what it last wrote to this many threads, to store only what changed without
# reading the thread first.
_REMEMBERED_THREADS = 8
_PAGE = 500


class ThreadInfo(NamedTuple):
    thread_id: str
    #: One of STATUSES, or "abandoned" for a running thread whose runner is gone.
    status: str
    step: int
    updated_at: datetime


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
        self._put_trackers: dict[str, tuple[Tracker, int]] = {}

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        """Make `state` the thread's newest snapshot. It replaces any earlier one of that step."""
        thread_id = check_thread_id(thread_id)
        step = check_step(step)
        if not isinstance(state, dict):
            raise InvalidArgumentError(f"put takes a dict, not {type(state).__name__}")
        remembered = self._put_trackers.pop(thread_id, None)
        while True:
            if remembered is None and (remembered := self._tracker_at_head(thread_id)) is None:
                # Following changes costs more than the frame does, and no second put may come.
                frame = engine.first_frame(thread_id, step, time_ns() // 1000, state)
                if self._store.append(thread_id, frame, status_of(state), step):
                    return
                continue
            tracker, last_step = remembered
            tracker.snapshot = state
            frame = tracker.record(step)
            if step < last_step:
                Records(self._store, thread_id).mark_unordered()
            if self._store.append(thread_id, frame, status_of(state), step):
                break
            remembered = None
        self._put_trackers[thread_id] = tracker, step
        for oldest in list(self._put_trackers)[:-_REMEMBERED_THREADS]:
            self._put_trackers.pop(oldest, None)

    def get(self, thread_id: str) -> tuple[int, dict[str, Any]] | None:
        """The step and the snapshot that were written last, or None for an unknown thread."""
        thread_id = check_thread_id(thread_id)
        checkpoint = self._checkpoint(thread_id, None)
        return None if checkpoint is None else (checkpoint.step, checkpoint.snapshot())

    def history(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]:
        """Every step and its snapshot, oldest first."""
        return load_history(self._store, check_thread_id(thread_id))

    def delete_thread(self, thread_id: str) -> None:
        """Remove the thread, if there is one. A run that holds it stops at its next write."""
        thread_id = check_thread_id(thread_id)
        self._put_trackers.pop(thread_id, None)
        self._store.delete(thread_id)

    def threads(
        self, status: str | None = None, limit: int = 100, after: str | None = None
    ) -> list[ThreadInfo]:
        """A page of threads, ordered by id. `after` is the last id of the page before."""
        if status not in (None, "abandoned", *STATUSES):
            choices = ", ".join(map(repr, (*STATUSES, "abandoned")))
            raise InvalidArgumentError(f"unknown status {status!r}: use one of {choices}")
        check_count("limit", limit, least=0)
        after = None if after is None else check_thread_id(after)
        return list(islice(self._all_threads(status, after, min(limit, _PAGE)), min(limit, 2**62)))

    def prune(
        self,
        thread_id: str | None = None,
        keep_last: int | None = None,
        older_than: Age | None = None,
        *,
        dry_run: bool = False,
    ) -> Pruned:
        """Free space in one thread, or in all of them.

        `keep_last` drops all but that many steps. `older_than` deletes the threads that are done or
        failed and have not been written since. Together they drop only steps, and only those that
        are both beyond `keep_last` and older. One damaged thread does not stop the others' pruning.
        """
        if keep_last is None and older_than is None:
            raise InvalidArgumentError("prune needs keep_last, older_than or both")
        if keep_last is not None:
            check_count("keep_last", keep_last)
        cutoff = None if older_than is None else cutoff_for(older_than)
        pruned = Pruned()
        for candidate in self._to_prune(thread_id, keep_last, cutoff):
            try:
                if keep_last is not None:
                    if trim(self._store, candidate, keep_last, cutoff, dry_run):
                        pruned.trimmed.append(candidate)
                elif cutoff is not None and self._expire(candidate, cutoff, dry_run):
                    pruned.deleted.append(candidate)
            except CorruptCheckpointError as error:
                if thread_id is not None:
                    raise
                log.error("cannot prune: %s", error)
                pruned.damaged.append(candidate)
        return pruned

    async def aput(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        await self._off_loop(self.put, thread_id, step, state)

    async def aget(self, thread_id: str) -> tuple[int, dict[str, Any]] | None:
        return await self._off_loop(self.get, thread_id)

    async def ahistory(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]:
        return await self._off_loop(self.history, thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._off_loop(self.delete_thread, thread_id)

    async def athreads(
        self, status: str | None = None, limit: int = 100, after: str | None = None
    ) -> list[ThreadInfo]:
        return await self._off_loop(self.threads, status, limit, after)

    async def aprune(
        self,
        thread_id: str | None = None,
        keep_last: int | None = None,
        older_than: Age | None = None,
        *,
        dry_run: bool = False,
    ) -> Pruned:
        prune = partial(self.prune, dry_run=dry_run)
        return await self._off_loop(prune, thread_id, keep_last, older_than)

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
        return Journal(self._store, thread_id)

    async def _off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(call, *arguments)

    def _store_for_one_write(self) -> Store:
        return self._store

    def _checkpoint(self, thread_id: str, step: int | None) -> Checkpoint | None:
        if step is None:
            return newest(thread_id, self._store.read(thread_id))
        records = Records(self._store, thread_id)
        found = records.at(step)
        return found and _without_scraps(found, records.head)

    def _backwards(self, thread_id: str, last_step: int | None) -> Iterator[Checkpoint]:
        records = Records(self._store, thread_id)
        return (_without_scraps(found, records.head) for found in records.backwards(last_step))

    def _rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        raise InvalidArgumentError("this checkpointer cannot list its threads")

    def _all_threads(
        self, status: str | None, after: str | None = None, page: int = _PAGE
    ) -> Iterator[ThreadInfo]:
        is_sifted = status in ("running", "abandoned")
        while threads := self._page("running" if is_sifted else status, after, page):
            yield from (thread for thread in threads if status in (None, thread.status))
            after, page = threads[-1].thread_id, _PAGE

    def _page(self, status: str | None, after: str | None, limit: int) -> list[ThreadInfo]:
        """The store knows who claimed a running thread, but not whether they are still at work."""
        rows = self._rows(status, after, limit)
        if gone := _absent_owners(rows):
            # One that left after its row was read may have finished first.
            rows = self._rows(status, after, limit)
            gone &= _absent_owners(rows)
        return [
            ThreadInfo(
                thread_id,
                "abandoned" if (thread_id, owner) in gone else found,
                step,
                moment_at(updated_ms * 1000),
            )
            for thread_id, found, owner, step, updated_ms, _ in rows
        ]

    def _to_prune(
        self, thread_id: str | None, keep_last: int | None, cutoff: datetime | None
    ) -> Iterator[str]:
        if thread_id is not None:
            yield check_thread_id(thread_id)
        elif keep_last is not None or cutoff is None:
            yield from (thread.thread_id for thread in self._all_threads(None))
        else:
            for status in ("done", "failed"):
                threads = self._all_threads(status)
                yield from (thread.thread_id for thread in threads if thread.updated_at < cutoff)

    def _expire(self, thread_id: str, cutoff: datetime, dry_run: bool) -> bool:
        """Deleting at the head that was judged leaves alone a thread that has just come to life."""
        stored = self._checkpoint(thread_id, None)
        if stored is None or stored.created_at is None or stored.created_at >= cutoff:
            return False
        fields = stored.fields()
        if status_of(fields) not in ("done", "failed") or fields.get("questions"):
            return False
        self._put_trackers.pop(thread_id, None)
        return dry_run or self._store.delete(thread_id, stored.head)

    def _tracker_at_head(self, thread_id: str) -> tuple[Tracker, int] | None:
        """And the step of the last frame, which its next will follow. None for a new thread."""
        checkpoint = self._checkpoint(thread_id, None)
        if checkpoint is None:
            return None
        # Old values of a class that is gone are no reason to refuse new ones.
        with suppress(SerializationError):
            return checkpoint.tracker(), checkpoint.step
        return Tracker(thread_id, checkpoint.head), checkpoint.step


def _without_scraps(checkpoint: Checkpoint, head: int) -> Checkpoint:
    """Notes on a step that the run got past are scraps of the next, and depend on timing."""
    if checkpoint.notes and checkpoint.head != head and status_of(checkpoint.fields()) == "running":
        return checkpoint._replace(notes=[])
    return checkpoint


def _absent_owners(rows: list[ThreadRow]) -> set[tuple[str, str]]:
    return {
        (thread_id, owner)
        for thread_id, status, owner, _, _, lease_left_ms in rows
        if status == "running" and not is_at_work(owner, lease_left_ms)
    }

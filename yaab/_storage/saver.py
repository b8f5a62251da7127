"""What users call on a saver, and what a checkpointer of their own must offer."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import islice
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from .._stores import FILTERS
from .._values import CATALOG
from ..exceptions import InvalidArgumentError
from .history import load_history
from .listing import ThreadInfo
from .loading import ThreadId, check_count, check_step, check_thread_id
from .putting import SnapshotWriter, showing_the_original
from .relay import current_relay
from .retention import Age, Pruned, cutoff_for, prune_threads
from .storage import Storage

if TYPE_CHECKING:
    from .tenants.index import Order
    from .tenants.paging import PageEnds
    from .tenants.questions import OpenQuestion


@runtime_checkable
class Checkpointer(Protocol):
    """All that a graph needs from a checkpointer of your own.

    Any object with these three methods can be passed to `compile`. It gets whole snapshots, and
    keeps a thread to one runner only within one process.
    """

    def put(self, thread_id: str, step: int, state: dict[str, Any]) -> None:
        """Store `state` as the thread's newest snapshot, replacing any earlier one of `step`."""

    def get(self, thread_id: str) -> tuple[int, dict[str, Any]] | None:
        """Return the step and the snapshot that were put last, or None for an unknown thread."""

    def history(self, thread_id: str) -> list[tuple[int, dict[str, Any]]]:
        """Return every step and its snapshot, oldest first."""


class Saver:
    """The base class of the savers, which keep threads in memory, SQLite, Postgres or Redis.

    One saver serves any number of graphs, and sync and async callers on any OS thread. Use it in
    a `with` block, or call `close`, to release its connection.

    With `registered_only=True`, a saver saves and loads only the classes that were given to
    `register_type`, or that a graph's schema names. It then imports no module of an SDK's or yours.

    Every method raises `InvalidArgumentError` for a bad argument, and `StorageError` if the store
    fails. Those that read raise `CorruptCheckpointError` for a damaged thread.

    Attributes:
        storage: The interface that the rest of this package uses. It may change in any release.
    """

    def __init__(self, storage: Storage, *, registered_only: bool = False) -> None:
        if type(registered_only) is not bool:
            raise InvalidArgumentError(
                f"registered_only is True or False, not {registered_only!r:.40}"
            )
        storage.registered_only = registered_only
        self.storage = storage
        self._snapshots = SnapshotWriter(storage)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.put is not Saver.put:
            cls.put = showing_the_original(cls.put)  # type: ignore[method-assign]

    def put(self, thread_id: ThreadId, step: int, state: dict[str, Any]) -> None:
        """Make `state` the thread's newest snapshot, and create the thread if it is unknown.

        A graph's thread takes an edit of its newest snapshot, but not of an older one. If `step` is
        a later one, the field "skipped" of `state` is raised to match, in the caller's dict too.

        Args:
            thread_id: Up to 1,024 bytes of text. A UUID or an int stands for its text.
            step: Any 64-bit int. An earlier snapshot of the same step is replaced.
            state: Any dict whose values can be saved. Only what changed in it is stored.

        Raises:
            SerializationError: A value cannot be saved. Nothing is written.
            ThreadStateError: The thread is a graph's, and has moved past this snapshot.
            ThreadBusyError: The thread is being run, and this is a graph's snapshot.
        """
        thread_id = check_thread_id(thread_id)
        step = check_step(step)
        if not isinstance(state, dict):
            raise InvalidArgumentError(f"put takes a dict, not {type(state).__name__}")
        relay = current_relay.get()
        with self._classes():
            if relay is None or not relay.on_put(self.storage, thread_id, step, state):
                self._snapshots.put(thread_id, step, state)

    def get(self, thread_id: ThreadId) -> tuple[int, dict[str, Any]] | None:
        """Return the step and the snapshot that were written last, or None for an unknown thread.

        The snapshot is the caller's own copy. In a graph's, the state is under the key "state".
        """
        checkpoint = self.storage.load(thread_id := check_thread_id(thread_id))
        if (relay := current_relay.get()) is not None:
            relay.on_get(self.storage, thread_id, checkpoint)
        with self._classes():
            return None if checkpoint is None else (checkpoint.step, checkpoint.snapshot())

    def history(self, thread_id: ThreadId) -> list[tuple[int, dict[str, Any]]]:
        """Return every step and its snapshot, oldest first. An unknown thread has none.

        All of them are loaded at once. `CompiledGraph.history` loads one step at a time.
        """
        with self._classes():
            return load_history(self.storage.store, check_thread_id(thread_id))

    def delete_thread(self, thread_id: ThreadId) -> None:
        """Remove the thread with all its steps, if there is one.

        A run that holds the thread stops with `ThreadBusyError` at its next write.
        """
        thread_id = check_thread_id(thread_id)
        self._snapshots.forget(thread_id)
        self.storage.delete(thread_id)

    def delete_threads(self, labels: Mapping[str, str]) -> int:
        """Erase every thread that has all of `labels`, and return how many there were.

        Their steps, messages, requests and events go with them. Their runs are stopped, in
        whichever process they are, and can store nothing more. If the call is interrupted, make
        it again.

        Raises:
            InvalidArgumentError: `labels` is empty, and so would match every thread.
        """
        from .tenants.erasing import erase

        return erase(self.storage, labels, self._snapshots.forget)

    def threads(
        self,
        status: str | None = None,
        limit: int = 100,
        after: ThreadId | ThreadInfo | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        graph: str | None = None,
        order: "Order" = "id",
    ) -> list[ThreadInfo]:
        """Return a page of threads.

        Args:
            status: List only the threads that are "queued", "running", "paused", "waiting",
                "done", "failed", "cancelled" or "abandoned". A thread is abandoned if its runner
                handed it over, or is gone.
            limit: The most threads to return.
            after: The last thread of the page before, its `cursor` or its id. A cursor keeps its
                place in any process, even if its thread is deleted or written to.
            labels: List only the threads that have all of these. They are found by an index.
            graph: List only the threads of the graph that was compiled with this name.
            order: "id", or "newest" or "oldest" by the last write. Without `labels`, those two
                read the row of every thread.
        """
        if status not in (None, *FILTERS):
            choices = ", ".join(map(repr, FILTERS))
            raise InvalidArgumentError(f"unknown status {status!r}: use one of {choices}")
        check_count("limit", limit, least=0)
        limit = min(limit, 2**62)
        if labels is None and graph is None and order == "id" and after is None:
            return list(islice(self.storage.threads(status, None, limit), limit))
        from .tenants.finding import Filter, page_of_threads

        wanted = Filter.checked(labels, graph)
        return page_of_threads(self.storage, self._page_ends, wanted, status, order, after, limit)

    def questions(
        self,
        labels: Mapping[str, str] | None = None,
        graph: str | None = None,
        limit: int = 100,
        after: "ThreadId | OpenQuestion | None" = None,
    ) -> "list[OpenQuestion]":
        """Return a page of the open questions, in the order of their threads' ids.

        It needs no graph. A question that is answered, closed or past its deadline is left out,
        even if no worker has seen to that yet.

        Args:
            labels: List only the questions of threads that have all of these.
            graph: List only those of the graph that was compiled with this name.
            limit: The most questions to return.
            after: The last question of the page before, or its `cursor`.
        """
        from .tenants.finding import Filter
        from .tenants.questions import page_of_questions

        check_count("limit", limit, least=0)
        wanted, own_get = Filter.checked(labels, graph), overrides(self, "get") and self.get
        page = page_of_questions(
            self.storage, self._page_ends, wanted, after, min(limit, 2**62), own_get or None
        )
        with self._classes():
            return [asked.shown() for asked in page]

    def prune(
        self,
        thread_id: ThreadId | None = None,
        keep_last: int | None = None,
        older_than: Age | None = None,
        *,
        dry_run: bool = False,
    ) -> Pruned:
        """Free space in one thread, or in all of them. It is safe beside live runs.

        Given both limits, it deletes no thread, and drops only the steps that are beyond
        `keep_last` and also older than `older_than`.

        Args:
            thread_id: The thread to prune, or None for all.
            keep_last: Drop all but this many of a thread's newest steps.
            older_than: A timedelta, a number of seconds or a datetime. Delete the threads that are
                done, failed or cancelled, have no open question, and have not been written since.
            dry_run: Report what would go, and change nothing.

        Returns:
            The ids of the threads that were deleted or trimmed. When all threads are pruned, a
            damaged one is reported there too, and does not stop the others' pruning.
        """
        if keep_last is None and older_than is None:
            raise InvalidArgumentError("prune needs keep_last, older_than or both")
        if keep_last is not None:
            check_count("keep_last", keep_last)
        cutoff = None if older_than is None else cutoff_for(older_than)
        thread_id = None if thread_id is None else check_thread_id(thread_id)
        own_get = self.get if overrides(self, "get") else None
        pruned = prune_threads(self.storage, thread_id, keep_last, cutoff, dry_run, own_get)
        for deleted in pruned.deleted:
            self._snapshots.forget(deleted)
        return pruned

    async def aput(self, thread_id: ThreadId, step: int, state: dict[str, Any]) -> None:
        """Make `state` the thread's newest snapshot, as `put` does, without blocking the loop.

        Leave `state` unchanged until the call returns, as another OS thread may be reading it.
        """
        await self.storage.off_loop(self.put, thread_id, step, state)

    async def aget(self, thread_id: ThreadId) -> tuple[int, dict[str, Any]] | None:
        """Return the newest step and snapshot or None, as `get` does, without blocking the loop."""
        return await self.storage.off_loop(self.get, thread_id)

    async def ahistory(self, thread_id: ThreadId) -> list[tuple[int, dict[str, Any]]]:
        """Return every step and its snapshot, as `history` does, without blocking the loop."""
        return await self.storage.off_loop(self.history, thread_id)

    async def adelete_thread(self, thread_id: ThreadId) -> None:
        """Remove the thread, as `delete_thread` does, without blocking the loop."""
        await self.storage.off_loop(self.delete_thread, thread_id)

    async def adelete_threads(self, labels: Mapping[str, str]) -> int:
        """Erase the threads that have `labels`, as `delete_threads` does, without blocking."""
        return await self.storage.off_loop(self.delete_threads, labels)

    async def athreads(
        self,
        status: str | None = None,
        limit: int = 100,
        after: ThreadId | ThreadInfo | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        graph: str | None = None,
        order: "Order" = "id",
    ) -> list[ThreadInfo]:
        """Return a page of threads, as `threads` does, without blocking the loop."""
        threads = partial(self.threads, labels=labels, graph=graph, order=order)
        return await self.storage.off_loop(threads, status, limit, after)

    async def aquestions(
        self,
        labels: Mapping[str, str] | None = None,
        graph: str | None = None,
        limit: int = 100,
        after: "ThreadId | OpenQuestion | None" = None,
    ) -> "list[OpenQuestion]":
        """Return a page of open questions, as `questions` does, without blocking the loop."""
        return await self.storage.off_loop(self.questions, labels, graph, limit, after)

    async def aprune(
        self,
        thread_id: ThreadId | None = None,
        keep_last: int | None = None,
        older_than: Age | None = None,
        *,
        dry_run: bool = False,
    ) -> Pruned:
        """Free space in one thread or in all, as `prune` does, without blocking the loop."""
        prune = partial(self.prune, dry_run=dry_run)
        return await self.storage.off_loop(prune, thread_id, keep_last, older_than)

    def close(self) -> None:
        """Release the connection. Later calls on a database raise `StorageError`.

        Runs that are under way start no more nodes. Each is left "abandoned" once its nodes have
        finished and their work is stored, and its call raises `StorageError`. This waits up to a
        second for that, and the connection lasts until the last of them has stopped.

        Closing twice is fine. A `MemorySaver` keeps its threads and its runs.
        """
        self._snapshots.forget_all()
        self.storage.close()

    async def aclose(self) -> None:
        """Release the connection, as `close` does, without blocking the loop."""
        self.storage.begin_closing()
        await self.storage.off_loop(self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await self.aclose()

    @cached_property
    def _page_ends(self) -> "PageEnds":
        from .tenants.paging import PageEnds

        return PageEnds()

    def _classes(self) -> AbstractContextManager[None]:
        """A graph that works through `put` and `get` keeps its own."""
        return CATALOG.get().for_saver(self.storage.registered_only).in_use()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()


def overrides(saver: Saver, method: str) -> bool:
    """Whether its class, or the object itself, has another method of that name than `Saver`."""
    return getattr(getattr(saver, method), "__func__", None) is not getattr(Saver, method)

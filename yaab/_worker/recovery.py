"""Carries on the threads whose runners are gone. Any number of workers may do so at once."""

import logging
from collections.abc import Callable, Iterator
from os import urandom
from typing import Any, TypeAlias

from .._needs import Need, Waiter, Work
from .._run.ending import describe
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.storage import Storage
from .._thread import lifecycle
from .._thread.views import GraphResult
from ..exceptions import StorageError, ThreadBusyError, YaabError
from .ownership import foreign_node

log = logging.getLogger("yaab.graph")

Ending: TypeAlias = GraphResult | Exception


class Recovery:
    """Passes over a graph's abandoned threads.

    With `refuses_without_deps`, a thread whose caller gave `deps` is left if there are none here.
    """

    def __init__(
        self,
        runtime: Runtime,
        deps: Any,
        max_concurrency: int | None,
        *,
        refuses_without_deps: bool = False,
    ) -> None:
        self._runtime = runtime
        self._deps, self._max_concurrency = deps, max_concurrency
        self._lacks_deps = refuses_without_deps and deps is None
        self._pass: Iterator[Checkpoint] | None = None
        #: The threads that this pass has left for want of `deps`.
        self.refused: list[str] = []
        #: By thread, the head at which it was left, so that a later pass does not log it again.
        self._left: dict[str, int] = {}

    def recover_one(self) -> Work[tuple[str, Ending] | None]:
        """The next thread that this worker gets, and how it ended. None at the end of a pass."""
        storage = self._runtime.storage
        while (stored := (yield _OffLoop(storage, self._next_thread))) is not None:
            thread_id, head = stored.thread_id, stored.head
            del stored
            request = Request(
                None, thread_id, deps=self._deps, max_concurrency=self._max_concurrency
            )
            request.call = lifecycle.Call.RECOVER
            try:
                return thread_id, (yield from self._runtime.start(request))
            except ThreadBusyError:  # Another worker got there first.
                continue
            except StorageError:
                self._pass = None
                raise
            except Exception as error:  # It is no reason to leave the other threads abandoned.
                log.error("recovered thread %r failed with %s", thread_id, type(error).__name__)
                yield _OffLoop(storage, self._count_if_unclaimed, thread_id, head, error)
                return thread_id, error
        return None

    def recover_all(self) -> Work[dict[str, Ending]]:
        endings = {}
        while recovered := (yield from self.recover_one()):
            thread_id, endings[thread_id] = recovered
        return endings

    def _next_thread(self) -> Checkpoint | None:
        this_pass, self._pass = self._pass or self._worth_recovering(), None
        if (stored := next(this_pass, None)) is not None:
            self._pass = this_pass
        return stored

    def _worth_recovering(self) -> Iterator[Checkpoint]:
        storage, left_before = self._runtime.storage, self._left
        self._left, self.refused = {}, []
        for thread in storage.threads("abandoned"):
            try:
                stored = storage.load(thread.thread_id)
                if stored is None or not self._is_ours(stored):
                    continue
                if (reason := self._reason_to_leave(stored)) is not None:
                    self._left[stored.thread_id] = stored.head
                    if left_before.get(stored.thread_id) != stored.head:
                        log.warning("leaving thread %r abandoned: %s", stored.thread_id, reason)
                elif _recoveries(stored) <= lifecycle.MAX_RECOVERIES:
                    yield stored
                else:
                    self._give_up(stored, None)
            except StorageError:
                raise
            except YaabError as error:
                log.error("cannot recover thread %r: %s", thread.thread_id, error)

    def _is_ours(self, stored: Checkpoint) -> bool:
        is_abandoned = stored.current_status() == "abandoned"
        return is_abandoned and stored.fields().get("graph") == self._runtime.program.name

    def _reason_to_leave(self, stored: Checkpoint) -> str | None:
        program, fields = self._runtime.program, stored.fields()
        if program.name is None and (node := foreign_node(program, fields)) is not None:
            return (
                f"it may belong to another graph, as this one has no node {node!r}, or has another "
                "function there; set compile(name=) to tell graphs apart, or continue the thread "
                "with invoke"
            )
        if self._lacks_deps and "has_deps" in fields.get("limits", ()):
            self.refused.append(stored.thread_id)
            return "it was started with deps, and this worker has none; pass --deps"
        return None

    def _count_if_unclaimed(self, thread_id: str, head: int, error: Exception) -> None:
        """A thread that cannot even be claimed would be tried for ever."""
        stored = self._runtime.storage.load(thread_id)
        if stored is None or stored.head != head:
            return
        recoveries = lifecycle.next_recovery(stored.fields(), stored.step)
        if recoveries["count"] < lifecycle.MAX_RECOVERIES:
            self._note(stored, lifecycle.missed_recovery(recoveries, urandom(16).hex()))
        else:
            self._give_up(stored, describe(error))

    def _give_up(self, stored: Checkpoint, cause: str | None) -> None:
        if self._note(stored, note := lifecycle.give_up(cause)):
            why = "it could not be claimed" if cause else note["error"]
            log.error("thread %r is given up: %s", stored.thread_id, why)

    def _note(self, stored: Checkpoint, note: dict[str, Any]) -> bool:
        runtime, thread_id = self._runtime, stored.thread_id
        frame = runtime.program.engine.Tracker(thread_id, stored.head).note(stored.step, note)
        return runtime.storage.append(thread_id, stored, frame, note["status"], stored.step)


def _recoveries(stored: Checkpoint) -> int:
    return lifecycle.next_recovery(stored.fields(), stored.step)["count"]


class _OffLoop(Need):
    """A call of a function that uses the storage."""

    prefers_to_block = True

    def __init__(self, storage: Storage, fn: Callable[..., Any], *arguments: Any) -> None:
        self._storage, self._fn, self._arguments = storage, fn, arguments

    def block(self, driver: Waiter) -> Any:
        return self._fn(*self._arguments)

    async def suspend(self, driver: Waiter) -> Any:
        return await self._storage.off_loop(self._fn, *self._arguments)

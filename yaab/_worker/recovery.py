"""Carries on the threads whose runners are gone. Any number of workers may do so at once."""

import logging
from os import urandom
from typing import Any, TypeAlias

from .._needs import Work
from .._run.delivery import Delivery
from .._run.ending import describe
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.listing import ThreadInfo
from .._storage.loading import Checkpoint
from .._thread import lifecycle
from .._thread.graphs import refuse_newer
from .._thread.views import GraphResult
from ..exceptions import (
    CorruptCheckpointError,
    EncryptionError,
    MigrationError,
    StorageError,
    ThreadBusyError,
    YaabError,
)
from .ownership import foreign_node

log = logging.getLogger("yaab.graph")

Ending: TypeAlias = GraphResult | Exception

_REMEMBERED_THREADS = 10_000


class Recovery:
    """One worker's rules: which threads it takes, and when it gives one up.

    With `needs_deps`, a thread whose caller gave `deps` is left if there are none here.
    """

    def __init__(
        self, runtime: Runtime, deps: Any, max_concurrency: int | None, *, needs_deps: bool = False
    ) -> None:
        self._runtime = runtime
        self.deps, self.max_concurrency = deps, max_concurrency
        self._lacks_deps = needs_deps and deps is None
        #: Whether it has left a thread for want of `deps`.
        self.has_refused = False
        #: By thread, the head at which it was left, so that it is not logged again.
        self._left: dict[str, int] = {}
        #: The abandoned threads that the last look found damaged, or to be another graph's.
        self._foreign: set[ThreadInfo] = set()

    def abandoned_ids(self) -> list[str]:
        """Those of this graph. It blocks. It loads another graph's thread only once."""
        storage, foreign, ours = self._runtime.storage, set(), []
        for thread in storage.threads("abandoned"):
            try:
                stored = None if thread in self._foreign else storage.load(thread.thread_id)
            except (CorruptCheckpointError, EncryptionError) as error:
                log.error("cannot recover thread %r: %s", thread.thread_id, error)
                stored = None
            if stored is not None and stored.fields().get("graph") == self._runtime.program.name:
                ours.append(thread.thread_id)
            else:
                foreign.add(thread)
        self._foreign = foreign
        return ours

    def recover_all(self) -> Work[dict[str, Ending]]:
        storage = self._runtime.storage
        endings = {}
        for thread_id, *_ in (yield storage.calling(lambda: list(storage.threads("abandoned")))):
            if (ending := (yield from self.recover(thread_id))) is not None:
                endings[thread_id] = ending
        return endings

    def recover(self, thread_id: str) -> Work[Ending | None]:
        """How the thread ended. None if it was left, or if another worker got there first."""
        delivery = Delivery(self._runtime.storage, thread_id)
        try:
            stored = yield from delivery.load()
            if stored is None or not self.is_ours(stored) or not (yield from self.may_run(stored)):
                return None
        except EncryptionError as error:  # The other threads may be under keys that it has.
            log.error("cannot recover thread %r: %s", thread_id, error)
            return error
        except StorageError:
            raise
        except YaabError as error:
            log.error("cannot recover thread %r: %s", thread_id, error)
            return None
        head = stored.head
        del stored
        request = Request(None, thread_id, deps=self.deps, max_concurrency=self.max_concurrency)
        request.call = lifecycle.Call.RECOVER
        try:
            return (yield from self._runtime.start(request))
        except ThreadBusyError:
            return None
        except StorageError:
            raise
        except Exception as error:  # It is no reason to leave the other threads abandoned.
            stored = yield from delivery.load()
            if stored is not None and stored.head == head:
                if isinstance(error, MigrationError):
                    self.leave(stored, str(error))
                    return error
                yield from self.count_miss(stored, error)
            log.error("recovered thread %r failed with %s", thread_id, type(error).__name__)
            return error

    def is_ours(self, stored: Checkpoint) -> bool:
        is_abandoned = stored.current_status() == "abandoned"
        return is_abandoned and stored.fields().get("graph") == self._runtime.program.name

    def may_run(self, stored: Checkpoint) -> Work[bool]:
        """It gives up an abandoned thread that has been recovered too often."""
        fields = stored.fields()
        if (reason := self._reason_to_leave(stored.thread_id, fields)) is not None:
            self.leave(stored, reason)
            return False
        if stored.current_status() != "abandoned":
            return True
        if lifecycle.next_recovery(fields, stored.step)["count"] <= lifecycle.MAX_RECOVERIES:
            return True
        yield from self._give_up(stored, None)
        return False

    def leave(self, stored: Checkpoint, reason: str) -> None:
        if self._left.get(stored.thread_id) != stored.head:
            if len(self._left) >= _REMEMBERED_THREADS:
                self._left.clear()
            self._left[stored.thread_id] = stored.head
            log.warning("leaving thread %r to others: %s", stored.thread_id, reason)

    def count_miss(self, stored: Checkpoint, error: Exception) -> Work[None]:
        """For a thread that could not even be claimed, and would be tried for ever."""
        storage = self._runtime.storage
        recoveries = lifecycle.next_recovery(stored.fields(), stored.step)
        if recoveries["count"] < lifecycle.MAX_RECOVERIES:
            note = lifecycle.missed_recovery(recoveries, urandom(16).hex())
            yield storage.calling(storage.amend, stored, note)
        else:
            yield from self._give_up(stored, describe(error))

    def _reason_to_leave(self, thread_id: str, fields: Any) -> str | None:
        program = self._runtime.program
        try:
            refuse_newer(program, fields, thread_id)
        except MigrationError as error:
            return str(error)
        if program.name is None and (node := foreign_node(program, fields)) is not None:
            return (
                f"it may belong to another graph, as this one has no node {node!r}, or has another "
                "function there; set compile(name=) to tell graphs apart, or continue the thread "
                "with invoke"
            )
        is_over = lifecycle.status_of(fields) in ("queued", "done")
        if self._lacks_deps and not is_over and "has_deps" in fields.get("limits", ()):
            self.has_refused = True
            return "it was started with deps, and this worker has none; give it deps, or --deps"
        return None

    def _give_up(self, stored: Checkpoint, cause: str | None) -> Work[None]:
        storage, note = self._runtime.storage, lifecycle.give_up(cause)
        if (yield storage.calling(storage.amend, stored, note)):
            why = "it could not be claimed" if cause else note["error"]
            log.error("thread %r is given up: %s", stored.thread_id, why)

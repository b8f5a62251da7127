"""Carries on the threads whose runners are gone. Any number of workers may do so at once."""

import logging
from collections.abc import Iterator
from typing import Any, TypeAlias

from .._needs import Need, Waiter, Work
from .._run.request import Request
from .._run.runtime import Runtime
from .._thread import lifecycle
from .._thread.views import GraphResult
from ..exceptions import StorageError, ThreadBusyError, YaabError

log = logging.getLogger("yaab.graph")

Ending: TypeAlias = GraphResult | Exception


class Recovery:
    """One pass over a graph's abandoned threads."""

    def __init__(self, runtime: Runtime, deps: Any, max_concurrency: int | None) -> None:
        self._runtime = runtime
        self._options = {"deps": deps, "max_concurrency": max_concurrency}
        self._next_thread = _NextThread(runtime, _worth_recovering(runtime))

    def recover_one(self) -> Work[tuple[str, Ending] | None]:
        """The next thread that this worker gets, and how it ended. None if there is no other."""
        while (thread_id := (yield self._next_thread)) is not None:
            request = Request(thread_id=thread_id, **self._options)
            request.call = lifecycle.Call.RECOVER
            try:
                return thread_id, (yield from self._runtime.start(request))
            except ThreadBusyError:  # Another worker got there first.
                continue
            except StorageError:
                raise
            except Exception as error:  # It is no reason to leave the other threads abandoned.
                log.error("recovered thread %r failed with %s", thread_id, type(error).__name__)
                return thread_id, error
        return None

    def recover_all(self) -> Work[dict[str, Ending]]:
        endings = {}
        while recovered := (yield from self.recover_one()):
            thread_id, endings[thread_id] = recovered
        return endings


class _NextThread(Need):
    prefers_to_block = True

    def __init__(self, runtime: Runtime, thread_ids: Iterator[str]) -> None:
        self._storage = runtime.storage
        self._thread_ids = thread_ids

    def block(self, driver: Waiter) -> str | None:
        return next(self._thread_ids, None)

    async def suspend(self, driver: Waiter) -> str | None:
        return await self._storage.off_loop(self.block, driver)


def _worth_recovering(runtime: Runtime) -> Iterator[str]:
    for thread in runtime.storage.threads("abandoned"):
        try:
            if _is_worth_recovering(runtime, thread.thread_id):
                yield thread.thread_id
        except StorageError:
            raise
        except YaabError as error:
            log.error("cannot recover thread %r: %s", thread.thread_id, error)


def _is_worth_recovering(runtime: Runtime, thread_id: str) -> bool:
    """It gives the thread up if that has been recovered too often."""
    stored, program = runtime.storage.load(thread_id), runtime.program
    if stored is None or stored.current_status() != "abandoned":
        return False
    if (fields := stored.fields()).get("graph") != program.name:
        return False
    if lifecycle.next_recovery(fields, stored.step)["count"] <= lifecycle.MAX_RECOVERIES:
        return True
    note = lifecycle.give_up()
    frame = program.engine.Tracker(thread_id, stored.head).note(stored.step, note)
    if runtime.storage.append(thread_id, stored, frame, note["status"], stored.step):
        log.error("thread %r was %s", thread_id, note["error"])
    return False

"""Finds the threads whose runners are gone, so that any worker can carry them on."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final

from .._thread.admission import Request, count_recovery, judge
from ..exceptions import StorageError, ThreadBusyError, YaabError

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph

log = logging.getLogger("yaab.graph")

#: A thread that has lost this many more workers at one and the same point is likely the cause.
MAX_RECOVERIES: Final = 3


def abandoned(app: "CompiledGraph", deps: Any, max_concurrency: int | None) -> Iterator[Request]:
    """A request for each of the graph's abandoned threads. Another worker may get there first."""
    for thread in app._storage.threads("abandoned"):
        if _is_worth_recovering(app, thread.thread_id):
            request = Request(None, thread.thread_id, deps=deps, max_concurrency=max_concurrency)
            request.is_recovery = True
            yield request


def _is_worth_recovering(app: "CompiledGraph", thread_id: str) -> bool:
    try:
        stored = app._storage.load(thread_id)
        if stored is None or judge(stored) != "crashed" or stored.fields().get("graph") != app.name:
            return False
    except StorageError:
        raise
    except YaabError as error:
        if not isinstance(error, ThreadBusyError):
            log.error("cannot recover thread %r: %s", thread_id, error)
        return False
    if count_recovery(stored.fields(), stored.step)["count"] <= MAX_RECOVERIES:
        return True
    error_text = f"abandoned {MAX_RECOVERIES + 1} times at one point; it may be killing its workers"
    note = {"status": "failed", "owner": None, "error": error_text, "recoveries": {"at": None}}
    frame = app._engine.Tracker(thread_id, stored.head).note(stored.step, note)
    if app._storage.append(thread_id, stored, frame, "failed", stored.step):
        log.error("thread %r was %s", thread_id, error_text)
    return False


def record_failure(outcomes: dict[str, Any], thread_id: str, error: Exception) -> None:
    """One thread's failure is no reason to leave the others abandoned. The store's is."""
    if isinstance(error, StorageError):
        raise error
    if not isinstance(error, ThreadBusyError):
        log.error("recovered thread %r failed with %s", thread_id, type(error).__name__)
        outcomes[thread_id] = error

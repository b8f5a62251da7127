"""Changes a thread from outside a run: edits and forks."""

from typing import TYPE_CHECKING, Any

from yaab._values import Overwrite
from yaab.exceptions import ThreadStateError
from yaab.graph.admission import check_graph_name, judge, move_on
from yaab.graph.commands import updates_in
from yaab.graph.savers.base import status_of
from yaab.graph.savers.journal import thread_taken
from yaab.graph.savers.loading import Checkpoint, newest

if TYPE_CHECKING:
    from yaab.graph.compiled import CompiledGraph


def find(app: "CompiledGraph", thread_id: str, step: int | None) -> Checkpoint:
    checkpoint = app._saver._checkpoint(thread_id, step)
    if checkpoint is None:
        what = "is unknown" if step is None else f"has no step {step}"
        raise ThreadStateError(f"thread {thread_id!r} {what}")
    return checkpoint


def update_state(app: "CompiledGraph", thread_id: str, values: dict[str, Any]) -> int:
    """Returns the new step."""
    store = app._saver._store_for_one_write()
    stored = newest(thread_id, store.read(thread_id))
    if stored is None:
        raise ThreadStateError(f"thread {thread_id!r} is unknown; start it by calling with inputs")
    judge(stored)
    check_graph_name(app, stored)
    tracker = stored.tracker(app._engine.Tracker)
    stored.state_in(tracker.snapshot)
    status = status_of(tracker.snapshot)
    tracker.fold(app._reducers, [app._engine.copy_value(values)])
    if app._schema is not None:
        app._schema.check_for("update_state", tracker.state, values)

    # Tasks that have finished fold later, but the edit came after them and must have the last word.
    replaced = [k for k, v in values.items() if k not in app._reducers or type(v) is Overwrite]
    for update in _pending_updates(tracker.snapshot):
        for key in replaced:
            update.pop(key, None)

    step = move_on(tracker.snapshot, stored.step, status)
    if not store.append(thread_id, tracker.record(step), status, step):
        raise thread_taken(thread_id)
    return step


def _pending_updates(snapshot: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of the tasks that work on the thread's state, and not on a Send's argument."""
    frontier = snapshot.get("frontier") or ()
    updates = []
    for key, result in snapshot.get("finished", {}).items():
        if key.isdecimal() or type(frontier[int(key.partition("/")[0])]) is str:
            updates += updates_in(result)
    for entry in snapshot.get("children", {}).values():
        updates += entry["updates"]
    return [update for update in updates if update]


def fork(app: "CompiledGraph", thread_id: str, step: int | None, to: str) -> int:
    """Returns the step, which keeps its number."""
    source = find(app, thread_id, step)
    tracker = app._engine.Tracker(to)
    snapshot = tracker.snapshot = source.snapshot()
    source.state_in(snapshot)
    if status_of(snapshot) == "running":
        # Nobody runs the fork, and no worker should take it for abandoned.
        snapshot["status"] = "paused"
    for field in ("owner", "run", "recoveries"):
        snapshot.pop(field, None)
    store = app._saver._store_for_one_write()
    if store.read(to) or not store.append(
        to, tracker.record(source.step), status_of(snapshot), source.step
    ):
        raise ThreadStateError(
            f"thread {to!r} exists already; fork to a new id, or delete it first"
        )
    return source.step

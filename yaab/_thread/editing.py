"""Changes a thread from outside a run: edits and forks."""

from collections.abc import Iterator
from os import urandom
from time import time_ns
from typing import TYPE_CHECKING, Any

from .._program.commands import name_of, updates_in
from .._program.messages import add_messages, amend
from .._storage.journal import thread_taken
from .._storage.loading import Checkpoint, moment_at
from .._values import Overwrite
from ..exceptions import InvalidUpdateError, ThreadStateError
from .admission import check_graph_name, judge, move_on
from .lifecycle import status_of
from .result import StateSnapshot, describe

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph


def find(app: "CompiledGraph", thread_id: str, step: int | None) -> Checkpoint:
    checkpoint = app._storage.load(thread_id, step)
    if checkpoint is None:
        what = "is unknown" if step is None else f"has no step {step}"
        raise ThreadStateError(f"thread {thread_id!r} {what}")
    return checkpoint


def update_state(app: "CompiledGraph", thread_id: str, values: dict[str, Any]) -> StateSnapshot:
    stored = app._storage.load(thread_id)
    if stored is None:
        raise ThreadStateError(f"thread {thread_id!r} is unknown; start it by calling with inputs")
    judge(stored)
    check_graph_name(app, stored)
    tracker = stored.tracker(app._engine.Tracker)
    stored.state_in(tracker.snapshot)
    status = status_of(tracker.snapshot)
    edit = app._engine.copy_value(values)
    for key in edit:
        _put_last(app, tracker.snapshot, edit, key)
    tracker.fold(app._reducers, [edit])
    if app._schema is not None:
        app._schema.check_for("update_state", tracker.state, values)

    step = move_on(tracker.snapshot, stored.step, status)
    # A store would take a second edit with the very same bytes for a repeat of this one.
    tracker.snapshot["owner"] = urandom(16).hex()
    now = time_ns() // 1000
    if not app._storage.append(thread_id, stored, tracker.record(step, now), status, step):
        raise thread_taken(thread_id)
    # It is not read back, as it may be pruned by then.
    return describe(app, tracker.snapshot, step, moment_at(now))


def _put_last(
    app: "CompiledGraph", snapshot: dict[str, Any], edit: dict[str, Any], key: str
) -> None:
    """Work that has finished folds later, but the edit came after it and must not be undone."""
    entries = list(_steps_sharing(app, snapshot, snapshot, "", key))
    writers = [u for entry in entries for u in entry["updates"] if u and key in u]
    reducer, copy = app._reducers.get(key), app._engine.copy_value
    for entry in entries:
        if key in entry.get("dropped", ()):
            entry["dropped"].remove(key)
    if reducer is None or type(edit[key]) is Overwrite:
        for update in writers:
            del update[key]
        return

    overwriters = [update for update in writers if type(update[key]) is Overwrite]
    for update in overwriters:
        state = {key: update[key].value}
        state = app._engine.advance_superstep(state, app._reducers, [{key: copy(edit[key])}])
        update[key] = Overwrite(state[key])
    if reducer is add_messages and not overwriters:
        try:
            edit[key] = amend(snapshot["state"].get(key), writers, key, edit[key])
        except TypeError as error:  # An id is not hashable.
            raise InvalidUpdateError(f"cannot update key {key!r}: {error}") from error


def _steps_sharing(
    app: "CompiledGraph", snapshot: dict[str, Any], last: dict[str, Any], prefix: str, key: str
) -> Iterator[dict[str, Any]]:
    """The finished tasks of a graph's current step, and the steps of its unfinished subgraphs.

    An edit of `key` does not reach a subgraph that lacks it, or that works on a Send's argument.
    """
    finished, children = snapshot.get("finished", {}), snapshot.get("children", {})
    for index, entry in enumerate(last.get("frontier") or ()):
        task, node = f"{prefix}{index}", app._topology.nodes.get(name_of(entry))
        child = node.child if node is not None and type(entry) is str else None
        if task in finished:
            yield {"updates": updates_in(finished[task])}
        elif child is not None and (child._schema is None or child._schema.has(key)):
            step = -1
            while f"{task}/{step + 1}" in children:
                step += 1
                yield children[f"{task}/{step}"]
            if step >= 0:
                newest_step = children[f"{task}/{step}"]
                yield from _steps_sharing(child, snapshot, newest_step, f"{task}/{step}/", key)


def fork(app: "CompiledGraph", thread_id: str, step: int | None, to: str) -> StateSnapshot:
    """The step keeps its number."""
    source = find(app, thread_id, step)
    snapshot = source.snapshot()
    source.state_in(snapshot)
    if (status := status_of(snapshot)) == "running":
        # Nobody runs the fork, and no worker should take it for abandoned.
        status = snapshot["status"] = "paused"
    for field in ("owner", "run", "recoveries"):
        snapshot.pop(field, None)
    now = time_ns() // 1000
    frame = app._engine.first_frame(to, source.step, now, snapshot)
    if not app._storage.append(to, None, frame, status, source.step, snapshot.get("graph")):
        raise ThreadStateError(
            f"thread {to!r} exists already; fork to a new id, or delete it first"
        )
    return describe(app, snapshot, source.step, moment_at(now))

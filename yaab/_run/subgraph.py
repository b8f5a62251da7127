"""A graph that runs as one task of another.

It has a snapshot and a tracker of its own, and takes the same steps as any graph. What changes in
its snapshot goes into the thread's records, under its task. It starts from a copy of the parent's
keys, which is stored as a reference to them. When it ends, its writes are the task's result.
"""

from contextlib import suppress
from typing import Any

from .._core import Tracker
from .._needs import Work
from .._program.commands import Outcome
from .._program.nodes import Node
from .._program.program import Program
from .._program.states import fields_of
from .._thread.graphs import begin_graph, frontier_of
from .._thread.outcomes import outcome_of
from .._thread.snapshot import SUBGRAPH_DEPTH, SubgraphSnapshot, has_ended
from .._thread.writes import Writes, shared_with
from ..exceptions import CorruptCheckpointError, InvalidUpdateError, SerializationError
from .scope import Scope
from .step import advance


def run_subgraph(outer: Scope, node: Node, index: int, key: str) -> Work[Outcome | None]:
    """`key` is its task's. None if it has to wait."""
    run, program = outer.run, outer.program.subgraphs[node.name]
    recorder, thread_id, prefix = run.recorder, run.request.thread_id, f"{outer.prefix}{node.name}/"
    is_send, is_lone = outer.is_send(index), outer.frontier.lone is not None
    writes = Writes(
        outer.program,
        program,
        outer.writes,
        outer.tracker.state,
        is_send=is_send,
        has_siblings=not is_lone,
    )
    tracker = None if recorder.progress is None else recorder.progress.trackers.get(key)
    if tracker is None:
        if "updates" in (task := outer.progress_of(key)):  # It had ended before an edit.
            return outcome_of(task)
        tracker, share = _start(outer, program, index if is_send else None, prefix[:-1])
        frontier = begin_graph(program, tracker.snapshot)
        if run.events is not None or run.log is not None:
            writes.keep_for_stream()
    elif has_ended(tracker.snapshot):
        return writes.outcome(tracker.snapshot)
    else:
        _add_new_keys(program, tracker.snapshot, writes)
        frontier, share = frontier_of(program, tracker.snapshot, thread_id, prefix), None
    recorder.open_subgraph(key, tracker, share)

    scope = Scope(run, program, tracker, tracker.snapshot["steps"], frontier)
    scope.enter(outer, key, prefix)
    scope.is_inline |= outer.is_inline if node.inline is None else node.inline
    scope.writes, scope.is_lone = writes, is_lone
    if recorder.journal.is_in_memory and run.request.is_named and not is_send:
        # Not for a Send, since a fan-out would take a third longer.
        scope.is_on_show = outer.outer is None or outer.is_on_show
        if scope.is_on_show:
            recorder.send_progress()
    try:
        has_finished = yield from advance(scope)
    except GeneratorExit:
        raise
    except BaseException:
        # Its own timeout cancels it, and it may then be retried.
        with recorder.lock, suppress(RuntimeError):  # It failed in the middle of a save.
            recorder.enter_results()
            recorder.changing().roll_back(thread_id, key)
        raise
    return writes.outcome(tracker.snapshot) if has_finished else None


def _add_new_keys(program: Program, snapshot: SubgraphSnapshot, writes: Writes) -> None:
    """As for any graph that goes on, that also restores a channel which it has deleted."""
    state, marks = snapshot["state"], snapshot.get("writes", ())
    program.add_new_keys(state)
    if keys := [key for key in snapshot.get("deleted", ()) if key in state and key not in marks]:
        writes.replaced(snapshot, keys)


def _start(outer: Scope, program: Program, send: int | None, name: str) -> tuple[Tracker, Any]:
    """The subgraph's tracker, and the source and the keys of the state that it has saved.

    `send` is the index of its task, if that is a Send.
    """
    raw, keys = outer.tracker.raw, None
    source: list[Any] = ["state"]
    argument, holder = None, send
    if send is not None:
        entry: Any = outer.frontier.entries[send]
        if "same" in entry:  # It is stored as its differences from the Send that holds the most.
            argument = outer.input_for(send)
            holder = outer.frontier.arguments.holder_of(entry, send)
        source = ["frontier", holder, "arg"]
        shared = raw(*source)
    elif program.takes_all and not outer.program.withholds:
        shared = raw("state")
    else:
        keys = shared_with(outer.program, program, outer.tracker.state)
        shared = {key: raw("state", key) for key in keys}

    is_shared = type(shared) is dict
    saved = {"state": shared if is_shared else {}}
    try:
        tracker = outer.run.engine.Tracker(outer.run.request.thread_id, 0, saved, 0, SUBGRAPH_DEPTH)
    except CorruptCheckpointError as error:
        raise SerializationError(f"the state is nested too deeply for subgraph {name!r}") from error
    state = tracker.state
    if holder == send:
        argument = state if is_shared else outer.input_for(send or 0)
    given = state if argument is state else fields_of(argument)
    if given is None:
        kind = type(argument).__name__
        raise InvalidUpdateError(f"a Send to subgraph {name!r} takes a dict, not {kind}")
    # In place, since a key that moved would be stored again.
    made_by = outer.program if send is None else argument
    initial = program.initial_state(given, f"subgraph {name!r}", made_by)
    for key in state.keys() - initial.keys():
        del state[key]
    state |= initial
    tracker.snapshot["steps"] = 0
    if not is_shared:
        return tracker, None
    return tracker, [["tasks", outer.key, "graph", *source] if outer.key else source, keys]

"""What a chat's next turn starts from, when the turn before it did not reach its end."""

import logging
from contextlib import suppress
from typing import Any

from .._core import encode_checkpoint
from .._program.commands import Outcome, name_of
from .._program.guests import Seat
from .._program.program import Program
from .._program.states import State
from .._program.violations import SchemaViolation
from .._storage.loading import Checkpoint
from .._thread import format2
from .._thread.answers import will_run
from .._thread.graphs import is_outdated
from .._thread.outcomes import is_finished, outcome_of
from .._thread.snapshot import Snapshot, TaskProgress, task_key
from .._thread.waking import carry_messages
from .._thread.writes import Writes
from ..exceptions import InvalidUpdateError
from .conflicts import find_conflict
from .handoffs import keep_handoffs

log = logging.getLogger("yaab.graph")


def state_left_by(
    program: Program, stored: Checkpoint, snapshot: Any, *, is_restart: bool
) -> State:
    """The state with the updates of all tasks that had finished, in subgraphs too."""
    stored.state_in(snapshot)
    if is_outdated(program, snapshot) or format2.is_format_2(snapshot):
        from .._thread.deploys import fit_for_next_turn

        fit_for_next_turn(program, snapshot, stored.thread_id, is_restart=is_restart)
    if tasks := format2.tasks_in(snapshot):
        _Folder(stored.thread_id, tasks).fold_finished(program, snapshot, "", None)
    state: State = snapshot["state"]
    return state


def keep_messages(earlier: Any, snapshot: Snapshot) -> None:
    """The messages that the dropped tasks had taken can be received again."""
    tasks = format2.tasks_in(earlier)
    given_back = [
        [wait["letter"], wait["topic"], encode_checkpoint(wait["answer"])]
        for key, task in tasks.items()
        for wait in task.get("waits", ())
        if "topic" in wait and "letter" in wait and will_run(tasks, key)
    ]
    carry_messages(earlier, given_back, snapshot)


class _Folder:
    def __init__(self, thread_id: str, tasks: dict[str, TaskProgress]) -> None:
        self._thread_id = thread_id
        self._tasks = tasks

    def fold_finished(self, program: Program, graph: Any, path: str, writes: Writes | None) -> None:
        """`path` is the task of the subgraph `graph`, or "" for the thread's own graph."""
        program.add_new_keys(graph["state"])
        frontier, outcomes = graph.get("frontier") or (), {}
        for index, entry in enumerate(frontier):
            key = task_key(path, graph.get("steps", 0), index)
            task, inner = self._tasks.get(key, {}), program.subgraphs.get(name_of(entry))
            if is_finished(task):
                outcomes[index] = outcome_of(task)
            elif "graph" in task and inner is not None:
                is_send = type(entry) is dict
                has_siblings = is_send or len(frontier) > 1
                own = Writes(
                    program,
                    inner,
                    writes,
                    graph["state"],
                    is_send=is_send,
                    has_siblings=has_siblings,
                )
                self.fold_finished(inner, task["graph"], key, own)
                outcomes[index] = outcome_of(task)
            elif "guest" in task.get("graph", ()) and (guest := program.guests.get(name_of(entry))):
                seat = Seat(program, graph["state"], type(entry) is dict, len(frontier) > 1)
                outcomes[index] = Outcome(guest.updates_so_far(seat, task["graph"]))
        self._fold_all(program, graph, outcomes, writes)
        if handoffs := [outcome.handoff for outcome in outcomes.values() if outcome.handoff]:
            keep_handoffs(graph, handoffs)

    def _fold_all(
        self, program: Program, graph: Any, outcomes: dict[int, Outcome], writes: Writes | None
    ) -> None:
        frontier = graph.get("frontier") or ()
        updates = [update for outcome in outcomes.values() for update in outcome.updates]
        authors = [index for index, outcome in outcomes.items() for _ in outcome.updates]
        if conflict := find_conflict(program, updates, authors):
            log.warning(
                "thread %r keeps only the last of the values that nodes %r and %r wrote to key %r; "
                "give the key a reducer",
                *(self._thread_id, *(name_of(frontier[i]) for i in conflict[1:]), conflict[0]),
            )
        with suppress(InvalidUpdateError, SchemaViolation):
            deleted = [key for outcome in outcomes.values() for key in outcome.deleted]
            return _fold(program, graph, Outcome(updates, (), deleted), writes)
        # An update that is refused must not keep the chat from going on, nor cost the others.
        for index, outcome in outcomes.items():
            try:
                _fold(program, graph, outcome, writes)
            except (InvalidUpdateError, SchemaViolation):
                log.warning(
                    "thread %r starts its next turn without the update of node %r, which cannot "
                    "be applied",
                    *(self._thread_id, name_of(frontier[index])),
                )
        return None


def _fold(program: Program, graph: Any, outcome: Outcome, writes: Writes | None) -> None:
    """If it raises, it has changed nothing."""
    engine = program.engine
    # Reducers may change what they are given.
    state, updates = engine.copy_value(graph["state"]), engine.copy_value(outcome.updates)
    for key in outcome.deleted:
        state.pop(key, None)
    writing = program.writing(state, are_copies=True)
    updates = [update and writing.convert(update) for update in updates]
    writing.before_fold(updates)
    trial = graph | {"state": state}
    if writes is not None:
        trial["writes"] = engine.copy_value(graph.get("writes", {}))
        writes.replaced(trial, outcome.deleted)
        reduced = writes.before_fold(trial, updates, None)
    trial["state"] = engine.advance_superstep(state, program.reducers, updates)
    writing.after_fold(trial["state"])
    if writes is not None:
        writes.after_fold(trial, reduced, writing)
    graph |= trial

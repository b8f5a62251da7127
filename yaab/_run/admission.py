"""Applies the lifecycle's table to a call, and prepares the snapshot that the call will claim.

Nothing here writes to the store, so a call that is refused has changed nothing.
"""

import logging
from contextlib import suppress
from typing import Any

from .._core import Tracker
from .._program.program import Program
from .._program.states import State
from .._program.topology import Frontier
from .._storage.loading import Checkpoint
from .._thread import format2, lifecycle
from .._thread.graphs import begin_graph, frontier_of, node_is_gone, without_successors
from .._thread.lifecycle import Action, Call, Situation
from .._thread.replaying import replay_subgraphs
from .._thread.snapshot import TASK_DEPTH, Wait
from .._thread.waits import match_answers, open_waits
from ..exceptions import SerializationError, ThreadStateError
from .progress import Progress
from .request import Request

log = logging.getLogger("yaab.graph")

# An attribute of an Enum is slow to get.
_UNKNOWN, _RECOVER = Situation.UNKNOWN, Call.RECOVER
_NEW_RUN, _GO_ON, _TAKE_ANSWERS = Action.NEW_RUN, Action.GO_ON, Action.TAKE_ANSWERS


class Admission:
    """What the call starts from. `step` is that of its claim."""

    progress: Progress | None = None
    #: False if the call only reports on the thread.
    runs = True
    #: Whether the claim has to be a full record, as the store has the thread in another form.
    is_converted = False

    def __init__(self, tracker: Tracker, step: int, frontier: Frontier) -> None:
        self.tracker = tracker
        self.step = step
        self.frontier = frontier


def decide(thread_id: str, stored: Checkpoint | None, call: Call, name: str | None) -> Action:
    """Raises if the call does not fit the thread, or if that belongs to a graph of another name."""
    if stored is None:
        return lifecycle.decide(thread_id, _UNKNOWN, call)
    fields, status = stored.fields(), stored.current_status()
    if name is not None and fields.get("graph") not in (None, name):
        raise ThreadStateError(
            f"thread {thread_id!r} belongs to the graph {fields['graph']!r}, not {name!r}; "
            "use that graph, or another thread id"
        )
    action = lifecycle.decide(thread_id, lifecycle.situation_of(fields, status), call)
    if status == "abandoned" and action is _GO_ON:
        log.warning("taking over thread %r at step %d", thread_id, stored.step)
    return action


def admit(program: Program, request: Request, stored: Checkpoint | None) -> Admission:
    thread_id = request.thread_id
    if stored is None:
        lifecycle.decide(thread_id, _UNKNOWN, request.call)
        return _new_run(program, request, program.engine.Tracker(thread_id), 0, None)
    action = decide(thread_id, stored, request.call, program.name if request.is_named else None)
    if action is _NEW_RUN:
        return _rerun(program, request, stored)
    return _go_on(program, request, stored, action)


def _rerun(program: Program, request: Request, stored: Checkpoint) -> Admission:
    make = program.engine.Tracker
    if program.multi_turn and request.is_named:
        tracker = stored.tracker(make)
        carried = stored.state_in(tracker.snapshot)
        return _new_run(program, request, tracker, stored.step + 1, carried)
    tracker = make(request.thread_id, stored.head)
    # The old run only serves to store less. If its classes are gone, do without it.
    with suppress(SerializationError):
        tracker = stored.tracker(make)
    return _new_run(program, request, tracker, stored.step + 1, None)


def _new_run(
    program: Program, request: Request, tracker: Tracker, step: int, carried: State | None
) -> Admission:
    inputs = request.inputs or {}
    if program.multi_turn:
        _start_turn(program, tracker, carried or {}, inputs)
    else:
        tracker.snapshot = {"state": program.initial_state(inputs, "the inputs")}
    frontier = begin_graph(program, snapshot := tracker.snapshot)
    lifecycle.begin(snapshot, step)
    if program.name is not None:
        snapshot["graph"] = program.name
    return Admission(tracker, step, frontier)


def _start_turn(program: Program, tracker: Tracker, carried: State, inputs: State) -> None:
    # Reducers may change what they are given, so they get copies.
    inputs = program.engine.copy_value(inputs)
    folded = {key: value for key, value in inputs.items() if key in program.reducers}
    given = carried | {key: value for key, value in inputs.items() if key not in folded}
    tracker.snapshot = {"state": program.initial_state(given, "the inputs")}
    for key in folded.keys() & tracker.state.keys() - given.keys():
        tracker.state[key] = program.engine.copy_value(tracker.state[key])
    tracker.fold(program.reducers, [folded])
    if program.schema is not None:
        program.schema.check_for("the inputs", tracker.state, folded)


def _go_on(program: Program, request: Request, stored: Checkpoint, action: Action) -> Admission:
    recoveries = None
    if request.call is _RECOVER:
        recoveries = lifecycle.next_recovery(stored.fields(), stored.step)
    admission = _reopen(program, stored)
    snapshot = admission.tracker.snapshot
    waits = open_waits(admission.progress.tasks) if admission.progress else {}
    for wait in waits.values():
        if not program.has_node(wait["node"]):
            raise node_is_gone(stored.thread_id, wait["node"])

    if action is _TAKE_ANSWERS:
        admission.runs = _take_answers(program, request, admission, waits)
    else:
        admission.runs = action is _GO_ON
    if admission.runs:
        admission.step = lifecycle.go_on(snapshot, stored.step, recoveries)
    return admission


def _reopen(program: Program, stored: Checkpoint) -> Admission:
    engine, thread_id = program.engine, stored.thread_id
    is_ours = type(stored.raw) is dict and "started" in stored.raw
    tasks = stored.raw.pop("tasks", None) if is_ours else None
    tracker = stored.tracker(engine.Tracker)
    snapshot = tracker.snapshot
    program.add_new_keys(stored.state_in(snapshot))
    frontier = frontier_of(program, snapshot, thread_id, "")
    # Upstream's have no time, also once they are copied.
    if snapshot.get("imported") or not (stored.time or is_ours):
        frontier = without_successors(program, frontier)
    snapshot["frontier"] = [] if "routing" in snapshot else frontier.entries
    if program.name is not None:
        snapshot.setdefault("graph", program.name)
    # A snapshot of upstream's, or one put by hand, may lack them.
    snapshot["retries"] = snapshot.get("retries") or {}

    admission = Admission(tracker, stored.step, frontier)
    if tasks is None and format2.is_format_2(snapshot):
        format2.upgrade(snapshot)
        replay_subgraphs(program, snapshot, thread_id)
        tasks, admission.is_converted = engine.to_raw(snapshot.pop("tasks", {}), 1), True
    if tasks is not None:
        admission.progress = Progress(engine)
        admission.progress.load(thread_id, tasks)
    return admission


def _take_answers(
    program: Program, request: Request, admission: Admission, waits: dict[str, Wait]
) -> bool:
    """Returns whether there were any."""
    progress = admission.progress = admission.progress or Progress(program.engine)
    if not waits and request.answers is None:
        # Upstream's snapshots do not say who asked. Its paused node is first in line.
        nodes = admission.frontier.nodes
        key = str(next((index for index, node in enumerate(nodes) if node.takes_context), 0))
        waits, admission.is_converted = {key: {"kind": "question", "id": ""}}, True
        progress.open_wait(key, waits[key])
    answers = match_answers(request.thread_id, waits, request.resume, request.answers)
    for key, answer in answers.items():
        takes_answer = waits[key]["kind"] == "question"
        progress.end_wait(key, _savable(program, answer) if takes_answer else None)
    return bool(answers)


def _savable(program: Program, answer: Any) -> Any:
    try:
        return program.engine.copy_value(answer, TASK_DEPTH)
    except SerializationError as error:
        error.path.insert(0, "answers")
        raise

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
from .._thread.graphs import (
    begin_graph,
    frontier_of,
    is_outdated,
    node_is_gone,
    refuse_newer,
    stamp,
    without_successors,
)
from .._thread.lifecycle import Action, Call, Situation
from .._thread.waits import PlacedWait, open_waits
from ..exceptions import SerializationError, ThreadStateError
from .answering import check_inputs_with_answer, close_to_corrections, take_answers
from .limits import finished_steps, limit_later_call, limit_new_run, limit_recovery, limit_waking
from .progress import Progress
from .request import Request
from .retrying import digest_of_inputs, is_retry, refuse_a_retry_in_new_form
from .turns import keep_messages, state_left_by

log = logging.getLogger("yaab.graph")

# An attribute of an Enum is slow to get.
_UNKNOWN, _START, _RECOVER, _WAKE = Situation.UNKNOWN, Call.START, Call.RECOVER, Call.WAKE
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


def decide(stored: Checkpoint, status: str, call: Call, program: Program | None) -> Action:
    """Raises if the call does not fit the thread, or if that is another graph's or newer."""
    if "started" not in (fields := stored.fields()):
        stored.refuse_langgraphs()
    if program is not None:
        check_graph(stored, program.name)
        if "versions" in fields:
            refuse_newer(program, fields, stored.thread_id)
    return lifecycle.decide(stored.thread_id, lifecycle.situation_of(fields, status), call, status)


def bring_up_to_date(program: Program, stored: Checkpoint, snapshot: Any) -> None:
    """For a snapshot that other code, or an older format, has stored."""
    from .._thread.deploys import fit

    stored.state_in(snapshot)
    fit(program, snapshot, stored.thread_id)


def check_graph(stored: Checkpoint, name: str | None) -> None:
    if name is not None and (owner := stored.fields().get("graph")) not in (None, name):
        stored.refuse_langgraphs()
        raise ThreadStateError(
            f"thread {stored.thread_id!r} belongs to the graph {owner!r}, not {name!r}; "
            "use that graph, or another thread id"
        )


def needs_delivery(program: Program, stored: Checkpoint) -> bool:
    """Whether the inbox or the clock may have a say in a call on this thread."""
    fields = stored.fields()
    if fields.get("posted"):
        return True
    if (status := fields.get("status")) == "done":
        return False
    if status in ("running", "abandoned"):  # A cancel may have come as its runner died.
        return stored.current_status() == "abandoned"
    if "is_timed" in fields:
        return True
    # Of several questions, one may have been answered while the thread ran, and so with no note.
    tasks = fields.get("tasks") if program.name is not None and "started" in fields else None
    return tasks is not None and (len(tasks) > 1 or len(open_waits(tasks)) > 1)


def admit(program: Program, request: Request, stored: Checkpoint | None) -> Admission:
    thread_id, call = request.thread_id, request.call
    if stored is None:
        lifecycle.decide(thread_id, _UNKNOWN, call)
        return _new_run(program, request, program.engine.Tracker(thread_id), 0, None)
    status = stored.current_status()
    if call is _START:
        if status not in ("done", "running", "queued") and is_retry(program, request, stored):
            call = Call.CONTINUE
        elif program.multi_turn:
            call = Call.NEXT_TURN
        elif status in ("failed", "cancelled") and "is_unborn" not in stored.fields():
            refuse_a_retry_in_new_form(program, stored)
    action = decide(stored, status, call, program if request.is_named else None)
    if action is _NEW_RUN:
        return _rerun(program, request, stored)
    if action is _TAKE_ANSWERS:
        check_inputs_with_answer(program, request, stored)
    return _go_on(program, request, stored, status, action)


def _rerun(program: Program, request: Request, stored: Checkpoint) -> Admission:
    make, fields = program.engine.Tracker, stored.fields()
    step, marks, earlier = lifecycle.next_start(fields, stored.step), fields.get("inbox"), None
    labels = dict(fields["labels"]) if "labels" in fields and "started" in fields else None
    if program.multi_turn and request.is_named and step > stored.step:
        tracker = stored.tracker(make)
        is_restart = request.call is Call.RESTART
        carried = state_left_by(program, stored, earlier := tracker.snapshot, is_restart=is_restart)
    else:
        tracker, carried = make(request.thread_id, stored.head), None
        # The old run only serves to store less. If its classes are gone, do without it.
        with suppress(SerializationError):
            tracker = stored.tracker(make)
    admission = _new_run(program, request, tracker, step, carried)
    if labels is not None:
        tracker.snapshot["labels"] = labels
    if marks:
        passed = [marks.get("started", 0), marks.get("answered", 0)]
        tracker.snapshot["inbox"] = {**marks, "before": passed}
    if earlier is not None and ("taken" in earlier or "returned" in earlier):
        keep_messages(earlier, tracker.snapshot)
    if earlier is not None and "set_aside" in earlier:
        tracker.snapshot["set_aside"] = earlier["set_aside"]
    return admission


def _new_run(
    program: Program, request: Request, tracker: Tracker, step: int, carried: State | None
) -> Admission:
    inputs = request.inputs or {}
    if program.multi_turn:
        tracker.snapshot = {"state": program.next_turn(carried, inputs, request.given)}
    else:
        tracker.snapshot = {"state": program.initial_state(inputs, "the inputs", request.given)}
    frontier = begin_graph(program, snapshot := tracker.snapshot)
    lifecycle.begin(snapshot, step)
    snapshot["inputs"] = digest_of_inputs(program, inputs)
    if program.name is None:
        snapshot["nodes"] = program.roster.text
    else:
        snapshot["graph"] = program.name
    if program.versions or program.renames is not None:
        stamp(program, snapshot)
    limit_new_run(program, request, snapshot)
    return Admission(tracker, step, frontier)


def _go_on(
    program: Program, request: Request, stored: Checkpoint, status: str, action: Action
) -> Admission:
    recoveries = None
    if request.call is _RECOVER:
        recoveries = lifecycle.next_recovery(stored.fields(), stored.step)
    admission = _reopen(program, stored)
    snapshot, progress = admission.tracker.snapshot, admission.progress
    waits = open_waits(progress.tasks) if progress else []
    for _, _, wait in waits:
        if not program.has_node(wait["node"]):
            raise node_is_gone(stored.thread_id, wait["node"])

    has_crashed = status == "abandoned" or "given_up" in snapshot
    if progress and has_crashed:
        close_to_corrections(progress)
    admission.runs = action is _GO_ON
    if request.delivery is not None:
        from .consulting import end_due_waits

        waits = [placed for placed in waits if "id" in placed.wait]
        admission.runs |= end_due_waits(request.delivery, snapshot, stored.step, progress)
    if action is _TAKE_ANSWERS:
        progress = admission.progress = progress or Progress(program.engine)
        if not waits and status == "paused" and request.answers is None:
            waits, admission.is_converted = _open_upstreams(progress, admission.frontier), True
        found = "abandoned" if has_crashed else status
        admission.runs |= take_answers(program, request, snapshot, progress, waits, found)
    if not admission.runs:
        return admission

    if status == "abandoned":
        log.warning("taking over thread %r at step %d", stored.thread_id, stored.step)
    finished = finished_steps(snapshot, stored.step, progress.tasks if progress else {})
    if recoveries is not None:
        limit_recovery(program, request, snapshot, finished)
    elif request.call is _WAKE:
        limit_waking(program, request, snapshot, finished)
    else:
        limit_later_call(program, request, snapshot, finished, was_abandoned=has_crashed)
    if "graph" not in snapshot:
        snapshot["nodes"] = program.roster.text
    admission.step = lifecycle.go_on(snapshot, stored.step, recoveries)
    return admission


def _open_upstreams(progress: Progress, frontier: Frontier) -> list[PlacedWait]:
    """Upstream's snapshots do not say who asked. Its paused node is first in line."""
    asker = next((index for index, node in enumerate(frontier.nodes) if node.takes_context), 0)
    progress.open_wait(str(asker), {"kind": "question", "id": ""})
    return open_waits(progress.tasks)


def _reopen(program: Program, stored: Checkpoint) -> Admission:
    engine, thread_id = program.engine, stored.thread_id
    is_ours = type(stored.raw) is dict and "started" in stored.raw
    fields = stored.fields()
    is_converted = is_outdated(program, fields) or format2.is_format_2(fields)
    tasks = stored.raw.pop("tasks", None) if is_ours and not is_converted else None
    tracker = stored.tracker(engine.Tracker)
    snapshot = tracker.snapshot
    if is_converted:
        bring_up_to_date(program, stored, snapshot)
        tasks = engine.to_raw(snapshot.pop("tasks", {}), 1) if "started" in snapshot else None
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
    admission.is_converted = is_converted
    if tasks is not None:
        admission.progress = Progress(engine)
        admission.progress.load(thread_id, tasks)
        if "is_closed" in snapshot:
            for key in {placed.task for placed in open_waits(admission.progress.tasks)}:
                admission.progress.drop_open_waits(key)
    return admission

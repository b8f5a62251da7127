"""Decides what a call does to its thread: the table in the guide, as code."""

from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from yaab._core import Tracker
from yaab.exceptions import SerializationError, ThreadBusyError, ThreadStateError
from yaab.graph.savers.base import status_of
from yaab.graph.savers.loading import Checkpoint
from yaab.graph.savers.owner import is_at_work
from yaab.graph.topology import END, START, Frontier

if TYPE_CHECKING:
    from yaab.graph.compiled import CompiledGraph


class Unset(Enum):
    """Any value is an answer, so having none takes a value of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "..."


UNSET: Final = Unset.UNSET


class Request:
    """The arguments of one call."""

    __slots__ = ("answers", "inputs", "is_answer", "is_named", "restart", "resume", "thread_id")

    def __init__(
        self,
        thread_id: str,
        is_named: bool,
        inputs: dict[str, Any] | None,
        resume: Any,
        answers: Mapping[str, Any] | None,
        restart: bool,
    ) -> None:
        self.thread_id = thread_id
        self.is_named = is_named
        self.inputs = inputs
        self.resume = resume
        self.answers = answers
        self.restart = restart
        self.is_answer = resume is not UNSET or answers is not None


class Admission(NamedTuple):
    """The tracker's snapshot is ready to be claimed at `step`, or to be reported as it is."""

    tracker: Tracker
    step: int
    frontier: Frontier
    runs: bool = True


def admit(app: "CompiledGraph", request: Request, stored: Checkpoint | None) -> Admission:
    """Raises, having changed nothing, if the call does not fit the thread."""
    thread = f"thread {request.thread_id!r}" if stored or request.is_answer else ""
    if request.is_answer:
        _check_answer_arguments(request)
    if stored is None:
        if request.is_answer:
            raise ThreadStateError(
                f"{thread} is unknown, so it has no question to answer; "
                "start it by calling with inputs"
            )
        return _new_run(app, request, app._engine.Tracker(request.thread_id), 0, None)

    status = _status(stored)
    if status == "busy":
        raise ThreadBusyError(f"{thread} is being run by someone else; call again when it is done")
    if request.is_answer:
        if status != "paused":
            raise ThreadStateError(f"{thread} {_NOT_PAUSED[status]}")
        return _answer(app, request, _reopen(app, stored))
    if request.restart or not request.is_named:
        return _rerun(app, request, stored)
    if request.inputs is not None:
        if status in _NOT_ENDED:
            raise ThreadStateError(
                f"{thread} {_NOT_ENDED[status]}, or abandon that run with restart=True"
            )
        return _rerun(app, request, stored)
    admission = _reopen(app, stored)
    is_waiting = status == "paused" and "questions" in admission.tracker.snapshot
    return admission._replace(runs=status != "done" and not is_waiting)


_NOT_PAUSED = {
    "done": "is done, so it has no question to answer; call with inputs to start a new run",
    "failed": "failed, and is not waiting for an answer; call with no inputs to continue it",
    "crashed": "crashed, and is not waiting for an answer; call with no inputs to continue it",
}
_NOT_ENDED = {
    "paused": "is paused, so it takes no inputs; answer it with resume= or answers=",
    "crashed": "crashed while running, so it takes no inputs; call with no inputs to continue it",
}


def _check_answer_arguments(request: Request) -> None:
    if request.resume is not UNSET and request.answers is not None:
        raise ThreadStateError("give either resume= or answers=, not both")
    if request.inputs:
        raise ThreadStateError(
            "inputs cannot be given with an answer; call with resume= or answers= alone"
        )
    if request.restart:
        raise ThreadStateError("restart=True drops the open questions, so it takes no answer")


def _status(stored: Checkpoint) -> str:
    """Judged on the raw snapshot, so that it needs none of the user's classes."""
    fields = dict(stored.raw) if type(stored.raw) is dict else {}
    for note in stored.notes:
        if "status" in note:
            fields["status"] = note["status"]
    status = status_of(fields)
    if status != "running":
        return status
    return "busy" if is_at_work(str(fields.get("owner")), stored.lease_left_ms) else "crashed"


def _rerun(app: "CompiledGraph", request: Request, stored: Checkpoint) -> Admission:
    if app.multi_turn and request.is_named:
        tracker = stored.tracker(app._engine.Tracker)
        return _new_run(app, request, tracker, stored.step + 1, _state_of(stored, tracker))
    tracker = app._engine.Tracker(request.thread_id, stored.head)
    # The old run only serves to store less. If its classes are gone, do without it.
    with suppress(SerializationError):
        tracker = stored.tracker(app._engine.Tracker)
    return _new_run(app, request, tracker, stored.step + 1, None)


def _new_run(
    app: "CompiledGraph",
    request: Request,
    tracker: Tracker,
    step: int,
    carried: dict[str, Any] | None,
) -> Admission:
    entry = app._topology.entry
    snapshot = tracker.snapshot = {
        "state": app._defaults,
        "frontier": entry.names if entry else [],
        "retries": {},
        "status": "running",
        "started": step,
    }
    if entry is None:
        snapshot["routing"] = [START]
    if not app.multi_turn:
        snapshot["state"] = app._defaults | (request.inputs or {})
    else:
        # Reducers may change what they are given, so they get copies.
        copy = app._engine.copy_value
        snapshot["state"] = copy(app._defaults) | (carried or {})
        tracker.fold(app._reducers, [copy(request.inputs)])
    return Admission(tracker, step, entry or app._topology.start)


def _state_of(stored: Checkpoint, tracker: Tracker) -> dict[str, Any]:
    state = tracker.snapshot.get("state")
    if type(state) is not dict:
        raise ThreadStateError(f"thread {stored.thread_id!r} does not hold a graph's snapshot")
    return state


def _reopen(app: "CompiledGraph", stored: Checkpoint) -> Admission:
    tracker = stored.tracker(app._engine.Tracker)
    snapshot, state = tracker.snapshot, _state_of(stored, tracker)
    for key, default in app._defaults.items():
        if key not in state:
            state[key] = app._engine.copy_value(default)
    # A snapshot of upstream's, or one put by hand, has only a state, a frontier and retries.
    waiting = [name for name in snapshot.get("frontier") or () if name not in (START, END)]
    snapshot["frontier"] = waiting
    snapshot["retries"] = snapshot.get("retries") or {}
    snapshot.setdefault("started", 0)
    snapshot.pop("error", None)
    try:
        frontier = app._topology.named(snapshot.get("routing") or waiting)
    except KeyError as unknown:
        raise ThreadStateError(
            f"thread {stored.thread_id!r} is waiting on node {unknown.args[0]!r}, which this graph "
            "does not have; add the node back, or abandon that run with restart=True"
        ) from None
    return Admission(tracker, stored.step, frontier)


def _answer(app: "CompiledGraph", request: Request, admission: Admission) -> Admission:
    snapshot = admission.tracker.snapshot
    questions = snapshot.get("questions")
    if questions is None and request.answers is None:
        # Upstream's snapshots do not say who asked. Its paused node is first in line.
        askers = (i for i, node in enumerate(admission.frontier.nodes) if node.takes_context)
        snapshot["answers"] = {str(next(askers, 0)): [[request.resume]]}
        return admission

    tasks = {question["id"]: task for task, question in (questions or {}).items()}
    if request.answers is not None:
        answers = request.answers
    elif len(tasks) == 1:
        answers = dict.fromkeys(tasks, request.resume)
    else:
        raise ThreadStateError(
            f"thread {request.thread_id!r} has {len(tasks)} open questions, so resume= is "
            f"ambiguous; use answers={{id: value}} with the ids {list(tasks)}"
        )
    if unknown := [given for given in answers if given not in tasks]:
        raise ThreadStateError(
            f"thread {request.thread_id!r} has no open question {unknown[0]!r}; "
            f"use answers={{id: value}} with the ids {list(tasks)}"
        )
    for question_id, answer in answers.items():
        task = tasks[question_id]
        # A bare `raise Interrupt` has no call to return to, so its answer is only counted.
        receipt = [] if questions.pop(task).get("bare") else [answer]
        snapshot.setdefault("answers", {}).setdefault(task, []).append(receipt)
    return admission._replace(runs=bool(answers))

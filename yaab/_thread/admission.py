"""Decides what a call does to its thread: the table in the guide, as code."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from .._core import Tracker
from .._program.schema import SchemaViolation, fields_of
from .._program.topology import END, START, Frontier
from .._storage.loading import Checkpoint, check_count, check_thread_id
from .._storage.owner import Runner
from ..exceptions import (
    InvalidArgumentError,
    SerializationError,
    ThreadBusyError,
    ThreadStateError,
)
from .lifecycle import status_of

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph

log = logging.getLogger("yaab.graph")

DEFAULT_THREAD: Final = "default"
DEFAULT_MAX_SUPERSTEPS: Final = 10_000


class Unset(Enum):
    """Any value is an answer, so having none takes a value of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "..."


UNSET: Final = Unset.UNSET


class Request:
    """The arguments of one call, checked."""

    __slots__ = (
        "answers",
        "deps",
        "inputs",
        "is_answer",
        "is_named",
        "is_recovery",
        "max_concurrency",
        "max_supersteps",
        "restart",
        "resume",
        "thread_id",
    )

    def __init__(
        self,
        inputs: Any = None,
        thread_id: str | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        restart: bool = False,
        deps: Any = None,
        max_supersteps: int = DEFAULT_MAX_SUPERSTEPS,
        max_concurrency: int | None = None,
    ) -> None:
        self.inputs = (
            inputs if inputs is None or type(inputs) is dict else as_dict("inputs", inputs)
        )
        self.is_named = thread_id is not None
        self.thread_id = DEFAULT_THREAD if thread_id is None else check_thread_id(thread_id)
        self.resume = resume
        self.answers = None if answers is None else as_dict("answers", answers)
        self.is_answer = resume is not UNSET or answers is not None
        self.is_recovery = False
        self.restart = restart
        self.deps = deps
        self.max_supersteps = max_supersteps
        self.max_concurrency = max_concurrency
        if max_supersteps is not DEFAULT_MAX_SUPERSTEPS:
            check_count("max_supersteps", max_supersteps)
        if max_concurrency is not None:
            check_count("max_concurrency", max_concurrency)
        if self.is_answer:
            self._check_answer()

    def _check_answer(self) -> None:
        if self.resume is not UNSET and self.answers is not None:
            raise ThreadStateError("give either resume= or answers=, not both")
        if self.inputs:
            raise ThreadStateError(
                "inputs cannot be given with an answer; edit the state with update_state, "
                "then call with resume= or answers= alone"
            )
        if self.restart:
            raise ThreadStateError("restart=True drops the open questions, so it takes no answer")


def as_dict(name: str, value: Any) -> dict[str, Any]:
    fields = fields_of(value)
    if fields is None:
        raise InvalidArgumentError(f"{name} must be a dict, not {type(value).__name__}")
    return fields


#: (the tracker, its step, what runs first, whether to claim the thread or only to report on it)
Admission: TypeAlias = tuple[Tracker, int, Frontier, bool]

_NOT_PAUSED = {
    "unknown": "is unknown, so it has no question to answer; start it by calling with inputs",
    "done": "is done, so it has no question to answer; call with inputs to start a new run",
    "failed": "failed, and is not waiting for an answer; call with no inputs to continue it",
    "crashed": "crashed, and is not waiting for an answer; call with no inputs to continue it",
    "stopped": "has no open question; call with no inputs to continue it",
}
_NOT_ENDED = {
    "paused": "is paused, so it takes no inputs; answer it with resume= or answers=",
    "crashed": "crashed while running, so it takes no inputs; call with no inputs to continue it",
    "stopped": "is in the middle of a run, so it takes no inputs; call with none to continue it",
}


def admit(app: "CompiledGraph", request: Request, stored: Checkpoint | None) -> Admission:
    """Raises, having changed nothing, if the call does not fit the thread."""
    status = "unknown" if stored is None else judge(stored)
    if request.is_recovery and status != "crashed":
        raise ThreadBusyError(f"thread {request.thread_id!r} was recovered by someone else")
    if request.is_answer and status in _NOT_PAUSED:
        raise ThreadStateError(f"thread {request.thread_id!r} {_NOT_PAUSED[status]}")
    if stored is None:
        return _new_run(app, request, app._engine.Tracker(request.thread_id), 0, None)

    if request.is_named or request.is_answer:
        check_graph_name(app, stored)
    if not request.is_answer and (request.restart or not request.is_named):
        return _rerun(app, request, stored)
    if not request.is_answer and request.inputs is not None:
        if status in _NOT_ENDED:
            raise ThreadStateError(
                f"thread {request.thread_id!r} {_NOT_ENDED[status]}, "
                "or abandon that run with restart=True"
            )
        return _rerun(app, request, stored)

    tracker, frontier = _reopen(app, stored)
    snapshot = tracker.snapshot
    if request.is_answer:
        runs = _answer(request, snapshot, frontier)
    else:
        runs = status != "done" and not (status == "paused" and snapshot.get("questions"))
    if status == "crashed":
        log.warning("taking over thread %r at step %d", request.thread_id, stored.step)
    if request.is_recovery:
        snapshot["recoveries"] = count_recovery(stored.fields(), stored.step)
    if not runs:
        snapshot.setdefault("started", 0)
        return tracker, stored.step, frontier, False
    snapshot.pop("error", None)
    return tracker, move_on(snapshot, stored.step, "running"), frontier, True


def judge(stored: Checkpoint) -> str:
    """The thread's status, told apart more finely. Raises if somebody is running it."""
    fields = stored.fields()
    status = status_of(fields)
    if status == "paused" and "started" in fields and not fields.get("questions"):
        return "paused" if fields.get("imported") else "stopped"
    if status != "running":
        return status
    if stored.runner() is Runner.ACTIVE:
        raise ThreadBusyError(
            f"thread {stored.thread_id!r} is being run by someone else; call again when it is done"
        )
    return "crashed"


def check_graph_name(app: "CompiledGraph", stored: Checkpoint) -> None:
    name = stored.fields().get("graph")
    if None not in (name, app.name) and name != app.name:
        raise ThreadStateError(
            f"thread {stored.thread_id!r} belongs to the graph {name!r}, not {app.name!r}; "
            "use that graph, or another thread id"
        )


def move_on(snapshot: dict[str, Any], step: int, status: str) -> int:
    """The next step's number, for a record that is not a superstep. History is never rewritten."""
    if "started" not in snapshot and status == "paused":
        snapshot["imported"] = True
    elif status == "running":
        snapshot.pop("imported", None)
    snapshot.setdefault("started", 0)
    snapshot["status"] = status
    snapshot["skipped"] = snapshot.get("skipped", 0) + 1
    return step + 1


def count_recovery(fields: dict[str, Any], step: int) -> dict[str, Any]:
    """How often in a row the thread has been recovered without getting any further."""
    supersteps = step - fields.get("skipped", 0)
    progress = [supersteps, *(len(fields.get(name, ())) for name in ("finished", "children"))]
    earlier = fields.get("recoveries", {})
    return {"at": progress, "count": earlier["count"] + 1 if earlier.get("at") == progress else 1}


def first_snapshot(
    app: "CompiledGraph", culprit: str, inputs: dict[str, Any], step: int
) -> dict[str, Any]:
    entry = app._topology.entry
    try:
        state = (
            app._schema.initial(inputs, app._defaults) if app._schema else app._defaults | inputs
        )
    except SchemaViolation as violation:
        raise violation.blaming(culprit) from violation.__cause__
    snapshot = {
        "state": state,
        "frontier": entry.entries if entry else [],
        "retries": {},
        "status": "running",
        "started": step,
    }
    if entry is None:
        snapshot["routing"] = [START]
    return snapshot


def _rerun(app: "CompiledGraph", request: Request, stored: Checkpoint) -> Admission:
    if app.multi_turn and request.is_named:
        tracker = stored.tracker(app._engine.Tracker)
        return _new_run(app, request, tracker, stored.step + 1, stored.state_in(tracker.snapshot))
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
    inputs = request.inputs or {}
    if not app.multi_turn:
        tracker.snapshot = first_snapshot(app, "the inputs", inputs, step)
    else:
        # Reducers may change what they are given, so they get copies.
        inputs = app._engine.copy_value(inputs)
        folded = {key: value for key, value in inputs.items() if key in app._reducers}
        given = (carried or {}) | {k: v for k, v in inputs.items() if k not in folded}
        tracker.snapshot = first_snapshot(app, "the inputs", given, step)
        for key in folded.keys() & tracker.state.keys() - given.keys():
            tracker.state[key] = app._engine.copy_value(tracker.state[key])
        tracker.fold(app._reducers, [folded])
        if app._schema is not None:
            app._schema.check_for("the inputs", tracker.state, folded)
    if app.name is not None:
        tracker.snapshot["graph"] = app.name
    return tracker, step, app._topology.entry or app._topology.start, True


def _reopen(app: "CompiledGraph", stored: Checkpoint) -> tuple[Tracker, Frontier]:
    tracker = stored.tracker(app._engine.Tracker)
    snapshot = tracker.snapshot
    state = stored.state_in(snapshot)
    # The graph may have gained channels or fields since.
    for key, default in (
        app._defaults | (app._schema.missing(state) if app._schema else {})
    ).items():
        if key not in state:
            state[key] = app._engine.copy_value(default)
    if app.name is not None:
        snapshot.setdefault("graph", app.name)
    # A snapshot of upstream's, or one put by hand, has only a state, a frontier and retries.
    waiting = [entry for entry in snapshot.get("frontier") or () if entry not in (START, END)]
    snapshot["retries"] = snapshot.get("retries") or {}
    try:
        # Upstream's have no time, also once they are copied.
        if snapshot.get("imported") or not (stored.time or "started" in snapshot):
            waiting = _without_successors(app, waiting)
        frontier = app._topology.frontier(snapshot.get("routing") or waiting)
        app._topology.frontier([*snapshot.get("goto", ()), *snapshot.get("deferred", ())])
        for question in snapshot.get("questions", {}).values():
            app._topology.require(question["node"])
    except KeyError as unknown:
        raise ThreadStateError(
            f"thread {stored.thread_id!r} is waiting on node {unknown.args[0]!r}, which this graph "
            "does not have; add the node back, or abandon that run with restart=True"
        ) from None
    snapshot["frontier"] = [] if snapshot.get("routing") else frontier.entries
    return tracker, frontier


def _without_successors(app: "CompiledGraph", names: list[str]) -> list[str]:
    """Upstream queues what follows its finished siblings behind the node that paused.

    A node that the paused one also leads to would run beside it, unapproved, and then again.
    """
    kept: list[str] = []
    reached: set[str] = set()
    for name in names:
        if name not in reached:
            kept.append(name)
            reached.update(app._topology.nodes[name].successors)
    return kept


def _answer(request: Request, snapshot: dict[str, Any], frontier: Frontier) -> bool:
    """Moves questions to the answers, and says whether there were any."""
    questions = snapshot.get("questions", {})
    if not questions and request.answers is None:
        # Upstream's snapshots do not say who asked. Its paused node is first in line.
        askers = (index for index, node in enumerate(frontier.nodes) if node.takes_context)
        snapshot["answers"] = {str(next(askers, 0)): [[request.resume]]}
        return True

    tasks = {question["id"]: task for task, question in questions.items()}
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
        receipt = [] if questions.pop(task).get("bare") else [answer]
        snapshot.setdefault("answers", {}).setdefault(task, []).append(receipt)
    return bool(answers)

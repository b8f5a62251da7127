"""What callers are given of a thread."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from pydantic.version import version_short

from .._core import model_holding
from .._locks import brief
from .._program.program import Program
from .._program.states import State
from .._program.violations import SchemaViolation
from .._values import register_type
from ..exceptions import InvalidUpdateError
from .format2 import tasks_in
from .graphs import version_of
from .lifecycle import status_of
from .outcomes import is_finished, outcome_of, unfinished_in
from .snapshot import Snapshot, TaskProgress, supersteps_at
from .subgraph_views import SubgraphState, subgraphs_in
from .waits import PlacedWait, earliest_deadline, open_questions, open_waits


class Question(BaseModel):
    """An open interrupt. Answer it with `answers={question.id: value}`, from any process.

    `node` asked it, and is "subgraph/node" inside a subgraph. `value` is what the node passed to
    `ctx.interrupt`, or None at a breakpoint.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    node: str
    value: Any


@register_type
class GraphResult(BaseModel):
    """How a call left its thread: done, paused with open questions, or waiting.

    Attributes:
        state: The state, always as a dict. While siblings wait, it includes the updates of those
            that have finished.
        status: "done", "paused", or "waiting" if it only waits for timers and messages.
        interrupted: True if the thread is paused.
        interrupt_value: The value of the first open question.
        steps: The supersteps that this run has finished, across resumes.
        retries: The retries that each node has used, across resumes.
        interrupts: Every open question.
        wake_at: When the first of its timers and deadlines is due, or None.
    """

    model_config = ConfigDict(defer_build=True)

    state: SkipValidation[dict[str, Any]]
    status: str = "done"
    interrupted: bool = False
    interrupt_value: Any = None
    steps: int = 0
    retries: dict[str, int] = Field(default_factory=dict)
    interrupts: list[Question] = Field(default_factory=list)
    wake_at: datetime | None = None


@register_type
@dataclass(frozen=True)
class StateSnapshot:
    """A thread as of one step, from `get_state` or `history`. Changing it changes no thread.

    Attributes:
        step: The step's number. The input, each superstep, each resume and each edit take one.
        state: The state at that step.
        next: The nodes of the tasks that have yet to finish.
        status: "queued", "running", "paused", "waiting", "done", "failed", "cancelled" or
            "abandoned".
        interrupts: The open questions.
        error: What made the thread fail, or None.
        created_at: When the step was made, or None where the store does not say.
        subgraphs: The subgraphs that are under way, at any depth. Each Send to one has its own.
        wake_at: When the first of its timers and deadlines is due, or None.
        version: The version of the graph that `state` is for. Reading migrates nothing.
        labels: The thread's labels.
    """

    step: int
    state: dict[str, Any]
    next: list[str]
    status: str
    interrupts: list[Question]
    error: str | None
    created_at: datetime | None
    subgraphs: list[SubgraphState] = field(default_factory=list)
    wake_at: datetime | None = None
    version: int = 1
    labels: dict[str, str] = field(default_factory=dict)


_RESULT_FIELDS = set(GraphResult.model_fields)


@cache
def _build_models() -> None:
    """Before 2.14, pydantic cannot dump an instance of an unbuilt class inside another value.

    A process's first build takes 20 ms, as pydantic then looks for its plugins.
    """
    if tuple(map(int, version_short().split("."))) < (2, 14):
        with brief:
            Question.model_rebuild()
            GraphResult.model_rebuild()


def result_of(
    program: Program, step: int, snapshot: Snapshot, tasks: dict[str, TaskProgress]
) -> GraphResult:
    _build_models()
    fields: dict[str, Any] = {
        "state": snapshot["state"],
        "status": "done",
        "interrupted": False,
        "interrupt_value": None,
        "steps": supersteps_at(snapshot, step),
        "retries": snapshot["retries"],
        "interrupts": [],
        "wake_at": None,
    }
    if tasks and (questions := _questions_in(tasks)):
        fields["status"] = "paused"
        fields["interrupted"], fields["interrupt_value"] = True, questions[0].value
        fields["interrupts"], fields["state"] = questions, _preview(program, snapshot, tasks)
    if "is_timed" in snapshot and (waits := open_waits(tasks)):
        fields["wake_at"] = _wake_at(waits)
        if not fields["interrupted"]:
            fields["status"], fields["state"] = "waiting", _preview(program, snapshot, tasks)
    if program.withholds:
        fields["state"] = program.output(fields["state"])
    return model_holding(GraphResult, fields, _RESULT_FIELDS.copy())


def view_of(
    program: Program,
    step: int,
    snapshot: Snapshot,
    created_at: datetime | None,
    status: str | None = None,
) -> StateSnapshot:
    """`status` is the snapshot's own by default."""
    status, tasks = status or status_of(snapshot), tasks_in(snapshot)
    is_paused = bool(tasks) and status in ("paused", "waiting")
    if is_paused and snapshot.get("versions") != program.versions:
        # If a key with a reducer was renamed since, its updates cannot be shown folded.
        is_paused = program.reducers.keys() <= snapshot["state"].keys()
    # A frozen dataclass's own __init__ takes as long as loading a small state.
    view = object.__new__(StateSnapshot)
    vars(view).update(
        step=step,
        state=program.visible(
            _preview(program, snapshot, tasks) if is_paused else snapshot["state"]
        ),
        next=[*unfinished_in(snapshot, tasks).values()],
        status=status,
        interrupts=_questions_in(tasks) if tasks else [],
        error=snapshot.get("error"),
        created_at=created_at,
        labels=snapshot.get("labels") or {},
        wake_at=_wake_at(open_waits(tasks)) if "is_timed" in snapshot else None,
        version=version_of(snapshot) if "versions" in snapshot else 1,
        subgraphs=(
            subgraphs_in(program, snapshot, tasks, _preview if is_paused else None) if tasks else []
        ),
    )
    return view


def _wake_at(waits: list[PlacedWait]) -> datetime | None:
    due = earliest_deadline(waits)
    return None if due is None else datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=due)


def _questions_in(tasks: dict[str, TaskProgress]) -> list[Question]:
    _build_models()
    questions = []
    for _, _, wait in open_questions(tasks):
        fields = {"id": wait["id"], "node": wait["node"], "value": wait["value"]}
        questions.append(model_holding(Question, fields, set(fields)))
    return questions


def _preview(program: Program, snapshot: Snapshot, tasks: dict[str, TaskProgress]) -> State:
    """The state with the finished tasks' updates. One that cannot be folded is reported later."""
    keys = [key for key, task in tasks.items() if is_finished(task) and key.isdecimal()]
    if not keys:
        return snapshot["state"]
    keys.sort(key=int)
    outcomes = [outcome_of(tasks[key]) for key in keys]
    deleted = {key for outcome in outcomes for key in outcome.deleted}
    state = {key: value for key, value in snapshot["state"].items() if key not in deleted}
    updates = [update for outcome in outcomes for update in outcome.updates]
    with suppress(InvalidUpdateError, SchemaViolation):
        state = program.folded(state, updates, are_copies=True)
    return state

"""What callers are given of a thread."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from .._program.commands import name_of, updates_in
from .._program.instances import model_holding
from .._program.schema import SchemaViolation
from .._program.topology import END, START
from .._storage.loading import Checkpoint
from ..exceptions import InvalidUpdateError
from .ledger import in_scheduled_order
from .lifecycle import status_of

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph


class Question(BaseModel):
    """An open interrupt. Answer it with `answers={question.id: value}`, from any process."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    node: str
    value: Any


class GraphResult(BaseModel):
    model_config = ConfigDict(defer_build=True)

    state: SkipValidation[dict[str, Any]]
    interrupted: bool = False
    #: The value of the first open question.
    interrupt_value: Any = None
    #: The supersteps that this run has finished, across resumes.
    steps: int = 0
    #: The retries that each node has used, across resumes.
    retries: dict[str, int] = Field(default_factory=dict)
    interrupts: list[Question] = Field(default_factory=list)


@dataclass(frozen=True)
class StateSnapshot:
    """A thread as of one step."""

    step: int
    state: dict[str, Any]
    #: The nodes of the tasks that have yet to finish.
    next: list[str]
    status: str
    interrupts: list[Question]
    error: str | None
    #: None where the store does not say.
    created_at: datetime | None


_building = Lock()


@cache
def _build_models() -> None:
    """Before 2.14, pydantic cannot dump an instance of an unbuilt class inside another value."""
    with _building:
        Question.model_rebuild()
        GraphResult.model_rebuild()


def result_of(app: "CompiledGraph", step: int, snapshot: dict[str, Any]) -> GraphResult:
    _build_models()
    fields = {
        "state": snapshot["state"],
        "interrupted": False,
        "interrupt_value": None,
        "steps": step - snapshot["started"] - snapshot.get("skipped", 0),
        "retries": snapshot["retries"],
        "interrupts": [],
    }
    if snapshot.get("questions"):
        questions = fields["interrupts"] = questions_in(snapshot)
        fields |= {"interrupted": True, "interrupt_value": questions[0].value}
        fields["state"] = _with_finished_tasks(app, snapshot)
    return model_holding(GraphResult, fields)


def view_of(app: "CompiledGraph", checkpoint: Checkpoint) -> StateSnapshot:
    snapshot = checkpoint.snapshot()
    checkpoint.state_in(snapshot)
    return describe(app, snapshot, checkpoint.step, checkpoint.created_at)


def describe(
    app: "CompiledGraph", snapshot: dict[str, Any], step: int, created_at: datetime | None
) -> StateSnapshot:
    # A frozen dataclass's own __init__ takes as long as loading a small state.
    view = object.__new__(StateSnapshot)
    vars(view).update(
        step=step,
        state=_with_finished_tasks(app, snapshot),
        next=unfinished_in(snapshot),
        status=status_of(snapshot),
        interrupts=questions_in(snapshot),
        error=snapshot.get("error"),
        created_at=created_at,
    )
    return view


def questions_in(snapshot: dict[str, Any]) -> list[Question]:
    if not (questions := snapshot.get("questions")):
        return []
    _build_models()
    return [Question(**questions[task]) for task in in_scheduled_order(questions)]


def unfinished_in(snapshot: dict[str, Any]) -> list[str]:
    finished, names = snapshot.get("finished", ()), []
    for index, entry in enumerate(snapshot.get("frontier") or ()):
        if str(index) not in finished and (name := name_of(entry)) not in (START, END):
            names.append(name)
    return names


def _with_finished_tasks(app: "CompiledGraph", snapshot: dict[str, Any]) -> dict[str, Any]:
    """Only a preview: an update that cannot be folded is reported when its superstep ends."""
    state: dict[str, Any] = snapshot["state"]
    finished = snapshot.get("finished")
    if finished and status_of(snapshot) == "paused":
        tasks = sorted(filter(str.isdecimal, finished), key=int)
        updates = [update for task in tasks for update in updates_in(finished[task])]
        with suppress(InvalidUpdateError, SchemaViolation):
            if schema := app._schema:
                updates = [u and schema.convert(u, app._reducers, {}) for u in updates]
            state = app._engine.advance_superstep(state, app._reducers, updates)
    return state

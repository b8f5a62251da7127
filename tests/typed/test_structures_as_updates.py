"""A model or a dataclass that is given as inputs, or returned as an update."""

import dataclasses
import operator
from typing import Annotated

import pytest
from pydantic import BaseModel

from tests.graphs import noop
from tests.workflows.shapes import typed
from yaab.exceptions import InvalidUpdateError
from yaab.graph import START, Command, Send, StateGraph


class State(BaseModel):
    log: Annotated[list[str], operator.add] = []
    count: Annotated[int, operator.add] = 0
    question: str | None = None


@dataclasses.dataclass
class Dataclass:
    log: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)
    count: Annotated[int, operator.add] = 0
    question: str | None = None


class Count(BaseModel):
    count: int
    question: str = "not set"


INPUTS = {"log": ["a"], "count": 1, "question": "q"}


@pytest.mark.parametrize(
    ("schema", "node", "changes"),
    [
        (State, lambda s: State(log=["b"], count=1), {"log": ["a", "b"], "count": 2}),
        (State, lambda s: State(question=None), {"question": None}),
        (State, lambda s: Command(update=State(log=["b"])), {"log": ["a", "b"]}),
        (State, lambda s: Count(count=2), {"count": 3}),
        (State, lambda s: s, {}),
        (State, lambda s: setattr(s, "count", 5) or s, {"count": 5}),
        (State, lambda s: s.model_copy(deep=True), {}),
        (State, lambda s: s.model_copy(update={"count": 1}), {"count": 2}),
        (State, lambda s: s.model_copy(update={"log": ["b"]}), {"log": ["a", "b"]}),
        (State, lambda s: s.model_copy(update={"log": [*s.log, "b"]}), {"log": ["a", "b"]}),
        (Dataclass, lambda s: dataclasses.replace(s, question=None), {"question": None}),
        (Dataclass, lambda s: dataclasses.replace(s, log=[*s.log, "b"]), {"log": ["a", "b"]}),
        (Dataclass, lambda s: Dataclass(log=["b"], question="q"), {"log": ["a", "b"]}),
        (None, lambda s: Count(count=2), {"count": 2}),
    ],
)
def test_a_returned_structure_writes_what_was_set_through_the_reducers(schema, node, changes):
    assert typed(schema, a=node).compile().invoke(INPUTS).state == INPUTS | changes


def test_a_returned_model_is_refused_for_a_field_or_a_value_that_the_state_cannot_take():
    class Other(BaseModel):
        typo: int

    with pytest.raises(InvalidUpdateError, match=r"'a'.*'typo'"):
        typed(State, a=lambda s: Other(typo=1)).compile().invoke({})
    with pytest.raises(InvalidUpdateError, match=r"'a'.*'question'"):
        typed(State, a=lambda s: State.model_construct(question=7)).compile().invoke({})


@pytest.mark.parametrize("schema", [State, Dataclass])
def test_sent_tasks_may_each_return_an_instance(schema):
    graph = StateGraph(schema).add_node("work", lambda word: schema(log=[word], count=1))
    graph.add_conditional_edges(START, lambda s: [Send("work", word) for word in "bc"])
    assert graph.compile().invoke(INPUTS).state == INPUTS | {"log": ["a", "b", "c"], "count": 3}


@pytest.mark.parametrize("schema", [State, Dataclass])
def test_the_state_itself_may_be_sent(schema, engine):
    graph = StateGraph(schema).add_node("work", lambda sent: {"log": [sent.question]})
    graph.add_conditional_edges(START, lambda s: [Send("work", s)])
    assert graph.compile(engine=engine).invoke(INPUTS).state["log"] == ["a", "q"]


@pytest.mark.parametrize("schema", [State, Dataclass])
def test_an_instance_as_a_turn_or_an_edit_leaves_the_other_fields_alone(schema):
    app = typed(schema, a=noop).compile(multi_turn=True)
    app.invoke(schema(**INPUTS), thread_id="t")
    app.invoke(schema(log=["b"]), thread_id="t")
    state = app.update_state("t", schema(count=2)).state
    assert state == {"log": ["a", "b"], "count": 3, "question": "q"}

"""Each mistake is named, and leaves a thread that can be read and continued."""

import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from tests.graphs import Logs
from tests.workflows.shapes import in_turn, nested, wired
from yaab.exceptions import InvalidUpdateError
from yaab.graph import START, Command, Send, StateGraph


def divide(current, update):
    return 6 // update


class Keys(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    n: Annotated[int, divide]


class Model(BaseModel):
    log: Annotated[list[str], operator.add] = []
    n: int = 0


MISTAKES = {
    "an unknown Send target": (Keys, Command(goto=Send("nowhere", 1)), "nowhere"),
    "an unknown key": (Keys, {"typo": 1}, "typo"),
    "a value of the wrong type": (Model, {"n": "many"}, "n"),
    "an item of the wrong type": (Model, {"log": [1]}, "log"),
    "a reducer that raises": (Keys, {"n": 0}, "n"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("depth", [0, 1])
def test_a_mistake_is_named_and_only_its_node_runs_again(
    mistake, depth, checkpointer, engine, invoke
):
    schema, wrong, word = MISTAKES[mistake]
    first, good = Logs("first"), Logs("good")
    graph = StateGraph(schema).add_node("first", first).add_node("good", good)
    graph.add_node("bad", in_turn(wrong, {"log": ["mended"]}))
    wired(graph, f"{START} first good", "first bad")
    app = nested(graph, depth).compile(checkpointer, engine=engine)

    with pytest.raises(
        InvalidUpdateError, match=f"node '{'child/' * depth}bad'.*'{word}'"
    ) as caught:
        invoke(app, {"log": []}, thread_id="t")
    failed = app.get_state("t")
    assert (failed.status, failed.next) == ("failed", ["child" if depth else "bad"])
    assert failed.state["log"] == ([] if depth else ["first"])
    assert str(caught.value) in failed.error
    assert next(app.history("t")) == failed

    assert invoke(app, thread_id="t").state["log"] == ["first", "good", "mended"]
    assert (first.calls, good.calls) == (1, 1)

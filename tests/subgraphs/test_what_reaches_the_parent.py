"""A parent gets each of a subgraph's writes, and loses nothing that the subgraph never had."""

import pytest

from tests.graphs import Asks, chain, siblings, unwired
from yaab.graph import START, Channel, RemoveMessage, Send, add_messages


@pytest.mark.parametrize(
    ("inner", "outer", "start", "expected"),
    [("add", max, 0, 7), ("append", lambda items, item: [*items, item], [], [5, 7])],
    ids=["add", "append"],
)
def test_another_reducer_two_levels_up_gets_the_writes_one_by_one(inner, outer, start, expected):
    channels = {"key": Channel(inner, start)}
    child = chain(channels, a=lambda state: {"key": 5}, b=lambda state: {"key": 7})
    graph = chain({"key": Channel(outer, start)}, middle=chain(channels, child=child))
    assert graph.compile().invoke({}).state == {"key": expected}


def test_a_key_taken_out_of_a_sends_argument_stays_in_the_parent():
    graph = unwired({}, child=chain({}, take=lambda argument: {"took": argument.pop("item")}))
    graph.add_conditional_edges(START, lambda state: Send("child", {"item": "sent"}))
    assert graph.compile().invoke({"item": "own"}).state == {"item": "own", "took": "sent"}


def test_an_edit_removes_a_message_that_only_one_of_two_paused_subgraphs_has():
    channels = {"chat": Channel(add_messages, [])}

    def says(name):
        return chain(channels, say=lambda state: {"chat": [{"id": name}]}, ask=Asks("?"))

    app = siblings(channels, a=says("a"), b=says("b")).compile()
    answers = {question.id: "yes" for question in app.invoke({}, thread_id="t").interrupts}
    app.update_state("t", {"chat": [RemoveMessage("a")]})
    assert app.invoke(thread_id="t", answers=answers).state["chat"] == [{"id": "b"}]

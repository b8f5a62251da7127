from typing import Annotated

import pytest
from pydantic import BaseModel

from tests.graphs import Asks, chain, siblings
from tests.workflows.shapes import typed
from yaab.exceptions import InvalidUpdateError
from yaab.graph import Channel, RemoveMessage, add_messages


class Message(BaseModel):
    id: int | None = None
    text: str = ""


class Chat(BaseModel):
    messages: Annotated[list[Message], add_messages] = []


CHANNELS = {"messages": Channel(add_messages), "log": Channel("append")}


@pytest.fixture(params=[dict, Message])
def message(request):
    return lambda message_id, text="": request.param(id=message_id, text=text)


def test_messages_are_appended_replaced_and_removed_by_id(message):
    current = [message(0), message(1), message(2)]
    update = [message(3), message(0, "edited"), RemoveMessage(1), message(3, "again")]
    assert add_messages(current, update) == [message(0, "edited"), message(2), message(3, "again")]
    assert current == [message(0), message(1), message(2)]


def test_messages_without_an_id_are_always_appended(message):
    assert add_messages([message(None), "hi"], [message(None), "hi"]) == [message(None), "hi"] * 2


def test_one_message_stands_for_a_list_on_either_side(message):
    assert add_messages(None, message(1)) == [message(1)]
    assert add_messages(message(1), message(2)) == [message(1), message(2)]


def test_the_last_word_on_an_id_wins_within_an_update(message):
    assert add_messages([message(1)], [RemoveMessage(1), message(1, "b")]) == [message(1, "b")]
    assert add_messages([], [message(1), RemoveMessage(1)]) == []


def test_removing_an_unknown_id_names_node_key_and_id(engine):
    app = chain(CHANNELS, trim=lambda s: {"messages": RemoveMessage(9)}).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match=r"'trim'.*'messages'.* 9 "):
        app.invoke({"messages": [{"id": 1}]})


def test_a_removal_survives_a_pause_of_its_sibling(checkpointer, engine):
    graph = siblings(CHANNELS, trim=lambda s: {"messages": [RemoveMessage(1)]}, ask=Asks("?"))
    app = graph.compile(checkpointer, engine=engine)
    app.invoke({"messages": [{"id": 1}, {"id": 2}]}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["messages"] == [{"id": 2}]


def test_a_chat_carries_its_messages_from_turn_to_turn(checkpointer, engine, invoke):
    graph = typed(Chat, reply=lambda chat: {"messages": Message(text=chat.messages[-1].text * 2)})
    app = graph.compile(checkpointer, engine=engine, multi_turn=True)
    for text in "ab":
        result = invoke(app, {"messages": [{"text": text}]}, thread_id="t")
    assert result.state["messages"] == [Message(text=text) for text in ("a", "aa", "b", "bb")]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"id": 2, "text": "edited"}, [{"id": 0}, {"id": 1}, {"id": 2, "text": "edited"}]),
        (RemoveMessage(1), [{"id": 0}, {"id": 2}]),
        (RemoveMessage(0), [{"id": 1}, {"id": 2}]),
    ],
)
def test_an_edit_applies_to_messages_that_are_not_folded_yet(edit, expected, engine):
    child = chain(CHANNELS, draft=lambda s: {"messages": [{"id": 1}, {"id": 2}]}, ask=Asks("?"))
    app = chain(CHANNELS, child=child).compile(engine=engine)
    app.invoke({"messages": [{"id": 0}]}, thread_id="t")
    app.update_state("t", {"messages": edit})
    assert app.invoke(thread_id="t", resume="yes").state["messages"] == expected


@pytest.mark.parametrize("order", [1, -1])
def test_messages_of_mixed_kinds_are_found_by_id(order):
    current = [{"id": 1}, "no id", Message(id=2)][::order]
    assert add_messages(current, [RemoveMessage(1), RemoveMessage(2)]) == ["no id"]

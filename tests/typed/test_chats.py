"""Chats with the real message types of LangChain, OpenAI and Anthropic."""

import dataclasses
from collections.abc import Iterable
from copy import deepcopy
from pkgutil import resolve_name
from typing import Annotated, TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage

from tests.graphs import as_async, noop
from tests.workflows.shapes import typed, wired
from yaab.exceptions import InvalidUpdateError
from yaab.graph import (
    REMOVE_ALL_MESSAGES,
    START,
    Command,
    Send,
    StateGraph,
    add_messages,
)

pytestmark = pytest.mark.slow

Messages = Annotated[list[AnyMessage], add_messages]


class Keys(TypedDict):
    messages: Messages


class Model(pydantic.BaseModel):
    messages: Messages = []


either_schema = pytest.mark.parametrize("schema", [Keys, Model])


def human(text):
    """Without an id, as many of LangChain's messages are."""
    return HumanMessage(text).model_copy(update={"id": None})


def ai(text):
    return AIMessage(text).model_copy(update={"id": None})


def history(state):
    return state["messages"] if isinstance(state, dict) else state.messages


def texts(result):
    return "".join(message.content for message in result.state["messages"])


def ask(state, ctx):
    ctx.interrupt("?")


@either_schema
@pytest.mark.parametrize(
    ("update", "expected"),
    [
        (lambda old: RemoveMessage(id="1"), "b"),
        (lambda old: [RemoveMessage(id=REMOVE_ALL_MESSAGES)], ""),
        (lambda old: [ai("x"), RemoveMessage(id=REMOVE_ALL_MESSAGES), old[1]], "b"),
        (lambda old: [RemoveMessage(id=REMOVE_ALL_MESSAGES), ai("s"), *old], "sab"),
    ],
)
def test_langchains_removals_remove(schema, update, expected):
    graph = StateGraph(schema).add_node("trim", lambda s: {"messages": update(history(s))})
    app = wired(graph.add_node("ask", ask), f"{START} trim", f"{START} ask").compile()
    app.invoke({"messages": [HumanMessage("a", id="1"), ai("b")]}, thread_id="t")
    assert texts(app.invoke(thread_id="t", resume=True)) == expected


@either_schema
def test_an_edit_that_removes_all_takes_a_paused_subgraphs_messages_too(schema):
    child = typed(schema, reply=lambda s: {"messages": ai("b")}, ask=ask)
    app = typed(schema, child=child).compile()
    app.invoke({"messages": human("a")}, thread_id="t")
    app.update_state("t", {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), ai("c")]})
    assert texts(app.invoke(thread_id="t", resume=True)) == "c"


def test_removing_a_message_that_has_no_id_says_what_to_do():
    app = typed(Keys, trim=lambda s: {"messages": RemoveMessage(id=history(s)[0].id)}).compile()
    with pytest.raises(InvalidUpdateError, match=r"'trim'.*id=.*Overwrite"):
        app.invoke({"messages": human("a")})


@either_schema
@pytest.mark.parametrize("place", ["alone", "async", "sibling", "subgraph"])
@pytest.mark.parametrize(
    ("node", "added"),
    [
        (lambda s: s, ""),
        (lambda s: {"messages": history(s)[-1]}, ""),
        (lambda s: {"messages": [*history(s), ai("r")]}, "r"),
        (lambda s: {"messages": [*deepcopy(history(s)), ai("r")]}, "r"),
        (lambda s: Command(update={"messages": [*history(s)[1:], ai("r")]}), "r"),
        (lambda s: {"messages": [human("a"), human("a")]}, "aa"),
    ],
)
def test_messages_that_a_node_hands_back_are_not_repeated(schema, place, node, added):
    body = {"async": as_async(node), "subgraph": typed(schema, a=node)}.get(place, node)
    graph = typed(schema, a=body)
    if place == "sibling":
        graph.add_node("b", noop).set_entry_point("b")
    inputs = {"messages": [human("a"), human("a")]}
    assert texts(graph.compile().invoke(inputs)) == "aa" + added


def test_a_subgraph_that_writes_whole_chats_does_not_repeat_them():
    def reply(s):
        return {"messages": [*history(s), ai("r")]}

    app = typed(Keys, child=typed(None, a=reply, b=lambda s: s, c=reply)).compile()
    assert texts(app.invoke({"messages": human("a")})) == "arr"


def test_sent_tasks_that_hand_back_the_history_do_not_repeat_it():
    graph = StateGraph(Keys).add_node("a", lambda s: {"messages": [*history(s), ai("r")]})
    graph.add_conditional_edges(START, lambda s: [Send("a", s), Send("a", s)])
    assert texts(graph.compile().invoke({"messages": human("a")})) == "arr"


@either_schema
def test_a_chat_takes_single_messages_and_the_same_one_twice(schema):
    app, again = typed(schema, a=noop).compile(multi_turn=True), human("a")
    app.invoke({"messages": again}, thread_id="t")
    assert texts(app.invoke({"messages": again}, thread_id="t")) == "aa"


def test_a_dict_that_is_none_of_langchains_messages_is_refused_by_key():
    with pytest.raises(InvalidUpdateError, match="'messages'"):
        typed(Model, a=lambda s: {"messages": {"role": "user"}}).compile().invoke({})


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "x"}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (
            "openai.types.chat:ChatCompletionMessageParam",
            {"role": "assistant", "tool_calls": [CALL]},
        ),
        ("anthropic.types:MessageParam", {"role": "user", "content": [RESULT]}),
    ],
)
def test_the_sdks_parameter_types_leave_plain_lists(kind, message):
    field = Annotated[list[resolve_name(kind)], add_messages]
    for schema in (
        pydantic.create_model("Chat", messages=field),
        dataclasses.make_dataclass("Chat", [("messages", field)]),
    ):
        app = typed(schema, a=lambda s: {"messages": deepcopy(message)}).compile()
        assert app.invoke({"messages": [message]}).state["messages"] == [message] * 2


def test_an_iterable_inside_a_model_is_read_and_checked_at_once():
    class Batch(pydantic.BaseModel):
        numbers: Iterable[int]

    schema = pydantic.create_model("State", batch=Batch)
    app = typed(schema, a=noop).compile()
    assert app.invoke({"batch": {"numbers": ["1"]}}, thread_id="t").state["batch"].numbers == [1]
    with pytest.raises(InvalidUpdateError, match="'batch'"):
        app.update_state("t", {"batch": {"numbers": ["x"]}})

"""A LangGraph graph shares keys with its parent as a subgraph does."""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import pydantic
import pytest

from tests.entry_points import ENTRY_POINTS
from yaab.exceptions import GraphBuildError, InvalidUpdateError, SerializationError
from yaab.graph import START, Overwrite, Send, SQLiteSaver, StateGraph, add_messages


class Tally(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]
    note: str


class Scored(Tally):
    best: Annotated[int, lambda best, new: max(best, new)]


@dataclass
class Item:
    note: str


def writing(**update):
    return lambda state: update


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_the_parent_gets_each_write_once(kit, call, engine):
    inner = kit.chain(
        Scored,
        writing(log=["b"], total=2, best=3, note="first"),
        lambda state: {"log": [f"saw {state['total']}"], "total": 4, "note": "last"},
    )
    app = kit.around(inner, Scored).compile(engine=engine)
    state = call(app, {"log": ["a"], "total": 1, "best": 7}).state
    assert state == {"log": ["a", "b", "saw 3"], "total": 7, "best": 7, "note": "last"}


def test_only_the_keys_of_its_input_and_output_schemas_are_shared(kit):
    class Takes(TypedDict):
        total: int

    class Gives(TypedDict):
        log: Annotated[list[str], operator.add]

    class Own(Tally):
        scratch: int

    inner = kit.StateGraph(Own, input_schema=Takes, output_schema=Gives)
    inner.add_node(
        "see", lambda state: {"log": [repr(state.get("note"))], "total": 9, "scratch": 1}
    )
    inner.add_edge(kit.START, "see")
    result = kit.around(inner, Tally).compile().invoke({"log": ["a"], "total": 1, "note": "secret"})
    assert result.state == {"log": ["a", "None"], "total": 1, "note": "secret"}


def test_siblings_and_sends_keep_each_others_writes(kit):
    inner = kit.as_node(kit.chain(Tally, lambda state: {"log": [state["note"]], "total": 1}))
    graph = StateGraph(Tally).add_node("one", inner).add_node("each", inner)
    sends = [Send("each", {"note": note, "log": ["not the parent's"]}) for note in "xy"]
    graph.add_conditional_edges(START, lambda state: ["one", *sends])
    state = graph.compile().invoke({"log": ["a"], "total": 10, "note": "n"}).state
    assert state == {"log": ["a", "n", "x", "y"], "total": 13, "note": "n"}


def test_a_send_may_carry_a_structure_but_not_a_number(kit):
    inner = kit.as_node(kit.chain(Tally, lambda state: {"log": [state["note"]]}))
    graph = StateGraph(Tally).add_node("each", inner)
    app = graph.add_conditional_edges(
        START, lambda s: Send("each", Item("x") if s["total"] else 5)
    ).compile()
    assert app.invoke({"total": 1}).state["log"] == ["x"]
    with pytest.raises(InvalidUpdateError, match="a Send to node 'each' takes a dict, not int"):
        app.invoke({})


def test_it_starts_afresh_each_time_in_a_loop_in_a_subgraph(kit, tmp_path):
    inner = kit.chain(Tally, lambda state: {"log": [kit.interrupt("again?")], "total": 1})
    loop = kit.around(inner, Tally)
    loop.add_conditional_edges("agent", lambda state: "agent" if state["total"] < 3 else [])
    with SQLiteSaver(tmp_path / "db") as saver:
        app = StateGraph(Tally).add_node("loop", loop).set_entry_point("loop").compile(saver)
        result = app.invoke({"log": ["a"], "total": 0}, thread_id="t")
        for answer in "bcd":
            assert [(q.node, q.value) for q in result.interrupts] == [("loop/agent", "again?")]
            result = app.invoke(thread_id="t", resume=answer)
    assert result.state == {"log": [*"abcd"], "total": 3}


def test_langgraphs_overwrite_replaces_the_parents_value(kit):
    inner = kit.chain(Tally, writing(log=kit.Overwrite(["new"])), writing(log=["more"]))
    assert kit.around(inner, Tally).compile().invoke({"log": ["a"]}).state["log"] == ["new", "more"]


def test_both_states_may_be_models(kit):
    class Order(pydantic.BaseModel):
        amount: int = 0
        log: Annotated[list[str], operator.add] = []
        reason: str | None = None

    inner = kit.chain(Order, lambda order: {"amount": order.amount * 2, "log": ["doubled"]})
    state = kit.around(inner, Order).compile().invoke({"amount": "4", "log": ["a"]}).state
    assert state == {"amount": 8, "log": ["a", "doubled"], "reason": None}


def chat_schemas(kit):
    class Appended(TypedDict):
        messages: Annotated[list[Any], operator.add]

    return {"ours": kit.Chat, "theirs": kit.MessagesState, "add": Appended, "none": None}


@pytest.mark.parametrize("reducer", ["ours", "theirs", "add", "none"])
@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("change", ["add", "edit", "remove", "summarise"])
def test_a_chat_ends_as_it_does_in_langgraph(kit, reducer, has_ids, change):
    def node(state):
        first, _, last = state["messages"]
        written = {
            "add": [],
            "edit": [first.model_copy(update={"content": "edited"})],
            "remove": [kit.RemoveMessage(first.id)],
            "summarise": [kit.RemoveMessage("__remove_all__"), ("user", "summary"), last],
        }
        return {"messages": [*written[change], ("assistant", "reply")]}

    inner = kit.chain(kit.MessagesState, node, lambda state: kit.interrupt("go on?") and None)
    chat = [{"role": "user", "content": text} | ({"id": text} if has_ids else {}) for text in "abc"]
    app = kit.around(inner, chat_schemas(kit)[reducer]).compile()
    app.invoke({"messages": chat}, thread_id="t")
    state = app.invoke(thread_id="t", resume=True).state
    assert kit.texts(state) == kit.texts(
        kit.chain(kit.MessagesState, node).invoke({"messages": chat})
    )
    assert state["messages"][-1].type == "ai"


def test_a_graph_that_rewrites_a_chat_keeps_its_siblings_messages(kit):
    def forget(state):
        return {"messages": [kit.RemoveMessage("__remove_all__"), kit.AIMessage("fresh")]}

    graph = StateGraph(kit.Chat).add_node("other", writing(messages=kit.AIMessage("other")))
    graph.add_node("agent", kit.as_node(kit.chain(kit.MessagesState, forget)))
    app = graph.add_edge(START, "other").add_edge(START, "agent").compile()
    state = app.invoke({"messages": [kit.HumanMessage("old", id="1")]}).state
    assert kit.texts(state) == ["other", "fresh"]


def test_a_graph_with_no_reducer_may_write_all_of_a_chat_or_its_reply(kit):
    class Plain(TypedDict):
        messages: list[Any]

    inner = kit.chain(
        Plain, lambda state: {"messages": [*state["messages"], "b"]}, writing(messages=["c"])
    )
    assert kit.around(inner).compile().invoke({"messages": ["a"]}).state["messages"] == [*"abc"]


@pytest.mark.parametrize("kind", ["delta", "nested delta", "transcript"])
def test_channels_that_store_no_value_outlast_a_pause(kit, kind, tmp_path):
    from langgraph.channels.delta import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel
    from langgraph.graph.message import add_messages as theirs

    def reduce(chat, writes):
        return theirs(chat, [message for write in writes for message in write])

    channel = DeltaChannel(reduce, snapshot_frequency=3) if "delta" in kind else TranscriptChannel

    class State(TypedDict):
        messages: Annotated[list[Any], channel]

    def ask(state):
        return {"messages": [kit.AIMessage(f"{kit.interrupt('?')} {len(state['messages'])}")]}

    inner = kit.chain(State, *[ask] * 5)
    if kind == "nested delta":
        inner = kit.chain(kit.MessagesState, inner)
    with SQLiteSaver(tmp_path / "db") as saver:
        app = kit.around(inner).compile(saver)
        app.invoke(kit.saying("hi"), thread_id="t")
        for answer in "abcde":
            state = app.invoke(thread_id="t", resume=answer).state
    assert kit.texts(state) == ["hi", "a 1", "b 2", "c 3", "d 4", "e 5"]


def test_a_hand_off_steers_the_parent(kit):
    def hand_off(state):
        update = {"messages": [*state["messages"], kit.AIMessage("over")], "to": "billing"}
        return kit.Command(graph=kit.Command.PARENT, goto="billing", update=update)

    class Desk(kit.Chat):
        to: str

    inner = kit.chain(kit.MessagesState, writing(messages="first"), hand_off)
    graph = kit.around(inner, Desk).add_node("billing", writing(messages=kit.AIMessage("billed")))
    state = graph.compile().invoke(kit.saying("hi")).state
    assert (kit.texts(state), state["to"]) == (["hi", "first", "over", "billed"], "billing")


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_update_that_is_refused_does_not_start_the_graph_over(kit, is_nested):
    class Checked(pydantic.BaseModel):
        note: int = 0

    paid = []
    graph = kit.around(kit.chain(Tally, lambda state: paid.append(1) or {"note": "x"}), Checked)
    if is_nested:
        graph = kit.around(kit.chain(Tally, lambda state: paid.append(1) or {"note": "x"}), Tally)
        graph = StateGraph(Checked).add_node("sub", graph).set_entry_point("sub")
    app = graph.compile()
    for inputs in ({}, None):
        with pytest.raises(InvalidUpdateError, match="would repeat its effects"):
            app.invoke(inputs, thread_id="t")
    app.update_state("t", {"note": 5})
    assert (app.invoke(thread_id="t").state, paid) == ({"note": 5}, [1])


def test_an_edit_reaches_a_paused_graph(kit):
    def pay(state):
        return {
            "log": [f"{kit.interrupt('Pay ' + state['note'])} {state['note']} {state['total']}"]
        }

    app = kit.around(kit.chain(Tally, writing(note="1000", total=1), pay), Tally).compile()
    app.invoke({"log": [], "total": 1}, thread_id="t")
    [inside] = app.update_state("t", {"note": "10", "total": Overwrite(7)}).subgraphs
    assert (inside.node, inside.state["note"], inside.next) == ("agent", "10", ["n1"])
    state = app.invoke(thread_id="t", resume="paid").state
    assert state == {"log": ["paid 10 7"], "total": 7, "note": "10"}


def test_an_edit_that_could_not_reach_it_is_refused(kit):
    from yaab.exceptions import ThreadStateError

    app = kit.around(kit.agent(asks="batched")).compile()
    app.invoke(kit.saying("pay 5"), thread_id="t")
    with pytest.raises(ThreadStateError, match="edit of key 'messages' could not reach"):
        app.update_state("t", kit.saying("no, 4"))
    assert kit.texts(app.invoke(thread_id="t", resume=kit.APPROVE).state)[-1] == "So: paid 5"


def test_a_value_that_cannot_be_saved_names_the_node(kit):
    app = kit.around(kit.chain(Tally, lambda state: {"note": (n for n in "")}), Tally).compile()
    with pytest.raises(SerializationError, match="agent"):
        app.invoke({})


def test_its_own_keys_take_what_langgraphs_serializer_takes(kit):
    class Own(TypedDict):
        next: Any

    def read(state: Own):
        return {"note": kit.interrupt("?") and state["next"].goto.node}

    inner = kit.StateGraph(Tally).add_node("read", read).add_edge("write", "read")
    inner.add_node("write", writing(next=kit.Command(goto=kit.Send("there", 1))))
    app = kit.around(inner.add_edge(START, "write"), Tally).compile()
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume=True).state["note"] == "there"


def test_a_long_chat_is_not_stored_again_for_each_step_or_turn(kit, tmp_path):
    chat = [kit.saying(f"{number} {'x' * 500}")["messages"][0] for number in range(200)]
    team = kit.chain(kit.MessagesState, kit.agent(asks="batched"), kit.agent())

    class State(TypedDict):
        messages: Annotated[list[Any], add_messages]

    with SQLiteSaver(tmp_path / "db") as saver:
        app = kit.around(team, State).compile(saver, multi_turn=True)
        app.invoke({"messages": chat}, thread_id="t")
        before = kit.bytes_in(tmp_path / "db")
        app.invoke(kit.saying("pay 5"), thread_id="t")
        assert len(app.invoke(thread_id="t", resume=kit.APPROVE).state["messages"]) == 207
        assert kit.bytes_in(tmp_path / "db") - before < 200 * 500 / 3


def test_deps_are_the_graphs_context_and_its_thread_is_ours(kit):
    @dataclass
    class Context:
        user: str

    def node(state, config, runtime):
        names = config["configurable"]
        return {"log": [runtime.context.user, names["thread_id"], names["tone"]]}

    inner = kit.StateGraph(Tally, context_schema=Context).add_node("n", node).add_edge(START, "n")
    config = {"configurable": {"tone": "dry"}}
    app = kit.around(inner, Tally, config=config).compile()
    assert app.invoke({}, thread_id="t", deps=Context("ann")).state["log"] == ["ann", "t", "dry"]
    app = kit.around(inner, Tally, config=config, context=lambda deps: deps["agent"]).compile()
    assert app.invoke({}, deps={"agent": {"user": "bo"}}).state["log"][0] == "bo"


def test_its_own_checkpointer_is_left_alone(kit):
    from langgraph.checkpoint.memory import InMemorySaver

    inner = kit.agent(checkpointer=(own := InMemorySaver()))
    assert kit.texts(kit.around(inner).compile().invoke(kit.saying("hi")).state) == ["hi", "So: hi"]
    assert (inner.checkpointer, list(own.list(None))) == (own, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": len}, "takes LangGraph's StateGraph"),
        ({"graph": StateGraph()}, "a graph of ours to add_node as it is"),
        ({"mode": "threads"}, "'sync' or 'async'"),
        ({"emit": True}, "emit= of as_node must be a function"),
        ({"config": "fast"}, "must be a dict"),
        ({"config": {"configurable": {"thread_id": "1"}}}, "cannot set 'thread_id'"),
        ({"default_answer": False}, "needs answer_within"),
    ],
)
def test_bad_arguments_are_refused(kit, options, message):
    with pytest.raises(GraphBuildError, match=message):
        kit.as_node(**{"graph": kit.chain(Tally, writing())} | options)


def test_a_graph_that_shares_no_key_is_refused(kit):
    with pytest.raises(GraphBuildError, match=r"'agent' shares no state key.*'messages'"):
        kit.around(kit.agent(), Tally).compile()

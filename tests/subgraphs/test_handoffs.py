import operator
import signal
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from tests.graphs import Asks, Boom, Logs, chain, invoke, noop, siblings, unwired
from tests.processes import die
from tests.waiting import until
from yaab.exceptions import InvalidUpdateError
from yaab.graph import END, START, Channel, Command, Send, StateGraph, add_messages

__all__ = ["invoke"]


def hand_off(goto="other", **update):
    return lambda state: Command(update=update, goto=goto, graph=Command.PARENT)


def team(agent, channels=None, **nodes):
    graph = unwired(channels, agent=agent, **({"other": Logs("other")} | nodes))
    return graph.set_entry_point("agent")


def test_a_handoff_ends_the_subgraph_and_steers_the_parent(engine, invoke):
    agent = chain(think=Logs("think"), leave=hand_off(log=["leave"], owner="b"), no=Logs("no"))
    graph = team(agent, edge=Logs("edge")).add_edge("agent", "edge")
    state = invoke(graph.compile(engine=engine)).state
    assert state == {"log": ["think", "leave", "edge", "other"], "owner": "b"}


def test_the_subgraphs_routers_joins_and_deferred_nodes_are_left_behind(engine):
    agent = unwired(first=noop, leave=hand_off(), never=noop, joined=Logs("joined"))
    agent.add_node("later", Logs("later"), defer=True).add_edge(START, "later")
    agent.add_edge(START, "first").add_edge("first", "leave").add_edge(["first", "never"], "joined")
    agent.add_conditional_edges("leave", Logs("router", failures=1))
    assert team(agent).compile(engine=engine).invoke().state == {"log": ["other"]}


def test_a_handoff_goes_one_graph_up_at_any_depth(engine):
    middle = team(chain(a=hand_off("up", log=["inner"])), up=hand_off(log=["middle"]))
    state = team(middle).compile(engine=engine).invoke().state
    assert state == {"log": ["inner", "middle", "other"]}


@pytest.mark.parametrize("goto", [None, END, []])
def test_a_handoff_may_lead_nowhere(goto):
    agent = chain(a=hand_off(goto, n=1), no=Logs("no"))
    assert team(agent).compile().invoke().state == {"log": None, "n": 1}


def test_the_update_is_for_the_parents_schema_and_reducers(engine):
    class Inner(TypedDict, total=False):
        notes: Annotated[list, operator.add]
        total: int

    class Outer(BaseModel):
        notes: list[str] = []
        total: Annotated[int, operator.add] = 0
        owner: int = 0

    agent = StateGraph(Inner).add_node("work", lambda state: {"notes": ["draft"], "total": 1})
    agent.add_node("leave", hand_off(END, notes=["final"], total=2, owner="7"))
    agent.add_edge(START, "work").add_edge("work", "leave")
    app = StateGraph(Outer).add_node("agent", agent).set_entry_point("agent").compile(engine=engine)
    assert app.invoke({"total": 10}).state == {"notes": ["final"], "total": 13, "owner": 7}


def test_sends_hand_off_and_are_handed_off_to(engine, invoke):
    def leave(state):
        sends = [Send("work", f"{state['item']}{n}") for n in (1, 2)]
        return Command(update={"log": [state["item"]]}, goto=sends, graph=Command.PARENT)

    graph = unwired(agent=chain(leave=leave), work=lambda item: {"log": [item]})
    graph.add_conditional_edges(START, lambda state: [Send("agent", {"item": i}) for i in "ab"])
    assert invoke(graph.compile(engine=engine)).state["log"] == ["a", "b", "a1", "a2", "b1", "b2"]


def test_on_error_may_hand_off():
    agent = unwired().set_entry_point("a")
    agent.add_node("a", Logs("a", failures=1), on_error=lambda state, error: hand_off()(state))
    assert team(agent).compile().invoke().state == {"log": ["other"]}


@pytest.mark.parametrize("beside", [noop, Asks("beside?")], ids=["ended", "beside a question"])
def test_siblings_finish_first_and_the_handoff_outlasts_their_pauses(engine, saver, beside):
    calls = []

    def leave(state):
        calls.append(1)
        return Command(update={"owner": "b", "n": 1}, goto="other", graph=Command.PARENT)

    agent = siblings(leave=leave, ask=Asks("ok?"), too=hand_off("third"), then=Logs("no"))
    graph = team(agent, third=Logs("third"), beside=beside).add_edge(START, "beside")
    result = graph.compile(saver, engine=engine).invoke({}, thread_id="t")
    while result.interrupted:
        app = graph.compile(saver, engine=engine)
        app.update_state("t", {"owner": "edited"})
        result = app.invoke(thread_id="t", answers={result.interrupts[0].id: "yes"})
    answers = ["yes"] if beside is noop else ["yes", "yes"]
    assert result.state == {"log": [*answers, "other", "third"], "owner": "edited", "n": 1}
    assert calls == [1]


def test_a_breakpoint_after_the_node_comes_before_the_handoff(engine, saver):
    agent = chain(leave=hand_off(owner="b", n=1), no=Logs("no")).compile(interrupt_after=["leave"])
    app = team(agent).compile(saver, engine=engine)
    assert app.invoke({}, thread_id="t").interrupts[0].node == "agent/leave"
    app.update_state("t", {"n": 2})
    app.fork("t", to="copy")
    for thread_id in ("t", "copy"):
        state = app.invoke(thread_id=thread_id, resume=True).state
        assert state == {"log": ["other"], "owner": "b", "n": 2}


def test_a_handoff_outlasts_a_siblings_failure(engine, saver):
    agent = siblings(leave=hand_off(log=["leave"]), flaky=Logs("flaky", failures=1))
    app = team(agent).compile(saver, engine=engine)
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t").state == {"log": ["leave", "flaky", "other"]}


def crashing_team(saver, leave, sibling):
    return team(siblings(leave=leave, sibling=sibling)).compile(saver)


def crash_after_the_handoff(_, place):
    def die_once_it_is_stored(state):
        until(lambda: [each.next for each in app.get_state("t").subgraphs] == [["sibling"]])
        die()

    app = crashing_team(place.open(), hand_off(log=["leave"], owner="b"), die_once_it_is_stored)
    app.invoke({}, thread_id="t")


def test_a_handoff_outlasts_a_crash(place, spawn):
    assert spawn(crash_after_the_handoff, place).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = crashing_team(saver, Logs("again"), Logs("sibling"))
        state = app.invoke(thread_id="t").state
    assert state == {"log": ["leave", "sibling", "other"], "owner": "b"}


def test_a_chats_next_turn_has_the_update_of_a_handoff_that_was_cut_short():
    agent = siblings(leave=hand_off(END, owner="b"), flaky=Logs("flaky", failures=1))
    graph = unwired(agent=agent).add_conditional_edges(START, lambda state: state["to"])
    app = graph.compile(multi_turn=True)
    with pytest.raises(Boom):
        app.invoke({"to": "agent"}, thread_id="t")
    assert app.invoke({"to": END}, thread_id="t").state["owner"] == "b"


@pytest.mark.parametrize("second", [hand_off(owner="b"), lambda state: {"owner": "b"}])
def test_a_handoff_that_would_undo_a_siblings_write_waits_for_a_channel(saver, second):
    graph = team(siblings(first=hand_off(owner="a"), second=second))
    with pytest.raises(InvalidUpdateError, match=r"'agent/first' and node 'agent/second'.*'owner'"):
        graph.compile(saver).invoke({}, thread_id="t")
    graph.add_channel("owner", Channel("append"))
    assert sorted(graph.compile(saver).invoke(thread_id="t").state["owner"]) == ["a", "b"]


class Chat(BaseModel):
    messages: Annotated[list[dict], add_messages] = []


@pytest.mark.parametrize("schema", [None, Chat])
@pytest.mark.parametrize("key", ["id", "text"])
def test_the_messages_that_a_handoff_passes_on_are_not_repeated(engine, schema, key):
    def leave(state):
        messages = [*dict(state)["messages"], {key: 3}]
        return Command(update={"messages": messages}, goto=END, graph=Command.PARENT)

    channels = {"messages": Channel(add_messages)}
    agent = StateGraph(schema, channels=channels).add_node(leave).add_edge("say", "leave")
    agent.add_node("say", lambda state: {"messages": [{key: 2}]}).set_entry_point("say")
    state = team(agent, channels).compile(engine=engine).invoke({"messages": [{key: 1}]}).state
    assert state == {"messages": [{key: 1}, {key: 2}, {key: 3}]}


def test_a_stream_shows_the_update_as_the_subgraphs():
    events = team(chain(leave=hand_off(owner="b"))).compile().stream(kinds=["update"])
    assert ("agent", {"owner": "b"}) in [(event.node, event.data) for event in events]


class Known(TypedDict):
    n: int


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (chain(a=hand_off("a")), "in its parent graph, node 'agent/a' chose 'a'"),
        (chain(a=hand_off(END, typo=1)), "'agent/a' cannot update key 'typo'"),
        (chain(a=lambda state: Command(graph="up")), "pass graph=Command.PARENT"),
        (hand_off(), "has no parent; add the graph to another"),
    ],
)
def test_a_handoff_that_cannot_be_made_names_its_node(node, message):
    app = StateGraph(Known).add_node("agent", node).set_entry_point("agent").compile()
    with pytest.raises(InvalidUpdateError, match=message):
        app.invoke()

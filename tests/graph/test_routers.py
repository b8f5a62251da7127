from enum import Enum, StrEnum
from unittest.mock import Mock

import pytest

from tests.graphs import Asks, Boom, Logs, as_async, siblings, unwired
from yaab.exceptions import InvalidUpdateError
from yaab.graph import END, START


class Verdict(Enum):
    GOOD = 1


class Name(StrEnum):
    B = "b"


def routed(router, mapping=None, source=None):
    graph = unwired(source=source or Logs("source"), a=Logs("a"), b=Logs("b"))
    return graph.set_entry_point("source").add_conditional_edges("source", router, mapping)


@pytest.mark.parametrize(
    ("result", "mapping", "ran"),
    [
        ("a", None, "a"),
        ("left", {"left": "a"}, "a"),
        ("b", {"left": "a"}, "b"),
        ("a", {"a": "b"}, "b"),
        (END, None, ""),
        (END, {"left": "a"}, ""),
        ("stop", {"stop": END}, ""),
        (False, {True: "a", False: "b"}, "b"),
        (None, {None: "a"}, "a"),
        (Verdict.GOOD, {Verdict.GOOD: "a"}, "a"),
        (Name.B, None, "b"),
        (["b", "a"], None, "ba"),
        (["left", "b"], {"left": "a"}, "ab"),
        (["a", "a", "left"], {"left": "a"}, "a"),
        (["a", END], None, "a"),
        ([], None, ""),
    ],
    ids=repr,
)
def test_a_result_is_looked_up_and_else_taken_as_a_name(engine, result, mapping, ran):
    app = routed(lambda s: result, mapping).compile(engine=engine)
    assert app.invoke({}).state["log"] == ["source", *ran]


@pytest.mark.parametrize("result", ["ghost", None, 7, {"a": 1}, ["a", "ghost"], START], ids=repr)
def test_a_result_that_leads_nowhere_is_refused_and_names_the_node(invoke, result):
    with pytest.raises(InvalidUpdateError, match="source"):
        invoke(routed(lambda s: result, {"left": "a"}).compile(), {})


def test_a_router_sees_the_whole_superstep_folded(engine, invoke):
    seen = []
    graph = siblings(a=Logs("a"), b=Logs("b"))
    graph.add_conditional_edges("a", lambda s: seen.append(list(s["log"])) or END)
    invoke(graph.compile(engine=engine), {})
    assert seen == [["a", "b"]]


def test_a_router_and_an_edge_that_reach_one_node_run_it_once():
    graph = siblings(a=Logs("a"), b=Logs("b")).add_node("c", Logs("c")).add_edge("b", "c")
    graph.add_conditional_edges("a", lambda s: "c")
    assert graph.compile().invoke({}).state["log"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("to", "ran", "steps"), [("b", "b", 1), (["b", "a"], "ba", 1), (END, "", 0)]
)
def test_start_may_have_a_router(engine, invoke, to, ran, steps):
    graph = unwired(a=Logs("a"), b=Logs("b")).add_conditional_edges(START, lambda s: s["to"])
    result = invoke(graph.compile(engine=engine), {"to": to, "log": []})
    assert (result.state["log"], result.steps) == (list(ran), steps)


def test_a_router_may_be_async(invoke):
    async def router(state):
        return "b"

    assert invoke(routed(router).compile(), {}).state["log"] == ["source", "b"]


@pytest.mark.parametrize(("first", "error"), [(Boom, Boom), ("ghost", InvalidUpdateError)])
@pytest.mark.parametrize("kind", [lambda node: node, as_async], ids=["sync", "async"])
def test_a_failed_router_is_retried_without_its_node(saver, engine, invoke, kind, first, error):
    source = Logs("source")
    app = routed(Mock(side_effect=[first, first, "a"]), source=kind(source))
    app = app.compile(saver, engine=engine)
    with pytest.raises(error):
        invoke(app, {}, thread_id="t")
    with pytest.raises(error):
        invoke(app, thread_id="t")
    result = invoke(app, thread_id="t")
    assert (result.state["log"], result.steps, source.calls) == (["source", "a"], 2, 1)


def test_a_failed_router_keeps_what_its_node_changed_in_place(engine):
    app = routed(Mock(side_effect=[Boom, END]), source=lambda s: s["log"].append("in place"))
    app = app.compile(engine=engine)
    with pytest.raises(Boom):
        app.invoke({"log": []}, thread_id="t")
    assert app.invoke(thread_id="t").state["log"] == ["in place"]


def test_a_failed_router_keeps_the_plain_edges_of_its_siblings(engine, invoke):
    graph = siblings(plain=Logs("plain"), then=Logs("then"))
    graph.add_node("source", Logs("source")).add_node("a", Logs("a")).add_edge(START, "source")
    app = graph.add_conditional_edges("source", Mock(side_effect=[Boom, "a"])).compile(
        engine=engine
    )
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t")
    assert invoke(app, thread_id="t").state["log"] == ["plain", "source", "then", "a"]


def test_a_failed_router_on_start_keeps_the_inputs(engine, invoke):
    graph = unwired(a=Logs("a")).add_conditional_edges(START, Mock(side_effect=[Boom, "a"]))
    app = graph.compile(engine=engine)
    with pytest.raises(Boom):
        invoke(app, {"log": ["input"]}, thread_id="t")
    result = invoke(app, thread_id="t")
    assert (result.state["log"], result.steps) == (["input", "a"], 1)


def test_the_router_of_a_paused_node_waits_for_the_answer(invoke):
    app = routed(lambda s: s["log"][-1], source=Asks("which?")).compile()
    assert invoke(app, {}).interrupted
    assert invoke(app, resume="b").state["log"] == ["b", "b"]

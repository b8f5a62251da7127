"""Edges with several sources, and deferred nodes."""

import pytest

from tests.graphs import Asks, Boom, Logs, ids_by_node, unwired
from tests.workflows.shapes import echo, wired
from yaab.exceptions import GraphBuildError, ThreadStateError
from yaab.graph import END, START, Send


def logging(names, **others):
    return unwired(**{name: Logs(name) for name in names.split()}, **others)


def test_a_join_waits_for_its_longest_branch(engine, invoke):
    graph = wired(logging("a b1 b2 c"), f"{START} a", f"{START} b1 b2").add_edge(["a", "b2"], "c")
    assert invoke(graph.compile(engine=engine), {}).state["log"] == ["a", "b1", "b2", "c"]


def test_a_join_in_a_loop_waits_anew_each_time(engine):
    graph = wired(logging("top a b1 b2 c"), f"{START} top a", "top b1 b2")
    graph.add_edge(["a", "b2"], "c")
    graph.add_conditional_edges("c", lambda s: "top" if len(s["log"]) < 10 else END)
    assert graph.compile(engine=engine).invoke({}).state["log"] == ["top", "a", "b1", "b2", "c"] * 2


def test_a_half_met_join_survives_a_pause_and_a_failure(checkpointer, engine):
    graph = logging("a b1 c", b2=Asks("?"), b3=Logs("b3", failures=1))
    wired(graph, f"{START} a", f"{START} b1 b2 b3").add_edge(["a", "b3"], "c")
    app = graph.compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    with pytest.raises(Boom):
        app.invoke(thread_id="t", resume="b2")
    assert app.invoke(thread_id="t").state["log"] == ["a", "b1", "b2", "b3", "c"]


def test_two_approvals_answered_one_at_a_time_pay_once(checkpointer, engine, invoke):
    pay = Logs("pay")
    graph = wired(unwired(a=Asks("a?"), b=Asks("b?"), pay=pay), f"{START} a", f"{START} b")
    app = graph.add_edge(["a", "b"], "pay").compile(checkpointer, engine=engine)
    ids = ids_by_node(invoke(app, {}, thread_id="t"))
    assert ids_by_node(invoke(app, thread_id="t", answers={ids["b"]: "b"})) == {"a": ids["a"]}
    assert invoke(app, thread_id="t", resume="a").state["log"] == ["a", "b", "pay"]
    assert pay.calls == 1


def test_ending_with_a_join_half_met_raises_and_a_new_run_forgets_it(engine):
    graph = logging("a b c").add_conditional_edges(START, lambda s: s["take"])
    app = graph.add_edge(["a", "b"], "c").compile(engine=engine)
    with pytest.raises(ThreadStateError, match=r"'c' still waits for \['b'\].*defer"):
        app.invoke({"take": "a"}, thread_id="t")
    assert app.get_state("t").state["log"] == ["a"]
    with pytest.raises(ThreadStateError, match=r"waits for \['a'\]"):
        app.invoke({"take": "b"}, thread_id="t")
    assert app.invoke({"take": []}, thread_id="t").state["log"] is None


@pytest.mark.parametrize(
    ("sources", "target"), [([], "c"), (["a", "nowhere"], "c"), (["a", "b"], "nowhere")]
)
def test_a_join_of_unknown_nodes_is_refused(sources, target):
    with pytest.raises(GraphBuildError):
        logging("a b c").set_entry_point("a").add_edge(sources, target).compile()


@pytest.mark.parametrize(
    ("take", "log"), [(["a"], ["a"]), (["b1"], ["b1", "b2"]), (["a", "b1"], ["a", "b1", "b2"])]
)
def test_a_deferred_node_runs_once_after_the_branches_taken(take, log, engine, invoke):
    graph = logging("a b1 b2").add_node("last", Logs("last"), defer=True)
    wired(graph, "a last", "b1 b2 last").add_conditional_edges(START, lambda s: take)
    assert invoke(graph.compile(engine=engine), {}).state["log"] == [*log, "last"]


def test_a_deferred_node_waits_for_another_that_leads_to_it(engine):
    graph = logging("a between")
    graph.add_node("last", Logs("last"), defer=True).add_node("first", Logs("first"), defer=True)
    app = wired(graph, f"{START} a last", "a first between last").compile(engine=engine)
    assert app.invoke({}).state["log"] == ["a", "first", "between", "last"]


def test_deferred_sends_keep_their_arguments_across_a_pause(checkpointer, engine):
    graph = unwired(ask=Asks("?")).add_node("late", echo, defer=True)
    graph.add_conditional_edges(START, lambda s: [Send("late", 1), "ask", Send("late", 1)])
    app = graph.compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["yes", 1, 1]

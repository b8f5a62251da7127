import pytest

from tests.graphs import Logs, chain, noop, siblings, unwired
from yaab.exceptions import GraphBuildError
from yaab.graph import END, START, Channel, MemorySaver, StateGraph


def test_every_builder_method_returns_the_graph():
    graph = StateGraph()
    assert graph.add_node("a", noop) is graph
    assert graph.add_node("b", noop) is graph
    assert graph.add_channel("n", Channel("add")) is graph
    assert graph.set_entry_point("a") is graph
    assert graph.add_conditional_edges("a", lambda s: "go", {"go": "b"}) is graph
    assert graph.add_edge("b", END) is graph
    assert graph.set_finish_point("b") is graph


def test_edges_may_be_added_before_their_nodes():
    graph = unwired().set_entry_point("a").add_edge("a", "b")
    graph.add_node("b", Logs("b")).add_node("a", Logs("a"))
    assert graph.compile().invoke({}).state["log"] == ["a", "b"]


MISTAKES = {
    "edge to an unknown node": (lambda g: g.add_edge("a", "ghost"), "ghost"),
    "edge from an unknown node": (lambda g: g.add_edge("ghost", "a"), "ghost"),
    "unknown entry point": (lambda g: g.set_entry_point("ghost"), "ghost"),
    "unknown finish point": (lambda g: g.set_finish_point("ghost"), "ghost"),
    "router on an unknown node": (lambda g: g.add_conditional_edges("ghost", noop), "ghost"),
    "mapping to an unknown node": (
        lambda g: g.add_conditional_edges("a", noop, {"x": "ghost"}),
        "ghost",
    ),
    "duplicate node": (lambda g: g.add_node("a", noop), "'a'"),
    "router beside a plain edge": (
        lambda g: g.add_edge("a", "b").add_conditional_edges("a", noop),
        "'a'",
    ),
    "plain edge beside a router": (
        lambda g: g.add_conditional_edges("a", noop).add_edge("a", "b"),
        "'a'",
    ),
    "unknown reducer": (lambda g: g.add_channel("k", Channel("concat")), "concat"),
    "node named START": (lambda g: g.add_node(START, noop), START),
    "node named END": (lambda g: g.add_node(END, noop), END),
    "edge out of END": (lambda g: g.add_edge(END, "a"), END),
    "node that is not callable": (lambda g: g.add_node("c", {"x": 1}), "'c'"),
    "node with three parameters": (lambda g: g.add_node("c", lambda s, ctx, more: None), "'c'"),
    "router that is not callable": (lambda g: g.add_conditional_edges("a", "b"), "'a'"),
    "retry that is not a policy": (lambda g: g.add_node("c", noop, retry=3), "retry"),
}


@pytest.mark.parametrize(("mistake", "named"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused_and_named_before_anything_runs(mistake, named):
    graph = unwired(a=noop, b=noop).set_entry_point("a")
    with pytest.raises(GraphBuildError, match=named):
        mistake(graph).compile()


def test_a_graph_without_an_entry_is_refused():
    with pytest.raises(GraphBuildError):
        unwired(a=noop).compile()


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "fortran"},
        {"durability": "never"},
        {"checkpointer": "threads.db"},
        {"checkpointer": MemorySaver},
    ],
)
def test_a_bad_compile_option_is_refused(options):
    with pytest.raises(GraphBuildError):
        chain(a=noop).compile(**options)


def test_a_router_may_stand_beside_an_edge_to_the_end():
    graph = chain(a=Logs("a")).add_node("b", Logs("b")).add_conditional_edges("a", lambda s: "b")
    assert graph.compile().invoke({}).state["log"] == ["a", "b"]


def test_unreachable_and_dead_end_nodes_are_fine():
    graph = unwired(dead_end=Logs("dead end"), island=Logs("island")).set_entry_point("dead_end")
    assert graph.compile().invoke({}).state["log"] == ["dead end"]


def test_an_edge_added_twice_runs_its_target_once():
    graph = chain(a=Logs("a"), b=Logs("b")).add_edge(START, "a").add_edge("a", "b")
    assert graph.compile().invoke({}).state["log"] == ["a", "b"]


def test_building_on_does_not_change_a_compiled_graph():
    graph = chain(a=Logs("a"))
    app = graph.compile()
    graph.add_node("b", Logs("b")).add_edge("a", "b").add_channel("n", Channel("add", 5))
    assert app.invoke({}).state == {"log": ["a"]}
    assert graph.compile().invoke({}).state == {"log": ["a", "b"], "n": 5}


def test_the_callers_channels_are_left_alone():
    channels = {"log": Channel("append")}
    StateGraph(channels=channels).add_channel("n", Channel("add"))
    assert list(channels) == ["log"]


def test_supersteps_lists_the_layers():
    assert siblings(b=noop, a=noop, then=noop).compile().supersteps == [["a", "b"], ["then"]]


def test_a_chain_longer_than_the_recursion_limit_compiles_and_runs():
    app = chain(**{f"n{i}": noop for i in range(5000)}).compile()
    assert len(app.supersteps) == app.invoke({}).steps == 5000

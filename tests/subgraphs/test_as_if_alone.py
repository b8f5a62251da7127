"""Deletions, edits and crashes work in a subgraph as they do in a graph alone."""

import signal
import time

import pytest

from tests.graphs import Asks, Logs, chain, siblings, unwired
from tests.processes import die
from tests.subgraphs.nesting import beside_a_sibling, inside
from yaab.exceptions import InvalidUpdateError
from yaab.graph import END, Channel

CHANNELS = {"log": Channel("append", []), "n": Channel("add", 0)}
at_any_depth = pytest.mark.parametrize("depth", [1, 2, 3])


def deletes(key):
    return lambda state: state.__delitem__(key)


def to_the_end(app, inputs):
    result = app.invoke(inputs, thread_id="t")
    while result.interrupted:
        result = app.invoke(thread_id="t", resume="yes")
    return result.state


@at_any_depth
@pytest.mark.parametrize("key", ["draft", "n"])
@pytest.mark.parametrize("then", [Logs("yes"), Asks("?")], ids=["unbroken", "paused"])
def test_a_deleted_key_ends_as_it_does_alone(then, key, depth, engine):
    graph, inputs = chain(CHANNELS, delete=deletes(key), then=then), {"draft": "text", "n": 5}
    alone = to_the_end(graph.compile(engine=engine), inputs)
    assert alone.get(key) != inputs[key]
    assert to_the_end(inside(graph, CHANNELS, depth).compile(engine=engine), inputs) == alone


@at_any_depth
def test_beside_a_sibling_a_key_that_is_not_reduced_is_deleted(depth, engine):
    graph = chain(CHANNELS, delete=deletes("draft"), ask=Asks("?"))
    app = beside_a_sibling(graph, CHANNELS, depth).compile(engine=engine)
    assert to_the_end(app, {"draft": "text"}) == {"log": ["yes"], "n": 0, "sibling": "done"}


@pytest.mark.parametrize("writer", ["a", "z"])
def test_a_key_that_a_sibling_writes_is_not_deleted(writer, engine):
    nodes = {"child": chain(CHANNELS, delete=deletes("draft")), writer: lambda _: {"draft": "new"}}
    app = siblings(CHANNELS, **dict(sorted(nodes.items()))).compile(engine=engine)
    assert app.invoke({"draft": "old"}).state["draft"] == "new"


def test_beside_a_sibling_a_reduced_key_cannot_be_deleted(engine):
    graph = siblings(CHANNELS, a=Logs("a"), child=chain(CHANNELS, delete=deletes("log")))
    with pytest.raises(InvalidUpdateError, match="'log'"):
        graph.compile(engine=engine).invoke({})


def report(state, ctx):
    ctx.interrupt("?")
    return {"log": ["after"], "saw": list(state["log"])}


def edited_in_the_pause(graph, saver, engine):
    app = graph.compile(saver, engine=engine)
    app.invoke({}, thread_id="t")
    app.update_state("t", {"log": ["edit"]})
    return app.invoke(thread_id="t", resume="yes").state


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_an_edit_comes_after_a_subgraphs_writes_so_far(depth, saver, engine):
    graph = inside(chain(CHANNELS, before=Logs("before"), report=report), CHANNELS, depth)
    state = edited_in_the_pause(graph, saver, engine)
    assert (state["saw"], state["log"]) == (["before", "edit"], ["before", "edit", "after"])


def test_beside_a_sibling_it_does_too_and_reaches_the_parent_once(saver, engine):
    child = chain(CHANNELS, before=Logs("before"), report=report)
    state = edited_in_the_pause(siblings(CHANNELS, a=Logs("a"), child=child), saver, engine)
    assert state["saw"] == ["before", "edit"]
    assert sorted(state["log"]) == ["a", "after", "before", "edit"]


def with_router(router, ledger, depth):
    graph = unwired(CHANNELS, work=ledger.node("work")).set_entry_point("work")
    return inside(graph.add_conditional_edges("work", router), CHANNELS, depth)


def crash_in_a_slow_router(_, place, ledger, depth):
    def router(state):
        time.sleep(1)
        die()

    with_router(router, ledger, depth).compile(place.open()).invoke({}, thread_id="t")


@pytest.mark.parametrize("depth", [0, 2])
def test_a_crash_in_a_slow_router_does_not_cost_its_nodes_work(depth, new_place, spawn, ledger):
    place = new_place("sqlite")
    assert spawn(crash_in_a_slow_router, place, ledger, depth).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = with_router(lambda state: END, ledger, depth).compile(saver)
        assert app.invoke(thread_id="t").state["log"] == ledger.entries() == ["work"]

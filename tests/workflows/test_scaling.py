"""Work is counted in lines of Python that are run, which no load on the machine changes."""

import sys
from itertools import count
from typing import TypedDict

import pytest
from pydantic import create_model

from tests.graphs import chain, noop, unwired
from tests.workflows.shapes import echo, mapped, typed
from yaab.graph import END, START, Channel


def lines_run(call):
    lines = count()

    def trace(frame, event, argument):
        next(lines)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(earlier)
    return next(lines)


def joined(size):
    names = [f"n{index}" for index in range(size)]
    graph = unwired(**dict.fromkeys(names, noop)).add_node("last", noop, defer=True)
    for name in names:
        graph.add_edge(START, name)
    return graph.add_edge(names, "last")


SHAPES = {
    "a chain": lambda size: chain(**{f"n{index}": noop for index in range(size)}),
    "a join": joined,
    "sends": lambda size: mapped(echo, range(size)),
    "subgraphs": lambda size: mapped(chain(a=noop), [{}] * size),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_building_compiling_and_running_are_linear_in_nodes(shape):
    def cost(size):
        return lines_run(lambda: SHAPES[shape](size).compile().invoke({}))

    assert cost(400) < 4.1 * cost(100)


SCHEMAS = {
    "none": lambda keys: None,
    "TypedDict": lambda keys: TypedDict("Keys", dict.fromkeys(keys, int)),
    "model": lambda keys: create_model("Keys", **dict.fromkeys(keys, (int, 0))),
}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_steps_cost_does_not_follow_how_many_keys_or_nodes_exist(schema):
    def cost_of_100_steps(size):
        keys = [f"k{index}" for index in range(size)]
        turns = []
        graph = typed(
            SCHEMAS[schema](keys), dict.fromkeys(keys, Channel("add", 0)), a=lambda s: {"k0": 1}
        )
        for key in keys:
            graph.add_node(key, noop)
        app = graph.add_conditional_edges("a", lambda s: turns.pop()).compile()

        def cost(steps):
            turns[:] = [END, *["a"] * steps]
            return lines_run(lambda: app.invoke({}, thread_id=f"t{steps}"))

        cost(1)
        return cost(200) - cost(100)

    assert cost_of_100_steps(500) < 1.1 * cost_of_100_steps(5)

"""Graphs for the features that `tests.graphs` does not use."""

from itertools import pairwise

from tests.graphs import chain, unwired
from yaab.graph import END, START, Send, StateGraph


def typed(schema, channels=None, /, **nodes):
    """A chain of `nodes` over a state schema."""
    graph = StateGraph(schema, channels=channels)
    for name, node in nodes.items():
        graph.add_node(name, node)
    return wired(graph, " ".join([START, *nodes, END]))


def wired(graph, *paths):
    """Each path is names with spaces between them."""
    for path in paths:
        for source, target in pairwise(path.split()):
            graph.add_edge(source, target)
    return graph


def alone(fn, **options):
    """One node, called "work", with the options of `add_node`."""
    return unwired().add_node("work", fn, **options).set_entry_point("work")


def mapped(fn, arguments, **options):
    """The node "work", sent each of `arguments`."""
    graph = unwired().add_node("work", fn, **options)
    return graph.add_conditional_edges(START, lambda s: [Send("work", arg) for arg in arguments])


def nested(graph, depth):
    for _ in range(depth):
        graph = chain(child=graph)
    return graph


def echo(arg):
    return {"log": [arg]}


def in_turn(*results):
    """A node or a router that gives the next of `results` at each call."""
    remaining = iter(results)
    return lambda state: next(remaining)

"""Puts a graph inside others that have the same channels."""

from tests.graphs import chain, siblings


def inside(graph, channels, depth):
    for _ in range(depth):
        graph = chain(channels, child=graph)
    return graph


def beside_a_sibling(graph, channels, depth):
    for _ in range(depth):
        graph = siblings(channels, sibling=lambda state: {"sibling": "done"}, child=graph)
    return graph

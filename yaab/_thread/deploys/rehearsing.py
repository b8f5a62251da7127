"""Raises what continuing a thread would, as far as that can be told without running a node."""

from typing import Any

from ..._program.commands import name_of
from ..._program.program import Program
from ..._program.violations import SchemaViolation
from ...exceptions import MigrationError
from ..format2 import tasks_in
from ..graphs import frontier_of, node_is_gone
from ..waits import open_waits
from . import fit
from .tree import Graph


def rehearse(program: Program, snapshot: Any, thread_id: str) -> None:
    fit(program, snapshot, thread_id)
    tasks = tasks_in(snapshot)
    for _, _, wait in open_waits(tasks):
        if not program.has_node(wait["node"]):
            raise node_is_gone(thread_id, wait["node"])
    _rehearse(Graph(program, snapshot, tasks, thread_id, {}, is_left=False))


def _rehearse(graph: Graph) -> None:
    program, nodes = graph.program, graph.program.topology.nodes
    program.add_new_keys(graph.state)
    frontier_of(program, graph.snapshot, graph.thread_id, graph.prefix)
    for name in (name_of(entry) for entries in graph.coming() for entry in entries):
        if name not in nodes:
            raise node_is_gone(graph.thread_id, graph.prefix + name)
    joins = {join.key for node in nodes.values() for join in node.joins}
    for key in graph.snapshot.get("joins", {}).keys() - joins:
        raise MigrationError(f"{graph.title} is halfway through the join {key}, which is gone")
    for node, task in graph.finished():
        state, updates = program.engine.copy_value([graph.state, task["updates"]])
        try:
            program.folded(state, updates, are_copies=True)
        except SchemaViolation as violation:
            raise violation.blaming(f"node {node!r}") from violation.__cause__
    for inner in graph.subgraphs():
        _rehearse(inner)

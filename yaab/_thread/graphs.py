"""Fits a graph's snapshot to its program."""

from typing import Any

from .._program.commands import END, START
from .._program.program import Program
from .._program.topology import Frontier
from ..exceptions import ThreadStateError
from .snapshot import GraphSnapshot


def begin_graph(program: Program, snapshot: GraphSnapshot) -> Frontier:
    """Schedule the first superstep, or the routing that finds it."""
    if (entry := program.topology.entry) is not None and entry.nodes:
        snapshot["frontier"] = entry.entries
        return entry
    snapshot["frontier"], snapshot["routing"] = [], [START]
    return program.topology.start


def frontier_of(program: Program, snapshot: GraphSnapshot, thread_id: str, prefix: str) -> Frontier:
    """What runs or is routed next. `prefix` goes in front of the names of the graph's nodes."""
    topology = program.topology
    try:
        if "goto" in snapshot or "deferred" in snapshot:
            topology.frontier([*snapshot.get("goto", ()), *snapshot.get("deferred", ())])
        entries: list[Any] = snapshot.get("routing") or snapshot.get("frontier") or []
        if "routing" not in snapshot and (START in entries or END in entries):  # As upstream's may.
            entries = [entry for entry in entries if entry not in (START, END)]
        return topology.frontier(entries)
    except KeyError as unknown:
        raise node_is_gone(thread_id, prefix + unknown.args[0]) from None


def node_is_gone(thread_id: str, name: str) -> ThreadStateError:
    return ThreadStateError(
        f"thread {thread_id!r} is waiting on node {name!r}, which this graph does not have; add "
        "the node back, or abandon that run with restart=True"
    )


def without_successors(program: Program, frontier: Frontier) -> Frontier:
    """Upstream queues what follows its finished siblings behind the node that paused.

    A node that the paused one also leads to would run beside it, unapproved, and then again.
    """
    kept: list[str] = []
    reached: set[str] = set()
    for node in frontier.nodes:
        if node.name not in reached:
            kept.append(node.name)
            reached.update(node.successors)
    return program.topology.frontier(kept)

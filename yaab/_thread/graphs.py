"""Fits a graph's snapshot to its program."""

from typing import Any

from .._program.commands import END, START, name_of
from .._program.program import Program
from .._program.topology import Frontier
from ..exceptions import MigrationError, ThreadStateError
from .snapshot import GraphSnapshot, Snapshot, task_key


def stamp(program: Program, snapshot: Any) -> None:
    """Say which code the thread fits."""
    if program.versions is not None:
        snapshot["versions"] = program.versions.copy()
    if program.renames is not None:
        snapshot["renamed"] = program.renames


def version_of(snapshot: Snapshot) -> int:
    return snapshot.get("versions", {}).get("", 1)


def is_migrated(program: Program, snapshot: Snapshot) -> bool:
    """Whether a migration lies between the start of the thread's run and this program."""
    version = version_of(snapshot)
    return "is_migrated" in snapshot or any(n >= version for n in program.version.migrations)


def refuse_newer(program: Program, snapshot: Snapshot, thread_id: str) -> None:
    refuse_versions(program, snapshot.get("versions", {}), f"thread {thread_id!r}")


def refuse_versions(program: Program, versions: dict[str, int], title: str) -> None:
    """Those that are newer than the program's. A subgraph that it lacks does not count."""
    for path, stored in versions.items():
        own = (program.versions or {}).get(path, 1)
        if stored > own and (not path or program.has_node(path)):
            inside = f"subgraph {path!r} of " if path else ""
            raise MigrationError(
                f"{inside}{title} is at version {stored}, and this code is only at version {own}; "
                f"use the newer code, or migrate back with version={stored + 1}"
            )


def is_outdated(program: Program, snapshot: Any) -> bool:
    """Whether other code has stored it, so that it needs `deploys.fit`. It may be raw."""
    return bool(
        snapshot.get("versions") != program.versions
        or snapshot.get("renamed") != program.renames
        or _has_other_keys(program, snapshot, snapshot, "")
    )


def _has_other_keys(program: Program, graph: Any, snapshot: Any, path: str) -> bool:
    schema, state = program.schema, graph.get("state")
    is_other = schema is not None and type(state) is dict and not state.keys() <= schema.keys
    if is_other and not all(map(program.has_key, state)):
        return True
    if "set_aside" in graph and any(map(program.has_key, graph["set_aside"])):
        return True
    if program.subgraphs and "tasks" in snapshot and "started" in snapshot:
        for index, entry in enumerate(graph.get("frontier") or ()):
            key = task_key(path, graph.get("steps", 0), index)
            inner, task = program.subgraphs.get(name_of(entry)), snapshot["tasks"].get(key, ())
            if inner and "graph" in task and _has_other_keys(inner, task["graph"], snapshot, key):
                return True
    return False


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
        f"the node back, compile with renamed={{{name.rpartition('/')[2]!r}: new name}}, or "
        "abandon that run with restart=True"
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

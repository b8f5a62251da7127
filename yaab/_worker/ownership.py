"""Tells whether a thread of a graph with no name is this graph's, by the nodes that it has left."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._program.commands import END, START, name_of
from .._program.program import Program
from .._program.roster import marks_in
from .._thread.format2 import tasks_in
from .._thread.outcomes import is_finished
from .._thread.snapshot import TaskProgress, task_key


def foreign_node(program: Program, snapshot: Any) -> str | None:
    """A pending node that `program` lacks, or whose function there has another name."""
    # Format 2 has only the names of the nodes.
    stored = marks_in(snapshot["nodes"]) if "nodes" in snapshot else None
    for path in _pending(program, snapshot, tasks_in(snapshot), ""):
        mark = program.roster.marks.get(path)
        if mark is None or (stored is not None and mark not in stored):
            return "/".join(path)
    return None


def _pending(
    program: Program, graph: Any, tasks: Mapping[str, TaskProgress], subgraph: str
) -> Iterator[tuple[str, ...]]:
    """The paths of the nodes that are scheduled, or whose routers have yet to run."""
    for entry in (*graph.get("routing", ()), *graph.get("goto", ()), *graph.get("deferred", ())):
        if (name := name_of(entry)) != START or program.topology.start.has_routers:
            yield (name,)
    for index, entry in enumerate(graph.get("frontier") or ()):
        if (name := name_of(entry)) in (START, END):
            continue
        yield (name,)
        task = tasks.get(key := task_key(subgraph, graph.get("steps", 0), index), {})
        if (inner := program.subgraphs.get(name)) is not None and not is_finished(task):
            first = inner.topology.entry
            start = {"frontier": first.entries} if first else {"routing": [START]}
            for path in _pending(inner, task.get("graph", start), tasks, key):
                yield name, *path

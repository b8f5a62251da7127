"""Gives nodes their new names. A task keeps its place, and so its idempotency key."""

import json
from collections.abc import Mapping
from typing import Any

from ..._program.commands import name_of
from ..._program.definition import Join
from ..._program.program import Program
from .tree import Graph


def rename_nodes(graph: Graph) -> None:
    """`graph` is the thread's own."""
    program, snapshot = graph.program, graph.snapshot
    if program.renames is None:
        return
    if retries := snapshot.get("retries"):
        snapshot["retries"] = {new_path(program, path): count for path, count in retries.items()}
    for task in graph.tasks.values():
        for wait in task.get("waits", ()):
            if "node" in wait:
                wait["node"] = new_path(program, wait["node"])
    _rename_inside(graph)


def new_path(program: Program, path: str) -> str:
    """Of a node, or of "subgraph/node" at any depth."""
    renamed = program.version.renamed
    if path in renamed:
        return renamed[path]
    for old in (*program.subgraphs, *renamed):
        name = renamed.get(old, old)
        if name in program.subgraphs and path.startswith(f"{old}/"):
            return f"{name}/{new_path(program.subgraphs[name], path.removeprefix(f'{old}/'))}"
    return path


def _rename_inside(graph: Graph) -> None:
    snapshot, renamed = graph.snapshot, graph.program.version.renamed
    # The frontier goes first, as it says which tasks are subgraphs.
    _rename(snapshot.get("frontier") or [], renamed)
    for entries in (snapshot.get("routing", []), *graph.coming()):
        _rename(entries, renamed)
    for old, new in renamed.items():
        if (pause := graph.tasks.pop(graph.key_of(f"after {old}"), None)) is not None:
            graph.tasks[graph.key_of(f"after {new}")] = pause
    if "joins" in snapshot:
        joins = snapshot["joins"].items()
        snapshot["joins"] = {_join_key(k, renamed): _rename(names, renamed) for k, names in joins}
    for inner in graph.subgraphs():
        _rename_inside(inner)


def _rename(entries: list[Any], renamed: Mapping[str, str]) -> list[Any]:
    for index, entry in enumerate(entries):
        if (name := renamed.get(name_of(entry))) is not None:
            entries[index] = name if type(entry) is str else entry | {"node": name}
    return entries


def _join_key(key: str, renamed: Mapping[str, str]) -> str:
    sources, target = json.loads(key)
    return Join(tuple(sorted({*_rename(sources, renamed)})), renamed.get(target, target)).key

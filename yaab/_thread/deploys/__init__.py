"""Fits a thread that other code has stored to this code. docs/deploys.md has the rules.

All of it works in place on a loaded snapshot, which the caller then claims or throws away. So a
refusal changes nothing. `graphs.is_outdated` says whether a thread needs any of this.

renaming   gives nodes their new names
migration  runs the user's migrations, and finds out what they make of a single write
carrying   takes a graph's state, pending writes, Sends and subgraphs through that
dropping   deals with the keys that the schema no longer has
inputs     does the same for inputs that were queued
rehearsing tries all of it for `yaab check`
"""

import logging
from typing import Any

from ..._program.program import Program
from ..._program.sends import make_whole, stored_once
from ...exceptions import MigrationError, ThreadStateError
from .. import format2
from ..graphs import is_migrated, stamp
from ..replaying import replay_subgraphs
from .carrying import carry_over
from .dropping import drop_old_keys
from .renaming import new_path, rename_nodes
from .tree import Graph

log = logging.getLogger("yaab.graph")


def fit(program: Program, snapshot: Any, thread_id: str, *, is_left: bool = False) -> None:
    """With `is_left`, the run is being left for a new one, so its unfinished tasks do not count."""
    versions = {new_path(program, path): n for path, n in snapshot.get("versions", {}).items()}
    if format2.is_format_2(snapshot):
        format2.upgrade(snapshot)
    tasks = snapshot.get("tasks", {}) if "started" in snapshot else {}
    graph = Graph(program, snapshot, tasks, thread_id, versions, is_left)
    had_shared = sum(map(make_whole, _lists_of_tasks(snapshot, tasks)))
    rename_nodes(graph)
    if any("replay" in task for task in tasks.values()):
        _replay(graph)
    carry_over(graph, None)
    drop_old_keys(graph)
    for entries in _lists_of_tasks(snapshot, tasks) if had_shared else ():
        entries[:] = stored_once(entries)
    if is_migrated(program, snapshot):
        snapshot["is_migrated"] = True
    snapshot.pop("versions", None)
    snapshot.pop("renamed", None)
    stamp(program, snapshot)


def fit_for_next_turn(program: Program, snapshot: Any, thread_id: str, *, is_restart: bool) -> None:
    """A restart is the way out for a chat whose last turn has writes that cannot be migrated."""
    if is_restart:
        try:
            fit(program, program.engine.copy_value(snapshot), thread_id, is_left=True)
        except MigrationError:
            format2.upgrade(snapshot)
            if snapshot.pop("tasks", None):
                log.warning("thread %r restarts without what its last superstep wrote", thread_id)
    fit(program, snapshot, thread_id, is_left=True)


def _lists_of_tasks(snapshot: Any, tasks: dict[str, Any]) -> list[list[Any]]:
    """All that may hold Sends, in any graph of the thread."""
    holders = [snapshot, *tasks.values(), *(t["graph"] for t in tasks.values() if "graph" in t)]
    holders += [holder["handoff"] for holder in holders if "handoff" in holder]
    found = (holder.get(field) for holder in holders for field in ("frontier", "goto", "deferred"))
    return [entries for entries in found if type(entries) is list]


def _replay(graph: Graph) -> None:
    """Format 2 kept a subgraph as its updates, which only the code that made them can fold."""
    if _has_migrations(graph.program):
        raise MigrationError(
            f"thread {graph.thread_id!r} was left inside a subgraph by yaab 0.5, in a form that "
            "cannot be migrated; call update_state(thread_id, {}) on it with version 1 of the graph"
        )
    try:
        replay_subgraphs(graph.program, graph.snapshot, graph.thread_id)
    except ThreadStateError:
        if not graph.is_left:  # A subgraph is gone, and a new turn does without it.
            raise
    rename_nodes(graph)


def _has_migrations(program: Program) -> bool:
    return bool(program.version.migrations) or any(map(_has_migrations, program.subgraphs.values()))

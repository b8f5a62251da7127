"""Takes a graph through its migrations, with all that waits in its superstep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..._program.program import Program
from ..._program.states import State, changed_keys, fields_of, is_same
from ..._program.violations import SchemaViolation
from ..._values import Overwrite
from ...exceptions import MigrationError
from ..outcomes import is_finished, writes_under
from .dropping import take_back_keys
from .migration import Change, Migration, Unsure, change_since
from .tree import Graph


def carry_over(graph: Graph, outer: Migration | None) -> None:
    """`outer` is that of its parent, if it is a subgraph whose parent is migrated."""
    program = graph.program
    take_back_keys(graph)
    before = dict(graph.state)
    change = _with_parents(change_since(program, graph.stored_version, graph.title), outer, program)
    with _refusing(graph, "its state"):
        own = change and Migration(program, change, before)
    if own is not None:
        _carry_writes(graph, own)
    if not graph.is_left:
        _carry_sends(graph, own)
        if own is not None and graph.send is not None:
            with _refusing(graph, "its Send"):
                _carry_first_state(graph.send, program, own.values)
    for inner in graph.subgraphs():
        carry_over(inner, own)
    if own is not None:
        graph.set_state(own.after)
    if graph.is_raised or own is not None:
        _validate(graph, before)
    if graph.prefix and (outer or own):
        with _refusing(graph, "what it has written for its parent"):
            _carry_marks(graph, before, outer)


@contextmanager
def _refusing(graph: Graph, what: str) -> Iterator[None]:
    try:
        yield
    except Unsure as unsure:
        remedy = "have the older code take it further, or abandon that run with restart=True"
        raise unsure.refusal(graph.title, what, remedy) from unsure.__cause__


def _with_parents(own: Change | None, outer: Migration | None, program: Program) -> Change | None:
    """A subgraph has copies of its parent's keys. Those that its migration leaves follow them."""
    if outer is None:
        return own

    def change(state: State) -> State:
        made = state if own is None else own(state)
        changed = changed_keys(state, made)
        left = {key: value for key, value in made.items() if key not in changed}
        followed = outer.values(left)
        if program.schema is not None:
            # Its schema still has the old key, and would fill that with a default.
            for key in filter(program.has_key, left.keys() - followed.keys()):
                raise Unsure(key)
        followed = {k: v for k, v in followed.items() if k in left or program.takes(k)}
        return followed | {key: made[key] for key in changed if key in made}

    return change


def _carry_writes(graph: Graph, migration: Migration) -> None:
    for node, task in graph.finished():
        with _refusing(graph, f"the update of node {node!r}, which waits for its siblings,"):
            _carry_updates(task, migration)
    for inner in graph.subgraphs():
        with _refusing(inner, "what it has written for its parent"):
            for holder in (inner.snapshot, *inner.handoffs()):
                _carry_updates(holder, migration)


def _carry_updates(holder: Any, migration: Migration) -> None:
    if "updates" in holder:
        holder["updates"] = [update and migration.update(update) for update in holder["updates"]]
    for key in holder.get("deleted", ()):
        if not migration.leaves(key):
            raise Unsure(key)


def _carry_sends(graph: Graph, migration: Migration | None) -> None:
    """A subgraph that has started sees to its own."""
    tasks = graph.scheduled()
    waiting = [entry for _, entry, task in tasks if "graph" not in task and not is_finished(task)]
    for entry in (*waiting, *(entry for entries in graph.coming() for entry in entries)):
        if isinstance(entry, str):
            continue
        path, inner = graph.prefix + entry["node"], graph.program.subgraphs.get(entry["node"])
        with _refusing(graph, f"a Send to node {path!r}"):
            if inner is not None:
                title = f"a Send to subgraph {path!r} of thread {graph.thread_id!r}"
                own = change_since(inner, graph.versions.get(path, 1), title)
                _carry_first_state(entry, inner, _with_parents(own, migration, inner))
            elif migration is not None:
                _carry_argument(entry, migration)


def _carry_argument(send: dict[str, Any], migration: Migration) -> None:
    fields = fields_of(send["arg"]) or {}
    if changed := changed_keys(fields, made := migration.values(fields)):
        if not isinstance(send["arg"], Mapping):  # An instance cannot be given other fields.
            raise Unsure(changed[0])
        send["arg"] = made


def _carry_first_state(send: dict[str, Any], inner: Program, change: Change | None) -> None:
    if change is not None and (fields := fields_of(send["arg"])) is not None:
        made = inner.by_name(change(fields)) or {}
        if changed_keys(fields, made := {k: v for k, v in made.items() if inner.has_key(k)}):
            send["arg"] = made


def _carry_marks(graph: Graph, before: State, outer: Migration | None) -> None:
    """See writes.py. A mark that points into the state holds only if that has moved alike."""
    marks: dict[str, Any] = {}
    for key, mark in graph.snapshot.get("writes", {}).items():
        is_whole = mark in ("last", "whole")
        old = [Overwrite(before[key])] if is_whole else writes_under(mark, before.get(key))
        target, writes = outer.writes(key, old) if outer else (key, old)
        if target in marks:
            raise Unsure(key)
        if target is None:
            continue
        is_alike = is_whole or is_same([before.get(key), old], [graph.state.get(target), writes])
        marks[target] = mark if is_alike and target in graph.state else writes
    graph.snapshot["writes"] = marks


def _validate(graph: Graph, before: State) -> None:
    """What the migration has made is validated as a node's write is."""
    program, state = graph.program, graph.state
    if program.typed is None:
        return
    old = {key: value for key, value in state.items() if not program.has_key(key)}
    known = {key: value for key, value in state.items() if key not in old}
    kept = known.keys() - changed_keys(before, known)
    try:
        made = program.typed.migrated(known, program.defaults, kept)
    except SchemaViolation as violation:
        where = "" if violation.key is None else f" at key {violation.key!r}"
        raise MigrationError(
            f"{graph.title} does not fit version {program.version.number}{where}: "
            f"{violation.reason}; correct that in the migration from version {graph.stored_version}"
        ) from violation.__cause__
    # Defaults are left to `add_new_keys`, so that `dropping` can tell which fields are new.
    graph.set_state(old | {key: value for key, value in made.items() if key in known})

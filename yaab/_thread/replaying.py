"""Gives a snapshot to each subgraph that format 2 stored as a list of its steps.

Step 0 has the keys that the subgraph does not share, under "own". Each later step has the keys
that it "dropped" and the "updates" that it folded. The last one says what comes next. Any step may
have what a schema "converted", since converting a value again could make up other ids.
"""

from contextlib import suppress
from typing import Any, Final

from .._core import encode_checkpoint
from .._layout import CHECKSUM_SIZE, KIND_AT
from .._program.commands import name_of
from .._program.program import Program
from .._program.schema import Writing
from .._program.states import State, fields_of
from ..exceptions import SerializationError
from .graphs import node_is_gone
from .snapshot import Snapshot, TaskProgress, task_key
from .writes import Writes, shared_with

_WHAT_COMES_NEXT: Final = ("frontier", "routing", "goto", "joins", "deferred")


def replay_subgraphs(program: Program, snapshot: Snapshot, thread_id: str) -> None:
    _replay_inside(program, snapshot, "", "", None, snapshot.get("tasks", {}), thread_id)


def _replay_inside(
    parent: Program,
    graph: Any,
    path: str,
    prefix: str,
    outer: Writes | None,
    tasks: dict[str, TaskProgress],
    thread_id: str,
) -> None:
    frontier, state = graph.get("frontier", ()), graph["state"]
    for index, entry in enumerate(frontier):
        key, name = task_key(path, graph.get("steps", 0), index), name_of(entry)
        if not (steps := tasks.get(key, {}).pop("replay", None)):
            continue
        if (inner := parent.subgraphs.get(name)) is None:
            raise node_is_gone(thread_id, prefix + name)
        is_send = isinstance(entry, dict)
        if is_send:
            shared = fields_of(entry["arg"]) or {}
        else:
            shared = {key: state[key] for key in shared_with(parent, inner, state)}
        source = entry["arg"] if is_send else parent
        has_siblings = is_send or len(frontier) > 1
        writes = Writes(parent, inner, outer, state, is_send=is_send, has_siblings=has_siblings)
        replayed = tasks[key]["graph"] = _replay(
            inner, prefix + name, shared, source, steps, writes
        )
        _replay_inside(inner, replayed, key, f"{prefix}{name}/", writes, tasks, thread_id)


def _replay(
    program: Program,
    name: str,
    shared: State,
    source: Any,
    steps: list[dict[str, Any]],
    writes: Writes,
) -> Any:
    engine, culprit = program.engine, f"subgraph {name!r}"
    own = {key: value for key, value in steps[0]["own"].items() if key not in shared}
    state = program.initial_state(shared, culprit, source) | own | _converted(shared, steps[0])
    if not all(map(program.has_key, own)):  # A new field may be a rename, and gets no default yet.
        state = {key: value for key, value in state.items() if key in own or key in shared}
    graph: Any = {"state": engine.copy_value(state), "steps": len(steps) - 1}
    for step in steps[1:]:
        for key in step.get("dropped", ()):
            graph["state"].pop(key, None)
        writes.replaced(graph, step.get("dropped", ()))
        reduced = writes.before_fold(graph, step["updates"], None)
        updates = engine.copy_value(step["updates"])
        graph["state"] = engine.advance_superstep(graph["state"], program.reducers, updates)
        graph["state"] |= _converted(graph["state"], step)
        writing = Writing(None)
        writing.checked = step.get("converted", ())
        writes.after_fold(graph, reduced, writing)
    if program.typed is not None:
        # An edit may have put values among the updates that were never converted.
        graph["state"] = program.typed.revalidated(graph["state"])
    return graph | {field: steps[-1][field] for field in _WHAT_COMES_NEXT if field in steps[-1]}


def _converted(before: State, step: dict[str, Any]) -> State:
    """Each conversion is [checksum of the old value, indexes or None, new items or new value]."""
    values = {}
    for key, (checksum, indexes, new) in step.get("converted", {}).items():
        with suppress(KeyError, SerializationError):
            if _checksum(before[key]) != checksum:  # It was edited since.
                continue
            if indexes is not None:
                replaced = dict(zip(indexes, new, strict=True))
                new = [replaced.get(index, item) for index, item in enumerate(before[key])]
            values[key] = new
    return values


def _checksum(value: Any) -> int:
    """Of the value's frame in format 2."""
    from xxhash import xxh3_64_intdigest

    return xxh3_64_intdigest(b"YAAB\x02" + encode_checkpoint(value)[KIND_AT:-CHECKSUM_SIZE])

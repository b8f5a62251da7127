"""Deals with stored keys that the schema no longer has.

A new version drops them for good. Without one, code that has the key may take the thread again,
in a rolling deploy or after a rollback. So the key is set aside, with the writes that wait for it.
"""

from collections.abc import Iterator
from typing import Any

from ..._program.program import Program
from ..._program.states import CONVERTED, State
from ..._values import Overwrite
from ...exceptions import InvalidUpdateError, MigrationError
from ..outcomes import writes_under
from .tree import Graph


def take_back_keys(graph: Graph) -> None:
    """A migration gets all that was set aside, and a schema those keys that it has."""
    program, aside = graph.program, graph.snapshot.get("set_aside", {})
    for key in [key for key in aside if graph.is_raised or program.has_key(key)]:
        value, *writes = aside.pop(key)
        if key not in graph.state:
            updates = [{key: write} for write in writes]
            graph.state.update(
                program.engine.advance_superstep({key: value}, program.reducers, updates)
            )
    if not aside:
        graph.snapshot.pop("set_aside", None)


def drop_old_keys(graph: Graph) -> None:
    program, state = graph.program, graph.state
    old = [key for key in state if not program.has_key(key) and key != CONVERTED]
    if old and not graph.is_raised:
        refuse_a_rename(program, graph.title, state, old)
    values = {key: [state.pop(key)] for key in old}

    def is_dropped(key: str) -> bool:
        """With no new version, another unknown key is a node's mistake, as the fold will say."""
        return key in values or (graph.is_raised and not program.has_key(key) and key != CONVERTED)

    for update in _pending_updates(graph):
        for key in [*filter(is_dropped, program.by_name(update) or ())]:
            values.setdefault(key, []).append(update.pop(key))
    for inner in graph.subgraphs():
        marks, own = inner.snapshot.get("writes", {}), inner.state
        for key in [*filter(is_dropped, marks)]:
            mark = marks.pop(key)
            writes = [Overwrite(own[key])] if mark == "last" else writes_under(mark, own.get(key))
            values.setdefault(key, []).extend(writes)
        drop_old_keys(inner)
    if old and not graph.is_raised:
        graph.snapshot.setdefault("set_aside", {}).update(values)


def _pending_updates(graph: Graph) -> Iterator[Any]:
    for _, task in graph.finished():
        yield from filter(None, task["updates"])
    for inner in graph.subgraphs():
        for handoff in inner.handoffs():
            yield from handoff["updates"]


def refuse_a_rename(program: Program, title: str, state: State, old: list[str]) -> None:
    """`old` are the keys of `state` that the schema lacks."""
    filled, number = {k: v for k, v in state.items() if k not in old}, program.version.number
    try:
        program.add_new_keys(filled)
        new = [key for key in program.visible(filled) if key not in state]
        problem = new and f"lacks {_listed(new)}, which would get a default"
    except InvalidUpdateError as error:
        problem = str(error)
    if problem:
        raise MigrationError(
            f"{title} has {_listed(old)}, which the schema no longer has, and {problem}. That "
            f"looks like a rename; compile with version={number + 1}, and if it is one, with "
            f"migrations={{{number}: fn}}"
        )


def _listed(keys: list[str]) -> str:
    return ", ".join(map(repr, keys))

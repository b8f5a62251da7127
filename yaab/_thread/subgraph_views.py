"""What callers are shown of the subgraphs that are under way."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._program.commands import name_of
from .._program.program import Program
from .._program.states import State
from ..exceptions import YaabError
from .outcomes import is_finished, unfinished_in
from .replaying import replay_subgraphs
from .snapshot import TaskProgress, task_key

#: Gives the state to show for a graph, from its program, its snapshot and its own tasks by index.
StateOf = Callable[[Program, Any, dict[str, TaskProgress]], State]


@dataclass(frozen=True)
class SubgraphState:
    """A subgraph that has begun and not ended, as `StateSnapshot.subgraphs` lists it.

    Attributes:
        node: Its name in its parent, or "outer/inner" if that is a subgraph too.
        state: Its own state, with the keys that its parent lacks.
        next: The nodes of its tasks that have yet to finish, by their names in the subgraph.
    """

    node: str
    state: dict[str, Any]
    next: list[str]


def subgraphs_in(
    program: Program, snapshot: Any, tasks: dict[str, TaskProgress], state_of: StateOf | None
) -> list[SubgraphState]:
    """In the order in which they were scheduled, each before those inside it."""

    def inside(parent: Program, graph: Any, path: str, prefix: str) -> Iterator[SubgraphState]:
        for key, entry in _scheduled(graph, path):
            task, name = tasks.get(key, {}), name_of(entry)
            if "guest" in task.get("graph", ()) and name in parent.guests:
                with suppress(YaabError):
                    yield SubgraphState(
                        prefix + name, *parent.guests[name].view(parent, task["graph"])
                    )
            if "graph" not in task or is_finished(task) or name not in parent.subgraphs:
                continue
            inner, own = parent.subgraphs[name], task["graph"]
            by_index = {str(i): tasks.get(k, {}) for i, (k, _) in enumerate(_scheduled(own, key))}
            state = own["state"] if state_of is None else state_of(inner, own, by_index)
            state = inner.visible(state)
            yield SubgraphState(prefix + name, state, [*unfinished_in(own, by_index).values()])
            yield from inside(inner, own, key, f"{prefix}{name}/")

    if any("replay" in task for task in tasks.values()):
        tasks = {key: task.copy() for key, task in tasks.items()}
        # What keeps the thread from going on must not keep it from being shown.
        with suppress(YaabError):
            replay_subgraphs(program, snapshot | {"tasks": tasks}, "")
    return list(inside(program, snapshot, "", ""))


def _scheduled(graph: Any, path: str) -> Iterator[tuple[str, Any]]:
    for index, entry in enumerate(graph.get("frontier") or ()):
        yield task_key(path, graph.get("steps", 0), index), entry

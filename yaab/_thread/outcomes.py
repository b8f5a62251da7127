"""What finished tasks have written, as far as a snapshot alone can tell."""

from typing import Any, Final

from .._program.commands import END, START, Handoff, Outcome, name_of
from .._values import Overwrite
from .snapshot import GraphSnapshot, Mark, SubgraphSnapshot, TaskProgress, has_ended

_NO_HANDOFF: Final[Handoff] = {"updates": [], "goto": []}


def is_finished(task: TaskProgress) -> bool:
    return "updates" in task or ("graph" in task and has_ended(task["graph"]))


def outcome_of(task: TaskProgress) -> Outcome:
    """Of a finished task. It shares its values with `task`."""
    if "updates" in task:
        goto, deleted = task.get("goto", ()), task.get("deleted", ())
        return Outcome(task["updates"], goto, deleted, True, handoff=task.get("handoff"))
    return outcome_of_subgraph(task["graph"])


def outcome_of_subgraph(snapshot: SubgraphSnapshot) -> Outcome:
    """Its writes so far, in as few updates as hold them. writes.py explains the marks."""
    state, last = snapshot["state"], {}
    updates: list[Any] = [{}]
    for key, mark in snapshot.get("writes", {}).items():
        if mark == "last":
            last[key] = state[key]
        elif writes := writes_under(mark, state.get(key)):
            updates[0][key] = writes[0]
            if len(writes) > 1:
                updates += [{key: write} for write in writes[1:]]
    updates[-1] |= last
    if levels := snapshot.get("converted"):
        from .._program.states import marked  # It loads pydantic, which reading a store does not.

        updates = [marked(update, levels) for update in updates]
    handoff = snapshot.get("handoff", _NO_HANDOFF)
    updates += handoff["updates"]
    return Outcome(updates, handoff["goto"], snapshot.get("deleted", ()), True)


def replace_by_writes(task: TaskProgress) -> None:
    """A subgraph that has finished gives way to its writes, which can then be changed."""
    if "graph" in task:
        outcome = outcome_of(task)
        task["updates"], task["deleted"] = outcome.updates, list(outcome.deleted)
        if outcome.goto:
            task["goto"] = list(outcome.goto)
        del task["graph"]


def writes_under(mark: Mark | None, value: Any, size: int | None = None) -> list[Any]:
    """The writes that a mark stands for, given the key's value. Only `size` of its items count."""
    if mark is None:
        return []
    if isinstance(mark, list):
        return mark
    if isinstance(mark, int):
        return [value - mark if type(value) is int else value[mark:size]]
    return [Overwrite(value)]


def unfinished_in(graph: GraphSnapshot, tasks: dict[str, TaskProgress]) -> dict[int, str]:
    """By their index in the frontier, the nodes of a thread's own tasks that have yet to finish."""
    unfinished = {}
    # Upstream's frontiers may name START or END.
    for index, entry in enumerate(graph.get("frontier") or ()):
        name = name_of(entry)
        if name not in (START, END) and not (tasks and is_finished(tasks.get(str(index), {}))):
            unfinished[index] = name
    return unfinished

"""Reads the progress that format 2 kept in five maps, each by task key.

finished   the task's update, or [updates, goto]
questions  its open question
answers    a list for each question that it got past, holding the answer if there is one to return
once       under `key:name`, a list holding the result
children   under `key/step`, what a subgraph did in that step
"""

from typing import Any, Final

from .snapshot import TaskProgress, Wait, place_of
from .waits import without_open_waits

_SECTIONS: Final = frozenset({"finished", "questions", "answers", "once", "children"})


def is_format_2(snapshot: Any) -> bool:
    return not _SECTIONS.isdisjoint(snapshot) and "started" in snapshot


def tasks_in(snapshot: Any) -> dict[str, TaskProgress]:
    """A snapshot's "tasks", or what would be there if it were not in format 2.

    Waits that a cancel has closed are left out.
    """
    if "tasks" not in snapshot and is_format_2(snapshot):
        return _as_tasks(**{name: snapshot.get(name, {}) for name in _SECTIONS})
    if "is_closed" in snapshot:
        return {key: without_open_waits(task) for key, task in snapshot.get("tasks", {}).items()}
    return snapshot.get("tasks", {}) if "started" in snapshot else {}


def upgrade(snapshot: Any) -> None:
    """Subgraphs still need `replay_subgraphs` after this, which takes the graph's code."""
    tasks = tasks_in(snapshot)
    for name in _SECTIONS:
        snapshot.pop(name, None)
    if tasks:
        snapshot["tasks"] = tasks


def _as_tasks(
    finished: dict[str, Any],
    questions: dict[str, Any],
    answers: dict[str, Any],
    once: dict[str, Any],
    children: dict[str, Any],
) -> dict[str, TaskProgress]:
    def is_current(key: str) -> bool:
        """Whether every subgraph around it is unfinished, and still at the step that it names."""
        subgraph, step = place_of(key)
        has_moved_on = subgraph in finished or f"{subgraph}/{step + 1}" in children
        return not subgraph or (not has_moved_on and is_current(subgraph))

    tasks: dict[str, TaskProgress] = {}
    for key, receipts in answers.items():
        tasks[key] = {"waits": list(map(_answered, receipts))}
    for key in filter(is_current, questions):
        question = questions[key]
        wait: Wait = {"kind": "breakpoint" if question.get("bare") else "question"}
        wait |= {"id": question["id"], "node": question["node"], "value": question["value"]}
        tasks.setdefault(key, {}).setdefault("waits", []).append(wait)
    for task in tasks.values():
        for position, wait in enumerate(w for w in task["waits"] if w["kind"] == "question"):
            wait["position"] = position
    for key_and_name, [result] in once.items():
        key, _, name = key_and_name.partition(":")
        tasks.setdefault(key, {}).setdefault("once", {})[name] = result
    for key in filter(is_current, finished):
        updates, goto = ([finished[key]], []) if type(finished[key]) is dict else finished[key]
        tasks.setdefault(key, {}).update({"updates": updates, "goto": goto})
    for key in [key.removesuffix("/0") for key in children if key.endswith("/0")]:
        if is_current(key) and key not in finished:
            steps = tasks.setdefault(key, {}).setdefault("replay", [])
            while step := children.get(f"{key}/{len(steps)}"):
                steps.append(step)
    return tasks


def _answered(receipt: list[Any]) -> Wait:
    if receipt:
        return {"kind": "question", "answer": receipt[0]}
    return {"kind": "breakpoint", "answer": None}

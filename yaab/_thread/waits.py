"""What a task waits for.

A task that has to wait stops, and runs again from its start when the wait is over. Its waits are
kept in the order in which they came up, and only the last can be open. There are two kinds:

question    from `ctx.interrupt`. When the node runs again, that call returns the answer.
breakpoint  from `interrupt_before`, `interrupt_after` or a node that raises Interrupt itself.
            No call is waiting for the answer, so it is dropped.

A new kind needs a name in `Wait`, a method of the context that opens it, and a call in the
lifecycle's table that ends it.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Any, Final

from ..exceptions import ThreadStateError
from .snapshot import TaskProgress, Wait, in_scheduled_order


class Unset(Enum):
    """Any value is an answer, so having none takes a value of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "..."


UNSET: Final = Unset.UNSET


def is_waiting(task: TaskProgress) -> bool:
    return "waits" in task and "answer" not in task["waits"][-1]


def open_waits(tasks: Mapping[str, TaskProgress]) -> dict[str, Wait]:
    """By task key, in the order in which the tasks were scheduled."""
    found = {}
    for key, task in tasks.items():
        if is_waiting(task):
            found[key] = task["waits"][-1]
    return {key: found[key] for key in in_scheduled_order(found)} if len(found) > 1 else found


def answers_of(task: TaskProgress) -> list[Any]:
    """What the task's calls of `ctx.interrupt` return, in order."""
    waits = task.get("waits", ())
    return [wait["answer"] for wait in waits if wait["kind"] == "question" and "answer" in wait]


def match_answers(
    thread_id: str, waits: dict[str, Wait], resume: Any, answers: dict[str, Any] | None
) -> dict[str, Any]:
    """The answer for each task that gets one. Without `answers`, `resume` is the only one."""
    if answers is None and len(waits) == 1:
        return dict.fromkeys(waits, resume)
    keys = {wait["id"]: key for key, wait in waits.items()}
    if answers is None:
        raise ThreadStateError(
            f"thread {thread_id!r} has {len(keys)} open questions, so resume= is "
            f"ambiguous; use answers={{id: value}} with the ids {list(keys)}"
        )
    if unknown := [given for given in answers if given not in keys]:
        raise ThreadStateError(
            f"thread {thread_id!r} has no open question {unknown[0]!r}; "
            f"use answers={{id: value}} with the ids {list(keys)}"
        )
    return {keys[given]: answer for given, answer in answers.items()}

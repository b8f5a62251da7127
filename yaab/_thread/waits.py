"""What a task waits for.

A task that has to wait stops, and runs again from its start when all its waits are over. Its waits
are kept in the order in which they came up. There are two kinds:

question    from `ctx.interrupt`. When the node runs again, that call returns the answer.
breakpoint  from `interrupt_before`, `interrupt_after` or a node that raises Interrupt itself.
            No call is waiting for the answer, so it is dropped.

A new kind needs a name in `Wait`, a method of the context that opens it, and a call in the
lifecycle's table that ends it.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Final, NamedTuple

from .snapshot import TaskProgress, Wait, in_scheduled_order


class Unset(Enum):
    """Any value is an answer, so having none takes a value of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "..."


UNSET: Final = Unset.UNSET


class PlacedWait(NamedTuple):
    #: Its task's key, and its index among that task's waits.
    task: str
    at: int
    wait: Wait


def is_waiting(task: TaskProgress) -> bool:
    """Whether the task has to stay where it is."""
    if "waits" in task and "checks_answers" not in task:
        for wait in reversed(task["waits"]):
            if "answer" not in wait:
                return True
    return False


def open_waits(tasks: Mapping[str, TaskProgress]) -> list[PlacedWait]:
    """In the order in which the tasks were scheduled, and then in which each asked."""
    found = []
    keys = [key for key, task in tasks.items() if "waits" in task]
    for key in in_scheduled_order(keys) if len(keys) > 1 else keys:
        for at, wait in enumerate(tasks[key]["waits"]):
            if "answer" not in wait:
                found.append(PlacedWait(key, at, wait))
    return found


def mark_edited(tasks: Mapping[str, TaskProgress]) -> None:
    """After an edit a node may word its question anew, and the answer still belongs to it.

    That does not hold for an answer that came first, as whoever gave it did not know of the edit.
    """
    for task in tasks.values():
        for wait in task.get("waits", ()):
            if "answer" in wait:
                wait.pop("is_edited", None)
        waits = [wait for wait in task.get("waits", ()) if "answer" not in wait]
        if len(waits) == 1 and waits[0]["kind"] == "question":
            waits[0]["is_edited"] = True

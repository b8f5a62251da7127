"""What a task waits for.

A task that has to wait stops, and runs again from its start when a wait is over. If it has several
questions open, it stays until all are answered. Its waits are kept in the order in which they came
up, each with its outcome. There are five kinds:

question    from `ctx.interrupt`. When the node runs again, that call returns the answer.
breakpoint  from `interrupt_before`, `interrupt_after` or a node that raises Interrupt itself.
            No call is waiting for the answer, so it is dropped.
sleep       from `ctx.sleep`. It is over at its deadline.
message     from `ctx.receive`. That call then returns the message.
share       of a run that its worker has parked. It is over at once, and the task then asks again.

A question and a receive may have a deadline too. waking.py works out which waits are over.
"""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Final, NamedTuple

from ..exceptions import InvalidArgumentError
from .snapshot import TaskProgress, Wait, in_scheduled_order

MAX_TOPIC_LENGTH: Final = 256


class Unset(Enum):
    """Any value is an answer, so having none takes a value of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "..."


UNSET: Final = Unset.UNSET
#: In place of the answer of a wait whose time ran out.
TIMED_OUT: Final = object()


class PlacedWait(NamedTuple):
    #: Its task's key, and its index among that task's waits.
    task: str
    at: int
    wait: Wait


def check_topic(topic: object) -> str:
    if not isinstance(topic, str) or "\0" in topic or len(topic) > MAX_TOPIC_LENGTH:
        raise InvalidArgumentError(
            f"a topic is a str of up to {MAX_TOPIC_LENGTH} characters and no NUL, not {topic!r:.40}"
        )
    return str.__str__(topic)


def is_waiting(task: TaskProgress) -> bool:
    """Whether the task has to stay where it is."""
    if "waits" in task and "runs_anyway" not in task:
        for wait in reversed(task["waits"]):
            if "answer" not in wait:
                return True
    return False


def open_waits(tasks: Mapping[str, TaskProgress]) -> list[PlacedWait]:
    """In the order in which the tasks were scheduled, and then in which each asked."""
    found = []
    keys: Iterable[str] = tasks
    if len(tasks) > 1:
        keys = in_scheduled_order([key for key, task in tasks.items() if "waits" in task])
    for key in keys:
        for at, wait in enumerate(tasks[key].get("waits", ())):
            if "answer" not in wait:
                found.append(tuple.__new__(PlacedWait, (key, at, wait)))  # Twice as quick.
    return found


def open_questions(tasks: Mapping[str, TaskProgress]) -> list[PlacedWait]:
    """The open waits that take an answer. A breakpoint is shown as a question."""
    waits = open_waits(tasks)
    for _, _, wait in waits:
        if "id" not in wait:
            return [placed for placed in waits if "id" in placed.wait]
    return waits


def earliest_deadline(waits: list[PlacedWait]) -> int | None:
    return min((wait["deadline"] for _, _, wait in waits if "deadline" in wait), default=None)


def ticket_of(question: Wait) -> str:
    return question.get("ticket") or question["id"]


def without_open_waits(task: TaskProgress) -> TaskProgress:
    kept = task.copy()
    if ended := [wait for wait in kept.pop("waits", ()) if "answer" in wait]:
        kept["waits"] = ended
    return kept


def mark_edited(tasks: Mapping[str, TaskProgress]) -> None:
    """After an edit a node may word its question anew, and the answer still belongs to it.

    That does not hold for an answer that came first, as whoever gave it did not know of the edit.
    """
    for task in tasks.values():
        for wait in task.get("waits", ()):
            if "answer" in wait:
                wait.pop("is_edited", None)
        waits = [wait for wait in task.get("waits", ()) if "answer" not in wait and "id" in wait]
        if len(waits) == 1 and waits[0]["kind"] == "question":
            waits[0]["is_edited"] = True

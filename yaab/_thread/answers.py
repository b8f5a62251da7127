"""Works out which wait each of a call's answers is for, or refuses them all."""

import re
from collections.abc import Mapping
from typing import Any, Final, TypeAlias

from ..exceptions import ThreadStateError
from .outcomes import is_finished
from .snapshot import TaskProgress, in_scheduled_order, place_of
from .waits import PlacedWait

Tasks: TypeAlias = Mapping[str, TaskProgress]

_QUESTION_ID: Final = re.compile("[0-9a-f]{16}")


def only_wait(thread_id: str, waits: list[PlacedWait], resume: Any) -> PlacedWait:
    """The one that `resume` answers."""
    if isinstance(resume, Mapping) and _is_by_id(resume, waits):
        raise ThreadStateError(
            "resume= takes the answer itself, and this is a dict of question ids, which the node "
            f"would take for a yes; use answers={{id: value}} with the ids {_ids(waits)}"
        )
    if len(waits) > 1:
        raise ThreadStateError(
            f"thread {thread_id!r} has {len(waits)} open questions, so resume= is "
            f"ambiguous; use answers={{id: value}} with the ids {_ids(waits)}"
        )
    return waits[0]


def _is_by_id(resume: Mapping[Any, Any], waits: list[PlacedWait]) -> bool:
    """Ids that are out of date count too."""
    return any(placed.wait["id"] in resume for placed in waits if placed.wait["id"]) or (
        bool(resume) and all(type(key) is str and _QUESTION_ID.fullmatch(key) for key in resume)
    )


def no_such_question(thread_id: str, given: object, waits: list[PlacedWait]) -> ThreadStateError:
    advice = (
        f"use answers={{id: value}} with the ids {_ids(waits)}"
        if waits
        else "call with no inputs to continue it"
    )
    return ThreadStateError(f"thread {thread_id!r} has no open question {given!r}; {advice}")


def too_late(thread_id: str, question: object) -> ThreadStateError:
    return ThreadStateError(
        f"question {question!r} of thread {thread_id!r} is past its deadline, so it takes no "
        "answer; look at the thread with get_state"
    )


def already_submitted(thread_id: str, question: object) -> ThreadStateError:
    return ThreadStateError(
        f"question {question!r} of thread {thread_id!r} has an answer already, which was submitted "
        "for a worker to take; look at the thread with get_state"
    )


def _ids(waits: list[PlacedWait]) -> list[str]:
    return [placed.wait["id"] for placed in waits]


def answered_waits(tasks: Tasks) -> dict[str, PlacedWait]:
    """By id."""
    return {
        wait["id"]: PlacedWait(key, at, wait)
        for key, task in tasks.items()
        for at, wait in enumerate(task.get("waits", ()))
        if "answer" in wait and "id" in wait
    }


def check_correctable(thread_id: str, tasks: Tasks, placed: PlacedWait, status: str) -> None:
    """Raises unless the wait may get another answer. `status` is "abandoned" after any crash."""
    if not will_run(tasks, placed.task):
        reason = "its node has finished"
    elif status == "abandoned":
        reason = "the run crashed after that, so an effect may have happened"
    elif "is_final" in placed.wait or _was_followed_by_an_effect(tasks, placed.task):
        reason = "an effect may have happened since, through `once` or the idempotency key"
    elif status != "failed":
        reason = "its node has not failed"
    else:
        return
    raise ThreadStateError(
        f"question {placed.wait['id']!r} of thread {thread_id!r} has another answer already, and "
        f"{reason}; call with no inputs to continue the thread, after update_state if need be, or "
        "abandon that run with restart=True"
    )


def will_run(tasks: Tasks, key: str) -> bool:
    """A subgraph whose writes were refused has no snapshot, and runs again from its start."""
    while key:
        if is_finished(tasks.get(key, {})):
            return False
        key, step = place_of(key)
        if "graph" in (subgraph := tasks.get(key, {})) and subgraph["graph"]["steps"] != step:
            return False
    return True


def _was_followed_by_an_effect(tasks: Tasks, key: str) -> bool:
    """Only a subgraph that runs again from its start has come back to an earlier task."""
    outermost = tasks.get(key.partition("/")[0], {})
    last = outermost.get("acted", key)
    is_later = in_scheduled_order([last, key])[-1] != key
    return is_later and "graph" not in tasks.get(place_of(key)[0], {})

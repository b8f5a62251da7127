"""Enters a call's answers into the progress that it is about to claim."""

from typing import Any

from .._program.program import Program
from .._thread.answers import answered_waits, check_correctable, no_such_question, only_wait
from .._thread.sameness import is_same
from .._thread.snapshot import TASK_DEPTH
from .._thread.waits import PlacedWait, is_waiting
from ..exceptions import SerializationError
from .progress import Progress
from .request import Request


def take_answers(
    program: Program, request: Request, progress: Progress, waits: list[PlacedWait], status: str
) -> bool:
    """`waits` are the open ones. Returns whether there were any answers."""
    thread_id, tasks = request.thread_id, progress.tasks
    if request.answers is None:
        placed = only_wait(thread_id, waits, request.resume)
        answer = _savable(program, placed, request.resume)
        progress.amend_wait(placed.task, placed.at, {"answer": answer})
        return True

    still_open = {placed.wait["id"]: placed for placed in waits}
    answered = {} if status == "paused" else answered_waits(tasks)
    typed = set()
    for given, value in request.answers.items():
        if (found := still_open.get(given) or answered.get(given)) is None:
            raise no_such_question(thread_id, given, waits)
        answer = _savable(program, found, value)
        if given in answered:
            if is_same(program.engine, found.wait["answer"], answer):  # The call is repeated.
                continue
            check_correctable(thread_id, tasks, found, status)
        progress.amend_wait(found.task, found.at, {"answer": answer})
        if "is_typed" in found.wait:
            typed.add(found.task)
    # Only the node knows the type, and it is this caller who should hear of a bad answer.
    for key in typed:
        if is_waiting(tasks[key]):
            progress.check_answers(key)
    return bool(request.answers)


def close_to_corrections(progress: Progress) -> None:
    """A run that crashed may have acted on its answers without having stored that."""
    for placed in answered_waits(progress.tasks).values():
        if "is_final" not in placed.wait:
            progress.amend_wait(placed.task, placed.at, {"is_final": True})


def _savable(program: Program, placed: PlacedWait, answer: Any) -> Any:
    if placed.wait["kind"] != "question":
        return None
    try:
        return program.engine.copy_value(answer, TASK_DEPTH)
    except SerializationError as error:
        error.path.insert(0, "answers")
        raise

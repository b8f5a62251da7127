"""Enters a call's answers into the progress that it is about to claim."""

from collections.abc import Sequence
from typing import Any

from .._program.program import Program
from .._storage.loading import Checkpoint
from .._thread.answers import (
    already_submitted,
    answered_waits,
    check_correctable,
    no_such_question,
    only_wait,
    too_late,
)
from .._thread.sameness import is_same
from .._thread.snapshot import TASK_DEPTH, Snapshot, Wait
from .._thread.waits import PlacedWait
from ..exceptions import SerializationError, ThreadStateError
from .progress import Progress
from .request import Request
from .retrying import is_retry


def check_inputs_with_answer(program: Program, request: Request, stored: Checkpoint) -> None:
    if request.inputs and not is_retry(program, request, stored):
        raise ThreadStateError(
            f"these inputs are not the ones that thread {stored.thread_id!r} was started with, so "
            "they cannot be given with an answer; edit the state with update_state, then call with "
            "resume= or answers= alone"
        )


def take_answers(
    program: Program,
    request: Request,
    snapshot: Snapshot,
    progress: Progress,
    waits: list[PlacedWait],
    status: str,
) -> bool:
    """Returns whether there were any. `waits` are the questions that the stored thread has open.

    The call may have ended some of those since, as they had timed out or had an answer submitted.
    """
    thread_id, tasks = request.thread_id, progress.tasks
    given: Sequence[tuple[PlacedWait, Any]]
    if request.answers is None:
        given = [(only_wait(thread_id, waits, request.resume), request.resume)]
    else:
        known = {} if status == "paused" else answered_waits(tasks)
        known |= {placed.wait["id"]: placed for placed in waits}
        for question in request.answers.keys() - known.keys():
            raise no_such_question(thread_id, question, waits)
        given = [(known[question], value) for question, value in request.answers.items()]

    for placed, value in given:
        answer, wait = _savable(program, placed, value), placed.wait
        if "answer" in wait:
            if "is_timed_out" in wait:
                raise too_late(thread_id, wait["id"])
            if any(wait is each.wait for each in waits):
                raise already_submitted(thread_id, wait["id"])
            if is_same(program.engine, wait["answer"], answer):  # The call is repeated.
                continue
            check_correctable(thread_id, tasks, placed, status)
        end_wait(snapshot, progress, placed, {"answer": answer})
    return bool(given)


def end_wait(snapshot: Snapshot, progress: Progress, placed: PlacedWait, outcome: Wait) -> None:
    task, at, wait = placed
    stale = ("refusal",) if "letter" in outcome else ("refusal", "letter")
    progress.amend_wait(task, at, outcome, *stale)
    if "key" in wait and "is_timed_out" in outcome:
        snapshot.setdefault("expired", {})[wait["key"]] = [wait["id"], wait["value"]]
    elif "expired" in snapshot and "key" in wait:
        snapshot["expired"].pop(wait["key"], None)
    if len(waits := progress.tasks[task]["waits"]) == 1:
        return
    others = [other for other in waits if "answer" not in other]
    # Only the node knows the type, and it is this caller who should hear of a bad answer.
    is_held = "id" in wait and "is_typed" not in wait and any("id" in other for other in others)
    if others and not is_held:
        progress.run_anyway(task)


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

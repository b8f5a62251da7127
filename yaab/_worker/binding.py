"""Binds submitted answers to the questions that are open when they are submitted."""

from .._needs import Work
from .._program.program import Program
from .._run.answering import check_inputs_with_answer
from .._run.delivery import Delivery
from .._run.request import Request
from .._storage.loading import Checkpoint
from .._thread import lifecycle
from .._thread.answers import (
    answered_waits,
    check_correctable,
    no_such_question,
    only_wait,
    too_late,
)
from .._thread.format2 import tasks_in
from .._thread.letters import CANCEL, of_kind, stops_this_run
from .._thread.sameness import is_same
from .._thread.waits import open_questions, ticket_of
from ..exceptions import ThreadStateError
from .posting import MAX_REQUEST_BYTES, frame_of


def bind_answers(
    program: Program, request: Request, stored: Checkpoint | None, now: int
) -> tuple[dict[str, bytes], dict[str, str]]:
    """The answers as frames and the questions' ids, both by ticket.

    If any answer corrects an earlier one, the answers are by id instead, and there are no tickets.
    Those that only repeat an earlier one are left out.
    """
    thread_id, engine = request.thread_id, program.engine
    if stored is None:
        lifecycle.decide(thread_id, lifecycle.Situation.UNKNOWN, request.call)
    assert stored is not None
    fields, status = stored.fields(), stored.current_status()
    tasks = tasks_in(fields)
    waits = open_questions(tasks)
    if status != "running":
        lifecycle.decide(thread_id, lifecycle.situation_of(fields, status), request.call, status)
    check_inputs_with_answer(program, request, stored)
    if request.answers is not None:
        given = request.answers
    elif status == "running" or not waits:
        raise ThreadStateError(
            f"thread {thread_id!r} is {status}, so resume= could answer a question that nobody "
            "has seen; use answers={id: value}"
        )
    else:
        given = {only_wait(thread_id, waits, request.resume).wait["id"]: request.resume}
    if not given:
        raise ThreadStateError("answers= is empty; give it an answer by its question's id")

    still_open, answered = {wait["id"]: wait for _, _, wait in waits}, answered_waits(tasks)
    new = dict(given)
    for question, value in given.items():
        if question in still_open:
            if still_open[question].get("deadline", now + 1) <= now:
                raise too_late(thread_id, question)
        elif question in answered and "is_timed_out" in answered[question].wait:
            raise too_late(thread_id, question)
        elif question not in answered or status in ("running", "paused"):
            raise no_such_question(thread_id, question, waits)
        elif not is_same(engine, engine.materialize(answered[question].wait["answer"]), value):
            found = "abandoned" if "given_up" in fields else status
            check_correctable(thread_id, tasks, answered[question], found)
        else:
            del new[question]
    frames = {q: frame_of(value, "answers", MAX_REQUEST_BYTES) for q, value in new.items()}
    if not new.keys() <= still_open.keys():
        return frames, {}
    tickets = {ticket_of(still_open[question]): question for question in new}
    return {ticket: frames[question] for ticket, question in tickets.items()}, tickets


def confirm_answers(delivery: Delivery, position: int, tickets: dict[str, str]) -> Work[None]:
    """Answers that came while the thread was running have no note. A later claim may miss them."""
    yield from delivery.fetch()
    while (stored := (yield from delivery.load())) is not None:
        fields, status = stored.fields(), stored.current_status()
        marks = fields.get("inbox", {})
        if marks.get("answered", 0) >= position and position not in marks.get("missed", ()):
            return
        still_open = {ticket_of(wait) for _, _, wait in open_questions(tasks_in(fields))}
        if any(stops_this_run(fields, each) for each in of_kind(delivery.live(fields), CANCEL)):
            still_open.clear()
        for ticket in tickets.keys() - still_open:
            yield from delivery.remove([position])
            raise ThreadStateError(
                f"question {tickets[ticket]!r} of thread {delivery.thread_id!r} was answered, "
                "timed out or was closed just before this answer came; look at it with get_state"
            )
        note = lifecycle.posted(fields, status, starts_a_run=False)
        if status == "running" or (yield from delivery.amend(stored, note)):
            return

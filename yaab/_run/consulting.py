"""What a call does about its thread's inbox and timers, before it claims the thread."""

from .._core import decode_checkpoint
from .._needs import Work
from .._storage.loading import Checkpoint
from .._storage.storage import Storage
from .._thread.letters import ANSWERS, CANCEL, CONTINUE, marks_past, of_kind
from .._thread.snapshot import Snapshot, Wait
from .._thread.waits import open_waits, ticket_of
from .._thread.waking import Ending, endings_of
from ..exceptions import ThreadBusyError
from .answering import end_wait
from .cancelling import apply_cancels
from .delivery import Delivery
from .progress import Progress
from .request import Request


def consult(storage: Storage, request: Request, stored: Checkpoint) -> Work[Checkpoint | None]:
    """Gives the request its delivery. Returns the thread, after any cancel that was left undone.

    A letter that comes after the inbox was read is no less safe for being missed. A request or an
    answer moves the head of a thread that is at rest, so the claim then fails.
    """
    delivery = request.delivery = Delivery(storage, request.thread_id)
    yield from delivery.fetch()
    current: Checkpoint | None = stored
    if of_kind(delivery.letters, CANCEL):
        current = yield from apply_cancels(delivery, stored)
    yield from delivery.read_clock()
    return current


def end_due_waits(
    delivery: Delivery, snapshot: Snapshot, step: int, progress: Progress | None
) -> bool:
    """Enters what has come for the open waits, and what has timed out, into the claim.

    Returns whether any wait is over. `step` is the one at which the thread was found.
    """
    letters, endings = delivery.live(snapshot), []
    is_corrected = any("answers" in letter.body for letter in of_kind(letters, CONTINUE))
    if is_corrected and snapshot["status"] == "failed" and not delivery.is_attended:
        raise ThreadBusyError(
            f"thread {delivery.thread_id!r} has a corrected answer, which was submitted for a "
            "worker to take; wait for that run, or cancel the thread"
        )
    tickets: set[str] = set()
    if progress is not None:
        endings = endings_of(snapshot, open_waits(progress.tasks), letters, delivery.now)
        tickets = {ticket_of(ending.placed.wait) for ending in endings if ending.answer}
        # Whoever submitted one of these did not know of an edit that has come since.
        early = [each.position for each in of_kind(letters, ANSWERS) if each.body["step"] != step]
        for ending in endings:
            task, at, wait = ending.placed
            if "is_edited" in wait and ending.answer is not None and ending.answer[0] in early:
                progress.amend_wait(task, at, {}, "is_edited")
            end_wait(snapshot, progress, ending.placed, _outcome(snapshot, ending))
    if answered := of_kind(letters, ANSWERS, CONTINUE):
        snapshot.setdefault("inbox", {}).update(marks_past(snapshot, answered, tickets))
    return bool(endings)


def _outcome(snapshot: Snapshot, ending: Ending) -> Wait:
    wait = ending.placed.wait
    if ending.message is not None:
        position, mark, data = ending.message
        snapshot.setdefault("taken", {})[mark] = position
        return {"answer": decode_checkpoint(data), "letter": position}
    if ending.answer is not None:
        position, data = ending.answer
        answer = decode_checkpoint(data) if wait["kind"] == "question" else None
        return {"answer": answer, "letter": position}
    return {"answer": None} if wait["kind"] == "sleep" else {"answer": None, "is_timed_out": True}

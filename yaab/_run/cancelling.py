"""Carries out a cancel that is in a thread's inbox.

Whoever finds the thread at rest does it, with a note. A runner is told by its storage, stops, and
says that it has heeded the cancel. So the caller of `cancel` can wait for that, which is prompt,
and need not wait for a sync node to finish.
"""

import time
from contextlib import suppress
from os import urandom
from typing import Any, Final

from .._core import encode_checkpoint
from .._needs import Work
from .._storage.alerts import HANDLERS, LOOK_SECONDS
from .._storage.loading import Checkpoint
from .._storage.mailbox import Post
from .._thread import lifecycle
from .._thread.letters import (
    CANCEL,
    HEEDED,
    INPUTS,
    REQUESTS,
    Letter,
    marks_after,
    of_kind,
    stops_this_run,
)
from .._thread.snapshot import InboxMarks
from ..exceptions import RunCancelledError, YaabError
from .delivery import Delivery
from .drivers import drive
from .scope import Run

_POLL_SECONDS: Final = 0.02


def apply_cancels(delivery: Delivery, stored: Checkpoint | None) -> Work[Checkpoint | None]:
    """Returns the thread as it is then. If it is running, the cancel is left to its runner."""
    while stored is not None and of_kind(delivery.letters, CANCEL):
        fields = stored.fields()
        cancels = of_kind(delivery.live(fields), CANCEL)
        if stored.current_status() == "running":
            if cancels and not any(stops_this_run(fields, cancel) for cancel in cancels):
                yield from _drop(delivery, fields, cancels)
            break
        if not cancels:
            break
        if lifecycle.status_of(fields) == "done" and not of_kind(delivery.letters, *REQUESTS):
            yield from _drop(delivery, fields, cancels)
            break
        if (yield from delivery.amend(stored, _note_for(delivery, fields, cancels))):
            delivery.announce_stop()
        stored = yield from delivery.load()
    return stored


def _note_for(delivery: Delivery, fields: Any, cancels: list[Letter]) -> dict[str, Any]:
    stops = any(stops_this_run(fields, cancel) for cancel in cancels)
    is_followed = bool(of_kind(delivery.live(fields), INPUTS))
    note = lifecycle.cancel(fields, stops=stops, is_followed=is_followed)
    return note | {"inbox": _marks_for(fields, cancels)}


def _marks_for(fields: Any, cancels: list[Letter]) -> InboxMarks:
    dropped = max(marks_after(fields, cancel)["dropped"] for cancel in cancels)
    return {"cancelled": cancels[-1].position, "dropped": dropped}


def _drop(delivery: Delivery, fields: Any, cancels: list[Letter]) -> Work[None]:
    """These cancels have no run to stop, so they go together with the requests that they drop."""
    marks = fields.get("inbox", {}) | {"cancelled": cancels[-1].position}
    yield from delivery.remove(delivery.pop_spent(fields | {"inbox": marks}))


def heed_cancels(run: Run) -> None:
    """For a run whose thread has an urgent letter. It blocks until the run has stopped."""
    with suppress(YaabError):  # The letter stays, so the storage tells the run again.
        drive(_heed(run))


def _heed(run: Run) -> Work[None]:
    delivery, owner = Delivery(run.storage, run.request.thread_id), run.recorder.journal.owner
    look_at = 0.0
    # Until the run's last record is stored. More cancels may come while a sync node finishes.
    while owner in HANDLERS:
        if time.monotonic() >= look_at:
            yield from _stop_for_newest(run, delivery)
            look_at = time.monotonic() + LOOK_SECONDS
        if run.cancel_marks is None:
            break
        time.sleep(_POLL_SECONDS)
    delivery.forget_letters()  # The thread may have been erased, and another have its id.
    yield from delivery.fetch()
    if stored := (yield from apply_cancels(delivery, (yield from delivery.load()))):
        yield from delivery.remove(delivery.pop_spent(stored.fields()))


def _stop_for_newest(run: Run, delivery: Delivery) -> Work[None]:
    """Of the cancels that are for this run, unless it has been heeded."""
    thread_id, journal = delivery.thread_id, run.recorder.journal
    yield from delivery.fetch()
    snapshot = dict(run.recorder.tracker.snapshot)
    fields: Any = {key: snapshot[key] for key in ("run", "request", "inbox") if key in snapshot}
    cancels = [c for c in of_kind(delivery.live(fields), CANCEL) if stops_this_run(fields, c)]
    if not cancels or (marks := _marks_for(fields, cancels)) == run.cancel_marks:
        return
    run.cancel_marks = marks
    run.stop(RunCancelledError(f"the run of thread {thread_id!r} was cancelled"))
    with journal.lock:
        is_in_time = journal.is_open()
    if is_in_time:  # If not, the run may have left a question open, which is yet to be closed.
        heeded = encode_checkpoint({"cancel": cancels[-1].position})
        yield run.storage.mailbox.post(Post(thread_id, HEEDED, 0, heeded, [urandom(16)]))
        delivery.announce_stop()

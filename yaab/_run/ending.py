"""Leaves a thread whose run an exception has stopped: failed, cancelled, or handed over."""

from asyncio import CancelledError
from traceback import format_exception_only
from typing import Final

from .._needs import HandOver, Work
from .._storage.journal import Journal
from .._thread import lifecycle
from .needs import Shielded
from .recorder import Recorder

_LONGEST_ERROR: Final = 2000


def end_run(recorder: Recorder, error: BaseException, *, is_recovery: bool) -> Work[None]:
    """The run's nodes have stopped. What they have finished is stored too."""
    journal, status = recorder.journal, status_after(error)
    if status == "cancelled" and is_recovery:  # Its worker is stopping, and nobody gave it up.
        status = "abandoned"
    if journal.must_hand_over(error):
        status = "abandoned"
    note = lifecycle.ending(status, describe(error) if status == "failed" else None)
    try:
        if journal.can_write():
            if not isinstance(error, Exception):
                journal.after_interruption()
            recorder.end(note | {"retries": recorder.tracker.snapshot["retries"]})
            yield from _last_write(journal, error)
    except Exception as second:
        if type(second) is not type(error):
            error.add_note(f"the thread could not be marked as {status}: {second}")


def _last_write(journal: Journal, error: BaseException) -> Work[None]:
    """After a cancellation the wait is short, and no further one cuts it shorter."""
    if need := journal.finish(error):
        if not isinstance(error, Exception):
            yield Shielded(need)
            return
        try:
            yield need
        except CancelledError as cancellation:
            yield from _last_write(journal, cancellation)
            raise


def status_after(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        statuses = set(map(status_after, error.exceptions))
        return next(status for status in ("abandoned", "cancelled", "failed") if status in statuses)
    if isinstance(error, SystemExit | HandOver):
        return "abandoned"
    return "cancelled" if isinstance(error, KeyboardInterrupt | CancelledError) else "failed"


def describe(error: BaseException) -> str:
    return "".join(format_exception_only(error)).strip()[:_LONGEST_ERROR]

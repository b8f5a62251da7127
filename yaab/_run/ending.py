"""Leaves a thread whose run an exception has stopped: failed, cancelled, or handed over."""

from asyncio import CancelledError
from traceback import format_exception_only
from typing import Final

from .._needs import HandOver, Work
from .._storage.journal import Journal
from .._thread import lifecycle
from .drivers import DRIVER
from .needs import Shielded
from .scope import Run

_LONGEST_ERROR: Final = 2000


def end_run(run: Run, error: BaseException) -> Work[None]:
    """The run's nodes have stopped. What they have finished is stored too."""
    recorder, journal, status = run.recorder, run.recorder.journal, status_after(error)
    if journal.must_hand_over(error) or (status == "cancelled" and _is_workers_exit(run, error)):
        status = "abandoned"
    if run.log is not None and run.log.must_hand_over(error):
        status = "abandoned"
    note = lifecycle.ending(status, describe(error) if status == "failed" else None)
    if run.cancel_marks is not None:  # Whatever else stopped it, its waits must be closed.
        status, note = "cancelled", lifecycle.closing() | {"inbox": run.cancel_marks}
    try:
        if journal.can_write():
            if run.log is not None:
                note |= run.log.ending(status)
            if not isinstance(error, Exception):
                journal.after_interruption()
            recorder.end(note | {"retries": recorder.tracker.snapshot["retries"]})
            yield from _last_write(journal, error)
    except Exception as second:
        if type(second) is not type(error):
            error.add_note(f"the thread could not be marked as {status}: {second}")


def _is_workers_exit(run: Run, error: BaseException) -> bool:
    """Nobody has given such a run up. A worker that goes on was not what cancelled its node."""
    delivery = run.request.delivery
    if delivery is not None and delivery.is_attended:
        return isinstance(error, KeyboardInterrupt) or DRIVER.get().cancellations() > 0
    return run.request.call is lifecycle.Call.RECOVER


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

"""The wait between two attempts of a task."""

from collections.abc import Awaitable, Callable

from .._needs import Work
from .needs import Sleep
from .scope import Run
from .threads import Stop, Stopped


def back_off(run: Run, seconds: float, custom: Callable[[], Awaitable[None]] | None) -> Work[None]:
    """No node is at work in it, so it ends as soon as the run is stopped or its saver is closed."""
    wake, stopper, journal = Stop(), run.stopper, run.recorder.journal

    def interrupt() -> None:
        wake.set(stopper.reasons[0] if stopper.reasons else Stopped())

    try:
        stopper.listeners[interrupt] = None
        with journal.telling_of_close(interrupt):
            stopper.check()
            journal.stop_if_closing()
            yield Sleep(seconds, custom, wake)
    except Stopped:
        if not stopper.reasons:
            journal.stop_if_closing()
        raise
    finally:
        stopper.listeners.pop(interrupt, None)
    journal.stop_if_closing()

"""The run behind a stream, and what becomes of it when its reader stays away.

It goes a superstep at a time, whenever the reader has taken all events and asks for more. In
between it is parked. It then has no OS thread and no task, so anybody can end it.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Any, Final

from .._layout import checksum_of
from .._needs import HandOver, Need, Waiter, Work
from .._storage.journal import Journal
from .._storage.loading import Checkpoint
from .._thread.views import GraphResult
from .current import current_scope
from .drivers import FOR_SYNC_CALLERS, Driver, LoopDriver, abandon, drive
from .events import EventQueue
from .loops import Latch, avoid_running_loop, call_on, is_winding_down, without_loop
from .needs import PARK, TURN
from .threads import Bell, Stop, Stopped, new_bell, spawn

#: How long a stream keeps its claim while nobody asks for its next event.
UNREAD_SECONDS = 4.0
_WATCH_SECONDS: Final = 0.25
_EXIT_SECONDS: Final = 1.0

# What the queue holds besides events.
PARKED: Final = "parked"
ENDED: Final = "ended"

_READER: Final = object()

#: By owner, the runs that hold a claim.
CLAIMED: Final[dict[str, "StreamedRun"]] = {}


class StreamedRun:
    """`is_asked_for` says if the reader waits for an event. `is_private` if it blocks nobody."""

    def __init__(
        self,
        start: Callable[[EventQueue], Work[GraphResult]],
        kinds: frozenset[str],
        is_asked_for: Callable[[], bool],
        *,
        is_private: bool,
    ) -> None:
        self._stop = Stop()
        self.events = EventQueue(kinds, self._stop, self._claim)
        self._work = start(self.events)
        self._driver = Driver(self._stop)
        self._variables: Context = self._driver.variables()
        self._variables.run(avoid_running_loop)  # A sync reader holds its loop up.
        self._is_asked_for = is_asked_for
        self._is_private = is_private
        self._journal: Journal | None = None
        #: Holds whoever is stepping the work. It is empty while that is parked.
        self._stepper: dict[None, object] = {}
        #: What the work is waiting for, if the reader could not provide it.
        self._need: Any = None
        self._task: asyncio.Task[None] | None = None
        self._loop_thread = 0
        self._on_end: list[Callable[[], None]] = []
        #: Set by the reader with each event, and cleared by the watcher.
        self.was_read = True
        self._read_at = 0.0
        self.has_ended = False
        #: Whether it was stopped only because the reader stayed away.
        self.was_let_go = False
        self.error: BaseException | None = None

    @property
    def head(self) -> int | None:
        """That of the thread, as this run has left it."""
        return None if self._journal is None else checksum_of(self._journal.last_frame)

    def step_here(self) -> None:
        """On the reader's OS thread, for as long as nothing has to run beside the reader."""
        if not self._take(_READER):
            return
        self.events.is_inline = True
        try:
            first = TURN if self._stop.reasons else None
            need = self._variables.copy().run(without_loop, self._driver.block, self._work, first)
        except StopIteration:
            self._end(None)
        except (Exception, asyncio.CancelledError) as error:
            self._end(error)
        else:
            self.events.is_inline = False
            if need is PARK:
                self._park()
            else:
                self._need = need
                self._stepper.clear()
                self.step_on_thread()

    def step_on_thread(self) -> None:
        spawn(partial(self._step, object()))

    def step_on_loop(self) -> None:
        loop = self.events.loop = asyncio.get_running_loop()
        self._task = loop.create_task(self._step_async(), context=self._variables.copy())
        self._task.add_done_callback(self._after_task)

    def stop(self, reason: BaseException | None = None) -> None:
        """Ask it to stop, from any OS thread or finalizer. If it is parked, it needs a step too."""
        if not self._stop.reasons:
            is_handed_over = reason is None and is_winding_down()
            self._stop.set(reason or (HandOver() if is_handed_over else asyncio.CancelledError()))
            # A second cancellation would cut a node's cleaning up short.
            task = None if type(reason) is Stopped else self._task
            if task is not None and not (is_handed_over and task.cancelling()):
                call_on(task.get_loop(), task.cancel)

    def close(self) -> None:
        """For a sync reader. It waits for the nodes to stop, unless that would hold up a loop."""
        self.stop()
        if self.has_ended:
            self._end(None)  # Ctrl-C may have come in the middle of that.
        elif self._take(_READER):
            abandon(self._work, self._stop.reasons[0])
            self._end(None)
        elif asyncio._get_running_loop() is None and self.can_be_waited_for():
            Ended(self).block(FOR_SYNC_CALLERS)

    async def aclose(self) -> None:
        """For an async reader. It waits for the nodes to stop, whatever cancellations arrive."""
        self.stop()
        if not self.has_ended:
            has_ended = Latch()
            self.when_ended(has_ended.open)
            if not self._stepper:
                self.step_on_loop()
            if (cancellation := await has_ended.wait()) is not None:
                raise cancellation

    def drop(self) -> None:
        """For a finalizer, which must neither wait nor start a thread."""
        if self.has_ended or (journal := self._journal) is None or sys.is_finalizing():
            return
        self.stop()
        if journal.is_in_memory or journal.needs_polling:
            self.end_if_parked()
        else:
            _watcher.wake()

    def end_if_parked(self) -> None:
        """After `stop`, on this OS thread."""
        self._step(object())

    def let_go(self) -> None:
        """Give up the claim, in a way that leaves the reader free to go on."""
        if not self._stop.reasons:
            self.was_let_go = True
            self.stop(asyncio.CancelledError())
        if not self._stepper:
            self.step_on_thread()

    def is_left(self) -> bool:
        return bool(self._stop.reasons) or not (self._is_private or self._is_asked_for())

    def can_be_waited_for(self, *, by_blocking: bool = True) -> bool:
        """False for its own nodes, and if its nodes need an event loop that cannot run."""
        if (scope := current_scope()) is not None and scope.run.events is self.events:
            return False
        if not self._stepper or (task := self._task) is None:
            return True
        loop = task.get_loop()
        return loop.is_running() and not (
            by_blocking and self._loop_thread == threading.get_ident()
        )

    def when_ended(self, call: Callable[[], None]) -> None:
        """`call` may be made twice."""
        self._on_end.append(call)
        if self.has_ended:
            call()

    def watch(self, now: float) -> None:
        if self.was_read or not self.is_left():
            self.was_read, self._read_at = False, now
        if self._stop.reasons or now - self._read_at >= UNREAD_SECONDS:
            self.let_go()

    def _claim(self, journal: Journal, stopper: Stop) -> None:
        stopper.listeners[partial(self._stop_for, stopper.reasons)] = None
        self._journal, journal.on_close = journal, self._on_saver_close
        CLAIMED[journal.owner] = self
        _watcher.ensure_running()

    def _stop_for(self, reasons: list[BaseException]) -> None:
        self.stop(reasons[0])
        self.let_go()

    def _on_saver_close(self) -> bool:
        if is_parked := not self._stepper:
            self.let_go()
        return is_parked or self._task is None

    def _take(self, stepper: object) -> bool:
        return self._stepper.setdefault(None, stepper) is stepper

    def _first_need(self) -> Any:
        need, self._need = self._need, None
        return TURN if self._stop.reasons else need

    def _step(self, stepper: object) -> None:
        if self._take(stepper):
            try:
                run = self._variables.copy().run
                self._after_step(run(drive, self._work, self._driver, self._first_need()))
            except BaseException as error:
                self._end(error)

    async def _step_async(self) -> None:
        if self._take(object()):
            self._loop_thread = threading.get_ident()
            try:
                outcome = await LoopDriver(self._stop).finish(self._work, self._first_need())
            except BaseException as error:
                self._end(error)
            else:
                self._after_step(outcome)

    def _after_task(self, task: "asyncio.Task[None]") -> None:
        if self._task is task:
            self._task = None
        if task.cancelled() and not self._stepper:  # It never started.
            self.stop()
            self.step_on_loop()

    def _after_step(self, outcome: object) -> None:
        if outcome is PARK:
            self._park()
        else:
            self._end(None)

    def _park(self) -> None:
        self._stepper.clear()
        self.events.push(PARKED)
        if self._stop.reasons:
            self.step_on_thread()

    def _end(self, error: BaseException | None) -> None:
        if not self.has_ended:
            self.error, self.has_ended = error, True
        if (journal := self._journal) is not None:
            CLAIMED.pop(journal.owner, None)
            journal.on_close = bool
        self.events.on_claim = None
        self.events.push(ENDED)
        for call in self._on_end.copy():
            call()


class Ended(Need):
    """To wait until a stream has let go of its thread, if it can. This asks it to."""

    def __init__(self, run: StreamedRun) -> None:
        self._run = run

    def block(self, driver: Waiter, seconds: float = float("inf")) -> None:
        run, bell, deadline = self._run, new_bell(), monotonic() + seconds
        if run.can_be_waited_for():
            run.when_ended(bell.ring)
            run.let_go()
            while not run.has_ended and monotonic() < deadline:
                bell.wait(_WATCH_SECONDS)
                driver.check()

    async def suspend(self, driver: Waiter) -> None:
        if self._run.can_be_waited_for(by_blocking=False):
            has_ended = asyncio.Event()
            self._run.when_ended(partial(call_on, asyncio.get_running_loop(), has_ended.set))
            self._run.let_go()
            await has_ended.wait()


def taking_over(stored: Checkpoint | None) -> Ended | None:
    """What to wait for before reading the thread again, if a stream that was left holds it."""
    run = stored and CLAIMED.get(stored.fields().get("owner"))
    return Ended(run) if run and run.is_left() else None


class _Watcher:
    """Lets go of the streams that stay unread. Its OS thread ends when there are none."""

    def __init__(self) -> None:
        self._threads: dict[None, object] = {}
        self._bell: Bell | None = None

    def ensure_running(self) -> None:
        if not self._threads:
            atexit.unregister(_finish_at_exit)
            atexit.register(_finish_at_exit)  # Last, so that it comes before the savers' turn.
            spawn(self._watch)

    def wake(self) -> None:
        if self._bell is not None:
            self._bell.ring()

    def forget(self) -> None:
        self._threads.clear()
        CLAIMED.clear()

    def _watch(self) -> None:
        bell = new_bell()
        while CLAIMED and self._threads.setdefault(None, bell) is bell:
            self._bell = bell
            while CLAIMED:
                _watch_all()
                bell.wait(_WATCH_SECONDS)
            self._threads.clear()


def _watch_all() -> None:
    for run in list(CLAIMED.values()):
        run.watch(monotonic())


def _finish_at_exit() -> None:
    """A stream that was dropped just now is cancelled. Savers hand the others over."""
    deadline = monotonic() + _EXIT_SECONDS
    for run in list(CLAIMED.values()):
        if run.events.stopped:
            run.end_if_parked()
            Ended(run).block(FOR_SYNC_CALLERS, deadline - monotonic())


_watcher: Final = _Watcher()
os.register_at_fork(after_in_child=_watcher.forget)

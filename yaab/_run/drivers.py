"""Waits for what work needs, and steps the work on the OS thread where its next function belongs.

Under `invoke` the work stays on the caller's OS thread, and what has to be awaited goes to a shared
event loop. Under `ainvoke` it stays on the caller's loop until it comes to a sync function. Then it
moves to another OS thread, until it next needs something. So sync nodes in a row share one move.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from inspect import GEN_CLOSED, GEN_RUNNING, getgeneratorstate
from typing import Any, Final, Self, cast

from .._needs import HandOver, Need, T, Work, require_asyncio
from .._program.placement import BY_DEFAULT, INLINE, OFF_LOOP
from .errands import Errand, OnLoop, OnThreads
from .loops import Latch, call_on, is_winding_down, without_loop
from .needs import LEAVE_LOOP, PARK, RETURN, TURN, Together
from .threads import Job, Stop, Stopped, spawn

# What may not be called where, in an ordinary graph and in an inline one.
_NOTHING: Final = 0, 0
_ON_CALLERS_LOOP: Final = BY_DEFAULT | OFF_LOOP, OFF_LOOP
_OFF_CALLERS_LOOP: Final = INLINE, INLINE | BY_DEFAULT
_ON_SHARED_LOOP: Final = (BY_DEFAULT | INLINE | OFF_LOOP,) * 2


class Driver:
    """Steps work on an OS thread that has no event loop."""

    __slots__ = ("barred", "home", "stop", "stopped")

    #: What work yields to get to where it may call what is barred here.
    move: Need = TURN

    def __init__(
        self,
        stop: Stop | None = None,
        home: Callable[[Job], None] | None = None,
        barred: tuple[int, int] = _NOTHING,
    ) -> None:
        self.stop = stop
        #: Not empty once the work is to stop.
        self.stopped = [] if stop is None else stop.reasons
        #: Has a job done on the caller's OS thread. None if this is that thread.
        self.home = home
        #: The placements that may not be called here, by whether the graph is inline.
        self.barred = barred

    def check(self) -> None:
        if self.stopped:
            raise self.stopped[0]

    def cancellations(self) -> int:
        """How often the work has been asked to stop."""
        return len(self.stopped)

    def block(self, work: Work[Any], need: Any = None) -> Any:
        """Returns the first need that blocking cannot meet. StopIteration has the work's result.

        `need` is what the work has yielded, if it is waiting for that.
        """
        if need is None:
            need = work.send(None)
        while isinstance(need, Need) and need.can_block:
            resume: Callable[[Any], Any]
            try:
                resume, outcome = work.send, need.block(self)
            except BaseException as raised:
                resume, outcome = work.throw, raised
            need = resume(outcome)
        return need

    def variables(self) -> Context:
        """A copy of the context variables, in which this is the current driver."""
        variables = copy_context()
        variables.run(DRIVER.set, self)
        return variables


class LoopDriver(Driver):
    """Steps work on an event loop. That is the shared one if a sync `caller` waits for it."""

    __slots__ = ("_caller", "_is_parallel", "_one_at_a_time")

    move = LEAVE_LOOP

    def __init__(
        self,
        stop: Stop | None = None,
        home: Callable[[Job], None] | None = None,
        caller: Errand | None = None,
        is_parallel: bool = False,
        one_at_a_time: asyncio.Lock | None = None,
    ) -> None:
        super().__init__(stop, home, _ON_CALLERS_LOOP if caller is None else _ON_SHARED_LOOP)
        self._caller = caller
        self._is_parallel = is_parallel
        self._one_at_a_time = one_at_a_time

    def cancellations(self) -> int:
        task = asyncio.current_task()
        return len(self.stopped) + (task.cancelling() if task else 0)

    def for_siblings(self, *, are_parallel: bool) -> Self:
        """Unless they `are_parallel`, their sync functions take turns in the order of asking."""
        turn = None if are_parallel else self._one_at_a_time or asyncio.Lock()
        is_parallel = self._is_parallel or are_parallel
        return type(self)(self.stop, self.home, self._caller, is_parallel, turn)

    async def finish(self, work: Work[T], need: Any = None) -> T:
        """Returns the work's result, or PARK. `need` is what it is waiting for, if anything."""
        resume: Callable[[Any], Any]
        run, send, cancellation = self.variables().run, work.send, None
        held: list[BaseException] = []
        try:
            if need is None:
                require_asyncio()
                need = run(send, None)
            while need is not PARK:
                try:
                    if held and need is not RETURN:
                        raise held.pop()
                    if not isinstance(need, Need):
                        resume, outcome = send, await need
                    elif need is LEAVE_LOOP:
                        resume, outcome = _Stretch.outcome, await self._step_off_loop(work, held)
                    else:
                        resume, outcome = send, await need.suspend(self)
                except asyncio.CancelledError as raised:
                    cancellation = raised
                    resume, outcome = work.throw, self._reason_for(raised)
                except BaseException as raised:
                    resume, outcome = work.throw, raised
                need = run(resume, outcome)
        except StopIteration as finished:
            if held:
                raise held.pop() from None
            need = finished.value
        except BaseException as error:
            abandon(work, error)
            if cancellation is not None and type(error) is HandOver:
                raise cancellation from None
            raise
        result: T = need
        return result

    def _reason_for(self, cancellation: asyncio.CancelledError) -> BaseException:
        if self.stopped:
            return self.stopped[0]
        is_plain = type(cancellation) is asyncio.CancelledError
        return HandOver() if is_plain and is_winding_down() else cancellation

    async def _step_off_loop(self, work: Work[Any], held: list[BaseException]) -> "_Stretch":
        """A thread cannot be cancelled, so a cancellation is raised once the work is back.

        It goes into `held` instead if the work has yet to keep what it has brought.
        """
        if (turn := self._one_at_a_time) is not None:
            await turn.acquire()
        try:
            stop, caller = Stop(), self._caller
            is_back = Latch(lambda: stop.set(asyncio.CancelledError()))
            if caller is None:
                home = partial(call_on, asyncio.get_running_loop())
                stretch = _Stretch(work, Driver(stop, home, _OFF_CALLERS_LOOP), is_back)
                spawn(stretch.run)
            elif self._is_parallel:
                stretch = _Stretch(work, Driver(stop, self.home), is_back)
                # By way of the caller, so that under gevent it is one of the caller's greenlets.
                caller.post(partial(spawn, stretch.run))
            else:
                is_home = self.home == caller.post
                stretch = _Stretch(work, Driver(stop, None if is_home else self.home), is_back)
                caller.post(stretch)
            if (cancellation := await is_back.wait()) is not None:
                if stretch.need is not RETURN:
                    raise cancellation
                held.append(cancellation)
            return stretch
        finally:
            if turn is not None:
                turn.release()


class _Stretch:
    """Steps work until it next needs something. Only the first call does."""

    __slots__ = ("_error", "_is_back", "_unstarted", "_variables", "need")

    def __init__(self, work: Work[Any], driver: Driver, is_back: Latch) -> None:
        self._unstarted = [work]
        self._variables = driver.variables()
        self._is_back = is_back
        self.need: Any = None
        self._error: BaseException | None = None

    def __call__(self) -> None:
        self.run()()

    def run(self) -> Job:
        """Returns what tells the event loop."""
        try:
            if self._unstarted:
                work = self._unstarted.pop()
                if not self._variables[DRIVER].stopped:
                    self.need = self._variables.run(work.send, None)
        except BaseException as error:
            self._error = error
        return self._is_back.open

    def outcome(self) -> Any:
        """What the work yielded or raised."""
        if self._error is None:
            return self.need
        try:
            raise self._error
        finally:
            self._error = None


FOR_SYNC_CALLERS: Final = Driver()
FOR_ASYNC_CALLERS: Final = LoopDriver()

#: The driver that is stepping the work which asks.
DRIVER: Final[ContextVar[Driver]] = ContextVar("yaab_driver", default=FOR_SYNC_CALLERS)


def drive(work: Work[T], driver: Driver = FOR_SYNC_CALLERS, need: Any = None) -> T:
    """Returns the work's result, or PARK. `need` is what it is waiting for, if anything."""
    if DRIVER.get() is not driver or asyncio._get_running_loop() is not None:
        return cast(T, driver.variables().run(without_loop, drive, work, driver, need))
    errand = None
    try:
        if need is None:  # Most work ends here, and its StopIteration then has one frame to leave.
            need = work.send(None)
        while (need := driver.block(work, need)) is not PARK:
            errand = _errand_for(need, driver)
            _run(errand, driver)
            need = work.send(errand.result) if errand.error is None else work.throw(errand.error)
    except StopIteration as finished:
        need = finished.value
    except BaseException as error:
        if errand is not None and not errand.is_over():
            _call_off(errand, work, error)
        abandon(work, error)
        raise
    result: T = need
    return result


def _errand_for(need: Any, driver: Driver) -> Errand:
    if type(need) is Together and need.is_all_sync:

        def work_off(work: Work[None], errand: OnThreads) -> None:
            drive(work, Driver(errand.stop, driver.home or errand.post))

        workers: list[Any] = [partial(work_off, work) for work in need.workers]
        return OnThreads(workers, need.on_abort, need.polling(driver))

    async def meet(errand: Errand) -> Any:
        on_loop = LoopDriver(None, driver.home or errand.post, errand)
        DRIVER.set(on_loop)
        return await (need.suspend(on_loop) if isinstance(need, Need) else need)

    return OnLoop(meet)


def _run(errand: Errand, driver: Driver) -> None:
    def cancel() -> None:
        if type(reason := driver.stopped[0]) is not Stopped:  # Each task hears of that by itself.
            errand.cancel(reason)

    listeners = {} if driver.stop is None else driver.stop.listeners
    listeners[cancel] = None
    errand.start()
    if driver.stopped:
        cancel()
    errand.wait()
    del listeners[cancel]


def _call_off(errand: Errand, work: Work[Any], error: BaseException) -> None:
    """A second Ctrl-C frees the caller. The run keeps its claim until its nodes have stopped."""

    def end_later() -> None:
        errand.cancel(error)
        errand.inherit()
        abandon(work, error)

    try:
        errand.cancel(error)
        errand.wait()
    except BaseException:
        spawn(end_later)
        raise


def abandon(work: Work[Any], error: BaseException) -> None:
    """Ends work that nobody will step, so that it gives up its thread."""
    if getgeneratorstate(work) not in (GEN_CLOSED, GEN_RUNNING):
        with suppress(BaseException):
            drive(work, need=work.throw(error))
        work.close()

"""Runs the run loop, which is a coroutine, for a caller who is not async.

The coroutine is stepped right here, with no event loop, for as long as it has nothing to wait for.
Before it first awaits something real, it awaits `event_loop()`, and the rest runs on a loop.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds 25 µs to a call.
import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from inspect import CO_COROUTINE, CORO_CLOSED, CORO_RUNNING, getcoroutinestate
from queue import SimpleQueue
from threading import Event, Lock, Thread, current_thread, main_thread
from traceback import walk_stack
from types import FrameType
from typing import Any, Generic, TypeVar

from .._turns import event_loop

T = TypeVar("T")


class Lane:
    """Where a coroutine is being run: for the caller, or on a thread of a pool."""

    __slots__ = ("abandoned", "blocking", "on_loop")

    def __init__(self, blocking: bool, abandoned: Event | None = None) -> None:
        #: Whether nobody else depends on this OS thread, so that it may wait for the store.
        self.blocking = blocking
        self.on_loop = not blocking
        #: Stands in for cancellation, on a thread that cannot be cancelled.
        self.abandoned = abandoned

    async def enter_loop(self, awaitable: Any = None) -> None:
        """Must come before awaiting anything of the user's."""
        if not self.on_loop:
            try:
                await event_loop()
            except BaseException:
                # It will never be awaited, which is nothing to warn about.
                getattr(awaitable, "close", lambda: None)()
                raise
            self.on_loop = True

    def check(self) -> None:
        if self.abandoned is not None and self.abandoned.is_set():
            raise asyncio.CancelledError


def drive(work: Coroutine[Any, Any, T]) -> T:
    elsewhere = None
    try:
        work.send(None)
        if asyncio._get_running_loop() is None:
            return _finish_here(work)
        elsewhere = _LoopThread(work)
        return elsewhere.finish()
    except StopIteration as finished:
        result: T = finished.value
        return result
    except BaseException as error:
        if elsewhere is not None:
            elsewhere.stop()
        abandon(work, error)
        raise


def abandon(work: Coroutine[Any, Any, Any], error: BaseException) -> bool:
    """Ends a run that nobody will step, so that it gives up its thread. False if it had ended."""
    if getcoroutinestate(work) == CORO_CLOSED:
        return False
    with suppress(BaseException):
        work.throw(error)
    work.close()
    return True


def on_new_loop(work: Coroutine[Any, Any, T]) -> tuple[Callable[[], T], Callable[[], None]]:
    """A function that finishes `work`, and one that cancels it from another OS thread."""
    # With a factory, the loop does not replace one that the caller has set for this thread.
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def finish() -> T:
        # Not `runner.run`, which would keep Ctrl-C from a node or a write that is blocking.
        with runner:
            return loop.run_until_complete(task)

    def cancel() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(task.cancel)

    return finish, cancel


def _finish_here(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C within asyncio can lose a task's wakeup for good, so there it cancels instead."""
    if (
        current_thread() is not main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        return on_new_loop(work)[0]()
    is_interrupted, cancel = False, None

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            raise KeyboardInterrupt
        is_in_a_task = _is_in_a_task(frame)
        # Raised in a sibling's task, it would leave the others running.
        if not is_in_a_task or getcoroutinestate(work) != CORO_RUNNING:
            is_interrupted = True
            if cancel is not None:
                cancel()
        if is_in_a_task:
            raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, on_ctrl_c)
        finish, cancel = on_new_loop(work)
        if is_interrupted:
            cancel()
        return finish()
    finally:
        if signal.getsignal(signal.SIGINT) is on_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if is_interrupted:
            raise KeyboardInterrupt from None


def _is_in_a_task(innermost: FrameType | None) -> bool:
    """Whether a coroutine's own code is running, and not the machinery around it."""
    for frame, _ in walk_stack(innermost):
        if frame.f_globals.get("__package__") == "asyncio":
            return False
        if frame.f_code.co_flags & CO_COROUTINE:
            return True
    return False


class _LoopThread(Generic[T]):
    """Finishes a coroutine for a caller whose own OS thread has a running loop.

    The caller waits only on what is written in C, which Ctrl-C cannot leave half locked.
    """

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._work = work
        self._at_work = Lock()
        self._is_stopped = False
        self._cancel: Callable[[], None] = lambda: None
        self._outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def finish(self) -> T:
        Thread(target=copy_context().run, args=(self._run,), name="yaab-loop", daemon=True).start()
        result: T
        result, error = self._outcome.get()
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """After this the thread leaves the coroutine alone, even if it has yet to start."""
        self._is_stopped = True
        self._cancel()
        with self._at_work:
            pass

    def _run(self) -> None:
        with self._at_work:
            if self._is_stopped:
                return
            try:
                finish, self._cancel = on_new_loop(self._work)
                if self._is_stopped:
                    self._cancel()
                self._outcome.put((finish(), None))
            except BaseException as error:
                self._outcome.put((None, error))


async def in_thread(fn: Callable[..., T], *arguments: Any) -> T:
    """Like `asyncio.to_thread`, but on a thread of its own, which cancellation waits for."""
    pool = ThreadPoolExecutor(1, "yaab-node")
    running = asyncio.wrap_future(pool.submit(copy_context().run, _carefully, fn, arguments))
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def _carefully(fn: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    try:
        return fn(*arguments)
    except StopIteration as error:  # A future cannot carry it.
        raise RuntimeError("the node raised StopIteration") from error

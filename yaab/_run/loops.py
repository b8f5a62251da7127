"""Runs a coroutine for a caller who is not async, on an event loop that is made for it."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds 25 µs to a call.
import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from inspect import CO_COROUTINE, CORO_RUNNING, getcoroutinestate
from queue import SimpleQueue
from threading import Lock, Thread, current_thread, main_thread
from traceback import walk_stack
from types import FrameType
from typing import Any, Generic, TypeVar

T = TypeVar("T")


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


def finish_here(work: Coroutine[Any, Any, T]) -> T:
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


class LoopThread(Generic[T]):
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

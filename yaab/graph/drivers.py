"""Runs the run loop, which is a coroutine, for a caller who is not async.

The coroutine is stepped right here, with no event loop, for as long as it has nothing to wait for.
Before it first awaits something real, it awaits `event_loop()`, and the rest runs on a loop.
"""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Event
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@coroutine
def event_loop() -> Generator[None, None, None]:
    """Moves to an event loop. If there is one already, lets its other tasks run."""
    yield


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
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finish, cancel = on_new_loop(work)
    if asyncio._get_running_loop() is None:
        return finish()
    with ThreadPoolExecutor(1, "yaab-loop") as thread:
        outcome = thread.submit(finish)
        try:
            wait([outcome])
        except BaseException:
            cancel()
            raise
    return outcome.result()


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

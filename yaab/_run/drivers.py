"""Waits for what work needs. Only this file knows whether the caller may block.

`drive` steps the work right here, with no event loop, for as long as blocking meets its needs. So
a graph of sync nodes never makes a loop. At the first thing that has to be awaited, the same
generator moves to a new event loop and finishes there.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from inspect import GEN_CLOSED, getgeneratorstate
from threading import Event
from typing import Any, Final

from .._needs import Need, T, Work
from .loops import LoopThread, finish_here


class Driver:
    """`may_block` if nobody else depends on this OS thread, even once it has an event loop."""

    __slots__ = ("_may_block", "stop")

    def __init__(self, *, may_block: bool, stop: Event | None = None) -> None:
        self._may_block = may_block
        self.stop = stop

    def check(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise asyncio.CancelledError

    def block(self, work: Work[Any], error: BaseException | None = None) -> Any:
        """Returns the first need that blocking cannot meet. StopIteration has the work's result."""
        need = work.send(None) if error is None else work.throw(error)
        while isinstance(need, Need) and need.can_block:
            resume: Callable[[Any], Any]
            try:
                resume, outcome = work.send, need.block(self)
            except BaseException as raised:
                resume, outcome = work.throw, raised
            need = resume(outcome)
        return need

    async def finish(self, work: Work[T], need: Any = None) -> T:
        """`need` is what the work has yielded, if it has started."""
        resume: Callable[[Any], Any]
        send = work.send
        try:
            if need is None:
                need = send(None)
            while True:
                try:
                    if not isinstance(need, Need):
                        resume, outcome = send, await need
                    elif self._may_block and need.prefers_to_block:
                        resume, outcome = send, need.block(self)
                    else:
                        resume, outcome = send, await need.suspend(self)
                except BaseException as raised:
                    resume, outcome = work.throw, raised
                need = resume(outcome)
        except StopIteration as finished:
            result: T = finished.value
            return result
        except BaseException as error:
            abandon(work, error)
            raise


FOR_SYNC_CALLERS: Final = Driver(may_block=True)
FOR_ASYNC_CALLERS: Final = Driver(may_block=False)


def drive(work: Work[T], driver: Driver = FOR_SYNC_CALLERS) -> T:
    elsewhere = rest = None
    try:
        need = driver.block(work)
        rest = driver.finish(work, need)
        if asyncio._get_running_loop() is None:
            return finish_here(rest)
        elsewhere = LoopThread(rest)
        return elsewhere.finish()
    except StopIteration as finished:
        result: T = finished.value
        return result
    except BaseException as error:
        if elsewhere is not None:
            elsewhere.stop()
        abandon(work, error)
        if rest is not None:
            rest.close()
        raise


def abandon(work: Work[Any], error: BaseException) -> bool:
    """Ends work that nobody will step, so that it gives up its thread. False if it had ended."""
    if getgeneratorstate(work) == GEN_CLOSED:
        return False
    with suppress(BaseException):
        FOR_SYNC_CALLERS.block(work, error)
    work.close()
    return True


def is_on_a_loop() -> bool:
    return asyncio._get_running_loop() is not None


def cancellations() -> int:
    """How often the asyncio task that is running this code has been asked to stop."""
    task = asyncio._get_running_loop() and asyncio.current_task()
    return task.cancelling() if task else 0

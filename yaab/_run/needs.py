"""What a run can wait for, besides its store and its stream."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from threading import Event
from types import CoroutineType
from typing import Any, Final

from .._needs import Need, Waiter, Work, other_tasks
from ..exceptions import NodeTimeoutError
from .drivers import Driver, drive

_POLL_SECONDS: Final = 0.01


def result_of(awaitable: Any) -> Work[Any]:
    """Awaits something of the user's."""
    try:
        return (yield awaitable)
    except BaseException:
        if type(awaitable) is CoroutineType:
            awaitable.close()  # If it was never awaited, that is nothing to warn about.
        raise


class _Turn(Need):
    """A moment for the event loop's other tasks, and for a cancellation to arrive."""

    __slots__ = ()

    def block(self, driver: Waiter) -> None:
        driver.check()

    async def suspend(self, driver: Waiter) -> None:
        await other_tasks()
        driver.check()


TURN: Final = _Turn()


class Sleep(Need):
    """A wait between two attempts. `custom` is a policy's own way to sleep."""

    def __init__(self, seconds: float, custom: Callable[[], Awaitable[None]] | None) -> None:
        self._seconds = seconds
        self._custom = custom
        # Users' tests replace the async sleep, and expect sync graphs to use it too.
        self.can_block = custom is None and asyncio.sleep is asyncio.tasks.sleep

    def block(self, driver: Waiter) -> None:
        if self._seconds > 0:
            (time.sleep if driver.stop is None else driver.stop.wait)(self._seconds)
        driver.check()

    async def suspend(self, driver: Waiter) -> None:
        if self._custom is not None:
            await self._custom()
        elif self._seconds > 0:
            await asyncio.sleep(self._seconds)
        driver.check()


@dataclass
class Within(Need):
    """The work of a node that has a timeout."""

    can_block = False
    is_concurrent = True

    seconds: float
    node: str
    work: Work[Any]

    async def suspend(self, driver: Waiter) -> Any:
        limit = asyncio.timeout(self.seconds)
        try:
            async with limit:
                return await driver.finish(self.work)
        except TimeoutError as error:
            if not limit.expired():
                raise
            problem = f"node {self.node!r} took more than {self.seconds:g} s"
            raise NodeTimeoutError(problem) from error


@dataclass
class Together(Need):
    """Workers that run side by side on the event loop. `on_abort` hears of a cancellation first."""

    can_block = False
    is_concurrent = True

    first: Work[None]
    #: What `first` has yielded, if it has started.
    need: Any
    others: list[Work[None]]
    on_abort: Callable[[BaseException], None]

    async def suspend(self, driver: Waiter) -> None:
        helpers = [asyncio.create_task(driver.finish(work)) for work in self.others]
        try:
            await driver.finish(self.first, self.need)
            await asyncio.wait(helpers)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.on_abort(error)
            for helper in helpers:
                helper.cancel()
            await asyncio.gather(*helpers, return_exceptions=True)
            raise


class InThreads(Need):
    """Workers that run on a pool's OS threads. `poll` is called now and then on the waiting one.

    Threads cannot be cancelled, and a run must not give up its claim while they work. So a
    cancellation asks them to stop, and waits until they have.
    """

    def __init__(
        self,
        pool: ThreadPoolExecutor,
        workers: list[Work[None]],
        on_abort: Callable[[BaseException], None],
        poll: Callable[[], None] | None,
    ) -> None:
        self._pool = pool
        self._workers = workers
        self._on_abort = on_abort
        self._poll = poll
        self._stop = Event()
        self._running: list[Future[None]] = []

    def block(self, driver: Waiter) -> None:
        try:
            self._start()
            while wait(self._running, _POLL_SECONDS).not_done:
                driver.check()
                if self._poll is not None:
                    self._poll()
        except BaseException as error:
            self._abort(error)
            wait(self._running)
            raise

    async def suspend(self, driver: Waiter) -> None:
        try:
            self._start()
            running = set(map(asyncio.wrap_future, self._running))
            while running:
                _, running = await asyncio.wait(running, timeout=self._poll and _POLL_SECONDS)
                if self._poll is not None:
                    self._poll()
        except BaseException as error:
            self._abort(error)
            if not isinstance(error, GeneratorExit):
                await asyncio.gather(*map(asyncio.wrap_future, self._running))
            raise

    def _start(self) -> None:
        driver = Driver(may_block=True, stop=self._stop)
        for work in self._workers:
            self._running.append(self._pool.submit(copy_context().run, drive, work, driver))

    def _abort(self, error: BaseException) -> None:
        self._stop.set()
        self._on_abort(error)


class OnThread(Need):
    """A call on an OS thread of its own, which a cancellation waits for."""

    can_block = False

    def __init__(self, fn: Callable[..., Any], *arguments: Any) -> None:
        self._fn = fn
        self._arguments = arguments

    def suspend(self, driver: Waiter) -> Coroutine[Any, Any, Any]:
        pool = ThreadPoolExecutor(1, "yaab-node")
        running = asyncio.wrap_future(pool.submit(copy_context().run, self._call))
        pool.shutdown(wait=False)
        return _to_its_end(running)

    def _call(self) -> Any:
        try:
            return self._fn(*self._arguments)
        except StopIteration as error:  # A future cannot carry it.
            raise RuntimeError("the node raised StopIteration") from error


async def _to_its_end(running: asyncio.Future[Any]) -> Any:
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


def until_concurrent(work: Work[None]) -> Work[Any]:
    """Runs `work` until it waits for something of the user's. Returns that, or None at its end."""
    resume: Callable[[Any], Any] = work.send
    outcome = None
    while True:
        try:
            need = resume(outcome)
        except StopIteration:
            return None
        if not isinstance(need, Need) or need.is_concurrent:
            return need
        try:
            resume, outcome = work.send, (yield need)
        except BaseException as raised:
            resume, outcome = work.throw, raised

"""What a run can wait for, besides its store and its stream."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from .._needs import Need, Waiter, Work, other_tasks
from ..exceptions import NodeTimeoutError
from .errands import POLL_SECONDS
from .loops import Latch, Stoppable
from .threads import Stop, Stopped, sleep_unless


class _Turn(Need):
    """A moment on the event loop, for its other tasks and for a cancellation to arrive."""

    __slots__ = ()

    def block(self, driver: Waiter) -> None:
        driver.check()

    async def suspend(self, driver: Waiter) -> None:
        await other_tasks()
        driver.check()


class _Return(Need):
    __slots__ = ()

    def block(self, driver: Waiter) -> None:
        pass

    async def suspend(self, driver: Waiter) -> None:
        pass


class _ForTheDriver(Need):
    __slots__ = ()

    can_block = False


TURN: Final = _Turn()
#: To go on off the event loop, until the next need.
LEAVE_LOOP: Final = _ForTheDriver()
#: To get back to the event loop with a result. A cancellation waits for the need after this one.
RETURN: Final = _Return()
#: To be left alone until a stream's reader asks for more.
PARK: Final = _ForTheDriver()


class Sleep(Need):
    """A wait between two attempts. `custom` is a policy's own way to sleep."""

    def __init__(
        self, seconds: float, custom: Callable[[], Awaitable[None]] | None, stop: Stop
    ) -> None:
        self._seconds = seconds
        self._custom = custom
        self._stop = stop
        # Users' tests replace the async sleep, and expect sync graphs to use it too.
        self.can_block = custom is None and asyncio.sleep is asyncio.tasks.sleep

    def block(self, driver: Any) -> None:
        sleep_unless([self._stop, driver.stop] if driver.stop else [self._stop], self._seconds)

    async def suspend(self, driver: Waiter) -> None:
        with Stoppable(self._stop):
            if self._custom is not None:
                await self._custom()
            elif self._seconds > 0:
                await asyncio.sleep(self._seconds)
        driver.check()


@dataclass
class Within(Need):
    """Work that has a timeout. `what` names it in the error."""

    can_block = False
    is_concurrent = True

    seconds: float
    what: str
    work: Work[Any]

    async def suspend(self, driver: Any) -> Any:
        limit = asyncio.timeout(self.seconds)
        try:
            async with limit:
                return await driver.finish(self.work)
        except TimeoutError as error:
            if not limit.expired():
                raise
            raise NodeTimeoutError(f"{self.what} took more than {self.seconds:g} s") from error


@dataclass
class Stay(Need):
    """Work that awaits one thing after another. A sync caller moves it to a loop only once."""

    can_block = False
    is_concurrent = True

    work: Work[Any]

    def suspend(self, driver: Any) -> Awaitable[Any]:
        finishing: Awaitable[Any] = driver.finish(self.work)
        return finishing


@dataclass
class Shielded(Need):
    """A short wait that is seen through, however many cancellations arrive."""

    need: Need

    def block(self, driver: Waiter) -> None:
        self.need.block(driver)

    async def suspend(self, driver: Waiter) -> None:
        is_over, waiting = Latch(), asyncio.ensure_future(self.need.suspend(driver))
        waiting.add_done_callback(is_over.open)
        await is_over.wait()
        waiting.result()


@dataclass
class Together(Need):
    """Workers that run side by side. If one raises, or a cancellation comes, all are stopped.

    It is not over until they have stopped, since a run must keep its claim while they work.
    """

    can_block = False
    is_concurrent = True

    workers: list[Work[None]]
    #: Hears first why they are stopped.
    on_abort: Callable[[BaseException], None]
    #: To be called now and then, on the caller's OS thread.
    poll: Callable[[], None] | None
    #: What the first worker is waiting for, if it has started.
    need: Any = None
    #: Whether their sync functions may run at the same time.
    are_parallel: bool = False
    #: Whether a sync caller can do without an event loop.
    is_all_sync: bool = False

    def polling(self, driver: Any) -> Callable[[], None] | None:
        if self.poll is None or driver.home is None:
            return self.poll
        return partial(driver.home, self.poll)

    async def suspend(self, driver: Any) -> None:
        driver = driver.for_siblings(are_parallel=self.are_parallel)
        errors: list[BaseException] = []
        unfinished: dict[asyncio.Task[None], Work[None]] = {}

        def abort(error: BaseException) -> None:
            if not errors:
                errors.append(error)
                self.on_abort(error)
                if type(error) is not Stopped:  # Each hears of that by itself.
                    for task in unfinished:
                        task.cancel()

        async def finish(work: Work[None], need: Any) -> None:
            try:
                await driver.finish(work, need)
            except BaseException as error:  # SystemExit would otherwise stop the whole loop.
                abort(error)

        def leave(task: asyncio.Task[None]) -> None:
            work = unfinished.pop(task)
            if task.cancelled():  # It never started, or was on its way out.
                abort(asyncio.CancelledError())
                with suppress(BaseException):
                    work.throw(errors[0])
            if not unfinished:
                have_stopped.open()

        have_stopped = Latch(lambda: abort(asyncio.CancelledError()))
        for index, work in enumerate(self.workers):
            task = asyncio.create_task(finish(work, None if index else self.need))
            task.add_done_callback(leave)
            unfinished[task] = work
        if (poll := self.polling(driver)) is not None:
            _repeat(poll, lambda: bool(unfinished))
        if (cancellation := await have_stopped.wait()) is not None:
            raise cancellation
        if errors:
            raise errors.pop()


def _repeat(call: Callable[[], None], is_wanted: Callable[[], bool]) -> None:
    if is_wanted():
        call()
        asyncio.get_running_loop().call_later(POLL_SECONDS, _repeat, call, is_wanted)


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

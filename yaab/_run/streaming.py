"""Runs a call for whoever iterates over `stream` or `astream`."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, Final, TypeAlias

from .._needs import Need, Work
from .._thread.views import GraphResult
from .drivers import FOR_ASYNC_CALLERS, Driver, abandon
from .events import Event, EventQueue
from .loops import on_new_loop
from .needs import TURN

Start: TypeAlias = Callable[[EventQueue], Work[GraphResult]]


class _HandOver(Need):
    """The reader is the one who steps the run, and has events to take."""

    can_block = False


_HAND_OVER: Final = _HandOver()


class _SyncQueue(EventQueue):
    """The run is stepped by the reader for as long as it can be, and then moves to a thread."""

    def __init__(self, kinds: frozenset[str]) -> None:
        super().__init__(kinds)
        self.items: SimpleQueue[Any] = SimpleQueue()
        self.is_inline = False
        self.push = self.items.put  # type: ignore[method-assign]

    def after_step(self) -> Need | None:
        if not self.is_inline:
            return super().after_step()
        unread, self.unread = self.unread, 0
        return _HAND_OVER if unread else None

    def within_step(self) -> Need | None:
        return self.after_step() if self.is_inline else super().within_step()


def stream(start: Start, kinds: frozenset[str], needs_thread: bool) -> Generator[Event, None, None]:
    """`needs_thread` if events can arise while the run is inside a node."""
    events = _SyncQueue(kinds)
    work, items, need = start(events), events.items, None
    driver = Driver(may_block=True, stop=events.closed)
    events.is_inline = not needs_thread
    # Taken by the OS thread that is to end the run. Ctrl-C can come while the other is starting.
    duty = Lock()
    try:
        while events.is_inline:
            events.is_inline = (need := driver.block(work)) is _HAND_OVER
            while events.is_inline and not items.empty():
                yield items.get()
        yield from _from_thread(driver, work, need, events, duty)
    except BaseException as ending:
        events.closed.set()
        if duty.acquire(blocking=False) and not abandon(work, asyncio.CancelledError()):
            while not items.empty():
                yield items.get()
        if not isinstance(ending, StopIteration):
            raise


def _from_thread(
    driver: Driver, work: Work[GraphResult], need: Any, events: _SyncQueue, duty: Lock
) -> Generator[Event, None, None]:
    """`need` is what the work has yielded, if it has started."""
    endings: list[BaseException | None] = []
    cancellers: list[Callable[[], None]] = []

    def run() -> None:
        if not duty.acquire(blocking=False):
            return
        try:
            first = driver.block(work) if need is None else need
            finish, cancel = on_new_loop(driver.finish(work, first))
            cancellers.append(cancel)
            if events.closed.is_set():
                cancel()
            finish()
            endings.append(None)
        except StopIteration:
            endings.append(None)
        except BaseException as error:
            abandon(work, error)
            endings.append(error)
        events.items.put(None)

    try:
        # A daemon, because a reader may keep a half-read stream until the program ends.
        Thread(target=copy_context().run, args=(run,), name="yaab-stream", daemon=True).start()
        while (item := events.items.get()) is not None:
            if type(item) is Event:
                yield item
            else:
                _acknowledge(item)
    finally:
        events.closed.set()
        for cancel in cancellers:
            cancel()
        if duty.acquire(blocking=False):
            abandon(work, asyncio.CancelledError())
        else:
            while not endings and not sys.is_finalizing():
                if isinstance(item := events.items.get(), Future):
                    _acknowledge(item)
    if endings[0] is not None:
        raise endings[0]


class _AsyncQueue(EventQueue):
    def __init__(self, kinds: frozenset[str]) -> None:
        super().__init__(kinds)
        self.items: deque[Any] = deque()
        self._loop = asyncio.get_running_loop()
        self._sleeper: asyncio.Future[None] | None = None

    def shares_this_thread(self) -> bool:
        return "custom" in self.kinds and asyncio._get_running_loop() is self._loop

    def within_step(self) -> Need | None:
        return super().within_step() or (TURN if self._sleeper is None and self.items else None)

    async def arrival(self) -> None:
        sleeper = self._sleeper = self._loop.create_future()
        if not self.items:
            await sleeper

    def push(self, item: Any) -> None:
        self.items.append(item)
        if (sleeper := self._sleeper) is not None:
            self._sleeper = None
            if asyncio._get_running_loop() is self._loop:
                _acknowledge(sleeper)
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(_acknowledge, sleeper)

    def until_read(self) -> Awaitable[None]:
        if asyncio._get_running_loop() is not self._loop:
            return super().until_read()
        mark = self._loop.create_future()
        self.unread = 0
        self.push(mark)
        return mark


async def astream(start: Start, kinds: frozenset[str]) -> AsyncGenerator[Event, None]:
    events = _AsyncQueue(kinds)
    items = events.items
    task = asyncio.create_task(FOR_ASYNC_CALLERS.finish(start(events)))
    task.add_done_callback(lambda _: events.push(None))
    try:
        while True:
            while not items:
                await events.arrival()
            item = items.popleft()
            if type(item) is Event:
                yield item
            elif item is None:
                break
            else:
                _acknowledge(item)
    except BaseException:
        events.closed.set()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()


def _acknowledge(mark: Future[None] | asyncio.Future[None]) -> None:
    with suppress(Exception):  # The run has stopped waiting for it.
        mark.set_result(None)

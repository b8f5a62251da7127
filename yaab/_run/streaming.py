"""Takes a run's events to whoever iterates over `stream` or `astream`.

The run waits after each superstep until its events have been taken, so a consumer who stops
iterating stops the run there.
"""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from operator import add
from queue import SimpleQueue
from threading import Event as Flag
from threading import Lock, Thread
from types import coroutine
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from .._core import engine
from .._program.commands import Update
from .._program.messages import add_messages, as_list
from .._program.topology import Node
from .._thread.result import GraphResult
from .._turns import event_loop
from .._values import Overwrite
from ..exceptions import InvalidArgumentError, SerializationError
from .drivers import Lane, abandon, on_new_loop

if TYPE_CHECKING:
    from .tasks import Tasks

DEFAULT_KINDS: Final = frozenset({"update", "custom", "retry", "interrupt", "result"})
_KINDS: Final = DEFAULT_KINDS | {"values"}

# How far a run may get ahead of its consumer within one superstep.
_MAX_BACKLOG: Final = 4096
_CLOSE_CHECK_SECONDS: Final = 0.05

Start: TypeAlias = Callable[[Lane, "Feed"], Coroutine[Any, Any, GraphResult]]


class Event(NamedTuple):
    kind: str
    step: int
    #: Inside a subgraph, "subgraph/node". None for "values" and "result".
    node: str | None
    data: Any


_new_event: Final = tuple.__new__


def check_kinds(kinds: Iterable[str] | None) -> frozenset[str]:
    chosen = (
        DEFAULT_KINDS if kinds is None else frozenset([kinds] if isinstance(kinds, str) else kinds)
    )
    for kind in chosen - _KINDS:
        raise InvalidArgumentError(f"unknown kind of event {kind!r}: use any of {sorted(_KINDS)}")
    return chosen


class Feed:
    """Its queue holds events, futures for the consumer to resolve in passing, and at last None."""

    def __init__(self, kinds: frozenset[str]) -> None:
        self.kinds = kinds
        self.closed = Flag()
        self._unheard = 0

    def put(self, kind: str, step: int, node: str | None, data: Any) -> None:
        if kind in self.kinds:
            self._unheard += 1
            self._push(_new_event(Event, (kind, step, node, data)))

    def emit(self, step: int, node: str, data: Any) -> None:
        if self.closed.is_set():
            raise asyncio.CancelledError
        if "custom" in self.kinds:
            # Not through `put`: tokens come by the thousand, and the call would cost a fifth.
            if type(data) is not str and type(data) is not int:
                data = _detached(data)
            self._unheard += 1
            self._push(_new_event(Event, ("custom", step, node, data)))
            if self._unheard > _MAX_BACKLOG and not self.would_be_blocked():
                self._block_until_heard()

    def put_updates(self, tasks: "Tasks", step: int, node: Node, updates: list[Update]) -> None:
        if "update" in self.kinds:
            for update in updates if len(updates) == 1 else _merged(updates, tasks.app._reducers):
                self.put("update", step, tasks.scope + node.name, _detached(update))

    def put_result(self, step: int, result: GraphResult) -> None:
        for question in result.interrupts:
            self.put("interrupt", step, question.node, question)
        self.put("result", step, None, result)

    async def offer(self, lane: Lane) -> None:
        """Give the consumer a chance, within a superstep."""
        if self._unheard > _MAX_BACKLOG:
            await self.barrier(lane)

    async def barrier(self, lane: Lane) -> None:
        """Wait until every event so far has been taken, and the next one is asked for."""
        if not self._unheard:
            return
        if lane.on_loop:
            await self._heard()
        else:
            self._block_until_heard()

    def would_be_blocked(self) -> bool:
        """Whether the consumer needs this very OS thread, to hear what a node emits."""
        return False

    def _push(self, item: Any) -> None:
        raise NotImplementedError

    def _mark(self) -> Future[None]:
        heard: Future[None] = Future()
        self._unheard = 0
        self._push(heard)
        return heard

    def _heard(self) -> asyncio.Future[None]:
        return asyncio.wrap_future(self._mark())

    def _block_until_heard(self) -> None:
        heard = self._mark()
        while not self.closed.is_set() and not wait([heard], _CLOSE_CHECK_SECONDS).done:
            pass


def _merged(updates: list[Update], reducers: dict[str, Any]) -> list[Update]:
    """A subgraph's writes as few updates as have the same effect. No reducer of a user's is run."""
    last: dict[str, Any] = {}
    merged: list[Update] = [last]
    for update in map(_detached, updates):
        for key, value in (update or {}).items():
            reducer, earlier = reducers.get(key), last.get(key)
            if key not in last or reducer is None or type(value) is Overwrite:
                last[key] = value
            elif type(earlier) is not Overwrite and reducer in ("append", add_messages):
                last[key] = as_list(earlier)
                last[key] += as_list(value)
            elif reducer in ("add", add) and type(earlier) is type(value) in (int, str, list):
                last[key] += value
            else:
                merged.append(last := {key: value})
    return merged


def _detached(value: Any) -> Any:
    """So that neither the run nor the consumer sees what the other does to it later."""
    try:
        return engine.copy_value(value)
    except SerializationError:
        return value


def _acknowledge(mark: Future[None] | asyncio.Future[None]) -> None:
    with suppress(Exception):  # The run has stopped waiting for it.
        mark.set_result(None)


_EVENTS_WAITING: Final = object()


@coroutine
def _hand_over() -> Generator[object, None, None]:
    yield _EVENTS_WAITING


class _SyncFeed(Feed):
    """The run is stepped by the consumer for as long as it can be, and then moves to a thread."""

    def __init__(self, kinds: frozenset[str]) -> None:
        super().__init__(kinds)
        self.queue: SimpleQueue[Any] = SimpleQueue()
        self.is_inline = False
        self._push = self.queue.put  # type: ignore[method-assign]

    async def offer(self, lane: Lane) -> None:
        if self.is_inline or self._unheard > _MAX_BACKLOG:
            await self.barrier(lane)

    async def barrier(self, lane: Lane) -> None:
        if not self.is_inline:
            await super().barrier(lane)
        elif self._unheard:
            self._unheard = 0
            await _hand_over()


def stream(start: Start, kinds: frozenset[str], needs_thread: bool) -> Generator[Event, None, None]:
    """`needs_thread` if events can arise while the run is inside a node."""
    feed = _SyncFeed(kinds)
    work, queue = start(Lane(True, feed.closed), feed), feed.queue
    feed.is_inline = not needs_thread
    # Taken by the OS thread that is to end the run. Ctrl-C can come while the other is starting.
    duty = Lock()
    try:
        while feed.is_inline:
            feed.is_inline = work.send(None) is _EVENTS_WAITING
            while feed.is_inline and not queue.empty():
                yield queue.get()
        yield from _from_thread(work, feed, duty, on_loop=not needs_thread)
    except BaseException as ending:
        feed.closed.set()
        if duty.acquire(blocking=False) and not abandon(work, asyncio.CancelledError()):
            while not queue.empty():
                yield queue.get()
        if not isinstance(ending, StopIteration):
            raise


def _from_thread(
    work: Coroutine[Any, Any, GraphResult], feed: _SyncFeed, duty: Lock, on_loop: bool
) -> Generator[Event, None, None]:
    endings: list[BaseException | None] = []
    cancellers: list[Callable[[], None]] = []

    def run() -> None:
        if not duty.acquire(blocking=False):
            return
        try:
            if not on_loop:
                work.send(None)
            finish, cancel = on_new_loop(work)
            cancellers.append(cancel)
            if feed.closed.is_set():
                cancel()
            finish()
            endings.append(None)
        except StopIteration:
            endings.append(None)
        except BaseException as error:
            abandon(work, error)
            endings.append(error)
        feed.queue.put(None)

    try:
        # A daemon, because a consumer may keep a half-read stream until the program ends.
        Thread(target=copy_context().run, args=(run,), name="yaab-stream", daemon=True).start()
        while (item := feed.queue.get()) is not None:
            if type(item) is Event:
                yield item
            else:
                _acknowledge(item)
    finally:
        feed.closed.set()
        for cancel in cancellers:
            cancel()
        if duty.acquire(blocking=False):
            abandon(work, asyncio.CancelledError())
        else:
            while not endings and not sys.is_finalizing():
                if isinstance(item := feed.queue.get(), Future):
                    _acknowledge(item)
    if endings[0] is not None:
        raise endings[0]


class _AsyncFeed(Feed):
    def __init__(self, kinds: frozenset[str]) -> None:
        super().__init__(kinds)
        self.queue: deque[Any] = deque()
        self._loop = asyncio.get_running_loop()
        self._sleeper: asyncio.Future[None] | None = None

    def would_be_blocked(self) -> bool:
        return "custom" in self.kinds and asyncio._get_running_loop() is self._loop

    async def offer(self, lane: Lane) -> None:
        if self._unheard > _MAX_BACKLOG:
            await self.barrier(lane)
        elif self._sleeper is None and self.queue and lane.on_loop:
            await event_loop()

    async def arrival(self) -> None:
        sleeper = self._sleeper = self._loop.create_future()
        if not self.queue:
            await sleeper

    def _push(self, item: Any) -> None:
        self.queue.append(item)
        if (sleeper := self._sleeper) is not None:
            self._sleeper = None
            if asyncio._get_running_loop() is self._loop:
                _acknowledge(sleeper)
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(_acknowledge, sleeper)

    def _heard(self) -> asyncio.Future[None]:
        if asyncio._get_running_loop() is not self._loop:
            return super()._heard()
        heard = self._loop.create_future()
        self._unheard = 0
        self._push(heard)
        return heard


async def astream(start: Start, kinds: frozenset[str]) -> AsyncGenerator[Event, None]:
    feed = _AsyncFeed(kinds)
    queue = feed.queue
    task = asyncio.create_task(start(Lane(False), feed))
    task.add_done_callback(lambda _: feed._push(None))
    try:
        while True:
            while not queue:
                await feed.arrival()
            item = queue.popleft()
            if type(item) is Event:
                yield item
            elif item is None:
                break
            else:
                _acknowledge(item)
    except BaseException:
        feed.closed.set()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()

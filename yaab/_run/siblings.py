"""Runs the tasks of a superstep that has several, and keeps what each has finished.

Workers take tasks from one queue. There is a single worker until a node has something to await, or
until a thread pool is asked for.
"""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Event
from time import monotonic, time
from typing import Any, Final, TypeAlias

from .._core import encode_checkpoint
from .._locks import release_if_held
from .._program.commands import Outcome, updates_in
from .._program.topology import Node
from .._thread.ledger import TASK_DEPTH
from .._turns import TIME_SLICE, event_loop
from ..exceptions import InvalidUpdateError, SerializationError
from .drivers import Lane, drive
from .tasks import PAUSED, Attempt, Tasks

Queue: TypeAlias = Iterator[tuple[int, Node]]

_POLL_SECONDS: Final = 0.01
_UNFINISHED: Final[Any] = object()


class Siblings:
    def __init__(self, tasks: Tasks, nodes: tuple[Node, ...], limit: int | None) -> None:
        self.nodes = nodes
        #: By task: an update, or [updates, goto].
        self.results: list[Any] = [_UNFINISHED] * len(nodes)
        self.are_plain = True
        self.is_paused = False
        #: By task, when it started and ended, if the store outlives the process.
        self.timings: list[list[int]] = []
        self._tasks = tasks
        self._keys = tasks.key_of("")
        self._error: BaseException | None = None
        self._helpers: list[asyncio.Task[None]] | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._in_pool: set[Future[None]] = set()

        pending = self._recall() if tasks.ledger.sections else list(enumerate(nodes))
        self._queue: Queue = iter(pending)
        self._width = min(limit or len(pending), len(pending))
        if limit is not None and self._width > 1:
            self._pool = ThreadPoolExecutor(self._width, "yaab-node")
            self._abandoned = Event()

    def _recall(self) -> list[tuple[int, Node]]:
        ledger, pending = self._tasks.ledger, []
        for index, node in enumerate(self.nodes):
            key = f"{self._keys}{index}"
            if (result := ledger.get("finished", key)) is not None:
                self.results[index] = result
                self.are_plain &= type(result) is dict
            elif ledger.get("questions", key):
                self.is_paused = True
            else:
                pending.append((index, node))
        return pending

    def publish(self) -> None:
        """Enter the results so far in the ledger, as the superstep will not end now."""
        for index, result in enumerate(self.results):
            if result is not _UNFINISHED:
                self._tasks.ledger.set("finished", f"{self._keys}{index}", result or {})

    def discard(self, index: int) -> None:
        self.results[index] = _UNFINISHED

    async def run(self) -> None:
        """After a failure no more nodes start, but those under way finish, and are kept."""
        try:
            await self._start_workers()
            if self._helpers:
                await asyncio.wait(self._helpers)
        except BaseException as error:
            self._error = error
            await self._wind_down(error)
            raise
        finally:
            if self._pool is not None:
                self._pool.shutdown(wait=False)
        if self._error is not None:
            raise self._error

    def spread_out(self) -> None:
        """A node is about to wait on the event loop, so let the others start."""
        if self._helpers is None:
            lane = self._tasks.lane
            self._helpers = [
                asyncio.create_task(self._help(self._queue, lane)) for _ in range(self._width - 1)
            ]

    def check_untouched(self, node: Node, index: int) -> None:
        tasks = self._tasks
        if not tasks.is_send(index) and tasks.tracker.changed():
            keys = ", ".join(map(repr, changed_keys(tasks.tracker.saved(), tasks.tracker.state)))
            suspects = "" if self._helpers is None and self._pool is None else " or a sibling"
            raise InvalidUpdateError(
                f"node {tasks.scope + node.name!r}{suspects} changed {keys or 'the state'} in "
                "place, while other nodes read the same state; return an update instead"
            )

    async def _start_workers(self) -> None:
        lane = self._tasks.lane
        if self._pool is None:
            await self._work(self._queue, lane)
        elif lane.on_loop or any(node.is_async for node in self.nodes):
            await self._tasks.prepare_to_wait(None, lane)
            await self._work(self._queue, lane)
        else:
            # This thread will be blocked, so what tells it to stop must reach the pool's too.
            self._abandoned = lane.abandoned or self._abandoned
            workers = [self._submit(self._pool, self._queue) for _ in range(self._width)]
            while wait(workers, _POLL_SECONDS).not_done:
                self._poll()

    def _poll(self) -> None:
        try:
            if self._tasks.lane is (self._tasks.root or self._tasks).lane:
                self._tasks.ledger.journal.poll()
        except Exception as error:
            self._fail(error)

    async def _work(self, queue: Queue, lane: Lane) -> None:
        tasks, results = self._tasks, self.results
        pool = self._pool if lane is tasks.lane else None
        attempt, copy, changed = tasks.attempt, tasks.copy, tasks.tracker.changed
        is_watched = tasks.ledger.journal.keeps_notes or tasks.feed is not None
        is_shared = is_watched or not lane.blocking or lane.abandoned is not None
        yield_at = started = 0.0
        for index, node in queue:
            try:
                if is_shared:
                    yield_at = await self._make_way(lane, yield_at)
                    started = time()
                if self._error is not None:
                    return
                if pool is not None and not node.is_async:
                    await asyncio.wrap_future(self._submit(pool, iter([(index, node)])))
                    self._poll()
                    continue
                result: Any = attempt(node, index)
                if type(result) is Attempt:
                    result = await tasks.settle(result, lane)
                    if result is PAUSED:
                        self.is_paused = True
                        continue
                    if type(result) is Outcome:
                        result, self.are_plain = list(result), False
                if tasks.sends is not None or changed():
                    self.check_untouched(node, index)
                try:
                    results[index] = copy(result, TASK_DEPTH)
                except SerializationError:
                    self._blame(result, node)
                    raise
                if is_watched:
                    self._announce(index, node, started)
            except Exception as error:
                self._fail(error)

    async def _make_way(self, lane: Lane, yield_at: float) -> float:
        """Between a worker's tasks, let the store, the stream and the event loop catch up."""
        lane.check()
        if yield_at:
            if waiting := self._tasks.ledger.journal.keep_up(lane.blocking):
                await waiting
            if self._tasks.feed is not None:
                await self._tasks.feed.offer(lane)
            if monotonic() < yield_at:
                return yield_at
            if lane.on_loop:
                await event_loop()
        return monotonic() + TIME_SLICE

    def _blame(self, result: Any, node: Node) -> None:
        for update in updates_in(result):
            self._tasks.savable(update, node, "state")
        self._tasks.savable(result[1], node, "goto")

    def _announce(self, index: int, node: Node, started: float) -> None:
        tasks, result = self._tasks, self.results[index]
        if tasks.ledger.journal.keeps_notes:
            tasks.ledger.note("finished", f"{self._keys}{index}", result or {})
            self.timings.append([index, int(started * 1e6), int((time() - started) * 1e6)])
        if tasks.feed is not None:
            tasks.feed.put_updates(tasks, tasks.ledger.step + 1, node, updates_in(result))

    async def _help(self, queue: Queue, lane: Lane) -> None:
        try:
            await self._work(queue, lane)
        except BaseException as error:
            self._fail(error)

    def _submit(self, pool: ThreadPoolExecutor, queue: Queue) -> Future[None]:
        lane = Lane(True, self._abandoned)
        future = pool.submit(copy_context().run, lambda: drive(self._help(queue, lane)))
        self._in_pool.add(future)
        future.add_done_callback(self._in_pool.discard)
        return future

    def _fail(self, error: BaseException) -> None:
        with self._tasks.ledger.lock:
            if self._error is None:
                self._error = error

    async def _wind_down(self, error: BaseException) -> None:
        """Threads cannot be cancelled, and the run must not give up its claim while they work."""
        if self._pool is not None:
            self._abandoned.set()
        if isinstance(error, GeneratorExit):
            return
        release_if_held(self._tasks.ledger.lock)
        self._tasks.ledger.journal.after_interruption()
        if self._helpers is None:
            wait(self._in_pool.copy())
            return
        for helper in self._helpers:
            helper.cancel()
        threads = [asyncio.wrap_future(future) for future in self._in_pool.copy()]
        await asyncio.gather(*self._helpers, *threads, return_exceptions=True)


def changed_keys(saved: dict[str, Any], live: dict[str, Any]) -> list[str]:
    return [key for key in saved | live if _differs(saved, live, key)]


def _differs(saved: dict[str, Any], live: dict[str, Any], key: str) -> bool:
    with suppress(KeyError, SerializationError):
        return encode_checkpoint(saved[key]) != encode_checkpoint(live[key])
    return True

"""Runs the nodes of a superstep that has several, and keeps what each has finished.

Workers take tasks from one queue. There is a single worker until a node has something to await, or
until a thread pool is asked for.
"""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Event, RLock
from typing import Any, Final

from yaab._core import encode_checkpoint
from yaab.exceptions import InvalidUpdateError, SerializationError
from yaab.graph.drivers import drive
from yaab.graph.tasks import TASK_DEPTH, Attempt, Paused, Tasks, Update
from yaab.graph.topology import Node

_UNFINISHED: Final[Any] = object()


class Siblings:
    def __init__(self, tasks: Tasks, nodes: tuple[Node, ...], limit: int | None) -> None:
        snapshot = tasks.tracker.snapshot
        self.nodes = nodes
        self.step = tasks.step
        self.updates: list[Update] = [_UNFINISHED] * len(nodes)
        self.questions: dict[str, dict[str, Any]] = snapshot.pop("questions", {})
        #: Set when the run is cancelled.
        self.abandoned = Event()
        #: Puts the journal's notes in order when they come from several OS threads.
        self.lock = RLock()
        self._tasks = tasks
        self._discarded: dict[str, None] = {}
        self._error: BaseException | None = None
        self._helpers: list[asyncio.Task[None]] | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._in_pool: set[Future[None]] = set()
        self._wants_pool = limit is not None and limit > 1

        finished = snapshot.pop("finished", {})
        for task, update in finished.items():
            self.updates[int(task)] = update
        pending = list(enumerate(nodes))
        if finished or self.questions:
            settled = finished | self.questions
            pending = [task for task in pending if str(task[0]) not in settled]
        self._queue: Iterator[tuple[int, Node]] = iter(pending)
        self._width = min(limit or len(pending), len(pending))

    def finished(self) -> dict[str, dict[str, Any]]:
        """The updates so far, by task."""
        return {
            str(index): update or {}
            for index, update in enumerate(self.updates)
            if update is not _UNFINISHED
        }

    def discard(self, index: int) -> None:
        self._discarded[str(index)] = None

    def progress(self) -> dict[str, Any]:
        """A note of all that a later run need not do again."""
        return {"finished": self.finished() | self._discarded, "questions": self.questions}

    async def run(self) -> None:
        """After a failure no more nodes start, but those under way finish, and are kept."""
        try:
            if self._wants_pool and self._width > 1:
                self._pool = ThreadPoolExecutor(self._width, "yaab-node")
            await self._start_workers()
            if self._helpers:
                await asyncio.wait(self._helpers)
        except BaseException as error:
            self._error = error
            self.abandoned.set()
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
            self._helpers = [asyncio.create_task(self._help()) for _ in range(self._width - 1)]

    def check_untouched(self, node: Node) -> None:
        tracker = self._tasks.tracker
        if tracker.changed():
            live, saved = tracker.state, tracker.saved()
            keys = [key for key in saved | live if _differs(saved, live, key)] or list(live)
            suspects = "" if self._helpers is None and self._pool is None else " or a sibling"
            raise InvalidUpdateError(
                f"node {node.name!r}{suspects} changed {', '.join(map(repr, keys))} in place, in a "
                "superstep where other nodes read the same state; return an update instead"
            )

    async def _start_workers(self) -> None:
        if self._pool is None:
            await self._work()
        elif self._tasks.on_loop or any(node.is_async for node in self.nodes):
            await self._tasks.enter_loop()
            self.spread_out()
            await self._work()
        else:
            wait([self._submit(self._pool, self._queue) for _ in range(self._width)])

    async def _work(self, queue: Iterator[tuple[int, Node]] | None = None) -> None:
        """`queue` is given in the pool, where waiting means blocking."""
        tasks, journal, in_pool = self._tasks, self._tasks.journal, queue is not None
        pool = None if in_pool else self._pool
        has_noted = False
        for index, node in queue or self._queue:
            try:
                if has_noted and (waiting := journal.keep_up(in_pool)):
                    await waiting
                if self._error is not None:
                    return
                if pool is not None and not node.is_async:
                    await asyncio.wrap_future(self._submit(pool, iter([(index, node)])))
                    continue
                outcome: Any = tasks.attempt(node, index)
                if type(outcome) is Attempt:
                    outcome = await tasks.settle(outcome, in_pool)
                    if type(outcome) is Paused:
                        self.questions[str(index)] = outcome.question
                        continue
                self._keep(index, node, outcome)
                if journal.keeps_notes:
                    with self.lock:
                        journal.note("finished", str(index), self.updates[index] or {})
                    has_noted = True
            except Exception as error:
                self._fail(error)

    def _keep(self, index: int, node: Node, update: Update) -> None:
        self.check_untouched(node)
        try:
            # A copy is safe from whatever runs before the fold, and is known to be fit to save.
            self.updates[index] = self._tasks.copy(update, TASK_DEPTH)
        except SerializationError as error:
            error.node = node.name
            error.path.insert(0, "state")
            raise

    async def _help(self, queue: Iterator[tuple[int, Node]] | None = None) -> None:
        try:
            await self._work(queue)
        except BaseException as error:
            self._fail(error)

    def _submit(self, pool: ThreadPoolExecutor, queue: Iterator[tuple[int, Node]]) -> Future[None]:
        future = pool.submit(copy_context().run, lambda: drive(self._help(queue)))
        self._in_pool.add(future)
        future.add_done_callback(self._in_pool.discard)
        return future

    def _fail(self, error: BaseException) -> None:
        with self.lock:
            self._error = self._error or error

    async def _wind_down(self, error: BaseException) -> None:
        """Threads cannot be cancelled, and the run must not give up its claim while they work."""
        if isinstance(error, GeneratorExit):
            return
        if self._helpers is None:
            wait(self._in_pool.copy())
            return
        for helper in self._helpers:
            helper.cancel()
        threads = [asyncio.wrap_future(future) for future in self._in_pool.copy()]
        await asyncio.gather(*self._helpers, *threads, return_exceptions=True)


def _differs(saved: dict[str, Any], live: dict[str, Any], key: str) -> bool:
    with suppress(KeyError, SerializationError):
        return encode_checkpoint(saved[key]) != encode_checkpoint(live[key])
    return True

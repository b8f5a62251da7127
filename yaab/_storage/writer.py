"""The OS thread that waits for a database on behalf of event loops and of busy runs."""

import asyncio
import atexit
import os
import sys
from collections import defaultdict
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import RLock, Thread
from time import monotonic, sleep
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

from .._locks import release_if_held
from .connection import SharedConnection, disconnect_all
from .requests import StoreRequest, WriteBuffer

#: How long finished work may wait for the next write.
TICK = 0.005
#: How long a cancelled run, or a process that exits, waits for its last writes.
HURRIED_SECONDS = 1.0
_LINGER = 0.5


class Leaseholder(Protocol):
    def catch_up(self, everything: bool = False) -> None: ...
    def renew_lease(self, if_before: float) -> None: ...


class _Waiter(NamedTuple):
    request: StoreRequest
    asked: int
    future: asyncio.Future[Any]


class Writer:
    """Starts when there is work, and ends once there has been none for a moment."""

    def __init__(self, connection: SharedConnection, lease_seconds: float) -> None:
        self.connection = connection
        self.lease_ms = max(1, round(lease_seconds * 1000))
        #: The runs that have something to write at the next tick.
        self.behind: set[Leaseholder] = set()
        #: By thread id, the last writes of runs that did not wait for them.
        self.unattended: dict[str, WriteBuffer] = {}
        #: The async runs that are about to read their thread.
        self.arriving: set[Leaseholder] = set()
        #: When a run that never had to wait lets the event loop's other tasks have a turn.
        self.yield_at = 0.0
        self._renew_after = lease_seconds / 4
        self._leaseholders: set[Leaseholder] = set()
        self._requests: SimpleQueue[_Waiter] = SimpleQueue()
        # Reentrant, because a finalizer may end a run at any point.
        self._lifecycle = RLock()
        self._running = False
        self._pid = os.getpid()
        _writers.add(self)

    def was_forked(self) -> bool:
        return self._pid != os.getpid()

    def is_gone(self) -> bool:
        """Whether its OS thread cannot run again, perhaps with locks that it will never release."""
        return sys.is_finalizing() or self.was_forked()

    def watch(self, run: Leaseholder) -> None:
        self._leaseholders.add(run)
        self._ensure_running()

    def forget(self, run: Leaseholder) -> None:
        self._leaseholders.discard(run)
        self.behind.discard(run)

    def has_one_run(self) -> bool:
        return len(self._leaseholders) + len(self.arriving) <= 1

    def after_interruption(self) -> None:
        release_if_held(self._lifecycle)

    def submit(self, request: StoreRequest) -> asyncio.Future[Any]:
        """Resolves when what has been asked of `request` so far is done."""
        future = asyncio.get_running_loop().create_future()
        self.connection.enqueue(request)
        self._requests.put(_Waiter(request, request.asked, future))
        self._ensure_running()
        return future

    def send_unattended(self, buffer: WriteBuffer) -> None:
        self.connection.enqueue(buffer)
        with self._lifecycle:
            self.unattended[buffer.thread_id] = buffer
            self._ensure_running()

    def send_everything(self) -> list[StoreRequest]:
        """Returns what is on its way."""
        for run in self._leaseholders.copy():
            run.catch_up(everything=True)
        return self.connection.queued_writes()

    def _ensure_running(self) -> None:
        with self._lifecycle:
            if not self._running:
                Thread(target=self._serve, name="yaab-writer", daemon=True).start()
                self._running = True

    def _serve(self) -> None:
        waiters: list[_Waiter] = []
        worked_at = tick_at = renew_at = monotonic()
        while True:
            due = self.connection.retry_at if self.connection.has_work() and waiters else tick_at
            with suppress(Empty):
                waiters.append(
                    self._requests.get(timeout=max(0.0, min(due, tick_at) - monotonic()))
                )
                while True:
                    waiters.append(self._requests.get_nowait())

            now = monotonic()
            if now >= tick_at:
                tick_at = now + TICK
                while self.behind:
                    with suppress(KeyError):
                        self.behind.pop().catch_up()
            if now >= renew_at:
                renew_at = now + self._renew_after / 2
                for run in self._leaseholders.copy():
                    run.renew_lease(now - self._renew_after)
            self.connection.attempt_all()
            if self.unattended:
                self._drop_settled()

            if waiters or self._leaseholders or self.connection.has_work():
                worked_at = now
                waiters = _wake_settled(waiters)
            elif (now - worked_at > _LINGER or self.connection.closed) and self._stop_if_idle():
                return

    def _drop_settled(self) -> None:
        with self._lifecycle:
            for thread_id, buffer in self.unattended.copy().items():
                if buffer.is_settled(buffer.asked):
                    del self.unattended[thread_id]
                else:
                    self.connection.enqueue(buffer)

    def _stop_if_idle(self) -> bool:
        with self._lifecycle:
            self._running = (
                bool(self._leaseholders or self.unattended) or not self._requests.empty()
            )
            return not self._running


def wait_briefly(requests: list[StoreRequest]) -> None:
    """For what has been asked of them so far, which a writer is working on."""
    deadline = monotonic() + HURRIED_SECONDS
    for request, asked in [(request, request.asked) for request in requests]:
        while not request.is_settled(asked) and monotonic() < deadline:
            sleep(TICK / 5)


def _wake_settled(waiters: list[_Waiter]) -> list[_Waiter]:
    """Wakes each event loop once, and returns who must wait on."""
    unsettled = []
    by_loop = defaultdict(list)
    for waiter in waiters:
        if waiter.request.is_settled(waiter.asked):
            by_loop[waiter.future.get_loop()].append(waiter)
        else:
            unsettled.append(waiter)
    for loop, settled in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(_resolve, settled)
    return unsettled


def _resolve(waiters: list[_Waiter]) -> None:
    for request, _, future in waiters:
        if future.cancelled():
            continue
        if request.error is None:
            future.set_result(request.result)
        else:
            future.set_exception(request.error)


_writers: WeakSet[Writer] = WeakSet()


@atexit.register
def _finish_at_exit() -> None:
    """Stores what unfinished runs have queued. A store that is silent does not hold up the exit."""
    writers = [writer for writer in list(_writers) if not writer.was_forked()]
    wait_briefly([request for writer in writers for request in writer.send_everything()])
    disconnect_all(HURRIED_SECONDS)

"""The OS thread that waits for a database on behalf of event loops and of busy runs.

It also starts and stops the lease keeper, so that no run waits for that.
"""

import asyncio
import atexit
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import RLock, Thread
from time import monotonic, sleep
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

from .._locks import release_if_held
from .connection import SharedConnection, disconnect_all
from .leases import LeaseKeeper
from .requests import StoreRequest, WriteBuffer

#: How long finished work may wait for the next write.
TICK = 0.005
#: How long a cancelled run, or a process that exits, waits for its last writes.
HURRIED_SECONDS = 1.0
_LINGER = 0.5


class ActiveRun(Protocol):
    def catch_up(self, everything: bool = False) -> None: ...


class _Waiter(NamedTuple):
    request: StoreRequest
    asked: int
    future: asyncio.Future[Any]


class Writer:
    """Starts when there is work, and ends once there has been none for a moment."""

    def __init__(
        self,
        connection: SharedConnection,
        open_lease_connection: Callable[[], SharedConnection] | None,
        lease_seconds: float,
    ) -> None:
        self.connection = connection
        self.lease_ms = max(1, round(lease_seconds * 1000))
        #: The runs that have something to write at the next tick.
        self.behind: set[ActiveRun] = set()
        #: By thread id, the last writes of runs that did not wait for them.
        self.unattended: dict[str, WriteBuffer] = {}
        #: The async runs that are about to read their thread.
        self.arriving: set[ActiveRun] = set()
        #: When a run that never had to wait lets the event loop's other tasks have a turn.
        self.yield_at = 0.0
        self._lease_seconds = lease_seconds
        self._open_lease_connection = open_lease_connection
        self._keeper: LeaseKeeper | None = None
        self._runs: dict[ActiveRun, WriteBuffer] = {}
        self._waiters: SimpleQueue[_Waiter] = SimpleQueue()
        self._lifecycle = RLock()
        self._running = False
        self._pid = os.getpid()
        _writers.add(self)

    def was_forked(self) -> bool:
        return self._pid != os.getpid()

    def is_gone(self) -> bool:
        """Whether its OS thread cannot run again, perhaps with locks that it will never release."""
        return sys.is_finalizing() or self.was_forked()

    def watch(self, run: ActiveRun, buffer: WriteBuffer) -> None:
        """Keep the lease that `buffer` claims, until `forget`."""
        self._runs[run] = buffer
        self._ensure_running()

    def forget(self, run: ActiveRun) -> None:
        self._runs.pop(run, None)
        self.behind.discard(run)

    def has_one_run(self) -> bool:
        return len(self._runs) + len(self.arriving) <= 1

    def after_interruption(self) -> None:
        release_if_held(self._lifecycle)

    def submit(self, request: StoreRequest) -> asyncio.Future[Any]:
        """Resolves when what has been asked of `request` so far is done."""
        future = asyncio.get_running_loop().create_future()
        self.connection.enqueue(request)
        self._waiters.put(_Waiter(request, request.asked, future))
        self._ensure_running()
        return future

    def send_unattended(self, buffer: WriteBuffer) -> None:
        self.connection.enqueue(buffer)
        with self._lifecycle:
            self.unattended[buffer.thread_id] = buffer
            self._ensure_running()

    def send_everything(self) -> list[StoreRequest]:
        """Returns what is on its way."""
        for run in self._runs.copy():
            run.catch_up(everything=True)
        return self.connection.queued_writes()

    def stop_renewing(self) -> None:
        if (keeper := self._keeper) is not None and not self.is_gone():
            keeper.stop()

    def _ensure_running(self) -> None:
        with self._lifecycle:
            if not self._running:
                Thread(target=self._serve, name="yaab-writer", daemon=True).start()
                self._running = True

    def _serve(self) -> None:
        keeper = self._keeper = LeaseKeeper(
            self._runs,
            self.connection,
            self._open_lease_connection,
            self._lease_seconds,
        )
        try:
            self._serve_until_idle(keeper)
        finally:
            keeper.stop()

    def _serve_until_idle(self, keeper: LeaseKeeper) -> None:
        waiters: list[_Waiter] = []
        worked_at = tick_at = monotonic()
        keeper_due_at = tick_at + self._lease_seconds / 8
        while True:
            due = self.connection.retry_at if self.connection.has_work() and waiters else tick_at
            with suppress(Empty):
                waiters.append(self._waiters.get(timeout=max(0.0, min(due, tick_at) - monotonic())))
                while True:
                    waiters.append(self._waiters.get_nowait())

            now = monotonic()
            if now >= tick_at:
                tick_at = now + TICK
                while self.behind:
                    with suppress(KeyError):
                        self.behind.pop().catch_up()
            # A blocking caller that has the connection serves the whole queue.
            will_send = self.connection.has_work() and (waiters or not self.connection.is_in_use())
            # Sending may take longer than any lease, so the keeper has to be running by then.
            if (will_send or now >= keeper_due_at) and not self.connection.closed:
                keeper.start()
            if will_send:
                self.connection.attempt_all()
            if self.unattended:
                self._drop_settled()

            if waiters or self._runs or self.connection.has_work():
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
            self._running = bool(self._runs or self.unattended) or not self._waiters.empty()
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

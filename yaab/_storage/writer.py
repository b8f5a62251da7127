"""The OS thread that waits for a database on behalf of event loops and of busy runs.

It also starts and stops the lease keeper, so that no run waits for that.
"""

from __future__ import annotations

import asyncio
import os
import queue
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from time import monotonic
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

from .._locks import release_if_held
from .alerts import LOOK_SECONDS, Lookout
from .connection import SharedConnection
from .leases import LeaseKeeper
from .requests import StoreRequest, WriteBuffer

#: How long finished work may wait for the next write.
TICK = 0.005
#: How long a cancelled run, a saver that closes or a process that exits waits for its last writes.
HURRIED_SECONDS = 1.0
_LINGER = 0.5
#: Ticks go on for this long after a run, so that runs in quick succession need not wake the writer.
_DOZE_AFTER = 0.05


class ActiveRun(Protocol):
    def catch_up(self, everything: bool = False) -> None: ...

    def ask_to_hand_over(self) -> bool:
        """Returns whether it can do so while the caller waits."""

    def add_hand_over(self) -> None:
        """End the run with the note that hands it over. None of its nodes may be at work."""


class _Waiter(NamedTuple):
    request: StoreRequest
    asked: int
    deadline: float
    future: asyncio.Future[Any]


class Writer:
    """Starts when there is work, and ends once there has been none for a moment."""

    def __init__(
        self, connection: SharedConnection, lease_seconds: float, lookout: Lookout
    ) -> None:
        self.connection = connection
        self._lookout = lookout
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
        self._keeper: LeaseKeeper | None = None
        self._runs: dict[ActiveRun, WriteBuffer] = {}
        connection.runs = self._runs
        #: None while no OS thread is running. Each has its own, of the kind that gevent may bring.
        self._waiters: queue.SimpleQueue[_Waiter | None] | None = None
        #: While it does, it does not tick, and has to be woken for a run.
        self._is_dozing = False
        self._lifecycle = RLock()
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
        inbox = self._ensure_running()
        if self._is_dozing:
            inbox.put(None)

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
        now = monotonic()
        self.connection.enqueue(request, now)
        waiter = _Waiter(request, request.asked, now + self.connection.dialer.timeout, future)
        with self._lifecycle:
            self._ensure_running().put(waiter)
        return future

    def send_unattended(self, buffer: WriteBuffer) -> None:
        self.connection.enqueue(buffer)
        with self._lifecycle:
            self.unattended[buffer.thread_id] = buffer
            self._ensure_running().put(None)

    def send_everything(self) -> list[StoreRequest]:
        """Returns what is on its way."""
        for run in self._runs.copy():
            run.catch_up(everything=True)
        return self.connection.queued_writes()

    def hand_over_all(self) -> list[WriteBuffer]:
        """For when no other OS thread runs any more. Returns what the caller is to store."""
        for run in self._runs.copy():
            run.add_hand_over()
        buffers = {*self._runs.values(), *self.unattended.values()}
        return [buffer for buffer in buffers if not buffer.is_settled(buffer.asked)]

    def close(self) -> None:
        """Runs that are under way keep the connection and their leases until they have stopped."""
        connection = self.connection
        connection.is_closing = True
        if not self.is_gone() and not connection.closed:
            leaving = [run for run in self._runs.copy() if run.ask_to_hand_over()]
            if not connection.is_interrupted():
                _wait_briefly_until(lambda: not self.unattended and self._have_left(leaving))
            if self._runs or self.unattended:
                return
            if (keeper := self._keeper) is not None:
                keeper.stop()
        connection.close()
        if (inbox := self._waiters) is not None and not self.is_gone():
            inbox.put(None)

    def _have_left(self, runs: list[ActiveRun]) -> bool:
        return not any(run in self._runs for run in runs)

    def _ensure_running(self) -> queue.SimpleQueue[_Waiter | None]:
        with self._lifecycle:
            if (inbox := self._waiters) is None:
                try:
                    # First, since under gevent starting a thread lets other greenlets in here.
                    inbox = self._waiters = queue.SimpleQueue()
                    threading.Thread(
                        None, self._serve, "yaab-writer", (inbox,), daemon=True
                    ).start()
                except BaseException:
                    self._waiters = None
                    raise
            return inbox

    def _serve(self, inbox: queue.SimpleQueue[_Waiter | None]) -> None:
        keeper = self._keeper = LeaseKeeper(self._runs, self.connection, self._lease_seconds)
        try:
            self._serve_until_idle(inbox, keeper)
        finally:
            keeper.stop()

    def _serve_until_idle(
        self, inbox: queue.SimpleQueue[_Waiter | None], keeper: LeaseKeeper
    ) -> None:
        waiters: list[_Waiter] = []
        worked_at = tick_at = look_at = monotonic()
        ticks_until = 0.0
        keeper_due_at = tick_at + self._lease_seconds / 8
        while True:
            due = self.connection.retry_at if waiters and self.connection.has_work() else tick_at
            # It is set before the looking, so that a run which starts meanwhile sees it.
            self._is_dozing = not waiters and monotonic() > ticks_until
            if self._is_dozing and (self._has_duties() or self.connection.is_closing):
                self._is_dozing = False
            seconds = _LINGER if self._is_dozing else min(due, tick_at) - monotonic()
            arrivals = _receive(inbox, seconds)
            self._is_dozing = False
            waiters += filter(None, arrivals)
            if self.was_forked():  # A greenlet lives on in the child.
                return

            now = monotonic()
            if self._runs or None in arrivals:
                ticks_until = now + _DOZE_AFTER
            if now >= tick_at:
                tick_at = now + TICK
                while self.behind:
                    with suppress(KeyError):
                        self.behind.pop().catch_up()
            if now >= look_at and self._runs:
                look_at = now + LOOK_SECONDS
                self._lookout.look(self._runs.copy().values())
            # A blocking caller that has the connection serves the whole queue.
            will_send = self.connection.has_work() and (waiters or not self.connection.is_in_use())
            # Sending may take longer than any lease, so the keeper has to be running by then.
            if (will_send or now >= keeper_due_at) and not self.connection.closed:
                keeper.start()
            if will_send:
                self.connection.attempt_all()
            if self.unattended:
                self._drop_settled()
            if self.connection.is_closing and not self._runs:
                self._finish_closing()

            if waiters or self._has_duties():
                worked_at = now
                waiters = _wake_settled(waiters)
            elif (now - worked_at > _LINGER or self.connection.closed) and self._stop_if_idle(
                inbox
            ):
                return

    def _has_duties(self) -> bool:
        return bool(self._runs or self.unattended) or self.connection.has_work()

    def _drop_settled(self) -> None:
        with self._lifecycle:
            for thread_id, buffer in self.unattended.copy().items():
                if buffer.is_settled(buffer.asked):
                    del self.unattended[thread_id]
                else:
                    self.connection.enqueue(buffer)

    def _finish_closing(self) -> None:
        is_given_up = all(buffer.is_overdue for buffer in self.unattended.copy().values())
        if is_given_up and not self.connection.closed:
            self.connection.close()

    def _stop_if_idle(self, inbox: queue.SimpleQueue[_Waiter | None]) -> bool:
        with self._lifecycle:
            if self._runs or self.unattended or not inbox.empty():
                return False
            if self._waiters is inbox:
                self._waiters = None
            return True


def wait_briefly(requests: list[StoreRequest]) -> list[StoreRequest]:
    """For what has been asked of them so far, which a writer is working on. Returns the rest."""
    pending = [(request, request.asked) for request in requests]
    _wait_briefly_until(lambda: all(request.is_settled(asked) for request, asked in pending))
    return [request for request, asked in pending if not request.is_settled(asked)]


def _wait_briefly_until(condition: Callable[[], bool]) -> None:
    deadline = monotonic() + HURRIED_SECONDS
    while not condition() and monotonic() < deadline:
        time.sleep(TICK / 5)


def _receive(inbox: queue.SimpleQueue[_Waiter | None], seconds: float) -> list[_Waiter | None]:
    """All that is there, once something is. None only wakes the writer."""
    arrivals = []
    with suppress(queue.Empty):
        arrivals.append(inbox.get(timeout=max(0.0, seconds)))
        while True:
            arrivals.append(inbox.get_nowait())
    return arrivals


def _wake_settled(waiters: list[_Waiter]) -> list[_Waiter]:
    """Wakes each event loop once, and returns who must wait on."""
    unsettled = []
    by_loop = defaultdict(list)
    for waiter in waiters:
        request, asked, deadline, future = waiter
        is_done = request.done >= asked
        failure = request.error if is_done else request.failure_by(deadline)
        if is_done or failure is not None:
            by_loop[future.get_loop()].append((future, request.result, failure))
        else:
            unsettled.append(waiter)
    for loop, settled in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(_resolve, settled)
    return unsettled


def _resolve(outcomes: list[tuple[asyncio.Future[Any], Any, Exception | None]]) -> None:
    for future, result, failure in outcomes:
        if future.cancelled():
            continue
        if failure is None:
            future.set_result(result)
        else:
            future.set_exception(failure)


_writers: WeakSet[Writer] = WeakSet()


def writers() -> list[Writer]:
    """Those of this process."""
    return [writer for writer in list(_writers) if not writer.was_forked()]

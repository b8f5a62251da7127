"""A worker's loop: takes the threads that are due, and attends to many of them at a time."""

import asyncio
import logging
from collections import deque
from time import monotonic
from typing import Any, Final

from .._needs import Work
from .._program.limit import Limit
from .._run.delivery import Delivery, work_topic
from .._run.drivers import FOR_ASYNC_CALLERS
from .._run.runtime import Runtime
from .._storage.mailbox import Mail
from .._storage.shares.gate import Ticket
from .._storage.signals import Alarm
from ..exceptions import StorageError
from .attending import Attendance, Report
from .following.sweeping import sweep_for_ever
from .following.writing import KEEP_SECONDS, EventWriter
from .lanes import lane_named
from .recovery import Recovery
from .reserving import Reservations
from .schedules import Ticker, schedules_topic
from .taking import Taker

log = logging.getLogger("yaab.graph")

#: How often the worker looks for threads whose runners are gone.
_SCAN_SECONDS: Final = 2.0
#: A scan that is slow, as that of a large store is, comes this many times its length apart.
_SCAN_SPACING: Final = 100
#: The least wait after a look that found threads due, and got none of them.
_RIVAL_SECONDS: Final = 0.002
#: The wait after a look that got all that was due. The next look would hold up those runs' claims.
_BREATHER_SECONDS: Final = 0.005


class Dispatcher:
    """`serve` runs once, on an event loop. `stop` may come from any OS thread, or a signal."""

    def __init__(
        self,
        runtime: Runtime,
        recovery: Recovery,
        concurrency: int,
        grace: float,
        report: Report | None = None,
        keep_events: float = KEEP_SECONDS,
        scan_seconds: float = _SCAN_SECONDS,
    ) -> None:
        self._runtime, self._recovery, self._report = runtime, recovery, report
        self._concurrency, self._grace = concurrency, grace
        self._graph = str(runtime.program.name)
        self._alarm = Alarm(runtime.storage.signals, work_topic(self._graph))
        self._reserved = Reservations(runtime.storage, self._alarm.ring)
        self._taker = Taker(runtime.storage.mailbox, self._graph, self._reserved, self._start)
        self._ticker = Ticker(runtime)
        self._writer = EventWriter(runtime.storage, round(keep_events * 1000))
        self._in_hand: dict[asyncio.Task[None], Attendance] = {}
        self._abandoned: deque[str] = deque()
        self._scan_at, self._scan_seconds = 0.0, scan_seconds
        #: When the runs in hand are to be handed over. None until the worker is told to stop.
        self._leave_at: float | None = None
        #: What a node raised that is to end the worker, such as SystemExit.
        self._fatal: BaseException | None = None

    @property
    def is_stopping(self) -> bool:
        return self._leave_at is not None

    def stop(self) -> None:
        """The first call starts the grace period, and a second ends it."""
        self._leave_at = monotonic() + (self._grace if self._leave_at is None else 0)
        self._alarm.ring()

    async def serve(self, *, until_idle: bool = False) -> BaseException | None:
        """Returns what the caller is to raise, if anything."""
        topic = schedules_topic(self._graph)
        unsubscribe = self._runtime.storage.signals.subscribe(topic, self._look_at_schedules)
        sweeping = asyncio.create_task(sweep_for_ever(self._runtime.storage, self._writer.keep_ms))
        with self._alarm, self._writer:
            try:
                await FOR_ASYNC_CALLERS.finish(self._take_until_stopped(until_idle))
                self._reserved.keep_only(())
                await FOR_ASYNC_CALLERS.finish(self._wait_for_runs())
            finally:
                sweeping.cancel()
                unsubscribe()
                self._reserved.keep_only(())
                await self._hand_over()
        return self._fatal

    def _look_at_schedules(self) -> None:
        self._ticker.look_again()
        self._alarm.ring()

    def _take_until_stopped(self, until_idle: bool) -> Work[None]:
        storage, is_out_of_reach = self._runtime.storage, False
        was_woken = has_one = False
        while self._leave_at is None:
            was_idle = not self._in_hand
            seconds: float | None
            try:
                # Never twice in a row, or a stream of plain requests would starve all else.
                may_guess = was_woken and was_idle and not has_one
                has_one = may_guess and (yield from self._take_one_unseen())
                seconds = _BREATHER_SECONDS if has_one else (yield from self._take_what_is_due())
                is_out_of_reach = False
            except StorageError as error:
                if until_idle or storage.is_closed():
                    self._fatal = error if until_idle else None
                    return
                if not is_out_of_reach:
                    log.error("the worker of graph %r is trying again: %s", self._graph, error)
                seconds, is_out_of_reach = None, True
                self._reserved.keep_only(())
            is_idle = was_idle and not self._in_hand and not self._reserved
            if until_idle and is_idle and seconds != _RIVAL_SECONDS:
                return
            was_woken = yield self._alarm.wait(_RIVAL_SECONDS * 10 if until_idle else seconds)

    def _take_one_unseen(self) -> Work[bool]:
        """An idle worker is mostly woken for the plain lane, so it saves the trip to see the lanes.

        It takes only one thread, which leaves room for any that are more urgent.
        """
        clock = self._runtime.storage.clock
        if self._concurrency == 1 or self._reserved or clock.refresh():
            return False
        return bool((yield from self._taker.take([""], clock.now(), 1)))

    def _take_what_is_due(self) -> Work[float]:
        """Returns the seconds until more is due, as far as that is known."""
        storage = self._runtime.storage
        if need := storage.clock.refresh():
            yield need
        seconds = yield from self._ticker.submit_due(storage.clock.now())
        if monotonic() >= self._scan_at and not self._abandoned and self._room():
            self._scan_at = (began := monotonic()) + self._scan_seconds
            self._abandoned += yield storage.calling(self._recovery.abandoned_ids)
            self._scan_at = max(self._scan_at, began + _SCAN_SPACING * (monotonic() - began))
        while self._abandoned and self._room():
            self._start(self._abandoned.popleft(), None, {})
        if not self._room():
            self._reserved.give_back()
            return seconds
        lanes: list[tuple[str, int]] = yield storage.mailbox.lanes(self._graph)
        now = storage.clock.now()
        ready = sorted((-lane_named(name).priority, due, name) for name, due in lanes if due <= now)
        room = self._room()
        started = yield from self._taker.take([name for _, _, name in ready], now, room)
        if started is not None:
            return 0.0 if started == room else _BREATHER_SECONDS if started else _RIVAL_SECONDS
        return min([seconds, *((due - now) / 1000 for _, due in lanes if due > now)])

    def _room(self) -> int:
        return 0 if self._leave_at is not None else self._concurrency - len(self._in_hand)

    def _start(self, thread_id: str, mail: Mail | None, shares: dict[Limit, Ticket]) -> None:
        delivery = Delivery(self._runtime.storage, thread_id)
        delivery.shares = shares
        attendance = Attendance(self._runtime, self._recovery, delivery, self._writer, self._report)
        task = asyncio.get_running_loop().create_task(self._attend(attendance, mail))
        self._in_hand[task] = attendance
        task.add_done_callback(self._leave)

    async def _attend(self, attendance: Attendance, mail: Mail | None) -> None:
        thread_id = attendance.delivery.thread_id
        try:
            await FOR_ASYNC_CALLERS.finish(self._runtime.with_classes(attendance.attend(mail)))
        except asyncio.CancelledError:  # The run is handed over.
            pass
        except Exception as error:  # The thread stays on the agenda, and so comes again.
            log.error("cannot attend to thread %r: %s", thread_id, error)
        except BaseException as error:
            self._fatal = self._fatal or error
            if self._leave_at is None:
                self.stop()

    def _leave(self, task: "asyncio.Task[None]") -> None:
        self._in_hand.pop(task).delivery.release_shares()
        if self._room() <= 1 or self._reserved:
            self._alarm.ring()

    def _wait_for_runs(self) -> Work[None]:
        for attendance in self._in_hand.values():
            attendance.takes_no_more = True
        while self._in_hand and (left := (self._leave_at or 0.0) - monotonic()) > 0:
            yield self._alarm.wait(left)

    async def _hand_over(self) -> None:
        """Sync nodes cannot be stopped, so this takes as long as they do."""
        if not (left := dict(self._in_hand)):
            return
        for task, attendance in left.items():
            attendance.takes_no_more = True
            task.cancel()
        await asyncio.wait(left)
        returns: list[Any] = [attendance.put_back_at_once() for attendance in left.values()]
        # If the store is out of reach, other workers still find these threads, only later.
        await asyncio.gather(*map(FOR_ASYNC_CALLERS.finish, returns), return_exceptions=True)

"""The events of one run that are on their way to its log. Any OS thread may add to them."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from ..._needs import Work
from ..._run.drivers import FOR_ASYNC_CALLERS
from ..._run.recorder import Recorder
from ..._storage.event_store import Chunk
from ..._storage.journal import thread_taken
from ..._storage.signals import Alarm
from ..._storage.storage import Storage
from .stored import DATA, Batch, Packed

#: How far a run may get ahead of its log. Each event counts for its data and this much more.
_MAX_BYTES: Final = 1 << 20
_BYTES_PER_EVENT: Final = 128
#: Up to this, updates may wait for company. Beyond it they would weigh on the next record.
_SMALL_BYTES: Final = 8 << 10


class Backlog:
    """`hurry` and `linger` have the writer take it at once, or in a moment."""

    def __init__(
        self,
        storage: Storage,
        recorder: Recorder,
        run: str,
        log: int,
        hurry: Callable[["Backlog"], None],
        linger: Callable[["Backlog"], None],
    ) -> None:
        self._storage, self._recorder, self._run, self.log = storage, recorder, run, log
        self._hurry, self._linger = hurry, linger
        #: How many events and how many chunks the log is known to have.
        self.logged = self.chunks = 0
        #: Why the log takes no more.
        self.error: Exception | None = None
        self.is_closed = False
        self._lock = threading.Lock()
        self._events: list[Packed] = []
        self._bytes = 0
        #: How many events at the end are held back, as their step is not recorded yet.
        self._held = 0
        #: The number of the last event that the next step waits for, and that of the last update.
        self._awaited = self._last_update = 0
        #: How many events, and of how many bytes, the chunk has that is being written.
        self._taken = 0, 0
        self._waiters: list[Callable[[], None]] = []

    def add(self, event: Packed) -> None:
        """For anything but an update."""
        with self._lock:
            self._events.append(event)
            self._bytes += len(event[DATA]) + _BYTES_PER_EVENT
            self._awaited = self.logged + len(self._events)
        self._hurry(self)

    def add_updates(self, events: list[Packed], *, hold: bool = False) -> None:
        """Unless they are held, the recorder has the results that they report."""
        with self._lock:
            self._events += events
            self._bytes += _weight(events)
            self._last_update = self.logged + len(self._events)
            self._held = len(events) if hold else 0
        if not hold:
            self.release()

    def release(self) -> None:
        with self._lock:
            self._held = 0
            if is_heavy := self._bytes > _SMALL_BYTES:
                self._awaited = self.logged + len(self._events)
        if is_heavy:
            self._hurry(self)
        elif self._events:
            self._linger(self)

    def unlogged(self, after: int = 0, *, with_held: bool = True) -> tuple[int, list[Packed]]:
        """Those past the number `after`, with the number of the first."""
        with self._lock:
            start, end = max(after, self.logged), len(self._events) - self._held * (not with_held)
            return start + 1, self._events[start - self.logged : end]

    def is_behind(self) -> bool:
        return self.logged < self._awaited or self.error is not None

    def is_full(self) -> bool:
        return self._bytes > _MAX_BYTES and self.logged < self._awaited and self._is_alive()

    def caught_up(self) -> Work[None]:
        awaited = self._awaited
        yield from self._until(lambda: self.logged >= awaited)
        if self.error is not None:
            raise self.error

    async def room(self) -> None:
        await FOR_ASYNC_CALLERS.finish(self._until(lambda: not self.is_full()))

    def block_if_full(self) -> None:
        """An async node waits at its next `await`. Only one that has none holds its loop up."""
        most = _MAX_BYTES if asyncio._get_running_loop() is None else 2 * _MAX_BYTES
        while self._bytes > most and self.is_full():
            has_moved = threading.Event()
            self._waiters.append(has_moved.set)
            if self.is_full():
                has_moved.wait()

    def close(self) -> None:
        self.is_closed = True
        self._wake()

    # The writer calls these.

    def take(self, due: int) -> Chunk | None:
        """It blocks until the thread has stored the results that the chunk reports."""
        with self._lock:
            events = self._events[: len(self._events) - self._held]
            self._taken = len(events), self._bytes - _weight(self._events[len(events) :])
            has_updates = self._last_update > self.logged
        if not events or not self._is_alive():
            return None
        journal = self._recorder.journal
        if has_updates and not journal.is_in_memory:
            self._recorder.send_waiting()
            if commit := journal.flush():
                commit.block(FOR_ASYNC_CALLERS)
        body = Batch(self._run, self.logged + 1, events).body()
        return Chunk(journal.thread_id, self.log, self.chunks + 1, body, journal.owner, due)

    def settle(self, outcome: bool | Exception) -> None:
        """With what became of the chunk that was taken."""
        if outcome is True:
            count, size = self._taken
            with self._lock:
                del self._events[:count]
                self._bytes -= size
                self.logged += count
                self.chunks += 1
        else:
            self.error = outcome or thread_taken(self._recorder.journal.thread_id)
        self._wake()

    def _is_alive(self) -> bool:
        return self.error is None and not self.is_closed

    def _until(self, condition: Callable[[], bool]) -> Work[None]:
        alarm = Alarm(self._storage.signals)
        while True:
            self._waiters.append(alarm.ring)
            if condition() or not self._is_alive():
                return
            yield alarm.wait()

    def _wake(self) -> None:
        with suppress(IndexError):  # Another OS thread took the last one.
            for _ in range(len(self._waiters)):
                self._waiters.pop(0)()


def _weight(events: list[Packed]) -> int:
    return sum([len(event[DATA]) + _BYTES_PER_EVENT for event in events])

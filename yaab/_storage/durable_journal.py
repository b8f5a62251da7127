"""A run's way into a database: shared commits, progress in the background, and the lease."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, Final

from .._core import Tracker
from .._layout import checksum_of
from .._needs import Need, Waiter, Work, other_tasks
from .._stores import Segment
from .._thread import lifecycle
from ..exceptions import StorageError, ThreadBusyError, YaabError
from . import loop_io
from .cache import ThreadCache
from .frames import is_progress
from .journal import Durability, Journal
from .listing import labels_for_row, name_for_row
from .loading import Checkpoint, is_lapsed, newest
from .requests import StoreRequest, WriteBuffer
from .writer import HURRIED_SECONDS, TICK, Writer, wait_briefly

# How far a run may get ahead of its store when it need not wait for each step.
_MAX_UNSTORED_BYTES: Final = 16 << 20
_MAX_UNSTORED_FRAMES: Final = {"sync": 0, "async": 1000, "exit": 100_000}
_HAND_OVER: Final = lifecycle.ending("abandoned")


class DurableJournal(Journal):
    __slots__ = (
        "_add_waiting",
        "_buffer",
        "_close_listeners",
        "_commit",
        "_durability",
        "_entry",
        "_hand_over_note",
        "_home",
        "_max_unstored",
        "_step_commit",
        "_writer",
        "cache",
        "has_background",
        "is_cached",
        "keeps_progress",
    )

    is_in_memory = False
    has_cache = True

    def __init__(
        self, writer: Writer, cache: ThreadCache, thread_id: str, durability: Durability
    ) -> None:
        super().__init__(writer.connection, thread_id)
        self.cache, self.is_cached, self._durability = cache, False, durability
        self.keeps_progress = self.has_background = durability != "exit"
        self._max_unstored = _MAX_UNSTORED_FRAMES[durability]
        self._writer = writer
        self._buffer = WriteBuffer(thread_id, writer.lease_ms)
        self._commit = _Commit(writer, self._buffer)
        self._step_commit = _StepCommit(writer, self._buffer)
        self._add_waiting: Callable[[], None] | None = None
        self._close_listeners: dict[Callable[[], None], None] = {}
        self._home = threading.get_ident()
        #: What ends the run if it does not get to end itself.
        self._hand_over_note: dict[str, Any] = _HAND_OVER

    def another(self) -> "DurableJournal":
        """For a second try at the claim."""
        return DurableJournal(self._writer, self.cache, self.thread_id, self._durability)

    def read(self, known: int = 0) -> Need:
        self._writer.connection.refuse_if_interrupted()
        return _Read(self._writer, self, known)

    def load_outline(self) -> Work[Checkpoint | None]:
        return self._load(is_to_run=False)

    def load_to_run(self) -> Work[Checkpoint | None]:
        """No other call can take the state of this one away."""
        return self._load(is_to_run=True)

    def may_skip_read(self) -> bool:
        """False where a read would be refused, or would have to wait."""
        writer = self._writer
        return writer.connection.is_ready() and self.thread_id not in writer.unattended

    def has_claimed(self) -> bool:
        return self._buffer.done > 0

    def has_stored_nothing(self) -> bool:
        """Whether that is certain."""
        buffer = self._buffer
        return not buffer.asked or (not buffer.done and isinstance(buffer.error, ThreadBusyError))

    def begin(
        self,
        graph: str | None,
        stored: Checkpoint | None,
        owner: str = "",
        *,
        is_guess: bool = False,
    ) -> str:
        if self.cache.max_bytes:
            self._entry, self.is_cached = self.cache.reserve(self.thread_id), True
        buffer = self._buffer
        buffer.graph = name_for_row(graph)
        buffer.if_lapsed = is_guess if stored is None else is_lapsed(stored.lease_left_ms)
        buffer.owner = super().begin(graph, stored, owner)
        return buffer.owner

    def label(self, snapshot: Any) -> None:
        self._buffer.labels = labels_for_row(snapshot)

    def add(self, frame: bytes, status: str, step: int) -> None:
        buffer, size = self._buffer, len(frame)
        # Signal handlers run only after calls, so from here on Ctrl-C gets all or nothing.
        self.last_frame = frame
        self.status = status
        self.step = step
        buffer.added_bytes += size
        buffer.records += ((frame, status, step),)
        buffer.asked += 1
        if buffer.asked == 1:
            self._writer.watch(self, buffer)

    def is_open(self) -> bool:
        return self.status == "running" and self._buffer.error is None

    def after_record(self) -> Need | None:
        buffer = self._buffer
        if self.status != "running":
            return self._commit
        _stop_if_closing(self._writer, buffer)
        if (
            buffer.asked - buffer.done > self._max_unstored
            or buffer.added_bytes - buffer.taken_bytes > _MAX_UNSTORED_BYTES
            or buffer.is_overdue
            or buffer.error is not None
        ):
            return self._step_commit
        if self.has_background:
            self._writer.connection.enqueue(buffer)
        return None

    def stop_if_closing(self) -> None:
        _stop_if_closing(self._writer, self._buffer)

    @contextmanager
    def telling_of_close(self, listener: Callable[[], None]) -> Iterator[None]:
        try:
            self._close_listeners[listener] = None
            yield
        finally:
            self._close_listeners.pop(listener, None)

    def flush(self) -> Need:
        return self._commit

    def is_behind(self) -> bool:
        buffer = self._buffer
        if buffer.error is not None:
            raise buffer.error
        _stop_if_closing(self._writer, buffer)
        return not self._max_unstored and monotonic() - buffer.stored_at >= TICK

    def soon(self, add_waiting: Callable[[], None]) -> None:
        self._add_waiting = add_waiting
        self._writer.behind.add(self)

    def before_hand_over(self, add_waiting: Callable[[], None]) -> None:
        self._add_waiting = add_waiting

    def hand_over_with(self, note: dict[str, Any]) -> None:
        self._hand_over_note = note

    def after_interruption(self) -> None:
        super().after_interruption()
        self._writer.after_interruption()

    def can_write(self) -> bool:
        return not self._writer.is_gone()

    def must_hand_over(self, error: BaseException) -> bool:
        return self._writer.connection.is_closing or error is self._buffer.outage

    def finish(self, error: BaseException) -> Need | None:
        buffer = self._buffer
        # After an outage the run has waited its time. The writer goes on trying.
        if buffer.is_settled(buffer.asked) or error is buffer.outage:
            return None
        return (
            self._commit if isinstance(error, Exception) else _HurriedCommit(self._writer, buffer)
        )

    def keep(self, tracker: Tracker, tasks: Any) -> None:
        if not is_progress(self.last_frame):
            self.cache.keep(self._entry, tracker, self.last_frame, tasks)

    def close(self) -> None:
        if sys.is_finalizing():  # See exiting.py, which may yet have to find this run.
            return
        buffer = self._buffer
        try:
            if self.can_write():
                if self.is_open():  # Its task was destroyed, or Ctrl-C came as it was ending.
                    self.catch_up()
                    with self.lock:
                        self.add_hand_over()
                if buffer.done < buffer.asked and buffer.error is None:
                    self._writer.send_unattended(buffer)
        finally:
            self._writer.forget(self)
            super().close()
            self._add_waiting = None

    def ask_to_hand_over(self) -> bool:
        """The run itself notices after its step, or between two siblings."""
        for listener in self._close_listeners.copy():
            listener()
        let_go = getattr(self, "on_close", None)
        return (let_go is not None and let_go()) or self._home != threading.get_ident()

    def add_hand_over(self) -> None:
        if self.is_open():
            tracker = Tracker(self.thread_id, checksum_of(self.last_frame))
            self.add(tracker.note(self.step, self._hand_over_note), "abandoned", self.step)

    def catch_up(self, everything: bool = False) -> None:
        """Called by the writer, a tick after `soon`, and for `everything` at exit."""
        buffer, asked = self._buffer, self._buffer.asked
        if (add_waiting := self._add_waiting) is not None:
            # What cannot be stored from here fails again in the run, which can report it.
            with suppress(Exception):
                add_waiting()
        is_awaited = not self._max_unstored and buffer.asked == asked
        if (everything or not is_awaited) and not buffer.is_settled(buffer.asked):
            self._writer.connection.enqueue(buffer)

    def _load(self, *, is_to_run: bool) -> Work[Checkpoint | None]:
        if (entry := self.cache.get(self.thread_id)) is not None and entry.is_warm():
            with suppress(ThreadBusyError):  # Another call has taken the entry's tracker.
                entry = entry.taken() if is_to_run else entry
                return entry.followed_by((yield self.read(entry.head)))
        return newest(self.thread_id, (yield self.read()))


class _Read(Need):
    __slots__ = ("_journal", "_known", "_writer")

    def __init__(self, writer: Writer, journal: DurableJournal, known: int) -> None:
        self._known = known
        self._writer = writer
        self._journal = journal

    def block(self, driver: Waiter) -> Segment | None:
        if (earlier := self._earlier_write()) is not None:
            with _unless_refused(earlier):
                self._writer.connection.run(earlier)
        return self._writer.connection.read(self._journal.thread_id, known=self._known)

    async def suspend(self, driver: Waiter) -> Segment | None:
        writer, journal = self._writer, self._journal
        if (earlier := self._earlier_write()) is not None:
            with _unless_refused(earlier):
                await writer.submit(earlier)
        request = StoreRequest("read", (journal.thread_id, None, False, self._known))
        try:
            writer.arriving.add(journal)
            if writer.has_one_run():
                await other_tasks()  # Runs that were started with it then show up.
            segment: Segment | None = await _settle(writer, request)
            return segment
        finally:
            writer.arriving.discard(journal)

    def _earlier_write(self) -> WriteBuffer | None:
        """It would land between our read and our claim, and look like a rival's."""
        return self._writer.unattended.get(self._journal.thread_id)


@contextmanager
def _unless_refused(earlier: WriteBuffer) -> Iterator[None]:
    """That was the earlier run's problem. An outage is this one's too."""
    try:
        yield
    except YaabError as error:
        if error is not earlier.error:
            raise StorageError(str(error)) from None


class _Commit(Need):
    __slots__ = ("_buffer", "_writer")

    def __init__(self, writer: Writer, buffer: WriteBuffer) -> None:
        self._writer = writer
        self._buffer = buffer

    def block(self, driver: Waiter) -> None:
        self._writer.connection.run(self._buffer)

    def suspend(self, driver: Waiter) -> Awaitable[None]:
        writer, buffer = self._writer, self._buffer
        is_large = buffer.added_bytes - buffer.taken_bytes > loop_io.MAX_BYTES
        return writer.submit(buffer) if is_large or buffer.argument else _settle(writer, buffer)


class _StepCommit(_Commit):
    """More nodes would follow it, and the saver may be closed meanwhile."""

    __slots__ = ()

    def block(self, driver: Waiter) -> None:
        self._writer.connection.run(self._buffer)
        _stop_if_closing(self._writer, self._buffer)

    async def suspend(self, driver: Waiter) -> None:
        await super().suspend(driver)
        _stop_if_closing(self._writer, self._buffer)


class _HurriedCommit(_Commit):
    """After a moment it is left to the writer."""

    def block(self, driver: Waiter) -> None:
        self._writer.send_unattended(self._buffer)
        wait_briefly([self._buffer])

    async def suspend(self, driver: Waiter) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._writer.submit(self._buffer), HURRIED_SECONDS)


def _settle(writer: Writer, request: StoreRequest) -> Awaitable[Any]:
    return loop_io.settle(writer, request) if writer.has_one_run() else writer.submit(request)


def _stop_if_closing(writer: Writer, buffer: WriteBuffer) -> None:
    if writer.connection.is_closing:
        raise StorageError(
            f"{writer.connection.dialer.name}: it is closed, so thread {buffer.thread_id!r} was "
            "handed over; continue it on another saver, or let a worker recover it"
        )

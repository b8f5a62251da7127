"""A run's way into a database: shared commits, progress in the background, and the lease."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Final

from .._needs import Need, Waiter, other_tasks
from .._stores import Segment
from ..exceptions import YaabError
from . import loop_io
from .journal import Durability, Journal
from .listing import name_for_row
from .loading import Checkpoint, is_lapsed
from .requests import StoreRequest, WriteBuffer
from .writer import HURRIED_SECONDS, TICK, Writer, wait_briefly

# How far a run may get ahead of its store when it need not wait for each step.
_MAX_UNSTORED_BYTES: Final = 16 << 20
_MAX_UNSTORED_FRAMES: Final = {"sync": 0, "async": 1000, "exit": 100_000}


class DurableJournal(Journal):
    __slots__ = (
        "_add_waiting",
        "_buffer",
        "_commit",
        "_max_unstored",
        "_writer",
        "has_background",
        "keeps_progress",
    )

    is_in_memory = False

    def __init__(self, writer: Writer, thread_id: str, durability: Durability) -> None:
        super().__init__(writer.connection, thread_id)
        self.keeps_progress = self.has_background = durability != "exit"
        self._max_unstored = _MAX_UNSTORED_FRAMES[durability]
        self._writer = writer
        self._buffer = WriteBuffer(thread_id, writer.lease_ms, self.lock)
        self._commit = _Commit(writer, self._buffer)
        self._add_waiting: Callable[[], None] | None = None

    def read(self) -> Need:
        return _Read(self._writer, self)

    def begin(self, graph: str | None, stored: Checkpoint | None) -> str:
        buffer = self._buffer
        buffer.graph = name_for_row(graph)
        buffer.if_lapsed = stored is not None and is_lapsed(stored.lease_left_ms)
        buffer.owner = super().begin(graph, stored)
        return buffer.owner

    def add(self, frame: bytes, status: str, step: int) -> None:
        buffer, size = self._buffer, len(frame)
        # Signal handlers run only after calls, so from here on Ctrl-C gets all or nothing.
        self.last_frame = frame
        self.status = buffer.status = status
        self.step = buffer.step = step
        buffer.size += size
        buffer.asked += 1
        buffer.frames.append(frame)
        if buffer.asked == 1:
            self._writer.watch(self, buffer)

    def is_open(self) -> bool:
        return self.status == "running" and self._buffer.error is None

    def after_record(self) -> Need | None:
        buffer = self._buffer
        if (
            buffer.asked - buffer.done > self._max_unstored
            or buffer.status != "running"
            or buffer.size > _MAX_UNSTORED_BYTES
            or buffer.error is not None
        ):
            return self._commit
        if self.has_background:
            self._writer.connection.enqueue(buffer)
        return None

    def flush(self) -> Need:
        return self._commit

    def is_behind(self) -> bool:
        buffer = self._buffer
        if buffer.error is not None:
            raise buffer.error
        return not self._max_unstored and monotonic() - buffer.stored_at >= TICK

    def soon(self, add_waiting: Callable[[], None]) -> None:
        self._add_waiting = add_waiting
        self._writer.behind.add(self)

    def after_interruption(self) -> None:
        super().after_interruption()
        self._writer.after_interruption()

    def can_write(self) -> bool:
        return not self._writer.is_gone()

    def finish(self, *, is_hurried: bool) -> Need | None:
        if self._buffer.is_settled(self._buffer.asked):
            return None
        return _HurriedCommit(self._writer, self._buffer) if is_hurried else self._commit

    def close(self) -> None:
        self._writer.forget(self)
        super().close()
        self._add_waiting, buffer = None, self._buffer
        if buffer.done < buffer.asked and buffer.error is None and self.can_write():
            self._writer.send_unattended(buffer)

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


class _Read(Need):
    __slots__ = ("_journal", "_writer")

    prefers_to_block = True

    def __init__(self, writer: Writer, journal: DurableJournal) -> None:
        self._writer = writer
        self._journal = journal

    def block(self, driver: Waiter) -> Segment | None:
        if (earlier := self._earlier_write()) is not None:
            with suppress(YaabError):
                self._writer.connection.run(earlier)
        return self._writer.connection.read(self._journal.thread_id)

    async def suspend(self, driver: Waiter) -> Segment | None:
        writer, journal = self._writer, self._journal
        if (earlier := self._earlier_write()) is not None:
            with suppress(YaabError):
                await writer.submit(earlier)
        request = StoreRequest("read", (journal.thread_id, None, False))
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


class _Commit(Need):
    __slots__ = ("_buffer", "_writer")

    prefers_to_block = True

    def __init__(self, writer: Writer, buffer: WriteBuffer) -> None:
        self._writer = writer
        self._buffer = buffer

    def block(self, driver: Waiter) -> None:
        self._writer.connection.run(self._buffer)

    def suspend(self, driver: Waiter) -> Awaitable[None]:
        writer, buffer = self._writer, self._buffer
        return writer.submit(buffer) if buffer.size > loop_io.MAX_BYTES else _settle(writer, buffer)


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

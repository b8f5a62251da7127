"""A run's way into a database: shared commits, notes in the background, and the lease."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from .._layout import checksum_of
from .._locks import release_if_held
from .._stores import Segment
from .._turns import event_loop
from ..exceptions import SerializationError, YaabError
from . import loop_io
from .journal import Durability, Journal
from .listing import name_for_row
from .loading import is_lapsed
from .requests import StoreRequest, WriteBuffer
from .writer import HURRIED_SECONDS, TICK, Writer, wait_briefly

# How far a run may get ahead of its store when it need not wait for each step.
_MAX_UNSTORED_BYTES = 16 << 20
_MAX_UNSTORED_FRAMES = {"sync": 0, "async": 1000, "exit": 100_000}


class DurableJournal(Journal):
    __slots__ = (
        "_blocking",
        "_buffer",
        "_durability",
        "_notes",
        "_slow_save",
        "_writer",
        "keeps_notes",
        "waits_for_steps",
    )

    has_background = True

    def __init__(
        self, writer: Writer, thread_id: str, durability: Durability, blocking: bool
    ) -> None:
        super().__init__(writer.connection, thread_id)
        self.keeps_notes = durability != "exit"
        self.waits_for_steps = durability == "sync"
        self._writer = writer
        self._durability = durability
        self._blocking = blocking
        self._buffer = WriteBuffer(thread_id, writer.lease_ms)
        self._notes: dict[str, dict[str, Any]] = {}
        self._slow_save: tuple[int, Callable[[], None]] | None = None

    async def read(self) -> Segment | None:
        segment = await self._read()
        self._buffer.if_lapsed = segment is not None and is_lapsed(segment[3])
        return segment

    async def _read(self) -> Segment | None:
        if (earlier := self._writer.unattended.get(self.thread_id)) is not None:
            # It would land between our read and our claim, and look like a rival's.
            with suppress(YaabError):
                if self._blocking:
                    self._writer.connection.run(earlier)
                else:
                    await self._writer.submit(earlier)
        if self._blocking:
            return self.store.read(self.thread_id)
        writer, request = self._writer, StoreRequest("read", (self.thread_id, None, False))
        try:
            writer.arriving.add(self)
            if writer.has_one_run():
                await event_loop()  # Runs that were started with it then show up.
            segment: Segment | None = await self._settle(request)
            return segment
        finally:
            writer.arriving.discard(self)

    def save(self, step: int, status: str) -> Awaitable[None] | None:
        buffer = self._buffer
        claiming = buffer.asked == 0
        self._add_record(step, status)
        if claiming:
            buffer.owner = self.owner
            buffer.graph = name_for_row(self.tracker.snapshot.get("graph"))
            self._writer.watch(self, buffer)
        if (
            claiming
            or status != "running"
            or buffer.asked - buffer.done > _MAX_UNSTORED_FRAMES[self._durability]
            or buffer.size > _MAX_UNSTORED_BYTES
            or buffer.error is not None
        ):
            return self._flush()
        if self._durability == "async":
            self._writer.connection.enqueue(buffer)
        return None

    def saved_step(self) -> int:
        return self._buffer.step

    def save_without_waiting(self, step: int) -> None:
        self._add_record(step, "running")

    def note(self, section: str, key: str, value: Any) -> None:
        with self._buffer.lock:
            self._notes.setdefault(section, {})[key] = value
        self._writer.behind.add(self)

    def annotate(self, note: dict[str, Any]) -> None:
        with self._buffer.lock:
            self._add_note(note, "running")

    def flush_notes(self, may_block: bool) -> Awaitable[None] | None:
        if not self.keeps_notes:
            return None
        self._add_pending_notes()
        return self._flush(may_block)

    def keep_up(self, may_block: bool) -> Awaitable[None] | None:
        buffer = self._buffer
        if buffer.error is not None:
            raise buffer.error
        is_due = self.waits_for_steps and monotonic() - buffer.stored_at >= TICK
        return self.flush_notes(may_block) if is_due else None

    def save_if_slow(self, step: int, prepare: Callable[[], None]) -> None:
        self._slow_save = step, prepare
        if self.keeps_notes:
            self._writer.behind.add(self)

    def was_quick(self) -> bool:
        with self._buffer.lock:
            quick, self._slow_save = self._slow_save is not None, None
        return quick

    def after_interruption(self) -> None:
        release_if_held(self._buffer.lock)
        self._writer.after_interruption()

    async def fail(self, note: dict[str, Any], *, hurry: bool) -> None:
        buffer, writer = self._buffer, self._writer
        if writer.is_gone():
            return
        if hurry:
            self.after_interruption()
        with buffer.lock:
            # If the run's last record is made already, all that is left is to store it.
            if buffer.error is None and buffer.status == "running":
                self._slow_save = None
                self._add_pending_notes()
                self._add_note(note, "failed")
        if buffer.is_settled(buffer.asked):
            return
        if not hurry:
            if waiting := self._flush():
                await waiting
        elif self._blocking:
            writer.send_unattended(buffer)
            wait_briefly([buffer])
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(writer.submit(buffer), HURRIED_SECONDS)

    def close(self) -> None:
        self._writer.forget(self)
        super().close()
        buffer = self._buffer
        if buffer.done < buffer.asked and buffer.error is None and not self._writer.is_gone():
            self._writer.send_unattended(buffer)

    def catch_up(self, everything: bool = False) -> None:
        """Called by the writer, a tick after there was something to write."""
        if not (everything or self._slow_save or self._notes):
            return
        # What cannot be saved here fails again on the run's own thread, which can report it.
        with self._buffer.lock, suppress(Exception):
            if self._slow_save is not None:
                (step, prepare), self._slow_save = self._slow_save, None
                prepare()
                self._add_record(step, "running")
            self._add_pending_notes()
            self._send_in_background()

    def _send_in_background(self) -> None:
        if not self._buffer.is_settled(self._buffer.asked):
            self._writer.connection.enqueue(self._buffer)

    def _flush(self, may_block: bool = False) -> Awaitable[None] | None:
        buffer = self._buffer
        if self._blocking or may_block:
            self._writer.connection.run(buffer)
            return None
        is_large = buffer.size > loop_io.MAX_BYTES
        return self._writer.submit(buffer) if is_large else self._settle(buffer)

    def _settle(self, request: StoreRequest) -> Awaitable[Any]:
        writer = self._writer
        return loop_io.settle(writer, request) if writer.has_one_run() else writer.submit(request)

    def _add_record(self, step: int, status: str) -> None:
        with self._buffer.lock:
            self._buffer.add(self.tracker.record(step), status, step)
            if self._notes:
                self._notes = {}

    def _add_pending_notes(self) -> None:
        with self._buffer.lock:
            notes, self._notes = self._notes, {}
            try:
                if notes:
                    self._add_note(notes, "running")
            except SerializationError:  # They are too large for one record together.
                for section, entries in notes.items():
                    for key, value in entries.items():
                        self._add_note({section: {key: value}}, "running")

    def _add_note(self, note: dict[str, Any], status: str) -> None:
        buffer = self._buffer
        self.tracker.head = checksum_of(buffer.last_frame)
        buffer.add(self.tracker.note(buffer.step, note), status, buffer.step)

"""The requests that wait in a shared connection's queues."""

from __future__ import annotations

from operator import itemgetter
from time import monotonic
from typing import Any

from .._stores import Lease, Write
from ..exceptions import StorageError
from .journal import thread_taken

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.1
_frame_of = itemgetter(0)


class StoreRequest:
    """One argument for one of a Database's batch methods."""

    __slots__ = (
        *("argument", "asked", "done", "error", "not_before", "operation", "pause", "result"),
        *("size", "waiting_since"),
    )

    #: Whether it belongs to a run that is under way, and so is served while the saver closes.
    is_for_a_run = False

    def __init__(self, operation: str, argument: Any) -> None:
        self.operation = operation
        self.argument = argument
        #: The bytes that `argument` writes.
        self.size = sum(map(len, argument[1])) if operation == "commit" and argument else 0
        self.result: Any = None
        self.error: Exception | None = None
        # Counts, not flags, because a WriteBuffer is asked again and again.
        self.asked = 1
        self.done = 0
        self.waiting_since = 0.0
        #: Until then the queue passes it over, as its thread is locked or it is being sent aside.
        self.not_before = 0.0
        self.pause = 0.0

    def is_settled(self, asked: int) -> bool:
        return self.done >= asked or self.error is not None

    def next_argument(self) -> Any:
        return self.argument

    def succeed(self, result: Any) -> None:
        self.result = result
        self.done = 1

    def put_off(self) -> None:
        """For a little longer each time."""
        self.pause = min(max(2 * self.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self.not_before = monotonic() + self.pause

    def expire(self, error: StorageError) -> None:
        """It has been tried in vain for the saver's timeout."""
        self.error = error

    def failure_by(self, deadline: float) -> Exception | None:
        """What a caller is to raise, who waits for it until `deadline`."""
        return self.error


class WriteBuffer(StoreRequest):
    """A run's frames on their way to the database. `asked` and `done` count frames.

    Once the claim is stored, an outage fails only those who wait for the buffer. The frames are
    finished work, so they stay queued until the store takes them or refuses them.

    It has no lock, so that the connection never waits for a run that a signal has interrupted. The
    run only adds to `records` and `added_bytes`, and the sender only takes from the front.
    """

    __slots__ = (
        *("_expired_at", "_sent_at", "added_bytes", "graph", "if_lapsed", "is_overdue"),
        *("labels", "lease_ms", "outage", "owner", "records", "renewed_at", "stored_at"),
        *("taken_bytes", "thread_id"),
    )

    is_for_a_run = True

    def __init__(self, thread_id: str, lease_ms: int) -> None:
        super().__init__("commit", None)
        self.asked = 0
        self.thread_id = thread_id
        self.owner = ""
        self.lease_ms = lease_ms
        # These three go with the first write, which is the claim. See `Write`.
        self.graph: str | None = None
        self.if_lapsed = False
        self.labels: str | None = None
        #: Each frame that is yet to be sent, with its status and its step.
        self.records: list[tuple[bytes, str, int]] = []
        self.added_bytes = self.taken_bytes = 0
        self.stored_at = self._sent_at = self._expired_at = monotonic()
        #: The lease runs from this moment or a later one.
        self.renewed_at = self.stored_at
        #: Whether it has been tried in vain for the saver's timeout, and the last error for that.
        self.is_overdue = False
        self.outage: StorageError | None = None

    def has_lease(self) -> bool:
        return self.done > 0 and self.error is None

    def lease(self, extra_ms: int = 0) -> Lease:
        return self.thread_id, self.owner, self.lease_ms + extra_ms

    def next_argument(self) -> Write:
        # A write whose fate is unknown is repeated as it was, so that the store can recognise it.
        if self.argument is None:
            frame, status, step = self.records[(count := len(self.records)) - 1]
            frames = (frame,) if count == 1 else tuple(map(_frame_of, self.records[:count]))
            size, now = len(frame) if count == 1 else sum(map(len, frames)), monotonic()
            lease_ms, owner = (self.lease_ms, self.owner) if status == "running" else (0, "")
            graph, if_lapsed = self.graph, self.if_lapsed
            # Signal handlers run only after calls, so from here on Ctrl-C gets all or nothing.
            self.argument = self.thread_id, frames, status, step, lease_ms, owner, graph, if_lapsed
            if self.labels is not None and not self.done:
                self.argument += (self.labels,)
            del self.records[:count]
            self.size, self._sent_at = size, now
            self.taken_bytes += size
        write: Write = self.argument
        return write

    def succeed(self, result: bool) -> None:
        if not result:
            self.error = thread_taken(self.thread_id)
            return
        self.done, self.argument = self.done + len(self.argument[1]), None
        self.graph, self.if_lapsed, self.renewed_at = None, False, self._sent_at
        self.is_overdue, self.pause = False, 0.0
        self.stored_at = self.waiting_since = monotonic()

    def expire(self, error: StorageError) -> None:
        # A call that fails before its claim is stored has done nothing, and is to leave nothing.
        if not self.done:
            self.error = error
        elif not self.is_overdue:
            self.outage, self.is_overdue = error, True
        self._expired_at = monotonic()

    def failure_by(self, deadline: float) -> Exception | None:
        is_late = self.is_overdue and self._expired_at >= deadline
        return self.error or (self.outage if is_late else None)

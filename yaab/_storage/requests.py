"""The requests that wait in a shared connection's queues."""

from __future__ import annotations

from threading import RLock
from time import monotonic
from typing import Any

from .._stores import Write
from .journal import thread_taken


class StoreRequest:
    """One argument for one of a Database's batch methods."""

    __slots__ = ("argument", "asked", "done", "error", "operation", "result", "waiting_since")

    def __init__(self, operation: str, argument: Any) -> None:
        self.operation = operation
        self.argument = argument
        self.result: Any = None
        self.error: Exception | None = None
        # Counts, not flags, because a WriteBuffer is asked again and again.
        self.asked = 1
        self.done = 0
        self.waiting_since = 0.0

    def is_settled(self, asked: int) -> bool:
        return self.done >= asked or self.error is not None

    def next_argument(self) -> Any:
        return self.argument

    def succeed(self, result: Any) -> None:
        self.result = result
        self.done = 1


class WriteBuffer(StoreRequest):
    """A run's frames on their way to the database. `asked` and `done` count frames."""

    __slots__ = (
        "_sent_at",
        "frames",
        "graph",
        "if_lapsed",
        "lease_ms",
        "lock",
        "owner",
        "renewed_at",
        "size",
        "status",
        "step",
        "stored_at",
        "thread_id",
    )

    def __init__(self, thread_id: str, lease_ms: int, lock: RLock) -> None:
        super().__init__("commit", None)
        self.asked = 0
        self.thread_id = thread_id
        #: The journal's, under which frames are added.
        self.lock = lock
        self.owner = ""
        # These two go with the first write, which is the claim. See `Write`.
        self.graph: str | None = None
        self.if_lapsed = False
        self.size = 0
        self.step = 0
        self.stored_at = self._sent_at = monotonic()
        #: The lease runs from this moment or a later one.
        self.renewed_at = self.stored_at
        self.frames: list[bytes] = []
        self.lease_ms = lease_ms
        self.status = ""

    def has_lease(self) -> bool:
        return self.done > 0 and self.error is None

    def next_argument(self) -> Write:
        # A write whose fate is unknown is repeated as it was, so that the store can recognise it.
        if self.argument is None:
            with self.lock:
                lease = (self.lease_ms, self.owner) if self.status == "running" else (0, "")
                records = self.thread_id, tuple(self.frames), self.status, self.step
                self.argument = (*records, *lease, self.graph, self.if_lapsed)
                self.frames = []
                self.size = 0
            self._sent_at = monotonic()
        write: Write = self.argument
        return write

    def succeed(self, result: bool) -> None:
        if not result:
            self.error = thread_taken(self.thread_id)
            return
        self.done, self.argument = self.done + len(self.argument[1]), None
        self.graph, self.if_lapsed, self.renewed_at = None, False, self._sent_at
        self.stored_at = self.waiting_since = monotonic()

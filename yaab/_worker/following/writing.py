"""The OS thread that writes the logs of all of a worker's runs, many in one transaction.

It is not a task on the worker's event loop, since a node may hold that loop while it emits.
"""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Final

from ..._storage.event_store import Chunk, events_topic
from ..._storage.storage import Storage
from .backlog import Backlog

KEEP_SECONDS: Final = 24 * 3600

#: An update waits this long for each run that is under way, and so the longer, the busier the
#: worker is. A run that ends meanwhile needs no chunk.
_LINGER_SECONDS_PER_RUN: Final = 0.002
_LONGEST_LINGER: Final = 0.2
#: A transaction takes no more chunks once it has this many bytes.
_BATCH_BYTES: Final = 8 << 20


class EventWriter:
    """It writes within its `with` block. Logs are kept for `keep_ms` after their run."""

    def __init__(self, storage: Storage, keep_ms: int) -> None:
        self.storage, self.keep_ms = storage, keep_ms
        self.backlogs: set[Backlog] = set()
        # Each change to these is a single operation, so they need no lock.
        self._hurried: dict[Backlog, None] = {}
        self._lingering: dict[Backlog, float] = {}
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        #: Whether it waits for a wake-up, and whether it would do so for ever.
        self._is_asleep = self._has_no_timer = False
        self._is_stopped = False

    def __enter__(self) -> None:
        threading.Thread(None, self._serve, "yaab-events", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True
        self._wakeups.put(None)

    def hurry(self, backlog: Backlog) -> None:
        self._hurried[backlog] = None
        if self._is_asleep:
            self._wake()

    def linger(self, backlog: Backlog) -> None:
        if backlog not in self._lingering:
            seconds = min(_LINGER_SECONDS_PER_RUN * len(self.backlogs), _LONGEST_LINGER)
            self._lingering[backlog] = monotonic() + seconds
            if self._has_no_timer:
                self._wake()

    def forget(self, backlog: Backlog) -> None:
        self.backlogs.discard(backlog)
        self._lingering.pop(backlog, None)

    def _wake(self) -> None:
        self._is_asleep = self._has_no_timer = False
        self._wakeups.put(None)

    def _serve(self) -> None:
        while not self._is_stopped:
            # Before it looks, so that whoever comes after the look wakes it.
            self._is_asleep = self._has_no_timer = True
            seconds = self._hurry_the_lingering()
            if self._hurried:
                self._is_asleep = self._has_no_timer = False
                self._write()
            else:
                if seconds is not None:
                    self._has_no_timer = False
                with suppress(Empty):
                    self._wakeups.get(timeout=seconds)

    def _hurry_the_lingering(self) -> float | None:
        """Returns the seconds until the next is due."""
        now, waits = monotonic(), []
        for backlog, due in self._lingering.copy().items():
            if due <= now:
                self._lingering.pop(backlog, None)
                self._hurried[backlog] = None
            else:
                waits.append(due - now)
        return min(waits, default=None)

    def _write(self) -> None:
        taken: dict[Backlog, Chunk] = {}
        due, size = self.storage.clock.now() + self.keep_ms, 0
        for backlog in self._hurried.copy():
            del self._hurried[backlog]
            try:
                chunk = backlog.take(due)
            except Exception as error:  # The run raises it.
                backlog.settle(error)
                continue
            if chunk is not None:
                taken[backlog] = chunk
                if (size := size + len(chunk.body)) >= _BATCH_BYTES:
                    break
        outcomes: list[bool | Exception]
        try:
            outcomes = self.storage.events.append(list(taken.values()))
        except Exception as error:
            outcomes = [error] * len(taken)
        for (backlog, chunk), outcome in zip(taken.items(), outcomes, strict=True):
            self.storage.signals.announce(events_topic(chunk.thread_id))
            backlog.settle(outcome)

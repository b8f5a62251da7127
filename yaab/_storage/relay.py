"""Keeps a run's claim, lease and status when a user's `put` and `get` stand before a saver.

A graph calls that checkpointer with whole snapshots, under a `Relay`. If the call reaches
`Saver.get`, the relay learns what the store holds. If it reaches `Saver.put`, the relay writes what
it is given as a run would: on condition that the thread has not moved, and with a lease.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._core import Tracker
from .._layout import checksum_of
from .._thread import lifecycle
from .journal import Journal, thread_taken
from .loading import Checkpoint
from .outlines import is_hidden, note_after, outline_of
from .owner import Runner
from .putting import tracker_after
from .storage import Storage, T

current_relay: ContextVar["Relay | None"] = ContextVar("relay", default=None)


class Relay:
    """For one run, or with `is_run` False for one write from outside a run."""

    def __init__(self, *, is_run: bool) -> None:
        self._thread_id = ""
        self._is_run = is_run
        #: By id and store, what the checkpointer's first `get` found there.
        self._seen: dict[str, dict[Storage, Checkpoint | None]] = {}
        self._has_read = False
        #: That of the snapshot that is being put.
        self._outline: dict[str, Any] | None = None
        self._links: dict[Storage, _Link] = {}

    def get(self, get: Callable[[str], T], thread_id: str) -> T:
        self._thread_id = thread_id
        try:
            return self._call(get, self._thread_id)
        finally:
            self._has_read = True

    def put(
        self, put: Callable[..., None], thread_id: str, step: int, snapshot: dict[str, Any]
    ) -> None:
        try:
            self._outline = outline_of(snapshot)
            self._call(put, thread_id, step, snapshot)
        finally:
            self._outline = None

    def lease_left_ms(self) -> int | None:
        """None if no saver holds the thread."""
        found = self._seen.get(self._stored_id(), {}).values()
        return max((each.lease_left_ms or 0 for each in found if each), default=None)

    def has_written(self) -> bool:
        return bool(self._links)

    def journals(self) -> list[Journal]:
        return [link.journal for link in self._links.values() if link.journal is not None]

    def on_get(self, storage: Storage, thread_id: str, found: Checkpoint | None) -> None:
        if not self._has_read:
            # The caller is about to use up `found`, so keep only what a write needs.
            bare = found and found._replace(raw=None, notes=[])
            self._seen.setdefault(thread_id, {})[storage] = bare

    def on_put(self, storage: Storage, thread_id: str, step: int, state: dict[str, Any]) -> bool:
        """False if this is something else that the checkpointer keeps, and so is a plain `put`."""
        if self._outline is None or thread_id != self._stored_id():
            return False
        if storage not in self._links:
            self._links[storage] = self._link(storage, thread_id, self._outline)
        self._links[storage].write(step, state, self._outline)
        return True

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        token = current_relay.set(self)
        try:
            return method(*arguments)
        finally:
            current_relay.reset(token)

    def _stored_id(self) -> str:
        """The checkpointer may keep the thread under another id, such as one with a tenant's."""
        alike = [each for each in self._seen if self._thread_id in each]
        if self._thread_id in self._seen or not self._seen:
            return self._thread_id
        return (alike or list(self._seen))[-1]

    def _link(self, storage: Storage, thread_id: str, outline: dict[str, Any]) -> "_Link":
        head, seen = storage.load(thread_id), self._seen.get(thread_id, {})
        if storage not in seen:  # As when the checkpointer answers from a cache.
            if head is not None and head.runner() is Runner.ACTIVE:
                raise thread_taken(self._thread_id)
        elif (earlier := seen[storage]) is None or head is None:
            if earlier is not head:
                raise thread_taken(self._thread_id)
        elif earlier.head != head.head:
            raise thread_taken(self._thread_id)
        else:
            head = head._replace(lease_left_ms=earlier.lease_left_ms)
        journal = None
        if self._is_run:
            journal = storage.journal(thread_id, "sync")
            journal.begin(outline.get("graph"), head, outline["owner"])
        return _Link(storage, thread_id, head, journal)


class _Link:
    """Writes one thread of one store."""

    def __init__(
        self, storage: Storage, thread_id: str, head: Checkpoint | None, journal: Journal | None
    ) -> None:
        self.journal = journal
        self._storage = storage
        self._thread_id = thread_id
        self._head = head
        self._tracker: Tracker | None = tracker_after(thread_id, head)

    def write(self, step: int, state: dict[str, Any], outline: dict[str, Any]) -> None:
        thread_id, journal, status = self._thread_id, self.journal, outline["status"]
        # One that fails to make a record is not used again.
        tracker, self._tracker = self._tracker or Tracker(thread_id), None
        if journal is not None and journal.last_frame:
            tracker.head = checksum_of(journal.last_frame)
        elif self._head is not None:
            tracker.head = self._head.head
        tracker.snapshot = state
        frame = tracker.record(step)
        note = note_after(thread_id, frame, step, outline) if is_hidden(outline, state) else b""
        if journal is None:
            graph = outline.get("graph")
            if not self._storage.append(thread_id, self._head, frame, status, step, graph, note):
                raise thread_taken(thread_id)
            self._head = self._storage.load(thread_id)
            return
        ending = lifecycle.ending("abandoned")
        journal.hand_over_with({"outline": outline | ending} if note else ending)
        for each in filter(None, (frame, note)):
            journal.add(each, status, step)
        self._tracker = tracker
        if stored := journal.flush():
            stored.block(None)  # type: ignore[arg-type]  # A commit asks nothing of its driver.

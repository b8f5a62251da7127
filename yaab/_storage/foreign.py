"""Lets a graph run on a checkpointer that has only `put`, `get` and `history`."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .._core import engine
from .._layout import checksum_of
from .._needs import Need
from .._stores import Segment, ThreadRow
from ..exceptions import InvalidArgumentError
from .frames import is_progress
from .journal import Durability, Journal
from .loading import Checkpoint, newest, replay
from .relay import Relay
from .saver import Checkpointer, Saver, overrides
from .storage import Storage

# Without a conditional write, claims can be put in order only within this process. This has the
# thread ids that are being claimed, each with the OS thread that is doing so.
_claiming: dict[str, int] = {}
os.register_at_fork(after_in_child=_claiming.clear)
_CLAIM_POLL_SECONDS = 0.001


def storage_of(checkpointer: Checkpointer) -> Storage:
    """A saver's own storage is used directly, unless `put` or `get` was overridden."""
    if isinstance(checkpointer, Saver) and not (
        overrides(checkpointer, "put") or overrides(checkpointer, "get")
    ):
        return checkpointer.storage
    return _ForeignStorage(checkpointer)


class _ForeignStorage(Storage):
    has_mailbox = False

    def __init__(self, checkpointer: Checkpointer) -> None:
        super().__init__(_ForeignStore(checkpointer, Relay(is_run=False)))
        self._checkpointer = checkpointer
        if isinstance(checkpointer, Saver):
            self.registered_only = checkpointer.storage.registered_only

    def journal(self, thread_id: str, durability: Durability) -> Journal:
        return _ForeignJournal(self._checkpointer, thread_id)

    def load(self, thread_id: str, step: int | None = None) -> Checkpoint | None:
        if step is None:
            return newest(thread_id, self._store_for(thread_id).read(thread_id))
        found = next(self.backwards(thread_id, step), None)
        return found if found is not None and found.step == step else None

    def backwards(self, thread_id: str, last_step: int | None = None) -> Iterator[Checkpoint]:
        for step, snapshot in sorted(
            dict(self._checkpointer.history(thread_id)).items(), reverse=True
        ):
            if last_step is None or step <= last_step:
                yield replay(thread_id, ([_as_frame(thread_id, step, snapshot)], 1, 0, None))

    def append(
        self,
        thread_id: str,
        after: Checkpoint | None,
        frame: bytes,
        status: str,
        step: int,
        graph: str | None = None,
        note: bytes = b"",
        labels: str | None = None,
    ) -> bool:
        store = self._store_for(thread_id)
        store.read(thread_id)  # The frame has to follow what this finds.
        return store.append(thread_id, frame, status, step)

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        if not isinstance(self._checkpointer, Saver):
            raise InvalidArgumentError("this checkpointer cannot list its threads")
        return self._checkpointer.storage.rows(status, after, limit)

    def _store_for(self, thread_id: str) -> "_ForeignStore":
        return _ForeignStore(self._checkpointer, Relay(is_run=False))


class _ForeignJournal(Journal):
    """Keeps to the run's own OS thread, to which the checkpointer may be tied.

    The exception is `ctx.once` on another thread, whose result cannot wait.
    """

    __slots__ = ("_add_waiting", "_home", "_relay")

    is_in_memory = False
    keeps_progress = needs_polling = True

    def __init__(self, checkpointer: Checkpointer, thread_id: str) -> None:
        self._relay = Relay(is_run=True)
        super().__init__(_ForeignStore(checkpointer, self._relay), thread_id)
        self._home = 0
        self._add_waiting: Callable[[], None] | None = None

    def add(self, frame: bytes, status: str, step: int) -> None:
        # A run may move to another OS thread. It is the one that records a step, or the claim.
        if not is_progress(frame):
            self._home = threading.get_ident()
        super().add(frame, status, step)

    def stop_if_closing(self) -> None:
        for journal in self._relay.journals():
            journal.stop_if_closing()

    @contextmanager
    def telling_of_close(self, listener: Callable[[], None]) -> Iterator[None]:
        with ExitStack() as stack:
            for journal in self._relay.journals():
                stack.enter_context(journal.telling_of_close(listener))
            yield

    def after_record(self) -> Need | None:
        if self.is_open():
            self.stop_if_closing()
        return None

    def is_behind(self) -> bool:
        self.stop_if_closing()
        return False

    def must_hand_over(self, error: BaseException) -> bool:
        return any(journal.must_hand_over(error) for journal in self._relay.journals())

    def can_write(self) -> bool:
        return all(journal.can_write() for journal in self._relay.journals())

    def close(self) -> None:
        for journal in self._relay.journals():
            journal.close()
        super().close()

    def soon(self, add_waiting: Callable[[], None]) -> None:
        self._add_waiting = add_waiting
        if threading.get_ident() == self._home:
            self.poll()

    def poll(self) -> None:
        add_waiting, self._add_waiting = self._add_waiting, None
        if add_waiting is not None:
            add_waiting()


class _ForeignStore:
    """Turns one run's frames back into whole snapshots."""

    def __init__(self, checkpointer: Checkpointer, relay: Relay) -> None:
        self._checkpointer = checkpointer
        self._relay = relay
        self._chain = engine.MemoryStore()
        self._seen: Any = None
        self._claimed = False

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        self._seen = frame = self._stored_frame(thread_id)
        if frame is None:
            return None
        self._chain.append(thread_id, frame, "", 0)
        return [frame], 1, checksum_of(frame), self._relay.lease_left_ms()

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        if self._claimed:
            return self._put(thread_id, frame, status, step)
        with _one_claim_at_a_time(thread_id):
            if self._stored_frame(thread_id) != self._seen:
                return False
            self._claimed = True
            accepted = self._put(thread_id, frame, status, step)
        self._check_was_relayed(thread_id, step)
        return accepted

    def read_upstream(self, thread_id: str, last_step: int | None, /) -> None:
        """Upstream never stored anything here."""

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool:
        raise InvalidArgumentError("this checkpointer cannot prune threads")

    def delete(self, thread_id: str, head: int = 0, /) -> bool:
        raise InvalidArgumentError("this checkpointer cannot delete threads")

    def _put(self, thread_id: str, frame: bytes, status: str, step: int) -> bool:
        accepted = self._chain.append(thread_id, frame, status, step)
        checkpoint = newest(thread_id, self._chain.read(thread_id))
        if accepted and checkpoint is not None:
            self._relay.put(self._checkpointer.put, thread_id, step, checkpoint.snapshot())
        return accepted

    def _check_was_relayed(self, thread_id: str, step: int) -> None:
        saver = self._checkpointer
        if isinstance(saver, Saver) and not self._relay.has_written():
            stored = saver.storage.load(thread_id)
            if stored is not None and stored.step == step:
                raise InvalidArgumentError(
                    f"{type(saver).__name__}.put reaches the saver from another OS thread, where "
                    "it cannot keep a run's claim or its status; call super().put directly, or in "
                    "contextvars.copy_context().run"
                )

    def _stored_frame(self, thread_id: str) -> bytes | None:
        stored = self._relay.get(self._checkpointer.get, thread_id)
        return None if stored is None else _as_frame(thread_id, *stored)


@contextmanager
def _one_claim_at_a_time(thread_id: str) -> Iterator[None]:
    """Not a lock, since the user's code runs under it, and a fork must not inherit it."""
    claimer = threading.get_ident()
    try:
        while _claiming.setdefault(thread_id, claimer) != claimer:
            time.sleep(_CLAIM_POLL_SECONDS)
        yield
    finally:
        if _claiming.get(thread_id) == claimer:
            del _claiming[thread_id]


def _as_frame(thread_id: str, step: int, snapshot: dict[str, Any]) -> bytes:
    return engine.first_frame(thread_id, step, 0, dict(snapshot))

"""A run's way into its store."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from .._core import Tracker
from .._layout import checksum_of
from .._stores import Segment, Store
from ..exceptions import ThreadBusyError
from .owner import new_owner, retire_owner

Durability = Literal["sync", "async", "exit"]


def thread_taken(thread_id: str) -> ThreadBusyError:
    return ThreadBusyError(
        f"thread {thread_id!r} was claimed, rewritten or deleted by someone else, so this call "
        "stopped; call again once the other is done"
    )


class Journal:
    """Writes each record at once, on the run's own OS thread.

    Methods that may have to wait return something to await, or None if they are done.
    """

    __slots__ = (
        "last_frame",
        "owner",
        "status",
        "step",
        "store",
        "thread_id",
        "tracker",
    )

    #: Whether `save_if_slow` does anything.
    has_background = False
    #: False where the store dies with the process, so that `note` would serve nobody.
    keeps_notes = False
    #: Whether a subgraph's step has to wait for `flush_notes`.
    waits_for_steps = False

    tracker: Tracker
    owner: str

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        # The last frame handed over, its status and its step. Ctrl-C can lose a frame that the
        # tracker has made, but cannot come between setting these and handing it over.
        self.last_frame = b""
        self.status = ""
        self.step = 0

    async def read(self) -> Segment | None:
        return self.store.read(self.thread_id)

    def begin(self, tracker: Tracker) -> str:
        """Start a run, whose first save is its claim. Returns the owner, at work until `close`."""
        self.tracker = tracker
        self.owner = new_owner()
        return self.owner

    def save(self, step: int, status: str) -> Awaitable[None] | None:
        """Record the tracker's snapshot."""
        frame = self.last_frame = self.tracker.record(step)
        self.step = step
        self.status = status
        if not self.store.append(self.thread_id, frame, status, step):
            raise thread_taken(self.thread_id)
        return None

    def saved_step(self) -> int:
        return self.step

    def save_without_waiting(self, step: int) -> None:
        self.save(step, "running")

    def note(self, section: str, key: str, value: Any) -> None:
        """Store `snapshot[section][key] = value` promptly. Any OS thread may call."""

    def poll(self) -> None:
        """Called now and then on the run's own OS thread, while nodes run on others."""

    def annotate(self, note: dict[str, Any]) -> None:
        """Store a note together with the next record, if that is cheap."""

    def flush_notes(self, may_block: bool) -> Awaitable[None] | None:
        """Wait for the notes so far."""
        return None

    def keep_up(self, may_block: bool) -> Awaitable[None] | None:
        """Wait for the notes so far, unless the store was written a moment ago."""
        return None

    def save_if_slow(self, step: int, prepare: Callable[[], None]) -> None:
        """Call `prepare` and save in the background, unless `was_quick` is called first."""

    def was_quick(self) -> bool:
        return True

    def after_interruption(self) -> None:
        """Call before waiting for any other OS thread, in case this one was left with a lock."""

    async def fail(self, note: dict[str, Any], *, hurry: bool) -> None:
        """Mark the thread as failed. A note needs no snapshot, which may be unfit to save."""
        if self.status == "running":
            self._write_note(note, "failed")

    def close(self) -> None:
        retire_owner(self.owner)

    def _write_note(self, note: dict[str, Any], status: str) -> None:
        self.tracker.head = checksum_of(self.last_frame)
        frame = self.last_frame = self.tracker.note(self.step, note)
        if not self.store.append(self.thread_id, frame, status, self.step):
            raise thread_taken(self.thread_id)

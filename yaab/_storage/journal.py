"""A run's way into its store. It is given finished frames, and knows nothing of graphs."""

from _thread import RLock  # `threading` wraps it in a function, and every run makes one.
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from .._core import Tracker
from .._locks import release_if_held
from .._needs import Need, Work
from .._stores import Segment, Store
from ..exceptions import ThreadBusyError
from .loading import Checkpoint, newest
from .owner import new_owner, retire_owner

Durability = Literal["sync", "async", "exit"]


def thread_taken(thread_id: str) -> ThreadBusyError:
    return ThreadBusyError(
        f"thread {thread_id!r} was claimed, rewritten or deleted by someone else, so this call "
        "stopped; call again once the other is done"
    )


class Journal:
    """This one appends each record at once, to a store that never makes anybody wait.

    A method that may have to wait returns a Need, or None if it is done.
    """

    __slots__ = ("last_frame", "lock", "on_close", "owner", "status", "step", "store", "thread_id")

    #: Whether `add` only appends to `store`, so that the native loop may do that itself.
    is_in_memory = True
    #: False where progress within a step would serve nobody, as the store dies with the process.
    keeps_progress = False
    #: Whether `soon` calls back on another OS thread, while the run goes on.
    has_background = False
    #: Whether a run has to call `poll` while it waits for nodes on other OS threads.
    needs_polling = False
    #: Whether it is a DurableJournal, and whether a run has begun for which `keep` is of use.
    has_cache = is_cached = False

    owner: str
    #: For a run that may be parked. Closing the saver calls it, on any OS thread, to have the run
    #: let go if it is. It must not wait, and returns whether the run is letting go.
    on_close: Callable[[], bool]

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        #: Held from making a frame to adding it, since each names the one before.
        self.lock = RLock()
        # The last frame that was added, with its status and its step.
        self.last_frame = b""
        self.status = ""
        self.step = 0

    def read(self) -> Segment | Need | None:
        return self.store.read(self.thread_id)

    def load_outline(self) -> Work[Checkpoint | None]:
        """The thread as it is now, for one who needs its state at most to run it."""
        segment: Any = self.read()
        return newest(self.thread_id, (yield segment) if isinstance(segment, Need) else segment)

    def begin(
        self,
        graph: str | None,
        stored: Checkpoint | None,
        owner: str = "",
        *,
        is_guess: bool = False,
    ) -> str:
        """Start a run, whose first record claims the thread as it was `stored`, or is guessed.

        Returns the owner, which is at work until `close`. It is a new one, unless one is given.
        """
        self.owner = owner or new_owner()
        return self.owner

    def label(self, snapshot: Any) -> None:
        """The first record will be of this snapshot, which has labels, and may make the thread."""

    def add(self, frame: bytes, status: str, step: int) -> None:
        # Signal handlers run only after calls, so Ctrl-C cannot come between these and the append.
        self.last_frame = frame
        self.status = status
        self.step = step
        if not self.store.append(self.thread_id, frame, status, step):
            self.status = ""
            raise thread_taken(self.thread_id)

    def is_open(self) -> bool:
        """Whether the run holds the thread, and has not made its last record."""
        return self.status == "running"

    def after_record(self) -> Need | None:
        """What the run's durability has it wait for, when a superstep has been recorded."""
        return None

    def stop_if_closing(self) -> None:
        """Raises if the saver has been closed, so that the run must start nothing more."""

    def telling_of_close(self, listener: Callable[[], None]) -> AbstractContextManager[object]:
        """Within it, closing the saver calls `listener`, on any OS thread. That must not wait."""
        return nullcontext()

    def flush(self) -> Need | None:
        """To wait until all records so far are stored."""
        return None

    def is_behind(self) -> bool:
        """Whether a run should flush between two tasks, as the store was not written just now."""
        return False

    def soon(self, add_waiting: Callable[[], None]) -> None:
        """Have `add_waiting` called promptly, and store what it adds. Any OS thread may call."""

    def before_hand_over(self, add_waiting: Callable[[], None]) -> None:
        """Have `add_waiting` called if the run is handed over without getting to end itself."""

    def hand_over_with(self, note: dict[str, Any]) -> None:
        """End such a run with `note`, and not with the usual one."""

    def poll(self) -> None:
        """See `needs_polling`."""

    def after_interruption(self) -> None:
        """Call before waiting for any other OS thread, in case this one was left with a lock."""
        release_if_held(self.lock)

    def must_hand_over(self, error: BaseException) -> bool:
        """Whether a run that `error` has stopped is left to others, whatever the error is."""
        return False

    def can_write(self) -> bool:
        """False in a forked child or an exiting interpreter, where a lock may never be released."""
        return True

    def finish(self, error: BaseException) -> Need | None:
        """To wait for the records of a run that `error` stopped. A cancelled one waits briefly."""
        return None

    def keep(self, tracker: Tracker, tasks: Any) -> None:
        """After `close`, for the thread's next run. `tasks` are the stored ones, raw, or None."""

    def close(self) -> None:
        retire_owner(self.owner)

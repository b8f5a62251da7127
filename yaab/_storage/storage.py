"""The interface through which the rest of the package keeps threads.

There are four layers, and each knows only the next:

- A `Saver` is what users hold. It checks their arguments, and has only the documented methods.
- A `Storage` deals in checkpoints and journals. Runs, workers and the command line use it.
- A `Store` keeps a thread's records, and knows only their headers. A record is a stored frame.
- A `Database` is one connection to SQLite, Postgres or Redis. `SharedConnection` makes it a Store.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import Tracker
from .._needs import Need, Waiter
from .._stores import Segment, Store, ThreadRow
from .._thread.lifecycle import status_of
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from .history import read_whole
from .journal import Durability, Journal
from .listing import ThreadInfo, list_threads
from .loading import Checkpoint, newest
from .records import RecordReader

if TYPE_CHECKING:
    from .cells import Cells
    from .clock import Clock
    from .event_store import EventStore
    from .mailbox import Mailbox
    from .shares.broker import Broker
    from .signals import Signals
    from .tenants.index import LabelIndex

T = TypeVar("T")


class Storage(ABC):
    """Safe for any number of OS threads. It does not check thread ids or steps."""

    has_mailbox = True
    #: How long this process keeps a thread or a share without renewing its lease.
    lease_seconds = 30.0

    def __init__(self, store: Store) -> None:
        #: For code that works on single records: pruning, and finding damage.
        self.store = store
        #: Whether only registered classes may be saved and loaded.
        self.registered_only = False

    # These are made and imported at first use, as most graphs need none of them.

    @cached_property
    def signals(self) -> "Signals":
        return self.keep_first("signals", self.open_signals())

    @cached_property
    def clock(self) -> "Clock":
        return self.keep_first("clock", self.open_clock())

    @cached_property
    def mailbox(self) -> "Mailbox":
        return self.keep_first("mailbox", self.open_mailbox())

    @cached_property
    def cells(self) -> "Cells":
        return self.keep_first("cells", self.open_cells())

    @cached_property
    def shares(self) -> "Broker":
        from .shares.broker import Broker

        broker = Broker(self.cells, self.clock, self.signals, self.lease_seconds)
        return self.keep_first("shares", broker)

    @cached_property
    def events(self) -> "EventStore":
        return self.keep_first("events", self.open_events())

    @cached_property
    def labels(self) -> "LabelIndex":
        return self.keep_first("labels", self.open_labels())

    def keep_first(self, name: str, part: T) -> T:
        """Two OS threads may make a cached property at once, and must get the same one."""
        first: T = vars(self).setdefault(name, part)
        return first

    def open_signals(self) -> "Signals":
        from .signals import Signals

        return Signals()

    def open_clock(self) -> "Clock":
        from .clock import Clock

        return Clock(self.signals)

    def open_mailbox(self) -> "Mailbox":
        raise InvalidArgumentError(
            "timers, messages and background runs need one of the savers, with its own put and "
            "get: compile the graph with a MemorySaver, SQLiteSaver, PostgresSaver or RedisSaver"
        )

    def open_cells(self) -> "Cells":
        raise InvalidArgumentError(
            "limits and schedules need one of the savers, with its own put and get: compile the "
            "graph with a MemorySaver, SQLiteSaver, PostgresSaver or RedisSaver"
        )

    def open_labels(self) -> "LabelIndex":
        raise InvalidArgumentError(
            "labels need one of the savers, with its own put and get: compile the graph with a "
            "MemorySaver, SQLiteSaver, PostgresSaver or RedisSaver"
        )

    def open_events(self) -> "EventStore":
        """Only a storage that has a mailbox is asked."""
        raise NotImplementedError

    def thread_id_for(self, digest: bytes) -> Need | None:
        """Gives the id of the thread that a key stands for. None if that is just its digest."""
        return None

    def journal(self, thread_id: str, durability: Durability) -> Journal:
        """For one run."""
        return Journal(self.store, thread_id)

    def load(self, thread_id: str, step: int | None = None) -> Checkpoint | None:
        """The thread as it is now, or as it was at `step`. None if there is no such thing."""
        if step is None:
            return newest(thread_id, self.store.read(thread_id))
        return RecordReader(self.store, thread_id).at(step)

    def backwards(self, thread_id: str, last_step: int | None = None) -> Iterator[Checkpoint]:
        """Each step up to `last_step`, newest first. Each is loaded when it is asked for."""
        return RecordReader(self.store, thread_id).backwards(last_step)

    def read_many(self, ids: Sequence[str]) -> list[Segment | CorruptCheckpointError | None]:
        """Each thread's newest segment, in one trip. Damage spoils only its own thread."""
        return list(map(self.store.read, ids))

    def read_whole(self, thread_id: str) -> Segment | None:
        """All of a thread's own records, in one segment. They are not checked."""
        return read_whole(self.store, thread_id)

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
        """Add one record from outside a run, if the thread is still as `load` gave it in `after`.

        That includes its lease: if it had lapsed, it must not have been renewed since. With None,
        the thread must be unknown. `graph` is a name for its row, and `note` a frame that
        follows the record. `labels` are for the row of a new thread. Returns whether it was added.
        """
        frames = filter(None, (frame, note))
        return all(self.store.append(thread_id, each, status, step) for each in frames)

    def append_all(
        self,
        thread_id: str,
        frames: Sequence[bytes],
        status: str,
        step: int,
        graph: str,
        labels: str | None,
    ) -> bool:
        """Add records in one commit, if the first follows the head. Returns whether it did."""
        return all(self.store.append(thread_id, frame, status, step) for frame in frames)

    def amend(self, stored: Checkpoint, note: dict[str, Any]) -> bool:
        """Add a note to a thread that nobody is running, as `append` adds a record."""
        thread_id, step = stored.thread_id, stored.step
        frame = Tracker(thread_id, stored.head).note(step, note)
        status = note.get("status") or status_of(stored.fields())
        return self.append(thread_id, stored, frame, status, step, note.get("graph"))

    def delete(self, thread_id: str, head: int = 0) -> bool:
        """Remove the thread with all that belongs to it. Returns whether it is gone.

        Given a `head`, it stays if that is not its head, or if its inbox holds more than messages.
        """
        return self.store.delete(thread_id, head)

    @abstractmethod
    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        """A page of the store's own index, in the order of the ids."""

    def threads(
        self, status: str | None = None, after: str | None = None, wanted: int | None = None
    ) -> Iterator[ThreadInfo]:
        """All threads past the id `after`, read a page at a time. `status` may be "abandoned".

        `wanted` is how many the caller means to take, so that the first page is no longer.
        """
        return list_threads(self.rows, status, after, wanted)

    async def off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        """Run a function that uses this storage. One that waits keeps that off the event loop."""
        return call(*arguments)

    def calling(self, call: Callable[..., Any], *arguments: Any) -> Need:
        """For work that has to call a function which uses this storage."""
        return _Call(self, partial(call, *arguments))

    def is_closed(self) -> bool:
        return False

    def begin_closing(self) -> None:  # noqa: B027
        """Refuse new calls, and have runs stop. It does not wait. `close` does this too."""

    def close(self) -> None:  # noqa: B027
        """Release any connection. Closing twice is fine."""


class _Call(Need):
    def __init__(self, storage: Storage, call: Callable[[], Any]) -> None:
        self._storage, self._call = storage, call

    def block(self, driver: Waiter) -> Any:
        return self._call()

    async def suspend(self, driver: Waiter) -> Any:
        return await self._storage.off_loop(self._call)

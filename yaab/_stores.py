"""What a store is.

A store keeps each thread as a list of frames, numbered from 1, and knows nothing of their
contents but the header. A thread's head is the name of its last frame. Every frame names the one
before it, and is appended only if that is still the head: this is the fence that keeps a thread
to one writer.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

#: What threads can be listed by. A store indexes whatever status a write names.
FILTERS = ("queued", "running", "paused", "waiting", "done", "failed", "cancelled", "abandoned")

#: In a read of our own frames, stands for the number of the oldest that the thread still has.
OLDEST: Final = -1

#: (thread id, the number of the last frame wanted or None for the newest, upstream's data only)
#:
#: One more item may follow, in a read of the newest: the name of a frame that the reader knows, or
#: 0. The store may then leave out that frame and all before it, and does if it is the head.
Read: TypeAlias = tuple[str, int | None, bool, *tuple[int, ...]]

#: (frames from the nearest full one on, the number of the first, the thread's head, milliseconds
#: left on its lease or None if the store has no leases)
#:
#: For upstream's data, which is also what a read of an unknown thread falls back to, it is
#: ([the blob with the highest step up to the one wanted], that step, 0, 0).
Segment: TypeAlias = tuple[list[bytes], int, int, int | None]

#: (thread id, frames, status, step, lease in milliseconds, owner, graph, if_lapsed)
#:
#: `graph` is the graph's name for the thread's row, "" for no name, or None to leave the row's as
#: it is. With `if_lapsed`, the write is refused while the row's lease lasts by the store's clock.
#: A thread's first write is then refused unless it is certain that upstream has no such thread.
#: One more item may follow: labels for the row, which count only if the write makes the thread.
Write: TypeAlias = tuple[
    str, tuple[bytes, ...], str, int, int, str, str | None, bool, *tuple[str | None, ...]
]

#: (thread id, owner, milliseconds from now)
Lease: TypeAlias = tuple[str, str, int]

#: (thread id, status, owner, step, microseconds from the epoch to its last write, milliseconds
#: left on its lease, the graph's name or None, its labels or None)
ThreadRow: TypeAlias = tuple[str, str, str, int, int, int, str | None, str | None]

#: The family and the name of the cell that only an encrypted store has.
KEYRING: Final = b"keyring"

#: What an operation gives for an item whose thread is locked. The item is soon sent again.
POSTPONED: Final = object()


class Operation(NamedTuple):
    """Something that a feature does in a database. docs/architecture.md says how to add one.

    Each backend's folder has a module named `feature`. Its function `name` takes the Database and
    a list of items, and returns a result for each. It must be safe to repeat after a lost reply.
    """

    feature: str
    name: str
    #: False if a store that does not exist yet need not be made for it.
    writes: bool = True
    #: Whether it is served while the saver closes, for the runs that are still under way.
    is_for_runs: bool = False


class Store(Protocol):
    """Safe for any number of OS threads. `trim` and `delete` are as a Database's."""

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        """False, with nothing written, if the frame's parent is not the head."""

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None: ...

    def read_upstream(self, thread_id: str, last_step: int | None, /) -> Segment | None:
        """Only a database can hold any of upstream's data."""

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool: ...

    def delete(self, thread_id: str, head: int = 0, /) -> bool: ...


class Channel(Protocol):
    """Carries lines of ASCII to every process that listens to a store, the sender too.

    One caller at a time may listen, receive or disconnect. Others may send and wait meanwhile.
    A failure is a StorageError or an OSError.
    """

    def send(self, messages: Sequence[str]) -> None:
        """Each has under 8,000 characters."""

    def listen(self) -> None:
        """Connects if it must."""

    def receive(self) -> list[str] | None:
        """What has arrived, or None if some of it is lost. It neither waits nor connects."""

    def wait(self, seconds: float) -> None:
        """After `receive`, until more may have arrived."""

    def trial(self) -> "Channel | None":
        """A new channel on the same connection, which nobody else uses, to try listening on first.

        None if listening does no harm where it does not work. Its `disconnect` ends only the trial.
        """

    def disconnect(self) -> None: ...


class Database(Protocol):
    """A connection to a durable store, for one caller at a time. It connects when it must.

    Locks. SQLite has one lock for all writers, and Redis runs one script at a time. On Postgres a
    writer locks a thread's row before anything else of that thread.

    No call waits long for one thread, since others share the connection. `commit`, `trim` and
    `delete` give None for a thread that is locked for now, and change nothing of it. That is a row
    which another transaction holds, or a Redis slot that is being migrated.
    """

    def connect(self) -> None:
        """Connect now, and bring the store's schema up to date."""

    def commit(self, writes: Sequence[Write], /) -> Sequence[bool | None]:
        """Append durably, in order, and say which writes passed the fence.

        A write that is stored already counts as accepted, so a commit can be repeated.
        """

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]: ...

    def try_nonblocking(self, operation: str, item: Write | Read, /) -> list[Any] | int | None:
        """As much of "commit" or "read" for one item as takes no waiting.

        Returns the results, or None if the plain call is needed. An int means that the item is on
        its way: it is the socket for the answer, or -1. The next call, of either kind, then takes
        it from there if it is for that very object alone. Any other call costs the connection.
        """

    def perform(self, requests: Sequence[tuple[Operation, Any]], /) -> list[Any]:
        """Each is an operation and an item for it. All have the same operation."""

    def renew(self, leases: Sequence[Lease], /) -> list[bool]:
        """Extend each lease whose thread is running under that owner, and say which those are.

        It changes neither the head nor the time of the last write. A row that another transaction
        has locked is not waited for: its lease stays as it is and counts as not extended, so that
        the keeper soon tries again.
        """

    def threads(self, status: str | None, after: str | None, limit: int, /) -> list[ThreadRow]:
        """In the order of their ids' code points, from an index."""

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool | None:
        """If frame `number` ends with `checksum`, replace it by `base` and remove all before it.

        This is atomic, and leaves the head, the other frames' numbers and the thread's row alone.
        """

    def delete(self, thread_id: str, head: int, /) -> bool | None:
        """Remove the thread and upstream's rows for it, unless `head` is neither its head nor 0.

        Returns whether the thread is gone.
        """

    def open_channel(self, perform: Callable[[Operation, Any], Any], /) -> Channel:
        """It takes this connection over, for listening. It may send by `perform`, over another."""

    def disconnect(self) -> None: ...


class Connector(Protocol):
    """What a Database is built on: the C of one backend, which knows nothing of schema versions.

    Commits and reads are specialised. Every other operation goes through `run`.
    """

    def commit(self, writes: Sequence[Write], /) -> Sequence[bool | None]: ...

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]: ...

    def try_nonblocking(self, operation: str, item: Write | Read, /) -> list[Any] | int | None: ...

    def run(self, requests: Sequence[Any], as_text: bool = False, /) -> list[Any]:
        """Run statements or scripts. Each backend's `open_connector` describes its requests.

        Requests and results are made of None, ints, text, bytes and tuples. With `as_text`, bytes
        in the results are decoded as UTF-8.
        """

    def disconnect(self) -> None: ...

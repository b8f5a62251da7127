"""What waits for a thread outside its chain, and when somebody should look at the thread.

A thread has an inbox of entries. Their positions count up by one, are never used again, and become
visible in order. It has keys, each of which names the position that it came with, and stays until
the thread is deleted. And it has one slot on the agenda: a graph, a lane and the time at which it
is due. The slot's version shows whether anybody has touched it since it was read.

Times are in milliseconds since the epoch, by the storage's clock. Nothing here knows of graphs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Final, NamedTuple

from .._needs import Need

#: An inbox that holds this many entries takes only urgent ones.
MAX_ENTRIES: Final = 1000
#: A thread that is due while somebody runs it is looked at again after this long.
BUSY_MS: Final = 1000
#: `take` adds no more threads once their entries hold this many bytes.
MAX_TAKEN_BYTES: Final = 8 << 20
#: The only kind of entry that does not keep its thread from being pruned.
MESSAGE: Final = "message"


class Verdict(IntEnum):
    """What became of a post. The stores' SQL and Lua use these numbers."""

    STORED = 0
    #: One of its keys is known.
    DUPLICATE = 1
    #: It only looked its keys up, and none is known.
    ABSENT = 2
    #: The fence refused its record.
    MOVED = 3
    #: There is no such thread.
    UNKNOWN = 4
    #: The inbox holds `MAX_ENTRIES`.
    FULL = 5


class Append(NamedTuple):
    """A record for the thread's chain, which may create the thread. It takes no lease."""

    frame: bytes
    status: str
    step: int
    #: A name for the thread's row, or None to leave the row's as it is.
    graph: str | None = None
    #: Refuse it while the row's lease lasts. For a thread that was loaded with a lapsed lease.
    if_lapsed: bool = False
    #: For the row, if the record makes the thread.
    labels: str | None = None


class Post(NamedTuple):
    thread_id: str
    #: None only looks the keys up.
    kind: str | None
    time: int = 0
    body: bytes = b""
    #: Of up to 32 bytes each. Put a random one first, so that a repeat after a lost reply is known.
    keys: Sequence[bytes] = ()
    graph: str = ""
    lane: str = ""
    due: int | None = None
    is_urgent: bool = False
    write: Append | None = None


def first_position(time: int) -> int:
    """That of a thread's first entry, which is posted at `time`. The version leaps as far.

    A worker may still hold the positions and the version of a deleted thread of the same id.
    """
    return time * 16 + 1


class Posted(NamedTuple):
    verdict: Verdict
    #: The new entry's, or for a duplicate the one that the known key came with. Otherwise 0.
    position: int = 0
    #: For a duplicate, the index of the first key that is known.
    key_index: int | None = None


class Entry(NamedTuple):
    position: int
    kind: str
    time: int
    body: bytes


class Mail(NamedTuple):
    version: int
    #: Oldest first.
    entries: list[Entry]


class Plan(NamedTuple):
    thread_id: str
    graph: str
    lane: str
    #: None takes the thread off the agenda.
    due: int | None
    #: What `peek` or `take` gave, or None for a nudge.
    version: int | None = None
    #: The positions of entries that are done with.
    remove: Sequence[int] = ()


class Mailbox(ABC):
    """Safe for any number of OS threads. Each method returns a Need, whose outcome it describes.

    Each operation is atomic, and does no harm if it is repeated after a lost reply.
    """

    @abstractmethod
    def post(self, post: Post) -> Need:
        """Add an entry with its keys, and append its record if it has one. Gives `Posted`.

        The verdict is the first that applies of DUPLICATE, ABSENT, FULL, MOVED, UNKNOWN and STORED.
        Only the last writes anything. The version then goes up, and the slot becomes the post's
        if the post is due earlier or the slot is empty.
        """

    @abstractmethod
    def peek(self, thread_id: str, after: int = 0) -> Need:
        """Gives `Mail`, with the entries past the position `after`. Without any, it has none."""

    @abstractmethod
    def peek_many(self, ids: Sequence[str]) -> list[Mail]:
        """This one blocks, and returns each thread's `Mail`."""

    @abstractmethod
    def plan(self, plan: Plan) -> Need:
        """Remove entries, and say when the thread is due. It does nothing to an unknown thread.

        With the slot's version, the slot becomes the plan's. With another, somebody has posted
        meanwhile, so the slot becomes due at once: in its own lane, or if it is empty in the
        plan's. A nudge changes the slot only to an earlier time, and raises the version. One whose
        `due` is None only removes.
        """

    @abstractmethod
    def lanes(self, graph: str) -> Need:
        """Gives (lane, its earliest due time) for each lane of the graph that has a thread."""

    @abstractmethod
    def take(self, graph: str, lane: str, now: int, count: int, hold_ms: int) -> Need:
        """Gives (thread id, Mail) for up to `count` threads that are due by `now`, earliest first.

        Each becomes due `hold_ms` after `now`, so that it comes back if its taker dies, and its
        version goes up. One that is running under a live lease is put off by `BUSY_MS` instead.
        So there may be more that are due, even if this gives fewer than `count`.
        """

    @abstractmethod
    def urgent(self) -> Need:
        """Gives the ids of the threads that have an urgent entry."""

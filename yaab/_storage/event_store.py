"""Keeps the events of runs for their followers. It knows nothing of what is in them.

A thread has logs, each known by a number. A log is chunks 1, 2, 3..., and a time at which a worker
should see whether it can be removed. Deleting the thread removes its logs.
"""

from abc import ABC, abstractmethod
from typing import Final, NamedTuple

from .._needs import Need

#: How many chunks one read gives at most.
PAGE: Final = 32


class Chunk(NamedTuple):
    thread_id: str
    log: int
    number: int
    body: bytes
    #: Who must be running the thread. With "" anybody may, or nobody.
    owner: str
    #: For the first chunk, which makes the log: when that is due to be looked at.
    due: int


class Page(NamedTuple):
    thread_id: str
    log: int
    start: int
    most: int = PAGE
    #: For one who has just taken the thread over: wait for a chunk that is being added.
    is_takeover: bool = False


class Expiry(NamedTuple):
    thread_id: str
    log: int
    #: In milliseconds by the store's clock.
    due: int
    #: Whether its run was over when it was last looked at.
    is_over: bool


class EventStore(ABC):
    """All of it is safe to repeat."""

    def attach(self, thread_id: str, owner: str) -> None:  # noqa: B027
        """`owner` has claimed the thread. A database knows that from the thread's row."""

    def detach(self, thread_id: str, owner: str) -> None:  # noqa: B027
        """It has left the thread."""

    @abstractmethod
    def append(self, chunks: list[Chunk]) -> list[bool | Exception]:
        """Blocks. False if the owner has lost its thread. An outage is a transient StorageError."""

    @abstractmethod
    def read(self, page: Page) -> Need:
        """Gives the bodies of the chunks, in order."""

    @abstractmethod
    def due(self, now: int, most: int) -> Need:
        """Gives the Expiry of some logs that are due. Its cost does not depend on the others."""

    @abstractmethod
    def put_off(self, expiry: Expiry) -> Need:
        """Stores the Expiry, if its log is still there."""

    @abstractmethod
    def remove(self, thread_id: str, log: int) -> Need:
        """With all its chunks at once."""


def events_topic(thread_id: str) -> str:
    return f"events {thread_id}"

"""What the savers that use a database have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from .._stores import Database, Segment, ThreadRow, Write
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from .connection import SharedConnection
from .durable_journal import DurableJournal
from .journal import Durability, Journal
from .listing import name_for_row
from .loading import Checkpoint, is_lapsed
from .owner import identify
from .requests import StoreRequest
from .saver import Saver
from .storage import Storage
from .writer import Writer

_LONGEST_LEASE_SECONDS = 10**9


class DurableStorage(Storage):
    """Keeps threads in a database, over one connection that all its callers share."""

    def __init__(
        self,
        database: Database,
        name: str,
        lease_seconds: float,
        timeout: float,
        open_for_leases: Callable[[float], Database] | None,
    ) -> None:
        def open_lease_connection() -> SharedConnection:
            assert open_for_leases is not None
            # It gives up early enough for the main connection to renew in its place.
            patience = min(timeout, lease_seconds / 8)
            database = open_for_leases(min(timeout, 3 * patience))  # It allows a third for silence.
            return SharedConnection(database, f"{name}, renewing leases", patience)

        self.connection = SharedConnection(database, name, timeout)
        self._new_writer = partial(
            Writer, self.connection, open_for_leases and open_lease_connection, lease_seconds
        )
        self._writer = self._new_writer()
        super().__init__(self.connection)

    def connect(self) -> None:
        """Connect now instead of at the first call, so that a bad address shows at once."""
        self.connection.run(StoreRequest("connect", ()))

    def journal(self, thread_id: str, durability: Durability) -> Journal:
        if self._writer.was_forked():
            identify()
            self._writer = self._new_writer()
        return DurableJournal(self._writer, thread_id, durability)

    def append(
        self,
        thread_id: str,
        after: Checkpoint | None,
        frame: bytes,
        status: str,
        step: int,
        graph: str | None = None,
    ) -> bool:
        # The fence alone would let a first record hide a thread of upstream's.
        if after is None and self.store.read(thread_id) is not None:
            return False
        if_lapsed = after is not None and is_lapsed(after.lease_left_ms)
        name = None if graph is None else name_for_row(graph)
        write = (thread_id, (frame,), status, step, 0, "", name, if_lapsed)
        return bool(self.connection.run(StoreRequest("commit", write)))

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        return self.connection.threads(status, after, limit)

    def read_many(self, ids: Sequence[str]) -> list[Segment | CorruptCheckpointError | None]:
        """Each thread's newest segment, in one trip. Damage spoils only its own thread."""
        return self._in_one_batch("read", [(thread_id, None, False) for thread_id in ids])

    def commit_many(self, writes: Sequence[Write]) -> list[bool]:
        """Append runs of records as they are, in one commit. Says which passed the fence."""
        return [result is True for result in self._in_one_batch("commit", writes)]

    def close(self) -> None:
        self._writer.stop_renewing()
        self.connection.close()

    def _in_one_batch(self, operation: str, arguments: Sequence[Any]) -> list[Any]:
        requests = [StoreRequest(operation, argument) for argument in arguments]
        for request in requests:
            self.connection.enqueue(request)
        results = []
        for request in requests:
            try:
                results.append(self.connection.run(request))
            except CorruptCheckpointError as error:
                results.append(error)
        return results


class DurableSaver(Saver):
    """A saver on a database. `name` stands for it in messages, so it must hold no password.

    `open_for_leases` makes a second connection with a given timeout, for a database that takes
    writers side by side.
    """

    storage: DurableStorage

    def __init__(
        self,
        database: Database,
        name: str,
        lease_seconds: float,
        timeout: float,
        open_for_leases: Callable[[float], Database] | None = None,
    ) -> None:
        check_seconds("lease_seconds", lease_seconds, _LONGEST_LEASE_SECONDS)
        check_seconds("timeout", timeout)
        self._name = name
        super().__init__(DurableStorage(database, name, lease_seconds, timeout, open_for_leases))

    def __repr__(self) -> str:
        return self._name


def check_seconds(name: str, seconds: float, most: float = inf) -> None:
    if not isinstance(seconds, int | float) or not 0 < seconds <= most:
        limit = "" if most == inf else f", up to {most:g}"
        raise InvalidArgumentError(
            f"{name} is a positive number of seconds{limit}, not {seconds!r}"
        )

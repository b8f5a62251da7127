"""Looks into a database without a saver, which would make its tables as it connects."""

from collections.abc import Callable, Sequence
from time import monotonic, sleep
from typing import Generic, TypeVar, cast

from .._storage.backends.database import SqlDatabase, VersionedDatabase
from .._storage.durable import DurableSaver
from .._stores import Database, Read, Segment, ThreadRow
from ..exceptions import StorageError, YaabError
from .terminal import CommandError

T = TypeVar("T")
D = TypeVar("D", bound=VersionedDatabase, covariant=True)

_UNUSED_LEASE = 30.0
_PAUSE = 0.05
_NEWEST = 2**63 - 1


class Probe(Generic[D]):
    """`name` stands for the database in messages."""

    def __init__(self, database: D, name: str, timeout: float) -> None:
        self.database, self.name, self.timeout = database, name, timeout

    def ask(self, question: Callable[[D], T]) -> T:
        """It waits out an outage, and leaves no connection open."""
        deadline = monotonic() + self.timeout
        try:
            while True:
                try:
                    return question(self.database)
                except StorageError as error:
                    if not error.transient or monotonic() >= deadline:
                        raise
                sleep(_PAUSE)
        except YaabError as error:
            is_outage = isinstance(error, StorageError) and error.transient
            waited = f" (gave up after {self.timeout:g} s)" if is_outage else ""
            raise CommandError(f"{self.name}: {error}{waited}") from None
        finally:
            self.database.disconnect()


def upstream_reader(probe: Probe[SqlDatabase]) -> DurableSaver:
    """A saver that reads upstream's table in a database that lacks ours."""
    database = cast(Database, _UpstreamOnly(probe.database))
    return DurableSaver(database, probe.name, _UNUSED_LEASE, probe.timeout)


class _UpstreamOnly:
    """Reading takes no more of a Database than these three methods."""

    def __init__(self, database: SqlDatabase) -> None:
        self._database = database

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        return [
            self._database.read_upstream(thread_id, _NEWEST if last is None else last)
            for thread_id, last, *_ in reads
        ]

    def threads(self, *_: object) -> list[ThreadRow]:
        return []

    def disconnect(self) -> None:
        self._database.disconnect()

"""What the savers that use a database have in common."""

from math import inf

from .._stores import Database, ThreadRow
from ..exceptions import InvalidArgumentError
from .dispatcher import Dispatcher
from .durable_journal import DurableJournal
from .errands import Errand
from .journal import Durability, Journal
from .saver import Saver
from .writer import Writer

_LONGEST_LEASE_SECONDS = 10**9


class DurableSaver(Saver):
    """`name` stands for the saver in messages, so it must hold no password."""

    def __init__(self, database: Database, name: str, lease_seconds: float, timeout: float) -> None:
        check_seconds("lease_seconds", lease_seconds, _LONGEST_LEASE_SECONDS)
        check_seconds("timeout", timeout)
        self._name = name
        self._lease_seconds = lease_seconds
        self._dispatcher = Dispatcher(database, name, timeout)
        self._writer = Writer(self._dispatcher, lease_seconds)
        super().__init__(self._dispatcher)

    def close(self) -> None:
        super().close()
        self._dispatcher.close()

    def __repr__(self) -> str:
        return self._name

    def _rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        return self._dispatcher.threads(status, after, limit)

    def _connect(self) -> None:
        self._dispatcher.run(Errand("connect", ()))

    def _journal(self, thread_id: str, durability: Durability, blocking: bool) -> Journal:
        if self._writer.was_forked():
            self._writer = Writer(self._dispatcher, self._lease_seconds)
        return DurableJournal(self._writer, thread_id, durability, blocking)


def check_seconds(name: str, seconds: float, most: float = inf) -> None:
    if not isinstance(seconds, int | float) or not 0 < seconds <= most:
        limit = "" if most == inf else f", up to {most:g}"
        raise InvalidArgumentError(
            f"{name} is a positive number of seconds{limit}, not {seconds!r}"
        )

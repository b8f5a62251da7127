"""The event store of a database. Each backend's events.py has the operations."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, TypeAlias

from .._needs import Need
from .._stores import Operation
from ..exceptions import YaabError
from .connection import SharedConnection
from .event_store import PAGE, Chunk, EventStore, Expiry, Page
from .operations import OperationRequest

_APPEND: Final = Operation("events", "append", is_for_runs=True)
_DUE: Final = Operation("events", "due", writes=False)
_PUT_OFF: Final = Operation("events", "put_off")
_REMOVE: Final = Operation("events", "remove")
#: It takes a `Page`.
READ: Final = Operation("events", "read", writes=False, is_for_runs=True)
#: It gives the Expiry of each of a thread's logs.
LOGS: Final = Operation("events", "logs", writes=False)

Perform: TypeAlias = Callable[[Operation, Sequence[Any]], list[Any]]


class DurableEventStore(EventStore):
    def __init__(
        self, connection: SharedConnection, request: Callable[[Operation, Any], Need]
    ) -> None:
        self._connection, self._request = connection, request

    def append(self, chunks: list[Chunk]) -> list[bool | Exception]:
        requests = [OperationRequest(_APPEND, chunk) for chunk in chunks]
        for request in requests:
            self._connection.enqueue(request)
        return list(map(self._outcome_of, requests))

    def read(self, page: Page) -> Need:
        return self._request(READ, page)

    def due(self, now: int, most: int) -> Need:
        return self._request(_DUE, (now, most))

    def put_off(self, expiry: Expiry) -> Need:
        return self._request(_PUT_OFF, expiry)

    def remove(self, thread_id: str, log: int) -> Need:
        return self._request(_REMOVE, (thread_id, log))

    def _outcome_of(self, request: OperationRequest) -> bool | Exception:
        if request.error is not None:
            return request.error
        try:
            return bool(request.result if request.done else self._connection.run(request))
        except YaabError as error:
            return error


def copy_logs(
    source: Perform, target: Perform, ids: list[str], is_level: Callable[[str], bool]
) -> None:
    """Adds the chunks that the target lacks, unless a thread has gone on there by itself."""
    for thread_id, logs in zip(ids, source(LOGS, ids), strict=True):
        for _, log, due, _ in logs if logs and is_level(thread_id) else ():
            start = 1
            while bodies := source(READ, [Page(thread_id, log, start)])[0]:
                numbered = enumerate(bodies, start)
                target(_APPEND, [Chunk(thread_id, log, *each, "", due) for each in numbered])
                start += PAGE


def bodies_from(count: int, rows: Iterable[Sequence[Any]]) -> list[list[bytes]]:
    """For `count` pages, from rows of (the page's index, a body)."""
    pages: list[list[bytes]] = [[] for _ in range(count)]
    for item, body in rows:
        pages[item].append(body)
    return pages


def logs_from(ids: list[str], rows: Iterable[Sequence[Any]]) -> list[list[Expiry]]:
    """From rows of (the id's index, log, due, is_over)."""
    found: list[list[Expiry]] = [[] for _ in ids]
    for item, log, due, is_over in rows:
        found[item].append(Expiry(ids[item], log, due, bool(is_over)))
    return found

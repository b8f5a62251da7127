"""The event store of a store in memory."""

from collections.abc import Callable
from heapq import heappop, heappush

from ..._locks import brief
from ..._needs import Need
from ..._stores import Store
from ..event_store import Chunk, EventStore, Expiry, Page


class _Log:
    def __init__(self, expiry: Expiry) -> None:
        self.expiry = expiry
        self.bodies: list[bytes] = []


class MemoryEventStore(EventStore):
    """`calling` and `store` are the storage's."""

    def __init__(self, calling: Callable[..., Need], store: Store) -> None:
        self._calling = calling
        self._store = store
        self._owners: dict[str, str] = {}
        self._logs: dict[str, dict[int, _Log]] = {}
        #: An item that is out of date stays until it reaches the top.
        self._heap: list[tuple[int, Expiry]] = []

    def attach(self, thread_id: str, owner: str) -> None:
        with brief:
            if self._store.read(thread_id, 0) is not None:  # It may be deleted since the claim.
                self._owners[thread_id] = owner

    def detach(self, thread_id: str, owner: str) -> None:
        with brief:
            if self._owners.get(thread_id) == owner:
                del self._owners[thread_id]

    def append(self, chunks: list[Chunk]) -> list[bool | Exception]:
        with brief:
            return list(map(self._append, chunks))

    def read(self, page: Page) -> Need:
        return self._calling(self._read, page)

    def due(self, now: int, most: int) -> Need:
        return self._calling(self._due, now, most)

    def put_off(self, expiry: Expiry) -> Need:
        return self._calling(self._put_off, expiry)

    def remove(self, thread_id: str, log: int) -> Need:
        return self._calling(self._remove, thread_id, log)

    def forget(self, thread_id: str) -> None:
        """The thread is deleted."""
        with brief:
            self._owners.pop(thread_id, None)
            self._logs.pop(thread_id, None)

    def _find(self, thread_id: str, log: int) -> _Log | None:
        return self._logs.get(thread_id, {}).get(log)

    def _append(self, chunk: Chunk) -> bool:
        if self._owners.get(chunk.thread_id) != chunk.owner:
            return False
        if (log := self._find(chunk.thread_id, chunk.log)) is None:
            log = _Log(Expiry(chunk.thread_id, chunk.log, chunk.due, False))
            self._logs.setdefault(chunk.thread_id, {})[chunk.log] = log
            heappush(self._heap, (chunk.due, log.expiry))
        log.bodies.append(chunk.body)
        return True

    def _read(self, page: Page) -> list[bytes]:
        log = self._find(page.thread_id, page.log)
        return [] if log is None else log.bodies[page.start - 1 : page.start - 1 + page.most]

    def _due(self, now: int, most: int) -> list[Expiry]:
        found: list[Expiry] = []
        with brief:
            while self._heap and self._heap[0][0] <= now and len(found) < most:
                _, expiry = heappop(self._heap)
                if (log := self._find(expiry.thread_id, expiry.log)) and log.expiry is expiry:
                    found.append(expiry)
            for expiry in found:  # Whoever asked may not get to deal with it.
                heappush(self._heap, (expiry.due, expiry))
        return found

    def _put_off(self, expiry: Expiry) -> None:
        with brief:
            if log := self._find(expiry.thread_id, expiry.log):
                log.expiry = expiry
                heappush(self._heap, (expiry.due, expiry))

    def _remove(self, thread_id: str, log: int) -> None:
        with brief:
            logs = self._logs.get(thread_id, {})
            if logs.pop(log, None) and not logs:
                del self._logs[thread_id]

"""The saver that keeps threads in this process."""

from collections.abc import Callable
from typing import Any

from ..._core import engine
from ..._stores import ThreadRow
from ..._thread.lifecycle import status_of
from ..frames import stamp_of
from ..journal import Journal
from ..loading import replay
from ..saver import Saver, T
from .memory_index import MemoryIndex


class MemorySaver(Saver):
    """Keeps encoded records, as the other savers do, so a graph behaves the same on all."""

    def __init__(self) -> None:
        self._memory = engine.MemoryStore()
        self._index = MemoryIndex()
        super().__init__(self._memory)

    def _rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        rows: list[ThreadRow] = []
        while not rows:
            with self._index.lock:
                self._index.update(*self._memory.changes())
                page = self._index.page(status, after, limit)
            if not page:
                break
            rows = [row for thread in page if (row := self._row(*thread))]
        return rows

    def _row(self, thread_id: str, status: str) -> ThreadRow | None:
        segment = self._memory.read(thread_id)
        if segment is None:
            return None
        step, time = stamp_of(thread_id, segment[0][-1])
        owner = ""
        if status == "running":
            # The run may have ended since the index was brought up to date.
            fields = replay(thread_id, segment).fields()
            status, owner = status_of(fields), str(fields.get("owner"))
        return thread_id, status, owner, step, time // 1000, 0

    async def _off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        return call(*arguments)

    def __repr__(self) -> str:
        return "MemorySaver()"


class ScratchJournal(Journal):
    """For a run on a thread that nobody named, which must not get in the way of others like it.

    It writes to a store of its own, whose records replace the saver's when the run is over.
    """

    __slots__ = ("_saver", "_scratch")

    def __init__(self, saver: MemorySaver, thread_id: str) -> None:
        self._scratch = engine.MemoryStore()
        super().__init__(self._scratch, thread_id)
        self._saver = saver

    def close(self) -> None:
        super().close()
        self._saver._memory.take(self.thread_id, self._scratch)

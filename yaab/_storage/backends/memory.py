"""The saver that keeps threads in this process."""

from ..._core import engine
from ..._stores import ThreadRow
from ..._thread.lifecycle import status_of
from ..frames import stamp_of
from ..journal import Journal
from ..loading import replay
from ..saver import Saver
from ..storage import Storage
from ..unnamed import UnnamedJournal
from .memory_index import MemoryIndex


class MemorySaver(Saver):
    """Keeps threads in this process, until it ends. It is what `compile` uses by default.

    It encodes values as the other savers do, so a graph behaves the same on all of them.
    """

    storage: "MemoryStorage"

    def __init__(self, *, registered_only: bool = False) -> None:
        super().__init__(MemoryStorage(), registered_only=registered_only)

    def __repr__(self) -> str:
        return "MemorySaver()"


class MemoryStorage(Storage):
    """Nothing here waits, and no lease lapses."""

    def __init__(self) -> None:
        self._memory = engine.MemoryStore()
        self._index = MemoryIndex()
        super().__init__(self._memory)

    def unnamed_journal(self, thread_id: str, is_restart: bool) -> Journal:
        """For a run on a thread that nobody named, which may overlap with others like it."""
        return UnnamedJournal(self._memory, thread_id, is_restart)

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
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
        """Only a running thread's is replayed, so only that has an owner and a graph's name."""
        segment = self._memory.read(thread_id)
        if segment is None:
            return None
        step, time = stamp_of(thread_id, segment[0][-1])
        owner, graph = "", None
        if status == "running":
            # The run may have ended since the index was brought up to date.
            fields = replay(thread_id, segment).fields()
            status, owner = status_of(fields), str(fields.get("owner"))
            graph = fields.get("graph")
        return thread_id, status, owner, step, time // 1000, 0, graph

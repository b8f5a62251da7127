"""The saver that keeps threads in this process."""

from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING

from ..._core import engine
from ..._stores import ThreadRow
from ..._thread.lifecycle import status_of
from ...exceptions import InvalidArgumentError
from ..frames import stamp_of
from ..journal import Journal
from ..loading import Checkpoint, replay
from ..owner import current_status
from ..saver import Saver
from ..storage import Storage
from ..unnamed import UnnamedJournal
from .memory_index import MemoryIndex

if TYPE_CHECKING:
    from ..cells import Cells
    from ..tenants.index import LabelIndex
    from .memory_event_store import MemoryEventStore
    from .memory_labels import LabelsInMemory
    from .memory_mailbox import MemoryMailbox


class MemorySaver(Saver):
    """Keeps threads in this process, until it ends. It is what `compile` uses by default.

    It encodes values as the other savers do, so a graph behaves the same on all of them.
    """

    storage: "MemoryStorage"

    def __init__(self, *, registered_only: bool = False) -> None:
        super().__init__(MemoryStorage(), registered_only=registered_only)

    def advance_clock(self, by: float | timedelta) -> None:
        """Move this saver's clock forward, so that a test need not wait for timers and deadlines.

        Workers on this saver wake up, and continue the threads that have become due.

        Args:
            by: A number of seconds, or a timedelta. It cannot be negative.
        """
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
        if not is_number or not 0 <= seconds < inf:
            raise InvalidArgumentError(
                f"advance_clock takes seconds or a timedelta, and cannot go back: not {by!r}"
            )
        self.storage.clock.advance(round(seconds * 1000))

    def __repr__(self) -> str:
        return "MemorySaver()"


class MemoryStorage(Storage):
    """Nothing here waits, and no lease lapses."""

    mailbox: "MemoryMailbox"
    events: "MemoryEventStore"
    #: There once anybody has had to do with labels.
    _labels: "LabelsInMemory | None" = None

    def __init__(self) -> None:
        self._memory = engine.MemoryStore()
        self._index = MemoryIndex(self._memory.changes)
        super().__init__(self._memory)

    def unnamed_journal(self, thread_id: str, is_restart: bool) -> Journal:
        """For a run on a thread that nobody named, which may overlap with others like it."""
        return UnnamedJournal(self._memory, thread_id, is_restart)

    def open_mailbox(self) -> "MemoryMailbox":
        from .memory_mailbox import MemoryMailbox

        return MemoryMailbox(self._memory, self._status_of)

    def open_cells(self) -> "Cells":
        from ..cells import Cells
        from .memory_cells import CellsInMemory

        return Cells(CellsInMemory().perform)

    def open_events(self) -> "MemoryEventStore":
        from .memory_event_store import MemoryEventStore

        return MemoryEventStore(self.calling, self._memory)

    def open_labels(self) -> "LabelIndex":
        from ..tenants.index import LabelIndex
        from .memory_labels import LabelsInMemory

        made = LabelsInMemory(self._memory, self._index, self._row, self.delete)
        return LabelIndex(self.keep_first("_labels", made).perform)

    def append(
        self,
        thread_id: str,
        after: Checkpoint | None,
        frame: bytes,
        status: str,
        step: int,
        graph: str | None = None,
        note: bytes = b"",
        labels: str | None = None,
    ) -> bool:
        if labels:
            self.labels  # noqa: B018  Listings show labels from now on.
        return super().append(thread_id, after, frame, status, step, graph, note)

    def delete(self, thread_id: str, head: int = 0) -> bool:
        is_gone = self.mailbox.delete_thread(thread_id, head)
        if is_gone and "events" in vars(self):
            self.events.forget(thread_id)
        if is_gone and self._labels is not None:
            self._labels.forget(thread_id)
        return is_gone

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        rows: list[ThreadRow] = []
        while not rows:
            page = self._index.page(status, after, limit)
            if not page:
                break
            rows = [row for thread in page if (row := self._row(*thread))]
        return rows

    def _status_of(self, thread_id: str) -> str | None:
        status = self._index.status_of(thread_id)
        if status == "running" and (row := self._row(thread_id, status)):
            return current_status(row[1], row[2], 0)
        return status

    def _row(self, thread_id: str, status: str) -> ThreadRow | None:
        """Only a running thread's is replayed, until labels are in use. Only that has an owner."""
        segment = self._memory.read(thread_id)
        if segment is None:
            return None
        step, time = stamp_of(thread_id, segment[0][-1])
        owner = ""
        graph, labels = (None, None) if self._labels is None else self._labels.details(thread_id)
        if status == "running":
            # The run may have ended since the index was brought up to date.
            fields = replay(thread_id, segment).fields()
            status, owner = status_of(fields), str(fields.get("owner"))
            graph = fields.get("graph")
        return thread_id, status, owner, step, time, 0, graph, labels

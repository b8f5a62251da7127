"""Journals for calls that name no thread. Each has a store of its own, so they can overlap."""

from .._core import engine
from .._stores import Segment
from .._thread.lifecycle import has_open_wait
from ..exceptions import ThreadStateError
from .journal import Journal
from .loading import replay


class UnnamedJournal(Journal):
    """When the run is over, its records replace those in `shared`.

    They never replace an open question, unless that was there before a restart began, nor a run
    that somebody has resumed.
    """

    __slots__ = ("_dropped", "_own", "_shared")

    def __init__(self, shared: "engine.MemoryStore", thread_id: str, is_restart: bool) -> None:
        self._own = engine.MemoryStore()
        super().__init__(self._own, thread_id)
        self._shared = shared
        segment = shared.read(thread_id) if is_restart else None
        self._dropped = segment[2] if segment and not self._is_running(segment) else 0

    def read(self) -> Segment | None:
        """The shared thread only if it is in the way, so that the call is refused."""
        if self._dropped or not self._shared.is_unfinished(self.thread_id):
            return None
        segment = self._shared.read(self.thread_id)
        return segment if segment and self._is_asking(segment) else None

    def close(self) -> None:
        super().close()
        head = self._dropped
        while not self._shared.take(self.thread_id, self._own, head):
            segment = self._shared.read(self.thread_id)
            if segment and (self._is_running(segment) or self._is_asking(segment)):
                _refuse_a_pause(
                    self,
                    f"this call paused, but another call with no thread_id has paused on thread "
                    f"{self.thread_id!r} meanwhile, so its question was not kept; pass thread_id= "
                    "to give each run a thread of its own",
                )
                return
            head = segment[2] if segment else 0

    def _is_asking(self, segment: Segment) -> bool:
        return has_open_wait(replay(self.thread_id, segment).fields())

    def _is_running(self, segment: Segment) -> bool:
        return replay(self.thread_id, segment).current_status() == "running"


class NestedJournal(Journal):
    """For a graph that a node invokes. Nobody could answer its questions, so it leaves nothing."""

    __slots__ = ()

    def __init__(self, thread_id: str) -> None:
        super().__init__(engine.MemoryStore(), thread_id)

    def close(self) -> None:
        super().close()
        _refuse_a_pause(
            self,
            "a graph that was invoked inside a node, with no thread_id, has paused, and nobody "
            "could answer it; add it as a node, with add_node(name, graph), so that its questions "
            "reach the caller",
        )


def _refuse_a_pause(journal: Journal, reason: str) -> None:
    if journal.status == "paused":
        journal.status = ""  # A journal may be closed twice.
        raise ThreadStateError(reason)

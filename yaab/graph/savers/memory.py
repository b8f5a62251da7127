"""The saver that keeps threads in this process."""

from collections.abc import Callable
from typing import Any

from yaab._core import engine
from yaab.graph.savers.base import Saver, T
from yaab.graph.savers.journal import Journal


class MemorySaver(Saver):
    """Keeps encoded records, as the other savers do, so a graph behaves the same on all."""

    def __init__(self) -> None:
        self._memory = engine.MemoryStore()
        super().__init__(self._memory)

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
        super().__init__(self._scratch, thread_id, False)
        self._saver = saver

    def close(self) -> None:
        super().close()
        self._saver._memory.take(self.thread_id, self._scratch)

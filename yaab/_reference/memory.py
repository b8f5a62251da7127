"""A store that keeps each thread's frames in a list."""

from threading import Lock

from yaab._reference.frame import is_full, name_of, parent_of
from yaab._stores import Segment


class MemoryStore:
    def __init__(self) -> None:
        self._logs: dict[str, list[bytes]] = {}
        self._lock = Lock()

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        with self._lock:
            log = self._logs.get(thread_id)
            if parent_of(frame) != (name_of(log[-1]) if log else 0):
                return False
            self._logs.setdefault(thread_id, []).append(frame)
            return True

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        with self._lock:
            log = self._logs.get(thread_id)
            if log is None:
                return None
            end = len(log) if last is None else max(0, min(last, len(log)))
            start = next((index for index in reversed(range(end)) if is_full(log[index])), 0)
            return log[start:end], start + 1, name_of(log[-1]), 0

    def delete(self, thread_id: str, /) -> None:
        with self._lock:
            self._logs.pop(thread_id, None)

    def take(self, thread_id: str, other: "MemoryStore", /) -> None:
        """Replace a thread by the one in `other`, if that has it."""
        with self._lock:
            if log := other._logs.get(thread_id):
                self._logs[thread_id] = log

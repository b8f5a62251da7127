"""A store that keeps each thread's frames in a list."""

from dataclasses import dataclass

from .._locks import brief
from .._stores import OLDEST, Segment
from .frame import is_full, name_of, parent_of


@dataclass
class _Log:
    frames: list[bytes]
    status: str
    #: How many frames have been trimmed away.
    trimmed: int = 0


class MemoryStore:
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._changes: dict[str, str | None] | None = None

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        with brief:
            log = self._logs.get(thread_id) or _Log([], status)
            if parent_of(frame) != (name_of(log.frames[-1]) if log.frames else 0):
                return False
            log.status = status
            log.frames.append(frame)
            self._set(thread_id, log)
            return True

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        with brief:
            if (log := self._logs.get(thread_id)) is None:
                return None
            frames, last = log.frames, log.trimmed + 1 if last == OLDEST else last
            end = len(frames) if last is None else max(0, min(last - log.trimmed, len(frames)))
            start = next((index for index in reversed(range(end)) if is_full(frames[index])), 0)
            return frames[start:end], log.trimmed + start + 1, name_of(frames[-1]), 0

    def read_upstream(self, thread_id: str, last_step: int | None, /) -> None:
        """Upstream never stored anything here."""

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool:
        with brief:
            log = self._logs.get(thread_id) or _Log([], "")
            count = number - log.trimmed
            ending = checksum.to_bytes(8, "big")
            if not (0 < count <= len(log.frames) and log.frames[count - 1].endswith(ending)):
                return False
            log.frames[:count], log.trimmed = [base], number - 1
            return True

    def delete(self, thread_id: str, head: int = 0, /) -> bool:
        with brief:
            if log := self._logs.get(thread_id):
                if head not in (0, name_of(log.frames[-1])):
                    return False
                self._set(thread_id, None)
            return True

    def is_unfinished(self, thread_id: str, /) -> bool:
        """Whether the thread is known, and is not done."""
        return (log := self._logs.get(thread_id)) is not None and log.status != "done"

    def take(self, thread_id: str, other: "MemoryStore", head: int, /) -> bool:
        """Replace a thread by the one in `other`, if that has it.

        False if the thread here is unfinished and its head is not `head`. It then stays.
        """
        with brief:
            if log := other._logs.get(thread_id):
                own = self._logs.get(thread_id)
                if own and own.status != "done" and name_of(own.frames[-1]) != head:
                    return False
                self._set(thread_id, log)
            return True

    def changes(self) -> tuple[bool, dict[str, str | None]]:
        """True and every thread's status, or False and those that changed since the last call.

        None stands for a thread that was deleted.
        """
        with brief:
            changes, self._changes = self._changes, {}
            if changes is None:
                return True, {thread_id: log.status for thread_id, log in self._logs.copy().items()}
            return False, changes

    def _set(self, thread_id: str, log: _Log | None) -> None:
        if log is None:
            del self._logs[thread_id]
        else:
            self._logs[thread_id] = log
        if self._changes is not None:
            self._changes[thread_id] = log.status if log else None
            # Nobody may ever ask again. Then it is no loss to start over.
            if len(self._changes) > 2 * len(self._logs) + 1000:
                self._changes = None

"""What has happened so far within the thread's current superstep.

The sections are fields of the snapshot, keyed by task. A task's key is its index in the frontier;
inside a subgraph it is `parent's key/child's step/index`.

finished   its update, or [updates, goto]
questions  its open question
answers    a list for each question that it got past, holding the answer if there is one to return
once       under `key:name`, a list holding the result
children   under `key/step`, what a subgraph did in that step
"""

from _thread import RLock  # `threading` wraps it in a function, and every run makes one.
from collections.abc import Awaitable, Iterable
from typing import Any, Final

from .._storage.journal import Journal

SECTIONS: Final = ("finished", "questions", "answers", "once", "children")

#: How many containers a task's values can have around them in a snapshot.
TASK_DEPTH: Final = 5


class Ledger:
    __slots__ = ("journal", "lock", "sections", "step")

    def __init__(self, journal: Journal, step: int) -> None:
        self.journal = journal
        self.lock = RLock()
        #: None stands for an entry that was removed, but may still be in the store.
        self.sections: dict[str, dict[str, Any]] = {}
        #: The step whose frontier the keys refer to.
        self.step = step

    def take_from(self, snapshot: dict[str, Any]) -> None:
        self.sections = {name: snapshot.pop(name) for name in SECTIONS if name in snapshot}

    def get(self, section: str, key: str) -> Any:
        entries = self.sections.get(section)
        return entries.get(key) if entries else None

    def set(self, section: str, key: str, value: Any) -> None:
        """To be stored when the run pauses or fails."""
        self.sections.setdefault(section, {})[key] = value

    def put(self, section: str, key: str, value: Any) -> None:
        """To be stored promptly."""
        self.set(section, key, value)
        self.note(section, key, value)

    def note(self, section: str, key: str, value: Any) -> None:
        if self.journal.keeps_notes:
            self.journal.note(section, key, value)

    def flush(self, *, blocking: bool) -> Awaitable[None] | None:
        return self.journal.flush_notes(blocking)

    def discard(self, task: str) -> None:
        """Have a task that finished run again, from its start."""
        self.set("finished", task, None)
        for section in ("finished", "children"):
            # A copy, because tasks on other OS threads go on adding to it.
            for key in list(self.sections.get(section, ())):
                if key.startswith(f"{task}/"):
                    self.set(section, key, None)

    def for_pause(self) -> dict[str, dict[str, Any]]:
        """The sections, less what only served work that is over.

        Answers and results of `once` stay, for a task whose update is refused runs again.
        """
        kept = {
            name: {
                key: value
                for key, value in entries.items()
                if value is not None and (name in ("answers", "once") or self._is_current(key))
            }
            for name, entries in self.sections.items()
        }
        return {name: entries for name, entries in kept.items() if entries}

    def _is_current(self, key: str) -> bool:
        """Whether every subgraph around it is unfinished, and still at the step that it names."""
        task, *parts = key.split("/")
        while parts and parts[0].isdecimal():
            if self.get("finished", task) is not None:
                return False
            step, *parts = parts
            if not parts:
                break
            if self.get("children", f"{task}/{int(step) + 1}"):
                return False
            task = f"{task}/{step}/{parts.pop(0)}"
        return True


def in_scheduled_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda key: [int(p) if p.isdecimal() else -1 for p in key.split("/")])

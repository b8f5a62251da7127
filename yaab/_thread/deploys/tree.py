"""A thread's own graph, and the subgraphs that are under way in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..._program.commands import Entry, name_of
from ..._program.program import Program
from ..._program.states import State
from ..outcomes import is_finished, replace_by_writes
from ..snapshot import TaskProgress, task_key


@dataclass
class Graph:
    program: Program
    snapshot: Any
    #: These four are the thread's. `versions` are the stored ones, by today's paths.
    tasks: dict[str, TaskProgress]
    thread_id: str
    versions: dict[str, int]
    is_left: bool
    #: Of a subgraph: the key of its task, and its path with a slash behind it.
    key: str = ""
    prefix: str = ""
    #: The entry of its task, if that is a Send.
    send: dict[str, Any] | None = None

    @property
    def state(self) -> State:
        state: State = self.snapshot["state"]
        return state

    @property
    def stored_version(self) -> int:
        return self.versions.get(self.prefix[:-1], 1)

    @property
    def is_raised(self) -> bool:
        return self.stored_version < self.program.version.number

    @property
    def title(self) -> str:
        """How an error calls it."""
        thread = f"thread {self.thread_id!r}"
        return f"subgraph {self.prefix[:-1]!r} of {thread}" if self.prefix else thread

    def set_state(self, state: State) -> None:
        """A tracker goes on with the dict that it has."""
        state = dict(state)
        self.state.clear()
        self.state.update(state)

    def key_of(self, index: int | str) -> str:
        return task_key(self.key, self.snapshot.get("steps", 0), index)

    def scheduled(self) -> Iterator[tuple[str, Entry, TaskProgress]]:
        for index, entry in enumerate(self.snapshot.get("frontier") or ()):
            yield (key := self.key_of(index)), entry, self.tasks.get(key, {})

    def finished(self) -> Iterator[tuple[str, TaskProgress]]:
        """The tasks whose updates are yet to be folded, each with the path of its node."""
        for _, entry, task in self.scheduled():
            if is_finished(task):
                replace_by_writes(task)
                yield self.prefix + name_of(entry), task

    def subgraphs(self) -> Iterator["Graph"]:
        for key, entry, task in self.scheduled():
            inner = self.program.subgraphs.get(name := name_of(entry))
            if inner is not None and "graph" in task and not is_finished(task):
                prefix, send = f"{self.prefix}{name}/", None if isinstance(entry, str) else entry
                yield replace(
                    self, program=inner, snapshot=task["graph"], key=key, prefix=prefix, send=send
                )

    def handoffs(self) -> Iterator[Any]:
        """What this subgraph's nodes have for its parent."""
        for holder in (self.snapshot, *(task for _, _, task in self.scheduled())):
            if "handoff" in holder:
                yield holder["handoff"]

    def coming(self) -> Iterator[list[Entry]]:
        """The lists of this graph's tasks that come after the frontier."""
        yield self.snapshot.get("goto", [])
        yield self.snapshot.get("deferred", [])
        for _, task in self.finished():
            yield task.get("goto", [])
        for inner in self.subgraphs():
            yield from (handoff["goto"] for handoff in inner.handoffs())

"""What the tasks of a thread's current superstep have done so far: the snapshot's "tasks".

Tasks finish on any OS thread while other nodes run, so this part of the snapshot is not found by
comparing, as the rest is. Each change is packed into an operation at once, and the operations wait
here for the next record. A background thread can then store them without reading anything live.

Callers hold the journal's lock. Ctrl-C can come between any two steps, so an entry is added to the
operations before it is added here, and removed from here before it is removed by an operation.
"""

from typing import Any, Final

from .._core import Tracker, engine
from .._layout import DROP, SET, SHARE, SPLICE
from .._program.commands import Outcome
from .._thread.snapshot import (
    OUTBOX_TASK,
    SUBGRAPH_DEPTH,
    TaskProgress,
    Wait,
    in_scheduled_order,
    place_of,
)

#: A subgraph whose writes are refused runs again from its start. For that it keeps the answers and
#: `once` results of this many tasks of its earlier steps. Keeping all would slow every resume.
KEPT_TASKS: Final = 8

_NO_TASKS: Final = engine.pack_operation([SET, "tasks", {}])
_RESULT_FIELDS: Final = ("updates", "goto", "handoff", "deleted", "graph")


class Progress:
    __slots__ = (
        "_engine",
        "_inside",
        "_kept",
        "has_new_results",
        "is_stored",
        "operations",
        "replay_cost",
        "size",
        "tasks",
        "trackers",
        "withheld",
    )

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self.tasks: dict[str, TaskProgress] = {}
        #: By task, the trackers of the subgraphs. A task's "graph" is its tracker's snapshot.
        self.trackers: dict[str, Tracker] = {}
        #: What has yet to be stored.
        self.operations: list[bytes] = []
        #: By task, the last step of a subgraph whose parent is about to store the same values.
        self.withheld: dict[str, list[bytes]] = {}
        #: Whether the stored snapshot has "tasks".
        self.is_stored = False
        #: Whether this run has added the result of a `once`, whose write may be under way.
        self.has_new_results = False
        #: What `measure` last found.
        self.size = 0
        #: The bytes of the progress records that this call has made since the last full record.
        self.replay_cost = 0
        #: By subgraph, the tasks to clear away when its step ends.
        self._inside: dict[str, set[str]] = {}
        #: By the thread's own tasks, those inside them that are kept for their effects.
        self._kept: dict[str, set[str]] = {}

    def load(self, thread_id: str, raw: dict[str, Any]) -> None:
        """Take over a stored snapshot's "tasks"."""
        engine = self._engine
        self.is_stored = True
        for key, task in raw.items():
            if "graph" in task:
                graph = task.pop("graph")
                self.trackers[key] = engine.Tracker(thread_id, 0, graph, 0, SUBGRAPH_DEPTH)
        self.tasks = engine.materialize(raw)
        for key, task in self.tasks.items():
            if key in self.trackers:
                task["graph"] = self.trackers[key].snapshot
            if "/" in key:
                self._inside.setdefault(next(iter(self._subgraphs_around(key)), ""), set()).add(key)

    def raw(self) -> dict[str, Any]:
        """All of it as a full record holds it. Of a subgraph, that is what was last saved."""
        raw: dict[str, Any] = self._engine.to_raw(self._without_graphs(), 1)
        for key, tracker in self.trackers.items():
            raw[key]["graph"] = tracker.raw()
        return raw

    def measure(self) -> int:
        """About the bytes that all this takes in a full record."""
        plain = self._without_graphs().items()
        sizes = [len(self._engine.pack_operation([SET, "tasks", *entry])) for entry in plain]
        self.size = sum(sizes) + sum(tracker.size for tracker in self.trackers.values())
        return self.size

    def add(self, operation: list[Any]) -> None:
        packed = self._engine.pack_operation(operation)
        if not self.operations and not self.is_stored:
            self.operations.append(_NO_TASKS)
        self.operations.append(packed)

    def finish(self, key: str, outcome: Outcome) -> None:
        if key in self.trackers:  # Its `on_error` has taken over.
            self._clear(key)
        elif "runs_anyway" in self.tasks.get(key, ()):  # It no longer asks what is open.
            self.drop_open_waits(key)
        fields: TaskProgress = {"updates": outcome.updates}
        if outcome.goto:
            fields["goto"] = list(outcome.goto)
        if outcome.handoff is not None:
            fields["handoff"] = outcome.handoff
        self._set(key, fields)

    def discard(self, key: str) -> bool:
        """Have a task run again from its start. False if that would repeat its effects."""
        if key not in self.tasks:
            return True
        self.operations += self.withheld.pop(key, ())
        self.end_step_of(key)
        if "forgetful" in self.tasks[key]:
            return False
        self._clear(key)
        return True

    def remember(self, key: str, name: str, result: Any) -> None:
        """The result of a `once`."""
        self.has_new_results = True
        if (once := self.tasks.get(key, {}).get("once")) is None:
            self._set(key, {"once": {name: result}})
        else:
            self.add([SET, "tasks", key, "once", name, result])
            once[name] = result

    def keep_events(self, part: list[Any], logged: int) -> None:
        """Add [log, first number, events] to the outbox, and drop what the log has by now."""
        if "outbox" not in self.tasks.get(OUTBOX_TASK, ()):
            self._set(OUTBOX_TASK, {"outbox": {}})
        parts, name = self.tasks[OUTBOX_TASK]["outbox"], str(part[1])
        for old, (log, first, events) in parts.copy().items():
            if log != part[0] or first + len(events) - 1 <= logged:
                del parts[old]
                self.add([DROP, "tasks", OUTBOX_TASK, "outbox", old])
        self.add([SET, "tasks", OUTBOX_TASK, "outbox", name, part])
        parts[name] = part

    def open_wait(self, key: str, wait: Wait) -> None:
        if (waits := self.tasks.get(key, {}).get("waits")) is None:
            self._set(key, {"waits": [wait]})
        else:
            self.add([SPLICE, "tasks", key, "waits", len(waits), 0, [wait]])
            waits.append(wait)

    def amend_wait(self, key: str, at: int, fields: Wait, *dropped: str) -> None:
        """Set some fields of the task's wait number `at`, and drop others if it has them."""
        wait: Any = self.tasks[key]["waits"][at]
        for field, value in fields.items():
            self.add([SET, "tasks", key, "waits", at, field, value])
            wait[field] = value
        for field in dropped:
            if field in wait:
                del wait[field]
                self.add([DROP, "tasks", key, "waits", at, field])

    def run_anyway(self, key: str) -> None:
        """Have the task run although it has open waits."""
        self._set(key, {"runs_anyway": True})

    def has_run(self, key: str) -> None:
        if key in self.tasks and self.tasks[key].pop("runs_anyway", False):
            self.add([DROP, "tasks", key, "runs_anyway"])

    def may_have_acted(self, key: str) -> None:
        """The answers that the task has can no longer be corrected."""
        for at, wait in enumerate(self.tasks.get(key, {}).get("waits", ())):
            if "answer" in wait and "is_final" not in wait:
                self.amend_wait(key, at, {"is_final": True})
        if "/" in key and (outermost := key.partition("/")[0]) in self.tasks:
            last = self.tasks[outermost].get("acted")
            if last is None or in_scheduled_order([key, last])[-1] != last:
                self._set(outermost, {"acted": key})

    def start_subgraph(self, key: str, tracker: Tracker, share: list[Any] | None) -> None:
        """`share` has the source and the keys of the state that `tracker` has saved, if any."""
        start = (
            [SET, "tasks", key, "graph", {"state": {}}] if share is None else [SHARE, key, *share]
        )
        operations = [self._engine.pack_operation(start), tracker.changes("tasks", key, "graph")]
        task = self._set(key, {})
        self.operations += operations
        self.trackers[key], task["graph"] = tracker, tracker.snapshot

    def change_in(self, key: str) -> bytes:
        """What the subgraph's snapshot has gained since this was last asked."""
        tracker = self.trackers[key]
        change = tracker.changes("tasks", key, "graph")
        self.tasks[key]["graph"] = tracker.snapshot
        return change

    def roll_back(self, thread_id: str, key: str) -> None:
        """Undo what the subgraph has not saved, so that a retry can go on from there."""
        raw = self.trackers[key].raw()
        tracker = self.trackers[key] = self._engine.Tracker(thread_id, 0, raw, 0, SUBGRAPH_DEPTH)
        self.tasks[key]["graph"] = tracker.snapshot

    def end_step_of(self, subgraph: str) -> None:
        """Clear away the tasks of the step that the subgraph has finished."""
        if keys := self._inside.pop(subgraph, None):
            kept = self._kept.setdefault(subgraph.partition("/")[0], set())
            for key in filter(self.tasks.__contains__, keys):
                task = self.tasks[key]
                self._clear(key)
                if "waits" in task:
                    self.drop_open_waits(key)
                if "waits" in task or "once" in task:
                    kept.add(key)
                else:
                    self._drop(key)
            for key in in_scheduled_order(kept)[:-KEPT_TASKS] if len(kept) > KEPT_TASKS else ():
                self._mark_forgetful(self._subgraphs_around(key))
                kept.remove(key)
                self._drop(key)

    def forget_effects(self, key: str) -> None:
        """The task has effects that are not on record, so it must never start over."""
        self._mark_forgetful([key, *self._subgraphs_around(key)])

    def _mark_forgetful(self, keys: list[str]) -> None:
        for key in keys:
            if "forgetful" not in self.tasks[key]:
                self._set(key, {"forgetful": True})

    def _set(self, key: str, fields: TaskProgress) -> TaskProgress:
        if (task := self.tasks.get(key)) is None:
            self.add([SET, "tasks", key, fields])
            task = self.tasks[key] = fields
        else:
            for field, value in fields.items():
                self.add([SET, "tasks", key, field, value])
            task.update(fields)
        if "/" in key:
            self._inside.setdefault(place_of(key)[0], set()).add(key)
        return task

    def _clear(self, key: str) -> None:
        """Leaves only the task's answers and `once` results."""
        task: Any = self.tasks[key]
        self.end_step_of(key)
        self.withheld.pop(key, None)
        self.trackers.pop(key, None)
        for field in [field for field in _RESULT_FIELDS if task.pop(field, None) is not None]:
            self.add([DROP, "tasks", key, field])

    def drop_open_waits(self, key: str) -> None:
        """For a task that was cancelled or cut short, or that has finished without them."""
        waits = self.tasks[key]["waits"]
        for at in reversed(range(len(waits))):
            if "answer" not in waits[at]:
                del waits[at]
                self.add([SPLICE, "tasks", key, "waits", at, 1, []])
        if not waits:
            del self.tasks[key]["waits"]
            self.add([DROP, "tasks", key, "waits"])

    def _drop(self, key: str) -> None:
        if self.tasks.pop(key, None) is not None:
            self.add([DROP, "tasks", key])

    def _without_graphs(self) -> dict[str, Any]:
        return self.tasks | {
            key: {field: value for field, value in self.tasks[key].items() if field != "graph"}
            for key in self.trackers
        }

    def _subgraphs_around(self, key: str) -> list[str]:
        """Those that are under way, from the inside out."""
        around = []
        while key := place_of(key)[0]:
            if key in self.trackers:
                around.append(key)
        return around

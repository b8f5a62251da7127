"""A graph that runs as one task of another.

A subgraph has no records of its own. Each of its steps goes into the thread's ledger as the updates
that it folded and where it went next. Its state is the parent's with those updates folded in again,
so the shared state is never stored twice, and an edit made during a pause reaches it.
"""

from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Any, Final

from .._program.commands import Outcome, Update
from .._program.schema import Schema, State, fields_of
from .._program.topology import Frontier, Node
from .._storage.journal import Journal
from .._thread.admission import first_snapshot
from .._values import Overwrite
from ..exceptions import InvalidUpdateError, ThreadStateError
from .conversions import conversions_between, converted_again
from .drivers import Lane
from .run import Run
from .siblings import changed_keys
from .tasks import PAUSED, Paused

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph

_CONTROL_FIELDS: Final = ("frontier", "routing", "goto", "joins", "deferred")


class ChildRun(Run):
    __slots__ = ("_entries", "_index", "_outer", "_task_keys")

    def __init__(
        self, app: "CompiledGraph", parent: Run, node: Node, index: int, lane: Lane
    ) -> None:
        self.app = app
        self.lane = lane
        self.parent = self._outer = parent
        self.root = parent.root or parent
        self.path = parent.key_of(index)
        self.scope = f"{parent.scope}{node.name}/"
        self.ledger, self.feed, self.copy = parent.ledger, parent.feed, parent.copy
        self.thread_id, self.deps = parent.thread_id, parent.deps
        self.max_supersteps, self.max_concurrency = parent.max_supersteps, parent.max_concurrency
        self.tracker = self.root.app._engine.Tracker(self.thread_id)
        self.journal = _LedgerJournal(self)
        self.siblings = None
        self._index = index
        #: What goes into the ledger for each step so far. Step 0 is the input.
        self._entries: list[dict[str, Any]] = []

    async def execute(self) -> Outcome | Paused:
        frontier = self._restore()
        try:
            ended = (self.step > 0 and not frontier.nodes) or await self.advance(frontier)
        finally:
            if self.siblings is not None:
                self.siblings.publish()
        return self._writes() if ended else PAUSED

    def _restore(self) -> Frontier:
        tracker, topology, schema = self.tracker, self.app._topology, self.app._schema
        shared = self._input()
        tracker.snapshot = first_snapshot(self.app, f"subgraph {self.scope[:-1]!r}", shared, 0)
        while entry := self.ledger.get("children", f"{self.path}/{len(self._entries)}"):
            self._entries.append(entry)
        is_new = not self._entries
        if not is_new:
            own = self._entries[0]["own"]
            tracker.snapshot["state"] |= {key: own[key] for key in own if key not in shared}
            _convert_again(self._entries[0], shared, tracker.state)
        converted = is_new and schema is not None and conversions_between(shared, tracker.state)
        # Recording copies the state, which until here is made of the parent's own objects.
        tracker.record(0)
        if is_new:
            own = {key: value for key, value in tracker.state.items() if key not in shared}
            self._entries.append({"own": own and self.copy(own), "updates": []})
            if converted:
                self._entries[0]["converted"] = converted
            self.log_step(0)
        else:
            for entry in self._entries[1:]:
                for key in entry.get("dropped", ()):
                    tracker.state.pop(key, None)
                tracker.fold(self.app._reducers, self.copy(entry["updates"]))
                _convert_again(entry, tracker.state, tracker.state)
            for field in _CONTROL_FIELDS:
                tracker.snapshot.pop(field, None)
                if field in self._entries[-1]:
                    tracker.snapshot[field] = self._entries[-1][field]
            if schema is not None:
                updates = [update for entry in self._entries for update in entry["updates"]]
                keys = schema.left_unconverted(updates, self.app._reducers) & tracker.state.keys()
                schema.check_for(f"subgraph {self.scope[:-1]!r}", tracker.state, sorted(keys))
            tracker.record(0)
        self.step = len(self._entries) - 1
        tracker.snapshot["owner"] = None
        try:
            topology.frontier(
                [*tracker.snapshot.get("goto", ()), *tracker.snapshot.get("deferred", ())]
            )
            return topology.frontier(
                tracker.snapshot.get("routing") or tracker.snapshot["frontier"]
            )
        except KeyError as unknown:
            raise ThreadStateError(
                f"thread {self.thread_id!r} is waiting on node {self.scope + unknown.args[0]!r}, "
                "which this graph does not have; add the node back, or use restart=True"
            ) from None

    def _input(self) -> dict[str, Any]:
        given, schema = self._outer.state_for(self._index), self.app._schema
        if not self._outer.is_send(self._index):
            if schema is None:
                return dict(given)
            # A channel that nothing has written holds None, where the schema has a better start.
            reducers = self._outer.app._reducers
            return {
                key: value
                for key, value in given.items()
                if schema.has(key) and (value is not None or key not in reducers)
            }
        fields = given if type(given) is dict else fields_of(given)
        if fields is None:
            raise InvalidUpdateError(
                f"a Send to subgraph {self.scope[:-1]!r} takes a dict, not {type(given).__name__}"
            )
        return fields

    def _fold_with_extras(self, frontier: Frontier, updates: list[Update]) -> None:
        self._task_keys = self.key_of("")
        super()._fold_with_extras(frontier, updates)

    def before_fold(self, frontier: Frontier, updates: list[Update]) -> None:
        node, entry = frontier.nodes[0], {}
        writes = [update for update in updates if update]
        if frontier.lone is not None and self.tracker.changed():
            state = self.tracker.state
            keys = changed_keys(self.tracker.saved(), state)
            self._check_no_race(node, keys)
            entry["dropped"] = [key for key in keys if key not in state]
            writes.insert(0, {key: Overwrite(state[key]) for key in keys if key in state})
        entry["updates"] = [self.savable(update, node, "state") for update in writes]
        self._entries[self.step + 1 :] = [entry]

    def check_folded(self, schema: Schema, keys: Iterable[str]) -> None:
        state = self.tracker.state
        before = {key: state[key] for key in keys if key in state}
        schema.check(state, keys)
        if converted := conversions_between(before, state):
            self._entries[-1]["converted"] = converted

    def _check_no_race(self, node: Node, keys: list[str]) -> None:
        """The change reaches each graph around this one as an Overwrite."""
        outer = self.parent
        while outer is not None:
            schema = outer.app._schema
            keys = [key for key in keys if schema is None or schema.has(key)]
            for key in keys:
                if outer.siblings is not None and key in outer.app._reducers:
                    raise InvalidUpdateError(
                        f"node {self.scope + node.name!r} changed {key!r} in place, which would "
                        "undo the updates of its subgraph's siblings; return an update instead"
                    )
            outer = outer.parent

    def log_step(self, step: int) -> None:
        snapshot = self.tracker.snapshot
        entry = {k: v for k, v in self._entries[step].items() if k not in _CONTROL_FIELDS}
        for field in _CONTROL_FIELDS:
            if field in snapshot:
                entry[field] = snapshot[field]
        self.ledger.put("children", f"{self.path}/{step}", entry)

    def discard(self, index: int) -> None:
        self.ledger.discard(f"{self._task_keys}{index}")

    async def save_held(self) -> None:
        self.journal.save_without_waiting(self.step)

    def _writes(self) -> Outcome:
        """Each write to a key that the parent reduces, and the last value of any other."""
        reducers, schema = self._outer.app._reducers, self._outer.app._schema
        state, last = self.tracker.state, {}
        updates: list[Update] = []
        for entry in self._entries:
            for update in entry["updates"]:
                if reduced := {key: value for key, value in update.items() if key in reducers}:
                    updates.append(reduced)
                for key in update:
                    if key not in reducers and key in state and (schema is None or schema.has(key)):
                        last[key] = state[key]
        return Outcome([*(self.copy(updates) if updates else ()), last], [])


def _convert_again(entry: dict[str, Any], before: State, state: State) -> None:
    if "converted" in entry:
        state |= converted_again(before, entry["converted"])


class _LedgerJournal(Journal):
    __slots__ = ("_run",)

    def __init__(self, run: ChildRun) -> None:
        self._run = run

    def save(self, step: int, status: str) -> Awaitable[None] | None:
        self.save_without_waiting(step)
        journal = self._run.ledger.journal
        return journal.flush_notes(self._run.lane.blocking) if journal.waits_for_steps else None

    def save_without_waiting(self, step: int) -> None:
        # The frame is not needed, but making it checks the state and takes it as the new barrier.
        self._run.tracker.record(step)
        self._run.log_step(step)

"""Folds an edit into a thread that may be in the middle of a superstep.

Two things make that more than a fold. Tasks that have finished are folded later, but the edit came
after them, so they must not undo it. And a subgraph that is under way has its own copy of the key.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._program.commands import name_of
from .._program.guests import Seat
from .._program.messages import REMOVE_ALL_MESSAGES, add_messages, amend, as_list, is_removal
from .._program.program import Program
from .._program.states import State, marked
from .._program.violations import SchemaViolation
from .._values import Overwrite
from .._values.reducers import id_of
from ..exceptions import InvalidUpdateError
from .outcomes import is_finished, replace_by_writes, writes_under
from .snapshot import Snapshot, TaskProgress, task_key
from .writes import Writes


def apply_edit(program: Program, snapshot: Snapshot, edit: State) -> None:
    """The snapshot takes over the edit's values. After an error it must not be saved."""
    try:
        _Graph(program, snapshot, snapshot.get("tasks", {}), "", None).fold(edit)
    except SchemaViolation as violation:
        raise violation.blaming("update_state") from violation.__cause__


@dataclass
class _Graph:
    """The thread's own graph, or a subgraph that is under way on its parent's state."""

    program: Program
    snapshot: Any
    tasks: dict[str, TaskProgress]
    key: str
    writes: Writes | None

    def fold(self, edit: State) -> None:
        program, writing = self.program, self.program.writing(self.snapshot["state"])
        finished, subgraphs = self._finished(), list(self._subgraphs())
        # Once, so that each copy gets the same made-up ids.
        writing.before_fold(converted := [writing.convert(edit)])
        [edit] = converted
        own = program.engine.copy_value(edit) if subgraphs else edit
        for key in edit if finished or subgraphs else ():
            self._put_last(own, key, finished, subgraphs)
        state = program.engine.advance_superstep(self.snapshot["state"], program.reducers, [own])
        writing.after_fold(state)
        edit = edit | {key: Overwrite(state[key]) for key in writing.derived}
        self.snapshot["state"] |= state
        for subgraph in subgraphs:
            subgraph._follow(self, edit)
        self._tell_guests(edit)

    def _tell_guests(self, edit: State) -> None:
        """As with subgraphs, not those that work on a Send's argument."""
        has_siblings = len(self.snapshot.get("frontier") or ()) > 1
        seat = Seat(self.program, self.snapshot["state"], False, has_siblings)
        for key, entry in self._scheduled() if self.program.guests else ():
            snapshot = self.tasks[key].get("graph", {})
            if type(entry) is str and "guest" in snapshot and entry in self.program.guests:
                self.program.guests[entry].follow_edit(seat, snapshot, edit, entry)

    def _put_last(
        self, edit: State, key: str, finished: list[TaskProgress], subgraphs: list["_Graph"]
    ) -> None:
        reducer, engine = self.program.reducers.get(key), self.program.engine
        writers = [u for task in finished for u in task["updates"] if u and key in u]
        writers += [u for inner in subgraphs for u in inner._handed_off() if key in u]
        for task in finished:
            if key in task.get("deleted", ()):
                task["deleted"].remove(key)
        if reducer is None or type(edit[key]) is Overwrite:
            for update in writers:
                del update[key]
            return

        lists = [writes for inner in subgraphs if (writes := inner._listed_writes(key))]
        in_lists = [[{key: write} for write in writes] for writes in lists]
        writers += [update for updates in in_lists for update in updates]
        overwriters = [update for update in writers if type(update[key]) is Overwrite]
        for update in overwriters:
            after = [{key: engine.copy_value(edit[key])}]
            folded = engine.advance_superstep({key: update[key].value}, {key: reducer}, after)
            update[key] = Overwrite(folded[key])
        if reducer is add_messages and not overwriters:
            current = self.snapshot["state"].get(key)
            try:
                present = set(map(id_of, as_list(current)))
                inside = [m for s in subgraphs for m in s._messages(key) if id_of(m) not in present]
                edit[key] = amend(current, [{key: inside}, *writers], key, edit[key])
            except TypeError as error:  # An id is not hashable.
                raise InvalidUpdateError(f"cannot update key {key!r}: {error}") from error
        for writes, updates in zip(lists, in_lists, strict=True):
            writes[:] = [update[key] for update in updates]

    def _handed_off(self) -> list[Any]:
        """The updates that this subgraph's nodes have made for its parent."""
        holders = [self.snapshot, *(self.tasks[key] for key, _ in self._scheduled())]
        return [u for held in holders if "handoff" in held for u in held["handoff"]["updates"]]

    def _listed_writes(self, key: str) -> list[Any]:
        """Once an edit is in a subgraph's value, its mark can no longer point into that."""
        assert self.writes is not None
        marks = self.snapshot.get("writes", {})
        if type(marks.get(key)) is int:
            value = self.snapshot["state"][key]
            is_whole = self.writes.can_hand_over(key)
            marks[key] = "whole" if is_whole else writes_under(marks[key], value)
        return mark if type(mark := marks.get(key)) is list else []

    def _follow(self, parent: "_Graph", edit: State) -> None:
        """Take in the edit that the parent has folded."""
        marks, deleted = self.snapshot.get("writes", {}), self.snapshot.get("deleted", [])
        copy, own = self.program.engine.copy_value, {}
        for key in (key for key in edit if key in marks or self._takes(parent, key)):
            reducer, value = parent.program.reducers.get(key), parent.snapshot["state"][key]
            if reducer is None or type(edit[key]) is Overwrite:
                marks.pop(key, None)
                if key in deleted:
                    deleted.remove(key)
                own[key] = Overwrite(value)
            elif key in deleted:
                # The parent will drop its value, and the edit with it.
                self._write(key, edit[key])
                own[key] = edit[key]
            elif key in self.program.reducers:
                own[key] = self._without_unknown_removals(key, edit[key])
            elif key not in marks:
                self._show(parent, key, value)
        if own:
            self.fold(marked(copy(own), self.program.levels_of(parent.program)))

    def _takes(self, parent: "_Graph", key: str) -> bool:
        return self.program.takes(key) and parent.program.shares(key, self.program)

    def _without_unknown_removals(self, key: str, edit: Any) -> Any:
        """A message to remove may be a sibling's."""
        if self.program.reducers[key] is not add_messages:
            return edit
        messages = as_list(edit)
        known = {id_of(m) for m in (*self._messages(key), *messages) if not is_removal(m)}
        known.add(REMOVE_ALL_MESSAGES)
        return [m for m in messages if not is_removal(m) or m.id in known]

    def _write(self, key: str, value: Any) -> None:
        marks = self.snapshot.setdefault("writes", {})
        if marks.get(key) != "whole":
            marks.setdefault(key, []).append(self.program.engine.copy_value(value))

    def _show(self, parent: "_Graph", key: str, value: Any) -> None:
        """Give the parent's new value to graphs that neither reduce the key nor have written it."""
        program, state = self.program, self.snapshot["state"]
        update = {key: Overwrite(program.engine.copy_value(value))}
        state |= program.folded(state, [marked(update, program.levels_of(parent.program))])
        self._tell_guests(update)
        for inner in self._subgraphs():
            if inner._takes(self, key) and key not in inner.snapshot.get("writes", ()):
                inner._show(self, key, state[key])

    def _messages(self, key: str) -> list[Any]:
        """Those that this subgraph holds, or that will be folded into it."""
        messages = list(as_list(self.snapshot["state"].get(key, [])))
        for update in (update for task in self._finished() for update in task["updates"]):
            messages += as_list((update or {}).get(key, []))
        return messages + [m for inner in self._subgraphs() for m in inner._messages(key)]

    def _scheduled(self) -> Iterator[tuple[str, Any]]:
        for index, entry in enumerate(self.snapshot.get("frontier") or ()):
            if (key := task_key(self.key, self.snapshot.get("steps", 0), index)) in self.tasks:
                yield key, entry

    def _finished(self) -> list[TaskProgress]:
        finished = [self.tasks[key] for key, _ in self._scheduled() if is_finished(self.tasks[key])]
        for task in finished:
            replace_by_writes(task)
            task["updates"] = list(map(self.program.by_name, task["updates"]))
        return finished

    def _subgraphs(self) -> Iterator["_Graph"]:
        """An edit does not reach a subgraph that works on a Send's argument."""
        state, has_siblings = self.snapshot["state"], len(self.snapshot.get("frontier") or ()) > 1
        for key, entry in self._scheduled():
            task, inner = self.tasks[key], self.program.subgraphs.get(name_of(entry))
            if inner and type(entry) is str and "graph" in task and not is_finished(task):
                writes = Writes(
                    self.program,
                    inner,
                    self.writes,
                    state,
                    is_send=False,
                    has_siblings=has_siblings,
                )
                yield _Graph(inner, task["graph"], self.tasks, key, writes)

"""What a subgraph gives back to its parent.

A subgraph works on its own copy of the parent's keys. When it ends, the parent folds in what it
wrote. Keeping every write until then would store each twice, and would make a resume slower with
each step. So the subgraph's snapshot has one mark for each key that it wrote, and most marks only
point at its own state:

"last"   The parent has no reducer for the key, and takes the subgraph's value.
a number Both have the same reducer, and the writes only added to the value. The parent gets what
         was added since the value had this length, or since it was this int.
"whole"  Both have the same reducer, and no sibling can have written meanwhile. Folding the writes
         would give the parent the subgraph's value, so it takes that.
a list   In any other case, these are the writes.
"""

from collections.abc import Iterable
from itertools import filterfalse
from operator import add
from typing import Any, Final

from .._program.commands import Outcome, Update
from .._program.messages import add_messages, as_list
from .._program.program import Program
from .._program.schema import Writing
from .._program.states import State
from .._values import Overwrite
from .outcomes import outcome_of_subgraph, writes_under
from .snapshot import TASK_DEPTH, SubgraphSnapshot

_ABSENT: Final = object()


class Writes:
    """Keeps the marks in a subgraph's snapshot up to date.

    `outer` is the parent's own, if that is a subgraph too. `start` is the parent's state.
    """

    __slots__ = (
        "_has_siblings",
        "_inner",
        "_is_send",
        "_levels",
        "_outer",
        "_parent",
        "_shown",
        "_start",
    )

    def __init__(
        self,
        parent: Program,
        inner: Program,
        outer: "Writes | None",
        start: State,
        *,
        is_send: bool,
        has_siblings: bool,
    ) -> None:
        self._parent = parent
        self._inner = inner
        self._outer = outer
        self._start = start
        self._is_send = is_send
        self._has_siblings = has_siblings
        self._levels = parent.levels_of(inner)
        self._shown: dict[str, list[Any]] | None = None

    def keep_for_stream(self) -> None:
        """A stream shows the writes themselves, if this call has seen the subgraph start."""
        self._shown = {}

    def would_undo_a_sibling(self, key: str) -> bool:
        """Whether replacing the key's value would, here or in any graph further out."""
        if not self._passes_on(key):
            return False
        if self._has_siblings and key in self._parent.reducers:
            return True
        return self._outer is not None and self._outer.would_undo_a_sibling(key)

    def can_hand_over(self, key: str) -> bool:
        """Whether the key may be marked "whole"."""
        return (
            not self._is_send
            and not self._has_siblings
            and self._inner.reducers.get(key) == self._parent.reducers[key]
            and _converter(self._inner) is _converter(self._parent)
            and self._starts_alike(key)
            and (self._outer is None or self._outer.takes_whole(key))
        )

    def takes_whole(self, key: str) -> bool:
        """Whether this subgraph can do without the single writes of one inside it."""
        return key not in self._parent.reducers or self.can_hand_over(key)

    def can_merge(self, key: str, reducer: Any) -> bool:
        """Whether each graph further out that is given the writes has that reducer too."""
        theirs = self._parent.reducers.get(key)
        if theirs is None:
            return True
        return theirs == reducer and (self._outer is None or self._outer.can_merge(key, reducer))

    def replaced(self, snapshot: SubgraphSnapshot, keys: Iterable[str]) -> None:
        """These keys were changed in place, or deleted."""
        state, marks = snapshot["state"], snapshot.setdefault("writes", {})
        for key in filter(self._passes_on, keys):
            if key not in state:
                marks.pop(key, None)
                # A Send's argument is no part of the parent's state.
                if not self._is_send and key not in snapshot.get("deleted", ()):
                    snapshot.setdefault("deleted", []).append(key)
            elif key not in self._parent.reducers:
                marks[key] = "last"
            else:
                marks[key] = "whole" if self.can_hand_over(key) else [self._overwrite(state, key)]
            if self._shown is not None:
                self._shown[key] = [self._overwrite(state, key)] if key in state else []

    def before_fold(
        self, snapshot: SubgraphSnapshot, updates: list[Update], shown: list[Update] | None
    ) -> dict[str, tuple[Any, int | None, list[Any]]]:
        """For each key that the parent reduces: its value and size now, and the writes to it."""
        marks, state = snapshot.setdefault("writes", {}), snapshot["state"]
        if self._levels:
            snapshot["converted"] = self._levels
        reduced: dict[str, tuple[Any, int | None, list[Any]]] = {}
        for update in filter(None, updates):
            for key, value in update.items():
                if key in reduced:
                    reduced[key][2].append(value)
                elif key in self._parent.reducers and self._inner.gives(key):
                    current = state.get(key)
                    reduced[key] = current, _size_of(current), [value]
                elif key not in marks and self._passes_on(key):
                    marks[key] = "last"
        if self._shown is not None:
            for update in filter(None, self._parent.engine.copy_value(shown or updates)):
                for key in update.keys() & reduced.keys():
                    self._shown.setdefault(key, []).append(update[key])
        return reduced

    def after_fold(
        self,
        snapshot: SubgraphSnapshot,
        reduced: dict[str, tuple[Any, int | None, list[Any]]],
        writing: Writing,
    ) -> None:
        """`reduced` is from `before_fold`, and `writing` has checked the fold."""
        if writing.derived and not self._parent.has_hooks_of(self._inner):
            self.replaced(snapshot, filterfalse(self.would_undo_a_sibling, writing.derived))
        marks, schema = snapshot["writes"], self._inner.schema
        for key, (before, size, values) in reduced.items():
            mark = marks.get(key)
            if mark == "whole":
                continue
            reducer = self._parent.reducers[key]
            can_merge = self._outer is None or self._outer.can_merge(key, reducer)
            if (
                can_merge
                and size is not None
                and type(mark) is not list
                and self._inner.reducers.get(key) == reducer
                and not (schema is not None and schema.converts and key in writing.checked)
                and _only_adds(reducer, before, size, values, snapshot["state"][key])
            ):
                marks.setdefault(key, size)
            elif type(mark) is not list and self.can_hand_over(key):
                marks[key] = "whole"
            else:
                if type(mark) is not list:
                    mark = marks[key] = writes_under(mark, before, size)
                for value in values:
                    _add_write(mark, reducer if can_merge else None, value)

    def outcome(self, snapshot: SubgraphSnapshot) -> Outcome:
        outcome = outcome_of_subgraph(snapshot)
        if not self._shown:
            return outcome
        marks = snapshot["writes"]
        real = {key: writes for key, writes in self._shown.items() if marks.get(key) == "whole"}
        shown = outcome_of_subgraph({**snapshot, "writes": marks | real})
        return outcome._replace(shown=shown.updates)

    def _passes_on(self, key: str) -> bool:
        inner, parent = self._inner, self._parent
        is_shared = not inner.withholds or (inner.gives(key) and inner.shares(key, parent))
        return is_shared and parent.has_key(key)

    def _starts_alike(self, key: str) -> bool:
        inner, schema = self._inner, self._inner.schema
        if key in self._start:
            return inner.takes_all or (inner.takes(key) and self._start[key] is not None)
        has_default = schema is not None and (schema.converts or key in schema.defaults)
        return not has_default and key not in inner.defaults

    def _overwrite(self, state: State, key: str) -> Overwrite:
        return Overwrite(self._parent.engine.copy_value({key: state[key]}, TASK_DEPTH)[key])


def shared_with(parent: Program, inner: Program, state: State) -> list[str]:
    """The keys of the parent's state that a subgraph starts with."""
    # A channel that nothing has written holds None, where the schema has a better start.
    return [
        key
        for key, value in state.items()
        if inner.takes(key)
        and parent.shares(key, inner)
        and (value is not None or key not in parent.reducers or inner.takes_all)
    ]


def _converter(program: Program) -> type | None:
    return program.schema.cls if program.schema and program.schema.converts else None


def _size_of(value: Any) -> int | None:
    if value is None:
        return 0
    return value if type(value) is int else len(value) if type(value) in (list, str) else None


def _only_adds(reducer: Any, before: Any, size: int, values: list[Any], after: Any) -> bool:
    """Whether `after` is `before` with just those values added."""
    if reducer == "append" or reducer is add_messages:
        kind: type = list
        added = sum(len(value) if isinstance(value, list) else 1 for value in values)
    elif reducer == "add" or reducer is add:
        kind = type(after)
        if kind not in (list, str, int) or any(type(value) is not kind for value in values):
            return False
        added = sum(values if kind is int else map(len, values))
    else:
        return False
    return (
        (before is None or type(before) is kind)
        and Overwrite not in map(type, values)
        and _size_of(after) == size + added
    )


def _add_write(writes: list[Any], reducer: Any, value: Any) -> None:
    """Joins it to the write before, where that has the same effect."""
    earlier = writes[-1] if writes else _ABSENT
    if type(value) is Overwrite:
        writes[:] = [value]
    elif reducer in ("add", add) and type(earlier) is type(value) is int:
        writes[-1] = earlier + value
    elif reducer == "append" and type(earlier) is list:
        earlier += as_list(value)
    else:
        writes.append(list(as_list(value)) if reducer == "append" else value)

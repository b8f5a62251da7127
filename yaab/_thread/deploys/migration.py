"""Runs the user's migrations, and finds out what they make of a write or of a Send's argument.

A migration takes a whole state, and those are only parts of one. So each of their values is put
into the stored state, and that is migrated. What then comes out differently is what the value
becomes. Where that gives no single sure answer, the value is refused.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Final, TypeAlias

from ..._program.program import Program
from ..._program.states import CONVERTED, State, changed_keys, fields_of, is_same
from ..._values import Overwrite
from ...exceptions import InvalidUpdateError, MigrationError, SerializationError

#: From a whole state to the new one. It leaves what it is given as it is.
Change: TypeAlias = Callable[[State], State]

_ABSENT: Final = object()
#: A number that no state is likely to hold. Most migrations can move it, or compute with it.
_TRACER: Final = 7_919_000_003


class Unsure(Exception):
    """There is no sure way to migrate a value of `key`."""

    def __init__(self, key: str) -> None:
        self.key = key

    def refusal(self, title: str, what: str, remedy: str) -> MigrationError:
        return MigrationError(
            f"{title} cannot be migrated yet: {what} has the key {self.key!r}, and the migration "
            f"gives no sure new form for that value; {remedy}"
        )


def change_since(program: Program, version: int, title: str) -> Change | None:
    """None if no migration lies between that version and the program's."""
    steps = [(start, fn) for start, fn in program.version.migrations.items() if start >= version]

    def change(state: State) -> State:
        visible = program.visible(state)
        private = {key: value for key, value in state.items() if key not in visible}
        state = program.engine.copy_value(visible)
        for start, migration in steps:
            state = _run(program, migration, state, f"{title} from version {start}")
        return state | private

    return change if steps else None


def _run(program: Program, migration: Callable[[State], Any], state: State, what: str) -> State:
    try:
        made = migration(state)
    except Exception as error:
        raise MigrationError(
            f"the migration of {what} raised {error!r}; nothing was changed"
        ) from error
    fields = fields_of(made)
    if fields is None or not all(type(key) is str for key in fields):
        raise MigrationError(
            f"the migration of {what} must return the new state as a dict with str keys, and "
            f"returned {'None' if made is None else f'a {type(made).__name__}'}"
        )
    try:
        copy: State = program.engine.copy_value(fields)
    except SerializationError as error:
        raise MigrationError(f"the migration of {what} made a value {error}") from error
    return copy


class Migration:
    """Of one graph, whose stored state is `before`. Its methods may raise Unsure."""

    def __init__(self, program: Program, change: Change, before: State) -> None:
        self._program, self._change = program, change
        self.before, self.after = dict(before), change(before)

    def update(self, update: State) -> State:
        """What has the same effect on the new state as `update` had on the old."""
        marks, written = update.get(CONVERTED, {}), self._program.by_name(update) or {}
        written = {key: value for key, value in written.items() if key != CONVERTED}
        carried: State = {}
        kept = []
        for key, value in written.items():
            target, [new] = self.writes(key, [value])
            if target in carried:  # It is made of two of the keys.
                raise Unsure(key)
            if target is not None:
                carried[target] = new
            if target == key and new is value:
                kept.append(key)
        if len(kept) == len(written):
            return update
        marks = {key: level for key, level in marks.items() if key in kept}
        return carried | {CONVERTED: marks} if marks else carried

    def writes(self, key: str, values: list[Any]) -> tuple[str | None, list[Any]]:
        """The key that these writes are now for, or None if it is gone, and their new values."""
        carried = [self._write(key, value) for value in values]
        targets = {target for target, _ in carried}
        if len(targets) > 1:
            raise Unsure(key)
        return next(iter(targets), key), [value for _, value in carried]

    def values(self, values: State) -> State:
        """The same for whole values, such as a Send has. Keys of their own are kept."""
        removed, targets = [], []
        for key, value in values.items():
            made = self._with({key: value})
            if self._keeps(key, made) and is_same(made[key], value):
                continue
            found = self._targets(key, made) or (self._traced(key) if key in self.before else [])
            targets += found
            if key not in made and (found or key in self.before):
                removed.append(key)
        if not removed and not targets:
            return values
        made, kept = self._with(values), {k: v for k, v in values.items() if k not in removed}
        return kept | {key: made[key] for key in targets if key in made}

    def leaves(self, key: str) -> bool:
        if key not in self.before:
            return key not in self.after
        return key in self.after and is_same(self.before[key], self.after[key])

    def _write(self, key: str, write: Any) -> tuple[str | None, Any]:
        is_whole = type(write) is Overwrite
        value, stored = write.value if is_whole else write, self.before.get(key)
        reducers = self._program.reducers
        is_item = not is_whole and type(stored) is list and not isinstance(value, list | None)
        made = self._with({key: [value] if is_item else value})
        targets = self._targets(key, made)
        if not targets and key in self.before and is_same([value] if is_item else value, stored):
            targets = self._traced(key)
        if not targets:
            if self._would_show_if_joined(key, [value] if is_item else value):
                raise Unsure(key)
            return None, None
        if len(targets) > 1:
            raise Unsure(key)
        [target], new = targets, made.get(targets[0], _ABSENT)
        if is_same(new, [value] if is_item else value) and self._moves(key, target):
            return target, write
        is_unparsed = self._program.typed and type(value) is str and type(stored) is not str
        if new is _ABSENT or is_unparsed:
            raise Unsure(key)
        if is_whole:
            return target, Overwrite(new)
        if target in reducers:
            is_sure = self._commutes(key, value, target, new)
        else:  # The old key may have had a reducer, and then `value` is only a part.
            is_sure = not (stored and isinstance(stored, list | dict | set))
        if not is_sure:
            raise Unsure(key)
        return target, new

    def _would_show_if_joined(self, key: str, value: Any) -> bool:
        """The old key may have had a reducer, and the migration may count its items."""
        stored: Any = self.before.get(key)
        if type(stored) is not type(value) or not isinstance(value, list | dict | set):
            return False
        joined = stored + value if isinstance(value, list) else stored | value
        return bool(self._targets(key, self._with({key: joined})))

    def _moves(self, key: str, target: str) -> bool:
        """Whether the stored value is under `target` now, as it was."""
        return key not in self.before or is_same(self.before[key], self.after.get(target, _ABSENT))

    def _commutes(self, key: str, value: Any, target: str, new: Any) -> bool:
        """Whether it comes to the same to fold the write before the migration, or after it."""

        def folded(state: State, name: str, write: Any) -> Any:
            engine, reducer = self._program.engine, self._program.reducers[target]
            start, update = engine.copy_value([{name: state[name]} if name in state else {}, write])
            return engine.advance_superstep(start, {name: reducer}, [{name: update}])[name]

        try:
            made = self._with({key: folded(self.before, key, value)})
            return is_same(made.get(target, _ABSENT), folded(self.after, target, new))
        except InvalidUpdateError as error:
            raise Unsure(key) from error

    def _with(self, values: State) -> State:
        try:
            return self._change(self.before | values)
        except MigrationError as error:
            raise Unsure(next(iter(values))) from error

    def _keeps(self, key: str, made: State) -> bool:
        return key in made and self._program.has_key(key)

    def _targets(self, key: str, made: State) -> list[str]:
        """The keys that show the value which `key` had in the trial that gave `made`."""
        others = [k for k in changed_keys(self.after, made) if k != key and k not in self._unsteady]
        return [key] * self._keeps(key, made) + [*filter(self._program.has_key, others)]

    def _traced(self, key: str) -> list[str]:
        """The targets of a key, for when a trial with its own value has shown nothing."""
        try:
            return self._targets(key, self._with({key: _TRACER}))
        except Unsure:
            new = self.after.keys() - self.before.keys() - self._unsteady
            return [key for key in self.after if key in new and self._program.has_key(key)]

    @cached_property
    def _unsteady(self) -> frozenset[str]:
        """The keys that get another value each time, such as a new id."""
        return frozenset(changed_keys(self.after, self._change(self.before)))

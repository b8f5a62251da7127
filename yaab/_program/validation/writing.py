"""One fold under a schema that converts values. Each written value is converted once."""

from collections.abc import Callable
from copy import copy
from operator import add, or_
from typing import Any, NamedTuple

from ..._core import Tracker, engine
from ..._values import Overwrite
from ..annotated import FromNone
from ..messages import add_messages, as_list, is_removal
from ..schema import Writing
from ..states import CONVERTED, State, is_same
from .converter import Converter, leaves_alone
from .hooks import (
    Hook,
    Trial,
    caused_by_write,
    copy_of,
    refusal_by,
    refuse_a_spoilt_source,
    spoilt_by,
)
from .instance_schema import InstanceSchema


class _Reduced(NamedTuple):
    """A key that is checked once its reducer has run."""

    old: Any
    #: Each with how far it is converted, as `Converter.changed` takes that.
    writes: list[tuple[Any, bool | None]]


def adds_items(reducer: Any, converter: Converter | None) -> bool:
    """Whether an update is known to be a collection of new items."""
    reducer = reducer.reducer if type(reducer) is FromNone else reducer
    collection = converter and converter.collection
    if reducer == "append" or reducer is add_messages:
        return collection is list
    return collection is not None and (reducer is add or reducer is or_)


class ConvertingWriting(Writing):
    """`tracker` has `state`, and has saved it. It spares copying the state to keep validators from
    changing it. `are_copies` if the updates have been copied since their nodes returned them.
    """

    _trials: list[tuple[Hook, Trial]] | None = None

    def __init__(
        self,
        schema: InstanceSchema,
        reducers: dict[str, Any],
        state: State,
        tracker: Tracker | None,
        are_copies: bool,
    ) -> None:
        self._schema, self._reducers, self._tracker = schema, reducers, tracker
        self._state = self._old = state
        self._are_copies = are_copies
        self._reduced: dict[str, _Reduced] = {}
        #: The values that were written whole.
        self._replaced: State = {}
        #: The keys that were written, each with whether its value has been through the hooks.
        self._converted: dict[str, bool] = {}

    def take_changes_in_place(self, before: State, keys: list[str]) -> None:
        schema, state = self._schema, self._state
        assigned = state.pop(CONVERTED, ())
        self._old, self._tracker, self._are_copies = before, None, True
        changed = {key: state[key] for key in keys if key in state}
        schema.check_keys(changed)
        for key in self._in_order(changed):
            self._converted[key] = key in assigned
            converter, value = schema.converter_for(key), state[key]
            if converter is not None and key not in assigned and not schema.is_left_out(key, value):
                try:
                    state[key] = converter.changed(value, before.get(key), state, is_copy=True)
                except Exception as error:
                    raise schema.refusal(key, error) from error

    def convert(self, update: State) -> State:
        schema, marks = self._schema, None
        if CONVERTED in update:
            marks = (update := dict(update)).pop(CONVERTED)
        elif schema.layout.aliases and not schema.before:
            update = schema.layout.by_name(update, names_first=True)
        if schema.before and (marks is None or update.keys() - marks.keys()):
            kept = {key: update[key] for key in marks or () if key in update}
            for hook in schema.before:
                update = self._prepared(hook, update)
            update = schema.layout.by_name(update, names_first=True) | kept
        if not update.keys() <= schema.keys:
            schema.check_keys(update)

        converted, simple, reducers = dict(update), schema.simple, self._reducers
        for key in self._in_order(update) if schema.has_info else update:
            value, has_had = update[key], None if marks is None else marks.get(key)
            self._converted[key] = has_had is True
            try:
                if key in simple and key not in reducers and type(value) is not Overwrite:
                    converted[key] = self._replaced[key] = simple[key].whole(value, self._state)
                elif (converter := schema.converter_for(key)) is not None:
                    converted[key] = self._convert(key, converter, value, has_had)
            except Exception as error:
                raise schema.refusal(key, error) from error
        return converted

    def before_fold(self, updates: list[Any]) -> None:
        if not self._schema.after or not self._converted:
            return
        # They may share values with the state, which a hook may be about to change.
        updates[:] = [update and copy_of(update) for update in updates]
        hooks = [hook for hook in self._schema.after if hook.field not in self._converted]
        self._trials = [(hook, self._trial(hook.run, hook, self._old)) for hook in hooks]
        # A fold changes the state, and the lists in it.
        self._old = {k: copy(v) if k in self._converted else v for k, v in self._old.items()}

    def after_fold(self, state: State) -> None:
        self.checked = self._reduced
        for key, (old, writes) in self._reduced.items():
            if not self._schema.is_left_out(key, state[key]):
                try:
                    state[key] = self._checked(key, old, writes, state)
                except Exception as error:
                    raise self._schema.refusal(key, error) from error
        if self._trials and self._schema.is_complete(state):
            written = set(self._converted)
            for hook, trial in self._trials:
                changes = self._changes_by(hook, trial, state, written)
                state |= changes
                written |= changes.keys()
            self.derived = [key for key in state if key in written and key not in self._converted]
            self.checked = written

    def _in_order(self, update: State) -> Any:
        """That of the fields, since a validator may look at the earlier ones."""
        return dict.fromkeys(filter(update.__contains__, self._schema.fields)) | update

    def _convert(self, key: str, converter: Converter, value: Any, has_had: bool | None) -> Any:
        reducer = self._reducers.get(key)
        state = self._state | self._replaced if converter.takes_info else self._state
        if not converter.transformers:
            has_had = None
        if reducer is None or type(value) is Overwrite:
            new = value.value if type(value) is Overwrite else value
            if has_had is None and not self._schema.is_left_out(key, new):
                old = self._state.get(key)
                new = converter.replacing(new, old, state, is_copy=self._are_copies)
            self._replaced[key] = new
            if reducer is not None:
                self._reduced.pop(key, None)
            return Overwrite(new) if type(value) is Overwrite else new

        old = self._replaced.get(key, self._state.get(key))
        is_added = adds_items(reducer, converter)
        if is_added and has_had is None:
            value, has_had = _new_items(converter, reducer, value, old, state), False
        if not is_added or converter.has_rules:
            if key not in self._reduced:
                self._reduced[key] = _Reduced(copy(old), [])
            self._reduced[key].writes.append((value, has_had))
        return value

    def _checked(
        self, key: str, old: Any, writes: list[tuple[Any, bool | None]], state: State
    ) -> Any:
        converter, value = self._schema.converter_for(key), state[key]
        assert converter is not None
        if converter.collection is not None:
            levels = [has_had for _, has_had in writes]
            has_had = None if None in levels else all(levels)
            # A reducer of the user's may have made copies of the items.
            is_copy = has_had is None and bool(converter.transformers)
            return converter.changed(value, old, state, is_copy=is_copy, has_had=has_had)
        if not converter.transformers:
            return converter.whole(value, state)
        if old is None and all(has_had for _, has_had in writes):
            return value
        made = [old, *(write for write, has_had in writes if has_had)]
        if any(type(write) is not type(old) for write, _ in writes) or all(
            leaves_alone(converter.whole, part, state) for part in made
        ):
            return value if value is old else converter.whole(value, state)
        # The validators would change their own output, so they get each write by itself.
        updates = [{key: w if has_had else converter.whole(w, state)} for w, has_had in writes]
        return engine.advance_superstep({key: old}, self._reducers, list(updates))[key]

    def _prepared(self, hook: Hook, update: State) -> State:
        """The update as a before validator makes it, which gets it beside the rest of the state."""
        schema, layout = self._schema, self._schema.layout
        named = layout.by_name(update, names_first=True)
        overwrites = {key for key, value in named.items() if type(value) is Overwrite}
        own = {key: value.value if key in overwrites else value for key, value in named.items()}
        beside = {key: own.pop(key) for key in own.keys() & schema.keys - schema.fields.keys()}
        own = copy_of(own)
        before = schema.data_in(self._state)
        rest = {key: value for key, value in before.items() if key not in named}

        def run(data: State) -> State:
            return schema.by_name(hook.run(layout.by_alias(data)))

        def run_beside(state: State) -> State:
            return run(state | copy_of(own))

        made = self._trial(run_beside, hook, rest).state
        changed = [key for key in rest if made and not is_same(made.get(key, rest[key]), rest[key])]
        again = self._trial(run, hook, before).state if made is None or changed else None
        if made is None:
            try:
                # One that cannot take a converted state gets the update alone.
                made = run_beside({} if again is None else copy_of(rest))
            except Exception as error:
                if again is not None or not isinstance(error, KeyError):
                    raise refusal_by(hook, error) from error
                made = own
            rest = {}
        elif again is not None:
            changed = [key for key in changed if not is_same(again.get(key), made[key])]

        overwrites |= self._reducers.keys() & changed
        made = {key: value for key, value in made.items() if key not in rest or key in changed}
        if not made.keys() <= schema.keys:
            made = schema.without_read_keys(made, run, rest | own)
        # Where the validator changes nothing, what the node handed back stays recognisable.
        made = {k: named[k] if k in named and is_same(v, named[k]) else v for k, v in made.items()}
        return {k: Overwrite(v) if k in overwrites else v for k, v in (made | beside).items()}

    def _trial(self, run: Callable[[State], State], hook: Hook, state: State) -> Trial:
        """Run a hook without letting it change `state`, which holds the live state's values."""
        tracker = self._tracker
        try:
            trial = Trial(run(copy_of(state) if tracker is None else state))
        except Exception as error:
            trial = Trial(None, refusal_by(hook, error).reason)
        if tracker is not None:
            if not tracker.changed():
                return trial
            self._state |= tracker.before_changes()
        return trial._replace(changes_in_place=True)

    def _changes_by(self, hook: Hook, trial: Trial, state: State, written: set[str]) -> State:
        converted = {key for key, has_had in self._converted.items() if has_had}
        needs_copy = trial.changes_in_place or trial.state is None or converted
        try:
            made = hook.run(copy_of(state) if needs_copy else state)
        except Exception as error:
            violation = refusal_by(hook, error)
            if violation.reason == trial.refusal:  # The write is not at fault.
                return {}
            raise violation from error
        if trial.state is not None:
            refuse_a_spoilt_source(hook, trial.state, self._old, state, made, written)
        changes = caused_by_write(hook, trial, self._old, state, made, written)
        if twice := converted & changes.keys():
            for key in spoilt_by(hook, made, twice):
                del changes[key]
        return changes


def _new_items(converter: Converter, reducer: Any, update: Any, old: Any, state: State) -> Any:
    """Converted, but for removals and for objects that are in `old` already."""
    takes_one = reducer == "append" or reducer is add_messages
    if not takes_one and (type(update) is not list or not converter.transformers):
        return converter.items(update, state)
    items = as_list(update)
    kept = {id(item) for item in items if is_removal(item)} if reducer is add_messages else set()
    if converter.transformers and type(old) is list:
        objects = {id(item) for item in items if not isinstance(item, str | bytes | int | float)}
        kept |= objects.intersection(map(id, old)) if objects else objects
    if not kept:
        return converter.items(items, state)
    return [
        made
        for item in items
        for made in ([item] if id(item) in kept else converter.items([item], state))
    ]

"""Runs the validators that work on a whole state, and takes from them only what a write causes.

Pydantic runs a model validator once, on fresh data. Here it has to check each step, so most of
what it gets is its own output. A validator such as `self.name = "Dr " + self.name` would add to
that every time. So it is first tried on the state from before the write. Whatever it changes there
too is its doing and not the write's, and is left out.
"""

from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from ..._core import engine
from ...exceptions import SerializationError
from ..states import State, is_same
from ..violations import SchemaViolation, explain
from .core_schemas import WRAP, CoreSchema

Run: TypeAlias = Callable[[State], State]


class Hook(NamedTuple):
    """`run` gives the state as the user's `function` leaves it."""

    run: Run
    function: Any
    #: Whether a value that it would change each time, such as a new id, is meant to be made once.
    initialises: bool = False
    #: The field whose validator it is, if it looks at other fields.
    field: str | None = None


class Trial(NamedTuple):
    """What a hook made of the state from before the write, or why it refused that."""

    state: State | None
    refusal: str | None = None
    changes_in_place: bool = False


class _HandedOn(BaseException):
    """Stops a wrap validator once it has passed its data on."""


def call_before(layer: CoreSchema, data: Any, config: Any) -> Any:
    """The data that a before or a wrap validator hands on."""
    if layer["type"] != WRAP:
        return _call(layer, config, data)

    def hand_on(value: Any, outer_location: Any = None) -> None:
        raise _HandedOn(value)

    try:
        return _call(layer, config, data, hand_on)
    except _HandedOn as handed:
        return handed.args[0]


def call_after(layer: CoreSchema, made: Any, data: Callable[[], Any], config: Any) -> Any:
    """What an after or a wrap validator makes of `made`, which a wrap validator gets for `data`."""
    if layer["type"] != WRAP:
        return _call(layer, config, made)
    return _call(layer, config, data(), lambda value, outer_location=None: made)


def _call(layer: CoreSchema, config: Any, *arguments: Any) -> Any:
    if layer["function"]["type"] == "with-info":
        info = SimpleNamespace(config=config, context=None, mode="python", data=None)
        info.field_name = None
        arguments = (*arguments, info)
    return layer["function"]["function"](*arguments)


def refusal_by(hook: Hook, error: Exception) -> SchemaViolation:
    is_verdict = isinstance(error, ValueError | AssertionError)
    if is_verdict and not isinstance(error, ValidationError):
        return SchemaViolation(hook.field, str(error) or repr(error))
    return SchemaViolation(hook.field, explain(error))


def is_read_by(run: Run, data: State, key: str) -> bool:
    """Whether a before validator makes use of a key that is no field."""
    try:
        made = run(copy_of(data))
    except Exception:
        return True  # What it raises says more than that the key is unknown.
    with suppress(Exception):
        without = run(copy_of({name: value for name, value in data.items() if name != key}))
        return key not in made or not is_same(made, made | without) or len(made) > len(without) + 1
    return True


def caused_by_write(
    hook: Hook, trial: Trial, old: State, state: State, made: State, written: set[str]
) -> State:
    """Those of the hook's changes, from `state` to `made`, that are due to the `written` keys."""
    changes = {}
    again = trial.state
    for key, value in made.items():
        if key in state and is_same(value, state[key]):
            continue
        if again is None or key not in again or key not in old or is_same(again[key], old[key]):
            changes[key] = value
        elif key in written:
            changes[key] = _with_old_parts(old[key], again[key], state[key], value)
        elif not is_same(again[key], value) and not (
            hook.initialises and spoilt_by(hook, state | {key: value}, {key})
        ):
            changes[key] = value
    return changes


def refuse_a_spoilt_source(
    hook: Hook, again: State, old: State, state: State, made: State, written: set[str]
) -> None:
    """A value that the hook derives from one that it has converted twice would be wrong.

    `again` is what it made of `old`, and `made` what it made of `state`.
    """
    sources = {
        key: made[key]
        for key in (made.keys() & again.keys() & old.keys()) - written
        if not is_same(made[key], old[key]) and is_same(made[key], again[key])
    }
    if not sources:
        return
    try:
        repeated, further = hook.run(copy_of(state)), hook.run(copy_of(state | sources))
    except Exception:
        return
    for key in (made.keys() & repeated.keys() & further.keys()) - sources.keys():
        if is_same(made[key], repeated[key]) and not is_same(made[key], further[key]):
            names = ", ".join(map(repr, sorted(sources)))
            raise SchemaViolation(
                key,
                f"a validator derives it from {names}, which it also changes each time it runs; "
                f"make that change in a validator of the field itself",
            )


def spoilt_by(hook: Hook, made: State, keys: set[str]) -> set[str]:
    """Those of `keys` that the hook changes each time, and so must not be given twice."""
    with suppress(Exception):
        again = hook.run(copy_of(made))
        return {key for key in keys if not is_same(again.get(key), made[key])}
    return keys


def copy_of(state: State) -> State:
    """A value that cannot be saved is not copied. It is refused later, with more to say."""
    copy = dict(state)
    for key, value in state.items():
        with suppress(SerializationError):
            copy[key] = engine.copy_value(value)
    return copy


def _with_old_parts(old: Any, again: Any, written: Any, made: Any) -> Any:
    """`made`, but with what `written` has of `old` as it was."""
    kinds = {type(old), type(again), type(written), type(made)}
    if kinds == {dict}:
        kept = old.keys() & again.keys() & written.keys()
        return {
            key: old[key]
            if key in kept and is_same([old[key], again[key]], [written[key], value])
            else value
            for key, value in made.items()
        }
    if kinds != {list}:
        return made
    if is_same(written[: len(old)], old) and is_same(made[: len(again)], again):
        return old + made[len(again) :]
    if len(made) != len(written):
        return made
    known = set(map(id, old))
    return [was if id(was) in known else item for was, item in zip(written, made, strict=True)]

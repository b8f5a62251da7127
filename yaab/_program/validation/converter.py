"""Converts what is written to one field, and keeps its validators away from their own output."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from operator import is_
from typing import Any, Final

from ..._core import encode_checkpoint, engine
from ...exceptions import SerializationError
from ..states import State, is_same, is_structure
from .core_schemas import (
    AFTER,
    BEFORE,
    WRAP,
    Context,
    CoreSchema,
    Validate,
    reads_other_fields,
    transformers,
    wrapped,
)

_CACHED_INTS: Final = range(-5, 257)
_LIMITS: Final = ("min_length", "max_length")
_CONTAINERS: Final = {"list": list, "dict": dict, "set": set, "frozenset": frozenset}


class Converter:
    """Its methods raise whatever the validators do.

    The validation of a collection has two halves. `items` converts what is added to it, through the
    validators of the items and any that run before those. Its rules are the validators that run
    afterwards on the whole.
    """

    def __init__(
        self,
        context: Context,
        schema: CoreSchema,
        name: str,
        earlier: list[str],
        collection: type | None,
    ) -> None:
        self._context, self._name, self._earlier = context, name, earlier
        self._schema = schema["schema"] if schema["type"] == "default" else schema
        self._layers, self._core = context.peeled(self._schema, "nullable")
        self.collection = collection
        #: For a TypedDict, by the keys whose values they take as they are.
        self._without_members: dict[frozenset[str], Validate] = {}
        own = list(context.parts(self._schema, into_instances=False))
        #: Empty if validating a valid value again changes nothing.
        self.transformers = transformers(iter(own))
        self.reads_other_fields = bool(earlier) and any(map(reads_other_fields, own))
        self.takes_info = any(p.get("function", {}).get("type") == "with-info" for p in own)

    @cached_property
    def is_lazy(self) -> bool:
        return self._context.is_lazy(self._schema)

    @cached_property
    def whole(self) -> Validate:
        """For a value that is all new."""
        return self._validator(self._schema)

    @cached_property
    def items(self) -> Validate:
        """For a collection of the items that are new."""
        layers = [layer for layer in self._layers if layer not in self._rule_layers]
        core = {key: value for key, value in self._core.items() if key not in (*_LIMITS, "ref")}
        return self._validator(wrapped(layers, core))

    @cached_property
    def has_rules(self) -> bool:
        """Whether a collection can be invalid although each of its items is valid."""
        return bool(self._rule_layers) or any(limit in self._core for limit in _LIMITS)

    def replacing(self, value: Any, old: Any, state: State, *, is_copy: bool) -> Any:
        """For a value that takes the place of `old`, of which it may hand back all or part.

        `is_copy` if it has been copied since the node returned it.
        """
        if not self.transformers or type(value) is not type(old) or _may_be_shared(value):
            return self.whole(value, state)
        if value is old or (is_copy and not isinstance(value, int | float) and is_same(value, old)):
            return value
        if any(layer["type"] in (BEFORE, WRAP) for layer in self._layers):
            return self.whole(value, state)
        return self.changed(value, old, state, is_copy=is_copy, is_derived=False)

    def changed(
        self,
        value: Any,
        old: Any,
        state: State,
        *,
        is_copy: bool = False,
        is_derived: bool = True,
        has_had: bool | None = None,
    ) -> Any:
        """For a value that was made from `old`, by a reducer or in place, if `is_derived`.

        `has_had` is False if the new items are converted, and True if they have met the rules too.
        """
        kind = type(value)
        if has_had is None and kind is type(old) and value is not old:
            if kind is dict and self._core["type"] == "typed-dict":
                return self._changed_members(value, old, state, is_copy, is_derived)
            if is_derived and is_structure(value) and not self._is_settled(old, state):
                return value  # Pydantic does not look at a change inside an instance.
        if kind is not self.collection or (type(old) is not kind and has_had is None):
            return value if has_had is not None or value is old else self.whole(value, state)
        old = old if type(old) is kind else kind()
        places = _new_places(value, old, is_copy, is_derived)
        is_aligned = kind is dict or (kind is list and is_copy and len(value) == len(old))
        if has_had is None and is_derived and is_aligned and (item := self._item) is not None:
            inside = [
                p for p in places if (kind is list or p in old) and _may_grow(old[p], value[p])
            ]
            value, places = value.copy(), [*filterfalse({*inside}.__contains__, places)]
            for place in inside:
                value[place] = item.changed(value[place], old[place], state, is_copy=is_copy)
        if len(places) == len(value) and has_had is None:
            return self.whole(value, state)

        new = _picked(value, places)
        if places and has_had is None:
            new = self.items(new, state)
        # A rule such as "keep the last ten" is for the whole. One that rewrites each item is not.
        rules = self._rules
        is_for_whole = rules is not None and (not old or leaves_alone(rules, old, state))
        if rules is not None and has_had:
            is_for_whole = is_for_whole and leaves_alone(rules, new, state)
        elif rules is not None and places and not is_for_whole:
            new = rules(new, state)
        value = _put(value, places, new)
        if self._limits is not None:
            self._limits(value, state)
        return rules(value, state) if rules is not None and is_for_whole else value

    @cached_property
    def _rule_layers(self) -> list[CoreSchema]:
        """A wrap validator needs all that is inside it."""
        kinds = [layer["type"] for layer in self._layers]
        outside = self._layers[: kinds.index(WRAP)] if WRAP in kinds else self._layers
        return [layer for layer in outside if layer["type"] == AFTER]

    @cached_property
    def _rules(self) -> Validate | None:
        layers = self._rule_layers
        return self._validator(wrapped(layers, {"type": "any"})) if layers else None

    @cached_property
    def _limits(self) -> Validate | None:
        limits: CoreSchema = {limit: self._core[limit] for limit in _LIMITS if limit in self._core}
        if not limits:
            return None
        anything = {"items_schema": [{"type": "any"}], "variadic_item_index": 0}
        kind = self._core["type"]
        return self._validator({"type": kind, **limits, **(anything if kind == "tuple" else {})})

    @cached_property
    def _item(self) -> "Converter | None":
        """Of a list's items or a dict's values."""
        schema = self._core.get("values_schema") or self._core.get("items_schema")
        return self._part(schema) if type(schema) is dict else None

    @cached_property
    def _members(self) -> "dict[str, Converter]":
        """Of a TypedDict's."""
        return {key: self._part(field["schema"]) for key, field in self._core["fields"].items()}

    def _part(self, schema: CoreSchema) -> "Converter":
        inner = self._context.peeled(schema, "nullable", "default")[1]
        collection = _CONTAINERS.get(inner["type"])
        return Converter(self._context, schema, self._name, self._earlier, collection)

    def _changed_members(
        self, value: State, old: State, state: State, is_copy: bool, is_derived: bool
    ) -> Any:
        if not self.transformers:
            return self.whole(value, state)
        new, done = _new_places(value, old, is_copy, is_derived), {}
        for key in value.keys() & old.keys() & self._members.keys():
            if key not in new:
                done[key] = value[key]
            elif _may_grow(old[key], value[key]):
                done[key] = self._members[key].changed(
                    value[key], old[key], state, is_copy=is_copy, is_derived=is_derived
                )
        if (keys := frozenset(done)) not in self._without_members:
            as_it_is = {
                key: {"type": "typed-dict-field", "schema": {"type": "any"}} for key in keys
            }
            core = {key: part for key, part in self._core.items() if key != "ref"}
            core["fields"] = core["fields"] | as_it_is
            self._without_members[keys] = self._validator(wrapped(self._layers, core))
        return self._without_members[keys](value | done, state)

    def _is_settled(self, old: Any, state: State) -> bool:
        return not self.transformers or leaves_alone(self.whole, old, state)

    def _validator(self, schema: CoreSchema) -> Validate:
        return self._context.validator(schema, self._name, self._earlier)


def leaves_alone(validate: Validate, value: Any, state: State) -> bool:
    """Whether it accepts a copy of `value`, and gives that back unchanged."""
    with suppress(Exception):
        return is_same(validate(engine.copy_value(value), state), value)
    return False


def _may_grow(old: Any, value: Any) -> bool:
    """Whether `value` may be `old` with a change inside it."""
    return type(value) is type(old) and (type(value) in _CONTAINERS.values() or is_structure(value))


def _may_be_shared(value: Any) -> bool:
    """Whether Python may make it the same object as an equal one that was written elsewhere."""
    if type(value) in (str, bytes):
        return len(value) < 2
    return value is None or (isinstance(value, int) and value in _CACHED_INTS)


def _new_places(value: Any, old: Any, is_copy: bool, is_derived: bool) -> list[Any]:
    """The keys or the indexes of the items that do not come from `old`."""
    name: Callable[[Any], Any] = _stored_form if is_copy else id
    if type(value) is dict:
        return [
            key
            for key, item in value.items()
            if key not in old
            or (item is not old[key] and name(item) != name(old[key]))
            or (not is_derived and _may_be_shared(item))
        ]
    items, size = list(value), len(old)
    if len(items) >= size + (not is_derived) and (
        all(map(is_, items, old)) or (is_copy and is_same(items[:size], list(old)))
    ):
        return list(range(size, len(items)))
    left = Counter(map(name, old))
    places = []
    for place, item in enumerate(items):
        if left[found := name(item)] and (is_derived or not _may_be_shared(item)):
            left[found] -= 1
        else:
            places.append(place)
    return places


def _stored_form(value: Any) -> Any:
    with suppress(SerializationError):
        return encode_checkpoint(value)
    return id(value)


def _picked(value: Any, places: list[Any]) -> Any:
    if type(value) is dict:
        return {key: value[key] for key in places}
    items = value if type(value) is list else list(value)
    return type(value)(items[place] for place in places)


def _put(value: Any, places: list[Any], new: Any) -> Any:
    """`value` with `new` for what was picked. Validators may have changed its length."""
    if not places:
        return value
    if type(value) is dict:
        dropped = set(places).difference(new)
        return {key: item for key, item in (value | new).items() if key not in dropped}
    items = list(value)
    if len(new) == len(places):
        for place, item in zip(places, new, strict=True):
            items[place] = item
    else:
        for place in reversed(places):
            del items[place]
        items[places[0] : places[0]] = new
    return items if type(value) is list else type(value)(items)

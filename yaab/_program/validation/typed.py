"""Brings values into a state that pydantic validates, and notes which it has converted already."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..._core import Tracker
from ..._values import Overwrite
from ..schema import Schema
from ..states import State, is_same, marked
from ..violations import SchemaViolation
from .hooks import copy_of
from .instance_schema import InstanceSchema
from .layout import Layout, layout_of
from .model_schema import ModelSchema
from .writing import ConvertingWriting, adds_items


class Typed:
    """`reducers` are the graph's. `may_be_incomplete` if its inputs cannot give every field."""

    def __init__(
        self, schema: Schema, reducers: dict[str, Any], *, may_be_incomplete: bool
    ) -> None:
        assert isinstance(schema, InstanceSchema)
        schema.may_be_incomplete = may_be_incomplete
        self.schema, self.reducers, self.layout = schema, reducers, schema.layout

    def writing(self, state: State, tracker: Tracker | None, are_copies: bool) -> ConvertingWriting:
        return ConvertingWriting(self.schema, self.reducers, state, tracker, are_copies)

    def initial(self, inputs: State, defaults: State, origin: Layout | None, source: Any) -> State:
        """`source` is the structure that the inputs come from, if any."""
        schema = self.schema
        if origin is not None and isinstance(source, schema.cls) and origin.cls is type(source):
            # It has made its defaults and run its hooks, and a second time they could differ.
            declared = schema.starting_values(defaults)
            made = schema.attributes(source).items()
            inputs = {k: v for k, v in made if k in schema.keys and k not in declared} | inputs
        return schema.initial(inputs, defaults, origin)

    def start_of(self, key: str, defaults: State) -> State:
        """The key with the value that it has before any write, if it has one."""
        declared = self.schema.starting_values(defaults)
        return {key: declared[key]} if key in declared else self.schema.default_of(key, {})

    def revalidated(self, state: State) -> State:
        """A stored state may be older than its schema, so convert where that can do no harm."""
        schema, carried = self.schema, dict(state)
        for key, converter in schema.converters.items():
            if key in state and not converter.transformers:
                with suppress(SchemaViolation):  # The inputs may be about to correct it.
                    carried[key] = schema.converted(key, state[key], state)
        return carried

    def migrated(self, state: State, defaults: State, kept: Iterable[str]) -> State:
        return self.schema.migrated(copy_of(self.schema.starting_values(defaults) | state), kept)

    def inputs(self, inputs: State, origin: Layout | None, source: Any) -> State:
        """Those of a chat's later turn, as an update. `source` is as for `initial`."""
        if origin is not None and origin.cls is type(source):
            return self.update_from(source, inputs, None)
        return self.schema.by_name(inputs) if origin is None else self._made_by(origin, inputs)

    def update_from(self, value: Any, fields: State, state: State | None) -> State:
        """The update that `value` stands for. `fields` are those of it that were set."""
        schema = self.schema
        if isinstance(value, Mapping):
            return fields
        if isinstance(value, schema.cls):
            if (changes := schema.changes_in(value, state)) is not None:
                fields = {key: self._write(key, new, state or {}) for key, new in changes.items()}
                if isinstance(schema, ModelSchema):  # It is a copy, which nothing has validated.
                    return fields
            elif isinstance(schema, ModelSchema):
                fields = fields | schema.private_writes_of(value)
            if schema.after:
                fields = self._without_leftovers(fields, schema.attributes(value))
        return self._made_by(layout_of(value), fields)

    def levels_of(self, other: "Typed") -> dict[str, bool | None]:
        """How far `other` converts the writes that it passes on, as `states.marked` takes that."""
        levels: dict[str, bool | None] = {}
        for key in self.schema.converted_by(other.layout, other.schema.converters):
            if key not in self.reducers or key not in other.reducers:
                levels[key] = True
            else:
                is_converted = adds_items(other.reducers[key], other.schema.converters[key])
                levels[key] = False if is_converted else None
        return levels

    def _made_by(self, origin: Layout, update: State) -> State:
        return marked(update, dict.fromkeys(self.schema.converted_by(origin, update), True))

    def _without_leftovers(self, fields: State, whole: State) -> State:
        """A new instance's validators also assign to fields that its maker did not set."""

        def validated(state: State) -> State:
            state = copy_of(state)
            with suppress(Exception):
                for hook in self.schema.after:
                    state = hook.run(state)
            return state

        def is_leftover(key: str) -> bool:
            if is_same(again.get(key), whole[key]):
                return False
            unset = validated(whole | self.schema.default_of(key, whole))
            return is_same(unset[key], whole[key]) or not is_same(validated(whole)[key], again[key])

        again = validated(whole)
        return {key: value for key, value in fields.items() if not is_leftover(key)}

    def _write(self, key: str, value: Any, state: State) -> Any:
        """A list that goes on from the state's writes only the rest, or it would repeat that."""
        new = value.value if type(value) is Overwrite else value
        old: Any = state.get(key)
        if key not in self.reducers:
            return new
        appends = type(old) is type(new) is list and adds_items(
            self.reducers[key], self.schema.converters.get(key)
        )
        if appends and len(new) > len(old) and is_same(new[: len(old)], old):
            return new[len(old) :]
        return value


def validated_inputs(
    schema: Schema, inputs: State, origin: Layout | None, *, with_defaults: bool
) -> tuple[State, Layout]:
    """What an `input_schema` makes of the inputs, and its layout."""
    assert isinstance(schema, InstanceSchema)
    plain = {key: v.value if type(v) is Overwrite else v for key, v in inputs.items()}
    named, made = schema.by_name(inputs), schema.initial(plain, {}, origin)
    return {
        key: Overwrite(value) if type(named.get(key)) is Overwrite else value
        for key, value in made.items()
        if key not in schema.hidden and (with_defaults or key in named)
    }, schema.layout

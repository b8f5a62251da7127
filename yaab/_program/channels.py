"""A graph's state as a whole: its keys and reducers, what may come in, and what goes out."""

import dataclasses
import logging
from collections.abc import Callable, Iterable
from inspect import isawaitable, iscoroutinefunction
from operator import add, or_
from sys import intern
from typing import TYPE_CHECKING, Any, get_origin

from pydantic import BaseModel

from .._core import Tracker
from .._values import Overwrite, register_annotations
from ..exceptions import GraphBuildError
from .annotated import from_none
from .commands import Command, Update
from .definition import Definition
from .messages import add_messages, for_many_updates, without_handed_back
from .schema import OpenSchema, Schema, Writing
from .states import CONVERTED, State, is_structure, set_fields_of
from .violations import SchemaViolation

if TYPE_CHECKING:
    from .validation.layout import Layout
    from .validation.typed import Typed

log = logging.getLogger("yaab.graph")


class Channels:
    """`engine` is the module that folds and encodes: the C extension, or its reference."""

    def __init__(self, graph: Definition, engine: Any) -> None:
        self.engine = engine
        register_annotations(graph.state_schema)
        self._inputs = _edge_schema("input_schema", graph.input_schema, graph)
        outputs = _edge_schema("output_schema", graph.output_schema, graph)
        edges = [edge for edge in (self._inputs, outputs) if edge is not None]
        beside = {key for edge in edges for key in edge.fields}
        schema = self.schema = _schema_for(graph.state_schema, graph.channels, beside)
        #: Whether any key may come in.
        self.takes_all = schema is None and self._inputs is None
        self._output_keys = None if outputs is None else frozenset(outputs.fields)
        self._hidden = schema.hidden if schema else frozenset()
        #: Whether callers get less than the whole state.
        self.withholds = outputs is not None or bool(self._hidden)

        self.defaults: State = {}
        reducers: dict[str, Any] = {}
        for edge in edges:
            reducers |= edge.reducers
            self.defaults |= edge.defaults
        if schema is not None:
            reducers |= schema.reducers
            self.defaults = {k: v for k, v in self.defaults.items() if k not in schema.reducers}
        reducers |= {key: channel.reducer for key, channel in graph.channels.items()}
        self.defaults |= {key: channel.default for key, channel in graph.channels.items()}
        for each in filter(None, (schema, *edges)):
            for key in filter(each.may_be_none, reducers.keys() & each.fields.keys()):
                reducers[key] = from_none(reducers[key], each.fields[key])
        #: The keys in which siblings' updates may differ: those with a channel, be it "last_value".
        self.declared = frozenset({*reducers, CONVERTED})
        #: A key that is not here keeps its last value.
        self.reducers = {
            key: reducer if callable(reducer) else intern(str.__str__(reducer))
            for key, reducer in reducers.items()
            if reducer != "last_value"
        }
        #: The keys under `add_messages`.
        self.chats = [key for key, reducer in self.reducers.items() if reducer is add_messages]
        self._starting = (schema.defaults if schema else {}) | self.defaults

        #: None unless values are validated.
        self.typed = _typed(schema, self.reducers, may_be_incomplete=self._inputs is not None)
        #: Whether validators get a call's inputs.
        self.converts_inputs = any(each and each.converts for each in (schema, self._inputs))

    def has_key(self, key: object) -> bool:
        return self.schema is None or self.schema.has(key)

    def takes(self, key: str) -> bool:
        """Whether the graph starts with this key of its parent's."""
        return self.has_key(key) if self._inputs is None else self._inputs.has(key)

    def shares(self, key: str, other: "Channels") -> bool:
        """Whether the key means anything to `other`, which a private attribute may not."""
        return key not in self._hidden or (other.schema is not None and key in other.schema.hidden)

    def gives(self, key: str) -> bool:
        """Whether the graph's parent gets its writes to this key."""
        return self._output_keys is None or key in self._output_keys

    def visible(self, state: State) -> State:
        """Without private attributes."""
        return {k: v for k, v in state.items() if k not in self._hidden} if self._hidden else state

    def output(self, state: State) -> State:
        """What a call's result shows."""
        return {key: value for key, value in self.visible(state).items() if self.gives(key)}

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, as a function of the state's dict that does not hand back its messages."""
        inner = self.schema.adapt(fn) if self.schema else fn
        if not self.chats:
            return inner

        def call(state: State, *context: Any) -> Any:
            result = inner(state, *context)
            if type(result) is not dict and isawaitable(result):
                return finish(result, state)
            return self.without_handed_back(result, state)

        async def finish(awaitable: Any, state: State) -> Any:
            return self.without_handed_back(await awaitable, state)

        # A coroutine that is closed before it starts could not close one that it was given.
        async def call_async(state: State, *context: Any) -> Any:
            return await finish(inner(state, *context), state)

        return call_async if iscoroutinefunction(fn) else call

    def without_handed_back(self, result: Any, state: State) -> Any:
        """A node's result, less the messages that are in `state` already."""
        if type(result) is dict:
            for key in self.chats:
                if key in result and type(written := result[key]) is not Overwrite:
                    own = without_handed_back(state.get(key), written)
                    result = result if own is written else result | {key: own}
        elif isinstance(result, Command) and getattr(result, "graph", None) is None:
            update = self.without_handed_back(result.update, state)
            return result if update is result.update else dataclasses.replace(result, update=update)
        return result

    def update_from(self, value: Any, state: State | None) -> Update:
        """What a mapping, a model or a dataclass writes. None for anything else.

        `state` is what the node that returned it was given, if any.
        """
        update = set_fields_of(value)
        if update is not None and self.typed is not None:
            update = self.typed.update_from(value, update, state)
        if state is None or type(value) is dict:  # `adapt` has seen to a dict.
            return update
        own: Update = self.without_handed_back(update, state)
        return own

    def levels_of(self, other: "Channels") -> dict[str, bool | None]:
        """Which writes of `other`, a subgraph or a parent, must not be converted again here."""
        return self.typed.levels_of(other.typed) if self.typed and other.typed else {}

    def has_hooks_of(self, other: "Channels") -> bool:
        """Whether this graph derives from a write all that `other` does."""
        own, theirs = (each.typed.layout.hooks if each.typed else set() for each in (self, other))
        return theirs <= own

    def by_name(self, update: Update) -> Update:
        """With the fields' names in place of their aliases."""
        if update and self.typed is not None:
            return self.typed.layout.by_name(update, names_first=True)
        return update

    def writing(
        self, state: State, tracker: Tracker | None = None, *, are_copies: bool = False
    ) -> Writing:
        """For one fold into `state`, which is `tracker`'s if there is one.

        `are_copies` if the updates come from nodes, and have been copied since.
        """
        if self.typed is None:
            return Writing(self.schema)
        return self.typed.writing(state, tracker, are_copies)

    def folded(self, state: State, updates: list[Update], *, are_copies: bool = False) -> State:
        """A new state, checked. Raises SchemaViolation or InvalidUpdateError."""
        writing = self.writing(state, are_copies=are_copies)
        updates = [update and writing.convert(update) for update in updates]
        writing.before_fold(updates)
        reducers = for_many_updates(self.reducers, len(updates))
        folded: State = self.engine.advance_superstep(state, reducers, updates)
        writing.after_fold(folded)
        return folded

    def initial_state(
        self, inputs: State, culprit: str, source: Any = None, *, is_turn: bool = False
    ) -> State:
        """The state of a new run. An error names `culprit` as the source of the inputs.

        `source` is the structure or the parent graph that they come from, if any. With `is_turn`,
        they are folded into the defaults, which they otherwise replace.
        """
        is_bare = not is_turn and not self.chats and Overwrite not in map(type, inputs.values())
        if is_bare and self.takes_all:
            return self.defaults | inputs
        try:
            origin = None
            if self._inputs is not None or type(source) is not dict:
                inputs, origin = self._admitted(inputs, source, with_defaults=True)
            if not is_bare and not isinstance(source, Channels):
                inputs = self._reduced(inputs, is_turn)
            if self.typed is not None:
                return self.typed.initial(inputs, self.defaults, origin, source)
            if self.schema is not None:
                self.schema.check_keys(inputs)
            return self._starting | inputs
        except SchemaViolation as violation:
            raise violation.blaming(culprit) from violation.__cause__

    def next_turn(self, carried: State | None, inputs: State, source: Any) -> State:
        """The state with which a chat's turn starts. `carried` is the last turn's, if any."""
        if not carried:
            return self.initial_state(inputs, "the inputs", source, is_turn=True)
        self.add_new_keys(carried)
        try:
            inputs, origin = self._admitted(inputs, source, with_defaults=False)
            if self.typed is not None:
                carried = self.typed.revalidated(carried)
                inputs = self.typed.inputs(inputs, origin, source)
            return self.folded(carried, [self._copied(inputs)])
        except SchemaViolation as violation:
            raise violation.blaming("the inputs") from violation.__cause__

    def add_new_keys(self, state: State) -> None:
        """Give a stored state the channels and fields that the graph has gained since."""
        try:
            missing = self.schema.missing(state) if self.schema else {}
        except SchemaViolation as violation:
            raise violation.blaming("the stored thread") from violation.__cause__
        for key, default in (self.defaults | missing).items():
            if key not in state:
                state[key] = self.engine.copy_value(default)

    def _admitted(
        self, inputs: State, source: Any, *, with_defaults: bool
    ) -> tuple[State, "Layout | None"]:
        """The inputs as `input_schema` lets them in, and whose validators have made them."""
        origin, edge = None, self._inputs
        if isinstance(source, Channels):
            origin = source.typed.layout if source.typed else None
        elif is_structure(source) and (self.typed is not None or (edge and edge.converts)):
            from .validation.layout import layout_of

            origin = layout_of(source)
        if edge is None:
            return inputs, origin
        named = edge.by_name(inputs)
        if dropped := [k for k in named if not edge.has(k) and self.has_key(k)]:
            log.warning(
                "ignoring the inputs %r, which %s does not have", dropped, edge.cls.__name__
            )
            inputs = {key: value for key, value in inputs.items() if key not in dropped}
        if not edge.converts:
            edge.check_keys(inputs)
            return inputs, origin
        from .validation.typed import validated_inputs

        return validated_inputs(edge, inputs, origin, with_defaults=with_defaults)

    def _reduced(self, inputs: State, is_turn: bool) -> State:
        """With each value as its key is to start."""
        reduced = {k: v.value if type(v) is Overwrite else v for k, v in inputs.items()}
        for key in self.reducers if is_turn else self.chats:
            spellings = self.typed.layout.spellings(key) if self.typed else [key]
            given = next(filter(inputs.__contains__, spellings), None)
            if given is None or (inputs[given] is None and not is_turn):
                continue
            start: State = {key: []}
            if is_turn and self.typed is not None:
                start = self.typed.start_of(key, self.defaults)
                if self.reducers[key] in (add, or_) and not start.get(key):
                    continue  # So the field's own validators get it as it was given.
            elif is_turn:
                start = {key: self._starting[key]} if key in self._starting else {}
            updates = [self._copied({key: inputs[given]})]
            folded = self.engine.advance_superstep(self._copied(start), self.reducers, updates)
            reduced[given] = folded[key]
        return reduced

    def _copied(self, state: State) -> State:
        """Of the values that go to a reducer of the user's, which may change what it is given."""
        own = {k for k in state if callable(r := self.reducers.get(k)) and r is not add_messages}
        return state | self.engine.copy_value({key: state[key] for key in own}) if own else state


def _typed(schema: Schema | None, reducers: State, *, may_be_incomplete: bool) -> "Typed | None":
    if schema is None or not schema.converts:
        return None
    from .validation.typed import Typed

    return Typed(schema, reducers, may_be_incomplete=may_be_incomplete)


def _edge_schema(parameter: str, cls: Any, graph: Definition) -> Schema | None:
    """None if it says no more than the state's own."""
    if cls is None or cls is graph.state_schema or (get_origin(cls) or cls) is dict:
        return None
    register_annotations(cls)
    schema = _schema_for(cls, graph.channels, ())
    if schema is None or type(schema) is OpenSchema:
        raise GraphBuildError(
            f"{parameter}= must be a TypedDict, a dataclass or a pydantic model, not {cls!r}"
        )
    schema.keys = frozenset({*schema.fields, *schema.hidden})
    return schema


def _schema_for(cls: Any, channels: Iterable[str], beside: Iterable[str]) -> Schema | None:
    """None for a schema that only documents, such as `dict`."""
    cls = get_origin(cls) or cls
    if not isinstance(cls, type):
        return None
    kind: type[Schema] = Schema if hasattr(cls, "__required_keys__") else OpenSchema
    # Here, because these load more of pydantic than other graphs need.
    if issubclass(cls, BaseModel):
        from .validation.model_schema import ModelSchema

        kind = ModelSchema
    elif dataclasses.is_dataclass(cls):
        from .validation.dataclass_schema import DataclassSchema

        kind = DataclassSchema
    schema = kind(cls, channels)
    schema.keys |= frozenset(beside)
    return None if kind is OpenSchema and not schema.reducers else schema

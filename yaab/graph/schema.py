"""What a state schema means: channels, defaults, allowed keys, and the instance that nodes get."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from inspect import isawaitable
from operator import add, is_
from typing import Any, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from yaab._core import Tracker
from yaab._values import Overwrite, RemoveMessage
from yaab._values.classes import annotations_of
from yaab.exceptions import GraphBuildError, InvalidUpdateError
from yaab.graph.annotated import declared_by, empty_value, is_checked_by_item
from yaab.graph.instances import model_holding
from yaab.graph.messages import add_messages, as_list
from yaab.graph.siblings import changed_keys

State = dict[str, Any]


class SchemaViolation(Exception):
    def __init__(self, key: object, reason: str) -> None:
        self.key = key
        self.reason = reason

    def blaming(self, culprit: str) -> InvalidUpdateError:
        what = "the state" if self.key is None else f"key {self.key!r}"
        return InvalidUpdateError(f"{culprit} cannot update {what}: {self.reason}")


def schema_for(cls: Any, declared: Iterable[str]) -> "Schema | None":
    """None for a schema that only documents, such as `dict`."""
    cls = get_origin(cls) or cls
    if not isinstance(cls, type):
        return None
    if issubclass(cls, BaseModel):
        return _ModelSchema(cls, declared)
    if dataclasses.is_dataclass(cls):
        return _DataclassSchema(cls, declared)
    return Schema(cls, declared) if hasattr(cls, "__required_keys__") else None


class Schema:
    """A TypedDict, whose keys are checked. Its values are not, as everywhere in Python."""

    def __init__(self, cls: Any, declared: Iterable[str]) -> None:
        self.cls = cls
        self.fields = self._read_fields()
        self.keys = frozenset({*self.fields, *declared})
        self.reducers: dict[str, Any] = {}
        #: What a key with a reducer starts as.
        self.defaults: State = {}
        for key, annotation in self.fields.items():
            reducer, default = declared_by(key, annotation)
            if reducer is not None:
                self.reducers[key] = reducer
                self.defaults |= default

    def has(self, key: object) -> bool:
        return key in self.keys

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, as a function that takes the state's dict."""
        return fn

    def initial(self, given: State, defaults: State) -> State:
        """The checked state of a new run."""
        self.check(given, given)
        return self.defaults | defaults | given

    def check(self, state: State, written: Iterable[str]) -> None:
        """Check the keys that were written, converting their values in place where that is due."""
        for key in written:
            if not self.has(key):
                raise SchemaViolation(key, f"{self.cls.__name__} has no such field")

    def suspects(self, tracker: Tracker) -> State:
        """As keys, those that a change in place may have made invalid."""
        state = tracker.state
        return {} if state.keys() <= self.keys else dict.fromkeys(state)

    def convert(self, update: State, reducers: State, unchecked: State) -> State:
        """Check and convert what does not depend on the fold. Other keys go into `unchecked`."""
        unchecked |= update
        return update

    def left_unconverted(self, updates: list[State], reducers: State) -> set[str]:
        """The keys to check again when a subgraph's stored updates have been folded again."""
        return {
            key
            for update in updates
            for key, value in update.items()
            # An Overwrite may stand for a change in place.
            if key in reducers or key not in self._convertible or type(value) is Overwrite
        }

    @cached_property
    def _convertible(self) -> frozenset[str]:
        """The fields whose annotations alone say what they accept."""
        return frozenset()

    def check_for(self, culprit: str, state: State, written: Iterable[str]) -> None:
        try:
            self.check(state, written)
        except SchemaViolation as violation:
            raise violation.blaming(culprit) from violation.__cause__

    def missing(self, state: State) -> State:
        """The defaults of the fields that a stored state lacks."""
        if self.fields.keys() <= state.keys():
            return {}
        try:
            return self.initial({key: state[key] for key in state if self.has(key)}, {})
        except SchemaViolation as violation:
            raise violation.blaming("the stored thread") from violation.__cause__

    def _read_fields(self) -> dict[str, Any]:
        written, resolved = self._written_annotations(), annotations_of(self.cls)
        for key, annotation in written.items():
            if key not in resolved and "Annotated[" in str(annotation):
                raise GraphBuildError(
                    f"the annotation of {self.cls.__name__}.{key} names something that is not "
                    "defined at module level, so its reducer cannot be found"
                )
        return {key: resolved.get(key, Any) for key in written}

    def _written_annotations(self) -> dict[str, Any]:
        return dict(self.cls.__annotations__)


class _InstanceSchema(Schema):
    """Nodes get an instance, and values are validated by pydantic."""

    def adapt(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def call(state: State, *context: Any) -> Any:
            instance = self._instance(state)
            result = fn(instance, *context)
            if type(result) is not dict and isawaitable(result):
                return finish(result, instance, state)
            return self._take_back(result, instance, state)

        async def finish(awaitable: Any, instance: Any, state: State) -> Any:
            return self._take_back(await awaitable, instance, state)

        return call

    def check(self, state: State, written: Iterable[str]) -> None:
        super().check(state, written)
        for key in written:
            if key in self._validators:
                state[key] = self._converted(key, state[key])

    def suspects(self, tracker: Tracker) -> State:
        return dict.fromkeys(tracker.state) if tracker.changed() else {}

    def convert(self, update: State, reducers: State, unchecked: State) -> State:
        # So a long list is not checked anew for each item, and a subgraph keeps its writes with
        # the ids and times that converting them made up.
        converted, convertible = update.copy(), self._convertible
        for key, value in update.items():
            reducer = reducers.get(key)
            if key not in convertible:
                unchecked[key] = None
            elif type(value) is Overwrite:
                converted[key] = Overwrite(self._converted(key, value.value))
            elif reducer is None:
                converted[key] = self._converted(key, value)
            elif key not in self._lists:
                unchecked[key] = None
            elif reducer == "append" or (reducer is add and type(value) is list):
                converted[key] = self._converted(key, as_list(value))
            elif reducer is add_messages:
                converted[key] = [
                    item if type(item) is RemoveMessage else self._converted(key, [item])[0]
                    for item in as_list(value)
                ]
            else:
                unchecked[key] = None
        return converted

    def _converted(self, key: str, value: Any) -> Any:
        if value is None and self._is_left_out(key, value):
            return None
        try:
            return self._validators[key]((value,))[0]
        except ValidationError as error:
            raise SchemaViolation(key, _explain(error, skip=1)) from error

    @cached_property
    def _convertible(self) -> frozenset[str]:
        return frozenset(self._validators)

    @cached_property
    def _lists(self) -> frozenset[str]:
        return frozenset(key for key, hint in self.fields.items() if is_checked_by_item(hint))

    def _take_back(self, result: Any, instance: Any, state: State) -> Any:
        """An assignment to the instance is a change in place."""
        attributes = self._attributes(instance)
        if len(attributes) != len(state) or not all(map(is_, attributes.values(), state.values())):
            for key, value in attributes.items():
                is_cache = isinstance(getattr(self.cls, key, None), cached_property)
                if (key not in state or state[key] is not value) and not is_cache:
                    state[key] = value
        if type(result) is dict or not isinstance(result, self.cls):
            return result
        # A key that is only a copy is no write, or it would undo what siblings add to it.
        whole = self._attributes(result).items()
        other = {k: v for k, v in whole if self.has(k) and state.get(k, whole) is not v}
        before = {key: state[key] for key in other if key in state}
        return {key: Overwrite(other[key]) for key in changed_keys(before, other)}

    def _starting_values(self, declared: State) -> State:
        """A channel's default of None only says that it has none, so the field's type decides."""
        state = {key: value for key, value in self.defaults.items() if key not in self._defaulted}
        for key, default in declared.items():
            if default is not None or key not in self.fields or key not in self._defaulted:
                state[key] = default
        for key, default in state.items():
            if default is None and key in self.fields:
                state |= empty_value(key, self.fields[key])
        return state

    def _is_left_out(self, key: str, value: Any) -> bool:
        """Neither library checks a default, so `name: str = None` has to stay valid."""
        return value is None and self._defaulted.get(key, key) is None

    @cached_property
    def _defaulted(self) -> State:
        """The fields that need no value, with their defaults as the class records them."""
        raise NotImplementedError

    def _construct(self, make: Callable[[State], Any], state: State) -> State:
        """The fields of an instance that the class itself has made and checked."""
        try:
            return self._attributes(make(state))
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            raise SchemaViolation(place[0] if place else None, _explain(error)) from error
        except Exception as error:
            raise SchemaViolation(None, f"{self.cls.__name__} raised {error!r}") from error

    @cached_property
    def _validators(self) -> dict[str, Callable[[Any], Any]]:
        config = self._config() | ConfigDict(arbitrary_types_allowed=True, defer_build=False)
        # In a tuple, because a class that has a config of its own cannot be given another.
        single: Any = tuple
        validators: dict[str, Callable[[Any], Any]] = {}
        for key, annotation in self.fields.items():
            # A dataclass may use a type that pydantic cannot check, such as `typing.TypedDict`.
            with suppress(PydanticUserError):
                adapter = TypeAdapter(single[annotation], config=config)
                validators[key] = adapter.validator.validate_python
        return validators

    def _config(self) -> ConfigDict:
        return ConfigDict()

    def _instance(self, state: State) -> Any:
        raise NotImplementedError

    def _attributes(self, instance: Any) -> State:
        raise NotImplementedError


class _DataclassSchema(_InstanceSchema):
    def initial(self, given: State, defaults: State) -> State:
        state = self._starting_values(defaults) | given
        _InstanceSchema.check(self, state, given)
        made = self._construct(self._initialise, state)
        return made | {key: value for key, value in state.items() if key not in self._arguments}

    def check(self, state: State, written: Iterable[str]) -> None:
        super().check(state, written)
        if hasattr(self.cls, "__post_init__") or hasattr(self.cls, "__pydantic_validator__"):
            self._construct(self._initialise, state)

    @cached_property
    def _defaulted(self) -> State:
        return {f.name: f.default for f in dataclasses.fields(self.cls) if _has_default(f)}

    @cached_property
    def _arguments(self) -> frozenset[str]:
        return frozenset(field.name for field in dataclasses.fields(self.cls) if field.init)

    def _initialise(self, state: State) -> Any:
        return self.cls(**{key: state[key] for key in self._arguments if key in state})

    def _written_annotations(self) -> dict[str, Any]:
        return {field.name: field.type for field in dataclasses.fields(self.cls)}

    def _instance(self, state: State) -> Any:
        instance = object.__new__(self.cls)
        for key, value in state.items():
            if key in self.fields or hasattr(instance, "__dict__"):
                object.__setattr__(instance, key, value)
        return instance

    def _attributes(self, instance: Any) -> State:
        found = {key: getattr(instance, key) for key in self.fields if hasattr(instance, key)}
        return found | getattr(instance, "__dict__", {})


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return (
        field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
    )


class _ModelSchema(_InstanceSchema):
    def has(self, key: object) -> bool:
        return key in self.keys or self.cls.model_config.get("extra") == "allow"

    def initial(self, given: State, defaults: State) -> State:
        fields = self.cls.model_fields
        names = {field.alias: key for key, field in fields.items() if field.alias not in fields}
        given = {names.get(key, key): value for key, value in given.items()}
        Schema.check(self, given, given)
        state = self._starting_values(defaults) | given
        made = self._construct(self._validate, state)
        return made | {key: value for key, value in state.items() if key not in made}

    def check(self, state: State, written: Iterable[str]) -> None:
        if not self._has_validators:
            return super().check(state, written)
        # Validators may look at any field, so they get the whole. Only what was written is kept.
        Schema.check(self, state, written)
        made = self._construct(self._validate, state)
        return state.update({key: made[key] for key in written if key in made})

    @cached_property
    def _defaulted(self) -> State:
        fields = self.cls.model_fields.items()
        return {key: field.default for key, field in fields if not field.is_required()}

    def convert(self, update: State, reducers: State, unchecked: State) -> State:
        if self._has_validators:
            unchecked |= update
        return super().convert(update, reducers, unchecked)

    @cached_property
    def _convertible(self) -> frozenset[str]:
        found = self.cls.__pydantic_decorators__
        validators = {
            **found.field_validators,
            **found.model_validators,
            **found.validators,
            **found.root_validators,
        }
        accepts_more = any(validator.info.mode != "after" for validator in validators.values())
        return frozenset(() if accepts_more else self._validators)

    @cached_property
    def _has_validators(self) -> bool:
        found = self.cls.__pydantic_decorators__
        return bool(
            found.field_validators
            or found.model_validators
            or found.validators
            or found.root_validators
        )

    def _validate(self, state: State) -> Any:
        own = {
            key: value
            for key, value in state.items()
            if (key in self.fields or key not in self.keys) and not self._is_left_out(key, value)
        }
        return self.cls.model_validate(own, by_alias=False, by_name=True)

    def _config(self) -> ConfigDict:
        config: ConfigDict = self.cls.model_config
        return config

    def _read_fields(self) -> dict[str, Any]:
        try:
            self.cls.model_rebuild()
        except (PydanticUserError, NameError) as error:
            raise GraphBuildError(f"{self.cls.__name__} is not fully defined: {error}") from error
        return {key: field.rebuild_annotation() for key, field in self.cls.model_fields.items()}

    def _instance(self, state: State) -> Any:
        if self.cls.__pydantic_post_init__ or self.cls.model_config.get("extra") == "allow":
            return self.cls.model_construct(**state)
        return model_holding(self.cls, state.copy())

    def _attributes(self, instance: Any) -> State:
        attributes: State = instance.__dict__
        extra = instance.__pydantic_extra__
        return attributes | extra if extra else attributes


def fields_of(value: Any) -> State | None:
    """The keys and values of a mapping, a model or a dataclass instance."""
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _explain(error: ValidationError, skip: int = 0) -> str:
    """Without the values, which may be large or secret."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:3]:
        place = ".".join(map(str, problem["loc"][skip:]))
        problems.append(f"{problem['msg']} at {place}" if place else problem["msg"])
    return "; ".join(problems)

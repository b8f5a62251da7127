"""Dataclasses and pydantic models as state schemas."""

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from inspect import isawaitable
from operator import add, is_
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from .._core import Tracker
from .._values import Overwrite, RemoveMessage
from ..exceptions import GraphBuildError
from .annotated import empty_value, is_checked_by_item
from .instances import model_holding
from .messages import add_messages, as_list
from .schema import Schema, SchemaViolation
from .states import State, changed_keys


class _InstanceSchema(Schema):
    """Nodes get an instance, and values are validated by pydantic."""

    converts = True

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
        """The fields whose annotations alone say what they accept."""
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


class DataclassSchema(_InstanceSchema):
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


class ModelSchema(_InstanceSchema):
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
        if not self._validator_methods:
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
        if self._validator_methods:
            unchecked |= update
        return super().convert(update, reducers, unchecked)

    @cached_property
    def _convertible(self) -> frozenset[str]:
        accepts_more = any(method.info.mode != "after" for method in self._validator_methods)
        return frozenset(() if accepts_more else self._validators)

    @cached_property
    def _validator_methods(self) -> list[Any]:
        found = self.cls.__pydantic_decorators__
        kinds = ("field_validators", "model_validators", "validators", "root_validators")
        return [method for kind in kinds for method in getattr(found, kind).values()]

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


def _explain(error: ValidationError, skip: int = 0) -> str:
    """Without the values, which may be large or secret."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:3]:
        place = ".".join(map(str, problem["loc"][skip:]))
        problems.append(f"{problem['msg']} at {place}" if place else problem["msg"])
    return "; ".join(problems)

"""A dataclass as a state schema, be it plain or pydantic's."""

import dataclasses
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic.dataclasses import is_pydantic_dataclass, rebuild_dataclass
from pydantic.fields import FieldInfo
from pydantic_core import ArgsKwargs

from ..._values.hints import has_unknown, hints_of
from ...exceptions import GraphBuildError
from ..states import State, is_same
from ..violations import SchemaViolation
from .hooks import Hook, copy_of
from .instance_schema import InstanceSchema


class DataclassSchema(InstanceSchema):
    def instance(self, state: State) -> Any:
        instance = object.__new__(self.cls)
        for key, value in state.items():
            if key in self.fields or hasattr(instance, "__dict__"):
                object.__setattr__(instance, key, value)
        return instance

    def attributes(self, instance: Any) -> State:
        found = {key: getattr(instance, key) for key in self.fields if hasattr(instance, key)}
        return found | getattr(instance, "__dict__", {})

    def changes_in(self, instance: Any, state: State | None) -> State | None:
        # A dataclass does not record which of its fields were set.
        return {
            key: value
            for key, value in self.attributes(instance).items()
            if self.has(key) and not self._is_as_before(key, value, state)
        }

    def _is_as_before(self, key: str, value: Any, state: State | None) -> bool:
        if state is None:
            return is_same({key: value}, self.default_of(key, {}))
        if key not in state or is_same(value, state[key]):
            return key in state
        # `dataclasses.replace` has pydantic validate the fields that it only copies.
        converter = self.converters.get(key)
        if converter and converter.transformers and is_pydantic_dataclass(self.cls):
            with suppress(SchemaViolation):
                return is_same(value, self.converted(key, copy_of({key: state[key]})[key], state))
        return False

    def default_of(self, key: str, state: State) -> State:
        if key not in self._defaulted:
            return {}
        field = self.cls.__dataclass_fields__[key]
        if is_pydantic_dataclass(self.cls):
            info = self.cls.__pydantic_fields__[key]
            return {key: info.get_default(call_default_factory=True, validated_data=state)}
        has_factory = field.default_factory is not dataclasses.MISSING
        return {key: field.default_factory() if has_factory else field.default}

    @cached_property
    def _defaulted(self) -> State:
        defaults: State = {}
        for field in dataclasses.fields(self.cls):
            if isinstance(field.default, FieldInfo) and is_pydantic_dataclass(self.cls):
                defaults |= (
                    {} if field.default.is_required() else {field.name: field.default.default}
                )
            elif not field.default is field.default_factory is dataclasses.MISSING:
                defaults[field.name] = field.default
        return defaults

    @cached_property
    def _arguments(self) -> frozenset[str]:
        return frozenset(field.name for field in dataclasses.fields(self.cls) if field.init)

    def _construct(self, data: State) -> Any:
        if is_pydantic_dataclass(self.cls):
            instance = object.__new__(self.cls)
            validate = self.cls.__pydantic_validator__.validate_python
            validate(self._as_arguments(data), self_instance=instance, by_name=True)
            return instance
        arguments: State = {}
        for key in filter(data.__contains__, self.fields):
            arguments[key] = self.converted(key, data[key], arguments)
        return self.cls(**arguments)

    def _as_arguments(self, data: State) -> Any:
        return ArgsKwargs((), data)

    def _initialised(self, state: State) -> State:
        instance = self.instance(state)
        instance.__post_init__(*self._init_only_defaults)
        return self.without_caches(instance)

    def _hooks_on_fields(self) -> list[Hook]:
        # It is where a dataclass checks itself, so it runs at each step.
        post_init = self.layout.initialiser
        return [Hook(self._initialised, post_init, initialises=True)] if post_init else []

    @cached_property
    def _init_only_defaults(self) -> list[Any]:
        hints = hints_of(self.cls)
        return [
            field.default
            for key, field in self.cls.__dataclass_fields__.items()
            if hints[key] is dataclasses.InitVar or isinstance(hints[key], dataclasses.InitVar)
        ]

    def _read_fields(self) -> dict[str, Any]:
        hints = hints_of(self.cls)
        fields = {field.name: hints[field.name] for field in dataclasses.fields(self.cls)}
        if is_pydantic_dataclass(self.cls):
            try:
                rebuild_dataclass(self.cls)
            except NameError as error:
                name = self.cls.__name__
                raise GraphBuildError(f"{name} is not fully defined: {error}") from error
            # Pydantic also knows the names that were local where the class was defined.
            for key in (key for key, hint in fields.items() if has_unknown(hint)):
                fields[key] = self.cls.__pydantic_fields__[key].rebuild_annotation()
        return fields

"""A pydantic model as a state schema."""

from collections.abc import Iterable
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import PydanticUndefined

from ..._core import model_holding
from ..._values import Overwrite
from ...exceptions import GraphBuildError
from ..states import State, is_same
from .core_schemas import CoreSchema, function_of
from .hooks import Hook, call_after
from .instance_schema import InstanceSchema


class _StateFields(set[str]):
    """The fields that are set, in the instance that a node gets and in every copy of it.

    All fields are, so this also notes which of them `model_copy(update=...)` has set.
    """

    updated: frozenset[str] = frozenset()

    def update(self, *groups: Iterable[str]) -> None:
        names = frozenset().union(*groups)
        self.updated |= names
        super().update(names)


class ModelSchema(InstanceSchema):
    """Private attributes are kept in the state, under their own names."""

    def __init__(self, cls: Any, declared: Iterable[str]) -> None:
        self.hidden = frozenset(cls.__private_attributes__)
        self._allows_extras = cls.model_config.get("extra") == "allow"
        self._is_plain = not self.hidden and not self._allows_extras
        super().__init__(cls, declared)

    def has(self, key: object) -> bool:
        return key in self.keys or self._allows_extras

    def instance(self, state: State) -> Any:
        if self._is_plain:
            return model_holding(self.cls, state.copy(), _StateFields(state))
        fields = {key: value for key, value in state.items() if key not in self.hidden}
        instance = model_holding(self.cls, fields, _StateFields(fields))
        if self._allows_extras:
            extras = {key: fields.pop(key) for key in [*fields] if key not in self.fields}
            object.__setattr__(instance, "__pydantic_extra__", extras)
        if self.hidden:
            private = {key: value for key, value in state.items() if key in self.hidden}
            object.__setattr__(instance, "__pydantic_private__", private)
        return instance

    def attributes(self, instance: Any) -> State:
        attributes: State = instance.__dict__
        if self._is_plain:
            return attributes
        private = instance.__pydantic_private__ or {}
        own = {key: value for key, value in private.items() if key in self.hidden}
        return attributes | (instance.__pydantic_extra__ or {}) | own

    def changes_in(self, instance: Any, state: State | None) -> State | None:
        if type(fields := instance.__pydantic_fields_set__) is not _StateFields or state is None:
            return None
        changes = {}
        for key, value in self.without_caches(instance).items():
            old = state.get(key, self)
            if key in fields.updated and (old is not value or isinstance(value, int | float)):
                changes[key] = value
            elif old is self or not is_same(old, value):
                changes[key] = Overwrite(value)  # The node has changed its copy in place.
        return changes

    def private_writes_of(self, instance: Any) -> State:
        """The private attributes of a new instance that are not as any new instance has them."""
        writes = {}
        for key, value in self.attributes(instance).items():
            if key in self.hidden:
                default = self.default_of(key, vars(instance))
                is_made_up = not is_same(default, self.default_of(key, vars(instance)))
                if not is_made_up and not is_same(default, {key: value}):
                    writes[key] = value
        return writes

    def default_of(self, key: str, state: State) -> State:
        if key in self._defaulted:
            field = self.cls.model_fields[key]
            default = field.get_default(call_default_factory=True, validated_data=state)
            is_checked = field.validate_default or self.layout.config.get("validate_default")
            return {key: self.converted(key, default, state) if is_checked else default}
        if (private := self.cls.__private_attributes__.get(key)) is None:
            return {}
        if private.default_factory is None:
            return {} if private.default is PydanticUndefined else {key: deepcopy(private.default)}
        takes_data = getattr(private, "default_factory_takes_validated_data", False)
        return {key: private.default_factory(state) if takes_data else private.default_factory()}

    @cached_property
    def _defaulted(self) -> State:
        fields = self.cls.model_fields.items()
        return {key: field.default for key, field in fields if not field.is_required()}

    @cached_property
    def _arguments(self) -> frozenset[str]:
        return frozenset(self.fields)

    def _construct(self, data: State) -> Any:
        return self.cls.model_validate(dict(data), by_name=True)

    def _initialised(self, state: State) -> State:
        instance = self.instance(state)
        instance.model_post_init(None)
        return self.without_caches(instance)

    def _hooks_on_fields(self) -> list[Hook]:
        return [
            Hook(partial(self._run_root_validator, layer), function_of(layer))
            for layer in self.layout.after_fields
        ]

    def _run_root_validator(self, layer: CoreSchema, state: State) -> State:
        fields = self.data_in(state)
        made, _, _ = call_after(layer, (fields, None, set(fields)), dict, self.layout.config)
        return state | dict(made)

    def _read_fields(self) -> dict[str, Any]:
        try:
            self.cls.model_rebuild()
        except (PydanticUserError, NameError) as error:
            raise GraphBuildError(f"{self.cls.__name__} is not fully defined: {error}") from error
        return {key: field.rebuild_annotation() for key, field in self.cls.model_fields.items()}

"""Flat forms of structures: enums, NamedTuples, dataclasses and pydantic models.

Instances are rebuilt from their attributes, without `__init__` or validators, so that they come
back as they were and not as their class would make them today.
"""

import dataclasses
import sys
from dataclasses import MISSING
from enum import Enum, Flag
from functools import cached_property
from inspect import isabstract
from types import GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, TypeGuard

from ..exceptions import SerializationError
from .standard import Form, pair_up
from .tags import Code

if TYPE_CHECKING:
    from pydantic import BaseModel

_IMMUTABLE_TYPE = 1 << 8

_MODEL_SLOT_NAMES = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")


class _ModelLayout:
    """Laid out as pydantic's BaseModel, so that the engine can start without importing that."""

    __slots__ = ("__dict__", *_MODEL_SLOT_NAMES)


#: Their offsets are those of what a model keeps outside its `__dict__`, in the order of its parts.
MODEL_SLOTS = tuple(vars(_ModelLayout)[name] for name in _MODEL_SLOT_NAMES)


def is_model_class(cls: type) -> "TypeGuard[type[BaseModel]]":
    if "pydantic" not in sys.modules:
        return False
    from pydantic import BaseModel

    return issubclass(cls, BaseModel)


def structure_form(cls: type) -> Form | None:
    """The form of `cls`, or None if it needs an encoder."""
    if issubclass(cls, Enum):
        return _enum_form(cls)
    if is_model_class(cls):
        return _model_form(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _named_tuple_form(cls)
    # A built-in base, such as list, would hold data that no attribute shows.
    built_in = [base for base in cls.__mro__[:-1] if base.__flags__ & _IMMUTABLE_TYPE]
    return _dataclass_form(cls) if dataclasses.is_dataclass(cls) and not built_in else None


def _is_ordinary(cls: Any) -> bool:
    """Whether making an instance and reading its `__dict__` involve no code of the class's own."""
    return (
        cls.__new__ is object.__new__
        and cls.__getattribute__ is object.__getattribute__
        and type(_members_of(cls).get("__dict__")) is GetSetDescriptorType
        and not isabstract(cls)
    )


def _members_of(cls: type) -> dict[str, Any]:
    return {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}


def _unset_field(cls: type, name: str) -> SerializationError:
    return SerializationError(f"cannot save a {cls.__qualname__} whose field {name!r} is not set")


def _missing_field(cls: type, name: str) -> SerializationError:
    return SerializationError(
        f"the saved {cls.__qualname__} has no field {name!r}; give that field a default"
    )


def _enum_form(cls: type[Enum]) -> Form:
    if issubclass(cls, Flag):
        return Form(Code.ENUM, lambda flags: (flags.value,), cls)

    def split(member: Enum) -> tuple[str]:
        if cls.__members__.get(member._name_) is not member:
            raise SerializationError(
                f"cannot save a {cls.__qualname__} that is not one of its members; "
                "give register_type encode= and decode="
            )
        return (member._name_,)

    def join(name: str) -> Enum:
        if name not in cls.__members__:
            raise SerializationError(f"{cls.__qualname__} has no member {name!r}")
        return cls[name]

    return Form(Code.ENUM, split, join)


def _named_tuple_form(cls: Any) -> Form:
    def split(value: Any) -> list[Any]:
        if getattr(value, "__dict__", None):
            raise SerializationError(
                f"cannot save a {cls.__qualname__} with attributes besides its fields; "
                "give register_type encode= and decode="
            )
        return [part for pair in zip(cls._fields, value, strict=True) for part in pair]

    def join(*parts: Any) -> Any:
        fields = cls._field_defaults | pair_up(*parts)
        for name in cls._fields:
            if name not in fields:
                raise _missing_field(cls, name)
        return tuple.__new__(cls, [fields[name] for name in cls._fields])

    return Form(Code.NAMED_TUPLE, split, join)


def _dataclass_form(cls: Any) -> Form:
    members = _members_of(cls)
    slots = [name for name, member in members.items() if type(member) is MemberDescriptorType]
    derived = {name for name, member in members.items() if isinstance(member, cached_property)}
    derived.add("__orig_class__")
    has_dict = "__dict__" in members
    # An init=False field with a plain default lives on the class, not on the instance.
    expected = [
        field
        for field in dataclasses.fields(cls)
        if (field.init or field.default_factory is not MISSING)
        and (field.name in slots or not hasattr(members.get(field.name), "__set__"))
    ]

    def split(value: Any) -> tuple[dict[str, Any]]:
        attributes = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        if has_dict:
            attributes.update(item for item in vars(value).items() if item[0] not in derived)
        for field in expected:
            if field.name not in attributes and field.default is field.default_factory is MISSING:
                raise _unset_field(cls, field.name)
        return (attributes,)

    def join(saved: dict[str, Any]) -> Any:
        if type(saved) is not dict:
            raise ValueError("the attributes of a dataclass are in a dict")
        added = {
            field.name: _default_of(cls, field) for field in expected if field.name not in saved
        }
        value = object.__new__(cls)
        for name, attribute in (saved | added).items():
            if name in slots:
                object.__setattr__(value, name, attribute)
            elif has_dict:
                vars(value)[name] = attribute
        return value

    fields = tuple(f.name for f in dataclasses.fields(cls) if f in expected or f.default is MISSING)
    ordinary = _is_ordinary(cls) and not slots and derived.isdisjoint(fields)
    return Form(Code.DATACLASS, split, join, fields if ordinary else None)


def _default_of(cls: type, field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not MISSING:
        return field.default_factory()
    if field.default is MISSING:
        raise _missing_field(cls, field.name)
    return field.default


def _model_form(cls: "type[BaseModel]") -> Form:
    def split(model: "BaseModel") -> tuple[Any, ...]:
        fields, declared = model.__dict__, cls.__pydantic_fields__
        if fields.keys() != declared.keys():
            fields = {name: value for name, value in fields.items() if name in declared}
            for name in declared:
                if name not in fields:
                    raise _unset_field(cls, name)
        given = model.__pydantic_fields_set__
        return (
            fields,
            None if given == fields.keys() else tuple(sorted(given)),
            model.__pydantic_extra__,
            model.__pydantic_private__,
        )

    def join(fields: dict[str, Any], given: Any, extra: Any, private: Any) -> "BaseModel":
        if type(fields) is not dict or not {type(extra), type(private)} <= {dict, type(None)}:
            raise ValueError("the attributes of a model are in dicts")
        if given is not None and type(given) is not tuple:
            raise ValueError("the fields that were set are in a tuple")
        if not {*map(type, fields), *map(type, given or ())} <= {str}:
            raise ValueError("the name of a field is a str")
        model = object.__new__(cls)
        given = set(fields if given is None else given)
        if fields.keys() != cls.__pydantic_fields__.keys():
            fields = _fields_of_today(cls, fields)
        object.__setattr__(model, "__dict__", fields)
        object.__setattr__(model, "__pydantic_fields_set__", given)
        if not cls.__pydantic_root_model__:
            object.__setattr__(model, "__pydantic_extra__", extra)
        if private is None and cls.__private_attributes__:
            private = cls.model_construct(**fields).__pydantic_private__
        if private is not None or not cls.__pydantic_root_model__:
            object.__setattr__(model, "__pydantic_private__", private)
        return model

    ordinary = _is_ordinary(cls) and _has_model_layout(cls)
    return Form(Code.MODEL, split, join, tuple(cls.__pydantic_fields__) if ordinary else None)


def _has_model_layout(cls: type) -> bool:
    """The native engine writes at the offsets of MODEL_SLOTS, so they must be those of `cls`."""
    from pydantic import BaseModel

    members = _members_of(cls)
    for name in _MODEL_SLOT_NAMES:
        slot = members.get(name)
        if type(slot) is not MemberDescriptorType or slot is not vars(BaseModel).get(name):
            return False
    try:
        # Python allows this only between classes that have the same slots in the same places.
        _ModelLayout().__class__ = BaseModel  # type: ignore[assignment]
    except TypeError:
        return False
    return True


def _fields_of_today(cls: "type[BaseModel]", saved: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, field in cls.__pydantic_fields__.items():
        if name in saved:
            fields[name] = saved[name]
        elif field.is_required():
            raise _missing_field(cls, name)
        else:
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    return fields

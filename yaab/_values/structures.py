"""Flat forms of structures: enums, NamedTuples, dataclasses and pydantic models.

Instances are rebuilt from their attributes, without `__init__` or validators, so that they come
back as they were and not as their class would make them today.
"""

import dataclasses
from dataclasses import MISSING
from enum import Enum, Flag
from functools import cached_property, lru_cache
from inspect import isabstract
from types import FunctionType, GenericAlias, GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, Generic, TypeGuard

from .._distribution import PACKAGE
from ..exceptions import SerializationError
from .modules import class_in, definers_of, members_of, namespace_of
from .standard import PLAIN_FACTORIES, Form, pair_up
from .tags import Code
from .wrappers import secret_form, url_form, wrapper_kind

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
    base = class_in(namespace_of("pydantic.main"), "BaseModel")
    return base is not None and type.__subclasscheck__(base, cls)


def kind_of(cls: type) -> Code | None:
    """None if `cls` needs an encoder. It may be any class at all, so none of its code is run."""
    if type.__subclasscheck__(Enum, cls):
        return Code.ENUM
    if is_model_class(cls):
        return Code.MODEL
    if issubclass(cls, tuple) and _defines(cls, "_fields"):
        return Code.NAMED_TUPLE
    if not _defines(cls, "__dataclass_fields__"):
        return wrapper_kind(cls)
    # A built-in base, such as list, would hold data that no attribute shows.
    bases = [base for base in cls.__mro__[:-1] if base is not Generic]
    return None if any(base.__flags__ & _IMMUTABLE_TYPE for base in bases) else Code.DATACLASS


def has_finalizer(cls: type) -> bool:
    """Whether an instance that loading has made would run code when it is dropped."""
    return _defines(cls, "__del__") and kind_of(cls) is not Code.ENUM


def same_fields(one: Any, other: Any) -> bool:
    """For two classes of one kind."""
    attributes = ("__members__", "__pydantic_fields__", "_fields", "__dataclass_fields__")
    return all({*getattr(one, name, ())} <= {*getattr(other, name, ())} for name in attributes)


@lru_cache(maxsize=256)
def structure_form(cls: type, is_trusted: bool) -> Form:
    """For a class that has a kind. Only one that `is_trusted` makes defaults with its own code."""
    match kind_of(cls):
        case Code.ENUM:
            return _enum_form(cls)
        case Code.MODEL:
            return _model_form(cls, is_trusted)
        case Code.NAMED_TUPLE:
            return _named_tuple_form(cls)
        case Code.DATACLASS:
            return _dataclass_form(cls, is_trusted)
        case kind:
            return secret_form(cls) if kind is Code.SECRET else url_form(cls)


def _defines(cls: type, member: str) -> bool:
    return any(True for _ in definers_of(cls, member))


def _is_ordinary(cls: Any) -> bool:
    """Whether making an instance and reading its attributes involve no code of the class's own."""
    return (
        cls.__new__ is object.__new__
        and cls.__getattribute__ is object.__getattribute__
        and not isabstract(cls)
    )


def _unset_field(cls: type, name: str) -> SerializationError:
    return SerializationError(f"cannot save a {cls.__qualname__} whose field {name!r} is not set")


def _missing_field(cls: type, name: str) -> SerializationError:
    return SerializationError(
        f"the saved {cls.__qualname__} has no field {name!r}; give that field a default"
    )


def _check_factory(cls: type, name: str, factory: Any, is_trusted: bool) -> None:
    """A record that leaves a field out must not be a way to call a function."""
    if type(factory) is FunctionType:
        is_inert = not factory.__code__.co_names and not factory.__closure__
    else:
        made = factory.__origin__ if type(factory) is GenericAlias else factory
        is_inert = factory is None or any(made is plain for plain in PLAIN_FACTORIES)
    if not is_inert and not is_trusted:
        raise SerializationError(
            f"the saved {cls.__qualname__} has no field {name!r}, and loading calls only a "
            "registered class's default factory; "
            f"call {PACKAGE}.graph.register_type({cls.__qualname__})"
        )


def _flags_form(cls: Any) -> Form:
    def join(bits: int) -> Any:
        if type(bits) is not int:
            raise ValueError("flags are an int")
        members = {member.value: member for member in cls.__members__.values()}
        # Flag's own method, where calling the class would run any that overrides it.
        return members[bits] if bits in members else vars(Flag)["_missing_"].__func__(cls, bits)

    return Form(Code.ENUM, lambda flags: (flags.value,), join)


def _enum_form(cls: Any) -> Form:
    if issubclass(cls, Flag):
        return _flags_form(cls)

    def split(member: Enum) -> tuple[str]:
        if cls.__members__.get(member._name_) is not member:
            raise SerializationError(
                f"cannot save a {cls.__qualname__} that is not one of its members; "
                "give register_type encode= and decode="
            )
        return (member._name_,)

    def join(name: str) -> Any:
        if name not in cls.__members__:
            raise SerializationError(f"{cls.__qualname__} has no member {name!r}")
        return cls.__members__[name]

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
        fields = getattr(cls, "_field_defaults", {}) | pair_up(*parts)
        for name in cls._fields:
            if name not in fields:
                raise _missing_field(cls, name)
        return tuple.__new__(cls, [fields[name] for name in cls._fields])

    return Form(Code.NAMED_TUPLE, split, join)


def _dataclass_form(cls: Any, is_trusted: bool) -> Form:
    members = members_of(cls)
    slots = [name for name, member in members.items() if type(member) is MemberDescriptorType]
    derived = {name for name, member in members.items() if isinstance(member, cached_property)}
    derived.add("__orig_class__")
    has_dict = "__dict__" in members
    has_only_a_dict = not slots and type(members.get("__dict__")) is GetSetDescriptorType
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
            if field.name not in attributes:
                if field.default is field.default_factory is MISSING:
                    raise _unset_field(cls, field.name)
                # Loading would add it, and the instance would then seem to have changed.
                attributes[field.name] = _default_of(cls, field, is_trusted=True)
        is_whole = has_only_a_dict and attributes.keys() == vars(value).keys()
        return (vars(value) if is_whole else attributes,)

    def join(saved: dict[str, Any]) -> Any:
        if type(saved) is not dict:
            raise ValueError("the attributes of a dataclass are in a dict")
        added = {
            field.name: _default_of(cls, field, is_trusted)
            for field in expected
            if field.name not in saved
        }
        value = object.__new__(cls)
        if has_only_a_dict:
            object.__setattr__(value, "__dict__", saved | added if added else saved)
            return value
        for name, attribute in (saved | added).items():
            if name in slots:
                object.__setattr__(value, name, attribute)
            elif has_dict:
                vars(value)[name] = attribute
        return value

    if slots and not has_dict and _is_ordinary(cls):
        # The native engine reads at their offsets, so they must be the class's own.
        own = tuple(members[n] for n in slots if members[n].__objclass__ in cls.__mro__)
        if len(own) == len(slots) and all(field.name in slots for field in expected):
            return Form(Code.DATACLASS, split, join, tuple(slots), own)
    fields = tuple(f.name for f in dataclasses.fields(cls) if f in expected or f.default is MISSING)
    ordinary = _is_ordinary(cls) and has_only_a_dict and derived.isdisjoint(fields)
    return Form(Code.DATACLASS, split, join, fields if ordinary else None)


def _default_of(cls: type, field: dataclasses.Field[Any], is_trusted: bool) -> Any:
    if field.default_factory is not MISSING:
        _check_factory(cls, field.name, field.default_factory, is_trusted)
        return field.default_factory()
    if field.default is MISSING:
        raise _missing_field(cls, field.name)
    return field.default


def _model_form(cls: Any, is_trusted: bool) -> Form:
    def split(model: "BaseModel") -> tuple[Any, ...]:
        fields, declared = model.__dict__, cls.__pydantic_fields__
        if fields.keys() != declared.keys():
            kept = {k: v for k, v in fields.items() if k in declared or _is_remark(cls, k, v)}
            fields = fields if len(kept) == len(fields) else kept
            for name in declared:
                if name not in fields:
                    raise _unset_field(cls, name)
        given = model.__pydantic_fields_set__
        return (
            fields,
            None if given == fields.keys() == declared.keys() else tuple(sorted(given)),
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
        model: BaseModel = object.__new__(cls)
        given = set(fields if given is None else given)
        if fields.keys() != cls.__pydantic_fields__.keys():
            fields = _fields_of_today(cls, fields, is_trusted)
        object.__setattr__(model, "__dict__", fields)
        object.__setattr__(model, "__pydantic_fields_set__", given)
        if not cls.__pydantic_root_model__:
            object.__setattr__(model, "__pydantic_extra__", extra)
        if private is None and cls.__private_attributes__:
            private = _private_of_today(cls, fields, is_trusted)
        if private is not None or not cls.__pydantic_root_model__:
            object.__setattr__(model, "__pydantic_private__", private)
        return model

    ordinary = _is_ordinary(cls) and _has_model_layout(cls)
    return Form(Code.MODEL, split, join, tuple(cls.__pydantic_fields__) if ordinary else None)


def _has_model_layout(cls: type) -> bool:
    """The native engine writes at the offsets of MODEL_SLOTS, so they must be those of `cls`."""
    from pydantic import BaseModel

    members = members_of(cls)
    if type(members.get("__dict__")) is not GetSetDescriptorType:
        return False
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


def _is_remark(cls: type, name: str, value: Any) -> bool:
    """Whether to keep an attribute that is no field, such as a reply's `_request_id`."""
    return name[:1] == "_" and (value is None or type(value) is str) and not _defines(cls, name)


def _fields_of_today(
    cls: "type[BaseModel]", saved: dict[str, Any], is_trusted: bool
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, field in cls.__pydantic_fields__.items():
        if name in saved:
            fields[name] = saved[name]
        elif field.is_required():
            raise _missing_field(cls, name)
        else:
            _check_factory(cls, name, field.default_factory, is_trusted)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    fields |= {name: value for name, value in saved.items() if _is_remark(cls, name, value)}
    return saved if fields.keys() == saved.keys() else fields


def _private_of_today(cls: "type[BaseModel]", fields: dict[str, Any], is_trusted: bool) -> Any:
    if is_trusted:
        return cls.model_construct(**fields).__pydantic_private__
    from pydantic_core import PydanticUndefined

    private = {}
    for name, attribute in cls.__private_attributes__.items():
        _check_factory(cls, name, attribute.default_factory, is_trusted)
        if attribute.default_factory is not None:
            private[name] = attribute.default_factory()  # type: ignore[call-arg]
        elif attribute.default is not PydanticUndefined:
            private[name] = attribute.get_default()
    return private

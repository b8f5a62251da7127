"""An equality that `==` is too lenient for, and that owes nothing to the codec."""

import struct
from collections import deque
from dataclasses import fields, is_dataclass
from datetime import datetime, time
from types import MappingProxyType

import numpy
from pydantic import BaseModel

from tests.values.samples import Box


def attributes(value):
    """What an instance of a user's class holds, by name. None for any other value."""
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in type(value).model_fields} | {
            "given": sorted(value.model_fields_set),
            "extra": value.__pydantic_extra__,
            "private": value.__pydantic_private__,
        }
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return vars(value) if isinstance(value, Box) else None


def exact(value):
    """A description that is equal for two values only if types, order and bits all are."""
    cls = type(value)
    if cls in (str, int, bytes):
        return value
    if cls is float:
        details = struct.pack(">d", value)
    elif isinstance(value, dict | MappingProxyType):
        details = [(exact(key), exact(item)) for key, item in value.items()]
        details.append(getattr(value, "default_factory", None))
    elif hasattr(cls, "get_secret_value"):
        details = exact(value.get_secret_value())
    elif isinstance(value, list | tuple | deque):
        details = getattr(value, "maxlen", None), [exact(item) for item in value]
    elif isinstance(value, set | frozenset):
        details = sorted((exact(member) for member in value), key=repr)
    elif isinstance(value, numpy.ndarray):
        details = value.dtype, value.shape, value.tobytes(), value.flags.writeable
    elif isinstance(value, datetime | time):
        details = repr(value), value.fold, value.utcoffset()
    elif (held := attributes(value)) is not None:
        details = exact(held)
    else:
        details = repr(value)
    return cls, details


def nested(depth, wrap=lambda inner: [inner]):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value

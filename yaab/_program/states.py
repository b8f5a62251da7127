"""Reads and compares states."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic import BaseModel

from .._core import encode_checkpoint
from ..exceptions import SerializationError

State: TypeAlias = dict[str, Any]


def fields_of(value: Any) -> State | None:
    """The keys and values of a mapping, a model or a dataclass instance."""
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def changed_keys(before: State, after: State) -> list[str]:
    """The keys that would be stored differently, or that only one of the two has."""
    return [key for key in before | after if _differs(before, after, key)]


def _differs(before: State, after: State, key: str) -> bool:
    with suppress(KeyError, SerializationError):
        return encode_checkpoint(before[key]) != encode_checkpoint(after[key])
    return True

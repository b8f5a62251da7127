"""Reads and compares states."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final, TypeAlias

from pydantic import BaseModel

from .._core import encode_checkpoint
from .._values import Overwrite
from ..exceptions import SerializationError

State: TypeAlias = dict[str, Any]

#: In an update, says which values validators have made already, so that they are not run again.
#: It maps a key to True, or to False if only the items of its value have been through them.
CONVERTED: Final = "__converted__"


def fields_of(value: Any) -> State | None:
    """The keys and values of a mapping, a model or a dataclass instance."""
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    if is_structure(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def is_structure(value: Any) -> bool:
    """Whether it is an instance of a model or of a dataclass."""
    is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_dataclass or isinstance(value, BaseModel)


def set_fields_of(value: Any) -> State | None:
    """As `fields_of`, but a model leaves out the fields that were not set."""
    fields = fields_of(value)
    if fields is None or not isinstance(value, BaseModel):
        return fields
    return {key: field for key, field in fields.items() if key in value.model_fields_set}


def marked(update: State, levels: Mapping[str, bool | None]) -> State:
    """With CONVERTED, for the keys in `levels`. None there is for a key that only an Overwrite
    gives converted.
    """
    marks = {k: type(update[k]) is Overwrite or levels[k] for k in update if k in levels}
    marks = {key: level for key, level in marks.items() if level is not None}
    return update | {CONVERTED: marks} if marks else update


def without_marks(update: Any) -> Any:
    """An update as users see it."""
    if type(update) is not dict or CONVERTED not in update:
        return update
    return {key: value for key, value in update.items() if key != CONVERTED}


def is_same(one: Any, other: Any) -> bool:
    """Whether the two would be stored alike."""
    with suppress(SerializationError):
        return one is other or encode_checkpoint(one) == encode_checkpoint(other)
    return False


def changed_keys(before: State, after: State) -> list[str]:
    """The keys that would be stored differently, or that only one of the two has."""
    return [key for key in before | after if _differs(before, after, key)]


def _differs(before: State, after: State, key: str) -> bool:
    return key not in before or key not in after or not is_same(before[key], after[key])

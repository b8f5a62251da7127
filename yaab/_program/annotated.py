"""Reads the channel that a schema's field declares with `Annotated`."""

import operator
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from .channel import Channel

_EMPTY_VALUES = (list, dict, set, tuple, str, int, float)
# By name, because `typing_extensions` has its own, and the last is newer than Python 3.11.
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly")
# Starting these at zero would swallow the updates.
_NOT_FROM_ZERO = (min, max, operator.mul)


def declared_by(key: str, annotation: Any) -> tuple[Any, dict[str, Any]]:
    """The field's reducer or None, and what its key starts as, if anything."""
    kind, marks, is_optional = _unwrap(annotation)
    for mark in reversed(marks):
        if isinstance(mark, Channel):
            return mark.reducer, {key: mark.default}
        if _is_reducer(mark):
            if any(mark is reducer for reducer in _NOT_FROM_ZERO):
                return mark, {}
            return mark, {key: None} if is_optional else empty_value(key, kind)
    return None, {}


def empty_value(key: str, annotation: Any) -> dict[str, Any]:
    """Empty if the type has none, in which case the first update is taken as it is."""
    kind, _, is_optional = _unwrap(annotation)
    if is_optional:
        return {key: None}
    origin = get_origin(kind) or kind
    is_abstract = getattr(origin, "__module__", "") == "collections.abc"
    for cls in _EMPTY_VALUES:
        if origin is cls or (is_abstract and issubclass(cls, origin)):
            return {key: cls()}
    return {}


def is_checked_by_item(annotation: Any) -> bool:
    """Whether it is a list that is valid whenever each of its items is."""
    kind, marks, _ = _unwrap(annotation)
    is_list = (get_origin(kind) or kind) in (list, Sequence)
    return is_list and all(isinstance(mark, Channel) or _is_reducer(mark) for mark in marks)


def _unwrap(annotation: Any) -> tuple[Any, list[Any], bool]:
    """The bare type, the marks on it from the innermost out, and whether it admits None."""
    marks: list[Any] = []
    is_optional = False
    while True:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            annotation, marks = arguments[0], [*arguments[1:], *marks]
        elif getattr(origin, "_name", None) in _QUALIFIERS:
            annotation = arguments[0]
        elif type(origin or annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        elif origin in (Union, UnionType) and NoneType in arguments:
            is_optional = True
            if len(arguments) > 2:
                return annotation, marks, True
            [annotation] = (argument for argument in arguments if argument is not NoneType)
        else:
            return annotation, marks, is_optional


def _is_reducer(mark: Any) -> bool:
    is_marker = isinstance(mark, type) or hasattr(mark, "__get_pydantic_core_schema__")
    return callable(mark) and not is_marker

"""Reads the channel that a schema's field declares with `Annotated`."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin

from .._values.hints import Unknown, aliased_by
from .channel import Channel
from .messages import add_messages

_EMPTY_VALUES = (list, dict, set, tuple, str, int, float)
_COLLECTIONS = (list, dict, set, frozenset, tuple)
# By name, because `typing_extensions` has its own, and ReadOnly is newer than Python 3.11.
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
# Starting these at zero would swallow the updates.
_NOT_FROM_ZERO = (min, max, operator.mul)


@dataclass(frozen=True)
class FromNone:
    """The reducer of a key that may hold None, which a function such as `operator.add` refuses."""

    reducer: Callable[[Any, Any], Any]
    collection: type | None

    def __call__(self, current: Any, update: Any) -> Any:
        if current is not None:
            return self.reducer(current, update)
        with suppress(TypeError, AttributeError):
            return self.reducer(None, update)
        if self.collection is None or update is None:
            return update
        return self.reducer(self.collection(), update)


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


def why_unreadable(annotation: Any) -> str | None:
    """Why the annotation may declare a reducer that `declared_by` does not find."""
    kind, marks, _ = _unwrap(annotation)
    for mark in reversed(marks):
        if isinstance(mark, Channel) or _is_reducer(mark):
            return None
        if isinstance(mark, Unknown | ForwardRef):
            name = mark.__name__ if isinstance(mark, Unknown) else mark.__forward_arg__
            return f"names {name!r}, which is not defined at module level"
        if str(getattr(mark, "__module__", "")).startswith("langgraph.channels"):
            return "names one of LangGraph's channels"
    for member in get_args(kind) if _is_union(kind) else [kind]:
        if isinstance(member, Unknown):
            from .alias_search import may_hide_marks  # Few programs need its imports.

            if may_hide_marks(member):
                return f"names {member.__name__!r}, which is not defined at module level"
    return None


def admits_none(annotation: Any) -> bool:
    return _unwrap(annotation)[2]


def from_none(reducer: Any, annotation: Any) -> Any:
    """`reducer`, made to take the first update of a key that holds None."""
    if not callable(reducer) or reducer is add_messages or type(reducer) is FromNone:
        return reducer
    return FromNone(reducer, collection_of(annotation))


def empty_value(key: str, annotation: Any) -> dict[str, Any]:
    """Empty if the type has none, in which case the first update is taken as it is."""
    kind, _, is_optional = _unwrap(annotation)
    if is_optional:
        return {key: None}
    cls = _first_that_is(kind, _EMPTY_VALUES)
    return {} if cls is None else {key: cls()}


def collection_of(annotation: Any) -> type | None:
    """The built-in collection, of any length, that the annotation stands for."""
    kind = _unwrap(annotation)[0]
    cls = _first_that_is(kind, _COLLECTIONS)
    return None if cls is tuple and get_args(kind)[1:] != (...,) and get_args(kind) else cls


def _first_that_is(kind: Any, classes: tuple[type, ...]) -> type | None:
    origin = get_origin(kind) or kind
    is_abstract = getattr(origin, "__module__", "") == "collections.abc"
    for cls in classes:
        if origin is cls or (is_abstract and issubclass(cls, origin)):
            return cls
    return None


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
            annotation = aliased_by(annotation)
        elif _is_union(annotation):
            members = [argument for argument in arguments if argument is not NoneType]
            is_optional |= len(members) < len(arguments)
            if len(members) > 1:
                inner = [mark for member in members for mark in _unwrap(member)[1]]
                return annotation, inner + marks, is_optional
            [annotation] = members
        else:
            return annotation, marks, is_optional


def _is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def _is_reducer(mark: Any) -> bool:
    is_marker = isinstance(mark, type) or hasattr(mark, "__get_pydantic_core_schema__")
    return callable(mark) and not is_marker

"""Applies a superstep's updates to the state, one after another."""

import operator
from collections.abc import Mapping
from typing import Any

from .._values import Overwrite, add_numbers, fold_error, unknown_reducer

_ABSENT = object()


def reduce_channel(reducer: Any, current: Any, update: Any, /) -> Any:
    """What a channel holds after one update."""
    _check(reducer)
    if type(update) is Overwrite:
        return update.value
    if reducer == "last_value" or (callable(reducer) and current is _ABSENT):
        return update
    if current is _ABSENT:
        current = None
    if reducer == "append":
        items = [] if current is None else _items(current)
        items += _items(update)
        return items
    return (add_numbers if reducer == "add" else reducer)(current, update)


def advance_superstep(
    state: Mapping[str, Any], reducers: dict[str, Any], updates: list[dict[str, Any] | None], /
) -> dict[str, Any]:
    """A new state with `updates` folded in, in order. The arguments are left as they are."""
    folded = dict(state)
    if not isinstance(reducers, dict) or not isinstance(updates, list):
        raise TypeError("a fold takes a dict of reducers and a list of updates")
    # The keys whose list, dict or set was made by this fold, and so can grow in place.
    private: set[str] = set()
    for index, update in enumerate(updates):
        if not isinstance(update, dict | None):
            raise TypeError(f"an update is a dict or None, not {type(update).__name__}")
        for key, value in [] if update is None else [*dict.items(update)]:
            reducer = reducers.get(key, "last_value")
            _check(reducer)
            current = folded.get(key, _ABSENT)
            extends = _only_extends(reducer, current, value)
            try:
                if not (extends and key in private):
                    folded[key] = reduce_channel(reducer, current, value)
                elif type(current) is list:
                    current += _items(value)
                else:
                    current |= value
            except MemoryError:
                raise
            except Exception as error:
                raise fold_error(error, key, index) from error
            (private.add if extends else private.discard)(key)
    return folded


def _only_extends(reducer: Any, current: Any, update: Any) -> bool:
    if type(current) is not list:
        return reducer is operator.or_ and type(current) is type(update) in (dict, set)
    if reducer is operator.add:
        return type(update) is list
    return reducer == "append" and type(update) is not Overwrite


def _check(reducer: Any) -> None:
    if not callable(reducer) and reducer not in ("last_value", "append", "add"):
        raise unknown_reducer(reducer)


def _items(value: Any) -> list[Any]:
    return list.copy(value) if isinstance(value, list) else [value]

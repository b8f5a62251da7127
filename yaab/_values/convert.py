"""Turns a value that is not plain data into its parts, and back."""

import struct
import sys
from collections.abc import Sequence
from typing import Any

from ..exceptions import CorruptCheckpointError, SerializationError
from .classes import known_class, known_name
from .standard import JOINS, interleave, standard_form
from .structures import structure_form
from .tags import Code, Parts, Tag

_TAGS = {code: Tag.of(code) for code in Code}
_NUMPY_TAGS = (Tag.of(Code.NUMPY_ARRAY), Tag.of(Code.NUMPY_SCALAR))
_KEYED = (Code.PAIRS, Code.COUNTER, Code.ORDERED_DICT, Code.NAMED_TUPLE)


def flatten(value: Any) -> Parts:
    """A new list of `value`'s tag and parts. Equal values give equal parts, in any process."""
    cls = type(value)
    try:
        if form := standard_form(cls):
            is_set = cls is set or cls is frozenset
            return [_TAGS[form.code], *(_in_fixed_order(value) if is_set else form.split(value))]
        if known := known_class(cls):
            return [known.tag, *known.form.split(value)]
        if _is_numpy(cls):
            from .arrays import flatten_numpy

            return flatten_numpy(value)
    except (SerializationError, MemoryError):
        raise
    except Exception as error:
        raise SerializationError(f"saving a {cls.__qualname__} raised {error!r}") from error
    name = cls.__qualname__
    codec = "" if structure_form(cls) else ", encode=..., decode=..."
    raise SerializationError(
        f"cannot save a value of type {name}; convert it to a supported type, "
        f"or call yaab.graph.register_type({name}{codec})"
    )


def rebuild(parts: Parts) -> Any:
    """The value that `flatten` made `parts` from. The parts themselves are rebuilt already."""
    tag = parts[0]
    try:
        if join := JOINS.get(tag):
            return join(*parts[1:])
        if tag in _NUMPY_TAGS:
            from .arrays import join_numpy

            return join_numpy(*parts[1:])
        if not tag.name:
            raise ValueError("no such type")
        known = known_name(tag.name)
        if known is None or known.form.code != tag[0]:
            raise SerializationError(
                f"cannot load a {Code(tag[0]).name.lower()} {tag.name!r}, which this process does "
                "not know; pass its class to yaab.graph.register_type, or name it in state_schema"
            )
        return known.form.join(*parts[1:])
    except (SerializationError, MemoryError):
        raise
    except ImportError as error:
        raise SerializationError(f"loading this value needs {error.name}; install it") from error
    except Exception as error:
        raise CorruptCheckpointError(f"a stored value of type {tag[0]} is malformed") from error


def locate(error: SerializationError, items: Sequence[Any], index: int) -> None:
    """Start the error's path with the user's name for `items[index]`, if there is one.

    `items` is a list, a tuple or a flattened value.
    """
    code = items[0][0] if index and items and type(items[0]) is Tag else None
    if code is None:
        error.path.insert(0, index)
    elif code == Code.TUPLE:
        error.path.insert(0, index - 1)
    elif code == Code.DEQUE:
        error.path.insert(0, index - 2)
    elif code in _KEYED and index % 2 == 0:
        error.path.insert(0, items[index - 1])


def _is_numpy(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and (cls is numpy.ndarray or cls in numpy.sctypeDict.values())


def _in_fixed_order(members: set[Any] | frozenset[Any]) -> list[Any]:
    sortable = len(members) < 2 or set(map(type, members)) in ({str}, {int})
    return sorted(members, key=None if sortable else _rank)


def _rank(value: Any) -> tuple[str, Any]:
    cls = type(value)
    if cls in (str, int, bytes, Tag):
        return cls.__name__, value
    if cls in (type(None), bool):
        return cls.__name__, repr(value)
    if cls is float:
        return "float", struct.pack(">d", value)
    # Flattening a set would rank its members a second time, at every level of nesting.
    if cls is set or cls is frozenset:
        return cls.__name__, sorted([*map(_rank, value)])
    parts = value if cls is list else interleave(value) if cls is dict else flatten(value)
    return "parts", [*map(_rank, parts)]

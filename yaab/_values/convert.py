"""Turns a value that is not plain data into its parts, and back."""

import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import tzinfo
from types import MappingProxyType, MemberDescriptorType
from typing import Any

from .._distribution import PACKAGE
from ..exceptions import CorruptCheckpointError, SerializationError
from . import standard
from .catalog import CATALOG
from .errors import EXCEPTION
from .modules import members_of
from .standard import Form, interleave, standard_form
from .structures import kind_of
from .tags import Code, Parts, Tag
from .zones import ZONE_FORMS

_TAGS = {code: Tag.of(code) for code in Code}
_JOINS = standard.JOINS | {_TAGS[f.code]: f.join for f in (EXCEPTION, *ZONE_FORMS.values())}
_NUMPY = (Code.NUMPY_ARRAY, Code.NUMPY_SCALAR)
_PANDAS = (Code.PANDAS_SCALAR, Code.PANDAS_INDEX, Code.SERIES, Code.DATA_FRAME)
_NAMED = (
    *(Code.ENUM, Code.NAMED_TUPLE, Code.DATACLASS, Code.MODEL),
    *(Code.URL, Code.SECRET, Code.CUSTOM),
)
_KEYED = (
    *(Code.PAIRS, Code.COUNTER, Code.ORDERED_DICT, Code.DEFAULT_DICT),
    *(Code.MAPPING_PROXY, Code.NAMED_TUPLE),
)


def flatten(value: Any) -> Parts | str:
    """A new list of `value`'s tag and parts. Equal values give equal parts, in any process.

    An instance of a plain subclass of str gives a str.
    """
    cls = type(value)
    try:
        if form := standard_form(cls):
            is_set = cls is set or cls is frozenset
            return [_TAGS[form.code], *(_in_fixed_order(value) if is_set else form.split(value))]
        if known := CATALOG.get().for_saving(cls):
            return [known.tag, *known.form.split(value)]
        if (flat := _flatten_other(value)) is not None:
            return flat
    except (SerializationError, MemoryError, Warning):
        raise
    except Exception as error:
        raise SerializationError(f"saving a {cls.__qualname__} raised {error!r}") from error
    name = cls.__qualname__
    if kind_of(cls):
        raise SerializationError(
            f"cannot save a value of type {name}: {CATALOG.get().why_not_saved(cls)}; "
            f"call {PACKAGE}.graph.register_type({name})"
        )
    raise SerializationError(
        f"cannot save a value of type {name}; convert it to a supported type, "
        f"or call {PACKAGE}.graph.register_type({name}, encode=..., decode=...)"
    )


def rebuild(parts: Parts) -> Any:
    """The value that `flatten` made `parts` from. The parts themselves are rebuilt already."""
    tag = parts[0]
    try:
        return (_JOINS.get(tag) or _join_for(tag))(*parts[1:])
    except (SerializationError, MemoryError):
        raise
    except ImportError as error:
        raise SerializationError(f"loading this value needs {error.name}; install it") from error
    except Exception as error:
        # The library that refused a secret's or a URL's parts may have quoted them.
        cause = None if tag[0] in (Code.SECRET, Code.URL, Code.CORE_URL) else error
        raise CorruptCheckpointError(f"a stored value of type {tag[0]} is malformed") from cause


def too_repetitive() -> SerializationError:
    """The error for a value that is small only because its parts are shared."""
    return SerializationError(
        "the value holds the same containers many times over, and each place gets a copy, which "
        "would take more than 256 MiB; keep each once, and refer to it by a key or an index"
    )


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


def _flatten_other(value: Any) -> Parts | str | None:
    """For the types that a registered encoder takes precedence over."""
    cls = type(value)
    package = str(cls.__module__).partition(".")[0]
    if _is_numpy(cls):
        from .arrays import flatten_numpy

        return flatten_numpy(value)
    if issubclass(cls, str):
        return str.__str__(value) if _is_just_text(value) else None
    if cls is defaultdict:
        return standard.flatten_default_dict(value)
    if form := _other_form(cls, package):
        return [_TAGS[form.code], *form.split(value)]
    if package == "pandas":
        from .tables import flatten_pandas

        return flatten_pandas(value)
    return None


def _other_form(cls: type, package: str) -> Form | None:
    if cls is MappingProxyType:
        return standard.MAPPING_PROXY
    if issubclass(cls, BaseException):
        return EXCEPTION
    if package == "pydantic_core" and cls.__name__ in ("Url", "MultiHostUrl"):
        return standard.CORE_URL
    return ZONE_FORMS.get(package) if issubclass(cls, tzinfo) else None


def _is_just_text(value: str) -> bool:
    """Whether it holds nothing but its characters, and is equal to them."""
    cls: Any = type(value)
    if cls.__eq__ is not str.__eq__:
        return False
    if kind_of(cls) is Code.ENUM:
        # Where it could have been saved as a member, the user must hear what keeps it from that.
        return not CATALOG.get().registered_only
    members = members_of(cls).items()
    slots = [name for name, member in members if type(member) is MemberDescriptorType]
    return not getattr(value, "__dict__", None) and not any(hasattr(value, s) for s in slots)


def _join_for(tag: Tag) -> Callable[..., Any]:
    if tag[0] in _NAMED and tag.name:
        return CATALOG.get().for_loading(tag).form.join
    if tag[0] in _NUMPY and not tag.name:
        from .arrays import join_numpy

        return join_numpy
    if tag[0] in _PANDAS and not tag.name:
        from .tables import JOINS

        return JOINS[tag[0]]
    raise ValueError("no such type")


def _is_numpy(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and (cls is numpy.ndarray or cls in numpy.sctypeDict.values())


def _in_fixed_order(members: set[Any] | frozenset[Any]) -> list[Any]:
    sortable = len(members) < 2 or set(map(type, members)) in ({str}, {int})
    return sorted(members, key=None if sortable else rank)


def rank(value: Any) -> tuple[str, Any]:
    """The key by which the members of a set are put in their fixed order."""
    cls = type(value)
    if cls in (str, int, bytes, Tag):
        return cls.__name__, value
    if cls in (type(None), bool):
        return cls.__name__, repr(value)
    if cls is float:
        return "float", struct.pack(">d", value)
    # Flattening a set would rank its members a second time, at every level of nesting.
    if cls is set or cls is frozenset:
        return cls.__name__, sorted([*map(rank, value)])
    parts = value if cls is list else interleave(value) if cls is dict else flatten(value)
    return rank(parts) if type(parts) is str else ("parts", [*map(rank, parts)])

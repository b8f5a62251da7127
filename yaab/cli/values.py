"""Raw values as text and as JSON. No class of the user's is needed, and none is called."""

import math
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from typing import Any, NamedTuple

from .._core import engine
from .._reference.codec import is_tagged
from .._values.tags import Code
from ..exceptions import YaabError
from .terminal import without_passwords

#: By code, the name of the type and where its items start.
_SEQUENCES: dict[int, tuple[str, int]] = {
    Code.TUPLE: ("tuple", 1),
    Code.SET: ("set", 1),
    Code.FROZENSET: ("frozenset", 1),
    Code.DEQUE: ("deque", 2),
}
#: Their parts are keys and values in turn.
_PAIRED: dict[int, str] = {
    Code.PAIRS: "dict",
    Code.COUNTER: "Counter",
    Code.ORDERED_DICT: "OrderedDict",
    Code.DEFAULT_DICT: "defaultdict",
    Code.MAPPING_PROXY: "mappingproxy",
    Code.NAMED_TUPLE: "",
}
_MASK = "**********"
_TABLES = (Code.PANDAS_INDEX, Code.SERIES, Code.DATA_FRAME)
_WITH_FIELDS = (Code.DATACLASS, Code.MODEL)
_SPELLINGS: dict[int, str] = {Code.DECIMAL: "Decimal", Code.UUID: "UUID", Code.PATH: "Path"}
_BRACKETS = {"list": "[]", "tuple": "()", "dict": "{}"}
# Python refuses to write much longer ints in decimal.
_LONGEST_INT_BITS = 14_000
_WIDTH = 100
# What comes before a class's own name, also among the arguments of a generic one.
_QUALIFIER = re.compile(r"[^\[\],]*(:|<locals>\.)")


class _Atom(NamedTuple):
    #: Empty where the text says it all.
    name: str
    text: str


class _Group(NamedTuple):
    name: str
    #: (key, value). Lazy, so that a preview of a large value costs little.
    entries: Iterable[tuple[Any, Any]]
    #: "items" have no keys, and the keys of "fields" are attribute names.
    kind: str
    is_users: bool = False


def _look_at(raw: Any) -> _Atom | _Group | None:
    """None for a value that stands for itself."""
    if type(raw) is dict:
        return _Group("dict", raw.items(), "keys")
    if type(raw) is not list:
        if type(raw) is int and raw.bit_length() > _LONGEST_INT_BITS:
            return _Atom("", hex(raw))
        return None
    if not is_tagged(raw):
        return _Group("list", enumerate(raw), "items")
    code, name = raw[0][0], _QUALIFIER.sub("", raw[0].name)
    if _is_secret(raw):
        return _Atom(name, _MASK)
    if code in (Code.URL, Code.CORE_URL):
        return _Atom(name or "Url", without_passwords(str(raw[-1])))
    if code == Code.EXCEPTION and {*map(type, raw[1:])} == {str}:
        return _Atom("", without_passwords(": ".join(raw[1:])))
    if code == Code.DEFAULT_DICT:
        name = ""
    if code in _SEQUENCES:
        name, start = _SEQUENCES[code]
        return _Group(name, enumerate(islice(raw, start, None)), "items")
    if code in _PAIRED:
        pairs = zip(islice(raw, 1, None, 2), islice(raw, 2, None, 2), strict=False)
        return _Group(name or _PAIRED[code], pairs, "fields" if name else "keys", bool(name))
    if code in _WITH_FIELDS and type(raw[1]) is dict:
        extra = raw[3] if code == Code.MODEL and type(raw[3]) is dict else {}
        return _Group(name, (raw[1] | extra).items(), "fields", True)
    if code == Code.ENUM:
        return _Atom("", f"{name}.{raw[1]}" if type(raw[1]) is str else f"{name}({raw[1]})")
    if not name:
        # This fails where numpy or a time zone is not installed. The parts will do then.
        with suppress(YaabError):
            return _standard(code, engine.materialize(raw))
    return _Group(name or _name_of(code), enumerate(raw[1:]), "items", True)


def _is_secret(raw: Any) -> bool:
    """Also one that was saved by an encoder of the user's."""
    return bool(raw[0][0] == Code.SECRET or raw[0].name.startswith("pydantic.types:Secret"))


def _name_of(code: int) -> str:
    return _SPELLINGS.get(code) or next((c.name.lower() for c in Code if c == code), "unknown")


def _standard(code: int, value: Any) -> _Atom:
    if code in (Code.NUMPY_ARRAY, Code.NUMPY_SCALAR, Code.PANDAS_SCALAR, *_TABLES):
        return _Atom("", " ".join(repr(value).split()))
    if isinstance(value, bytearray):
        return _Atom("bytearray", value.hex())
    text = value.isoformat() if isinstance(value, datetime | time) else str(value)
    zone = getattr(getattr(value, "tzinfo", None), "key", None)
    return _Atom(_name_of(code), f"{text}[{zone}]" if zone else text)


def as_json(raw: Any) -> Any:
    """Made to be read, not to be loaded again: a tuple is an array and a date is a string."""
    cls = type(raw)
    if cls is str or cls is bool or raw is None:
        return raw
    if cls is dict and {str}.issuperset(map(type, raw)):
        return {key: value if type(value) is str else as_json(value) for key, value in raw.items()}
    shape = _look_at(raw)
    if isinstance(shape, _Atom):
        return shape.text
    if shape is None:
        if cls is bytes:
            return {"$type": "bytes", "base64": b64encode(raw).decode()}
        return raw if cls is int or (cls is float and math.isfinite(raw)) else str(raw)
    if shape.kind == "items":
        items = [as_json(item) for _, item in shape.entries]
        return {"$type": shape.name, "items": items} if shape.is_users else items
    entries = list(shape.entries)
    if any(type(key) is not str for key, _ in entries):
        return {"$type": shape.name, "items": [[as_json(k), as_json(v)] for k, v in entries]}
    fields = {key: as_json(value) for key, value in entries}
    return {"$type": shape.name} | fields if shape.is_users else fields


def as_text(raw: Any, limit: int | None = None) -> str:
    """One line, cut after `limit` characters. The rest of the value is then not looked at."""
    if type(raw) is str:
        text = repr(raw[:limit])
        return text if limit is None or len(text) <= limit else f"{text[:limit]}…"
    pieces, length = [], 0
    for piece in _pieces(raw, limit):
        pieces.append(piece)
        length += len(piece)
        if limit is not None and length > limit:
            return f"{''.join(pieces)[:limit]}…"
    return "".join(pieces)


def as_lines(raw: Any, lead: str = "", indent: str = "", tail: str = "") -> Iterator[str]:
    """The whole value. A container that does not fit on a line gets one for each entry."""
    shape = _look_at(raw)
    if not isinstance(shape, _Group):
        yield f"{indent}{lead}{as_text(raw)}{tail}"
        return
    room = max(_WIDTH - len(indent) - len(lead), 20)
    if len(text := as_text(raw, room)) <= room:
        yield f"{indent}{lead}{text}{tail}"
        return
    opening, closing = _brackets(shape)
    yield f"{indent}{lead}{opening}"
    for key, value in shape.entries:
        yield from as_lines(value, _key_text(shape, key, None), f"{indent}  ", ",")
    yield f"{indent}{closing}{tail}"


def _pieces(raw: Any, limit: int | None) -> Iterator[str]:
    shape = _look_at(raw)
    if shape is None:
        yield repr(raw[:limit] if type(raw) in (str, bytes) else raw)
    elif isinstance(shape, _Atom):
        yield f"{shape.name}({shape.text})" if shape.name else shape.text
    else:
        opening, closing = _brackets(shape)
        yield opening
        for index, (key, value) in enumerate(shape.entries):
            yield f"{', ' if index else ''}{_key_text(shape, key, limit)}"
            yield from _pieces(value, limit)
        yield closing


def _brackets(group: _Group) -> tuple[str, str]:
    if group.is_users:
        return f"{group.name}(", ")"
    if pair := _BRACKETS.get(group.name):
        return pair[0], pair[1]
    return (f"{group.name}([", "])") if group.kind == "items" else (f"{group.name}({{", "})")


def _key_text(group: _Group, key: Any, limit: int | None) -> str:
    if group.kind == "items":
        return ""
    return f"{key}=" if group.kind == "fields" else f"{as_text(key, limit)}: "


def step_into(container: Any, step: Any) -> str | None:
    """How a path spells `container[step]`. None for a part that means nothing on its own."""
    if not is_tagged(container):
        return f"[{step}]" if type(container) is list else _key_step(step)
    code = container[0][0]
    if _is_secret(container):
        return None
    if code in _SEQUENCES:
        index = step - _SEQUENCES[code][1]
        return f"[{index}]" if index >= 0 else None
    if code in _PAIRED:
        return _key_step(container[step - 1]) if step > 0 and step % 2 == 0 else None
    return "" if step > 0 and code in (*_WITH_FIELDS, Code.CUSTOM) else None


def holds_items(container: Any) -> bool:
    return not is_tagged(container) or container[0][0] in _SEQUENCES


def holds_pairs(container: Any) -> bool:
    return is_tagged(container) and container[0][0] in _PAIRED


def is_bookkeeping(container: Any, step: Any) -> bool:
    """Which of a model's fields were given explicitly is stored, but never shown."""
    return step == 2 and is_tagged(container) and container[0][0] == Code.MODEL


def _key_step(key: Any) -> str:
    return f".{key}" if type(key) is str and key.isidentifier() else f"[{as_text(key, _WIDTH)}]"

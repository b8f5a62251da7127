"""A number that stands for a value, whatever the order within its dicts and sets.

It is stored, so it must never change. It is no defence against somebody who seeks a collision.
"""

from struct import pack
from typing import Any, Final

from xxhash import xxh3_64_intdigest

from .._values import Tag
from .._values.tags import Code
from .codec import is_tagged, to_raw

_NONE, _BOOL, _INT, _FLOAT, _STR, _BYTES, _TAG, _LIST, _PAIR, _MAP, _SET = range(11)
_MASK: Final = 2**64 - 1


def digest(value: Any, /) -> int:
    """It has 63 bits, so that any database can hold it. A whole float counts as its int."""
    return _digest(to_raw(value)) >> 1


def _digest(raw: Any) -> int:
    cls = type(raw)
    if cls is dict:
        return _unordered(_MAP, list(map(_pair, map(_digest, raw), map(_digest, raw.values()))))
    if cls is not list:
        return _leaf(raw)
    parts = list(map(_digest, raw))
    code = raw[0][0] if is_tagged(raw) else None
    if code in (Code.SET, Code.FROZENSET):
        return _unordered(_SET, parts[1:])
    if code in (Code.PAIRS, Code.COUNTER, Code.DEFAULT_DICT, Code.MAPPING_PROXY):
        return _unordered(_MAP, list(map(_pair, parts[1::2], parts[2::2])))
    total = 0
    for part in parts:
        total = _mix(_LIST, total, part)
    return _mix(_LIST, total, len(parts))


def _leaf(raw: Any) -> int:
    cls = type(raw)
    if cls is float and raw.is_integer() and abs(raw) < 2**53:
        cls, raw = int, int(raw)
    if cls is str:
        return xxh3_64_intdigest(raw.encode(errors="surrogatepass"), _STR)
    if cls is bytes or cls is Tag:
        return xxh3_64_intdigest(raw, _BYTES if cls is bytes else _TAG)
    if cls is float:
        return xxh3_64_intdigest(pack("<d", raw) if raw == raw else b"", _FLOAT)
    if cls is int and not -(2**63) <= raw < 2**63:
        return xxh3_64_intdigest(hex(raw).encode(), _INT)
    return _mix(_NONE if raw is None else _BOOL if cls is bool else _INT, raw or 0, 0)


def _pair(key: int, value: int) -> int:
    return _mix(_PAIR, key, value)


def _unordered(kind: int, digests: list[int]) -> int:
    return _mix(kind, sum(digests), len(digests))


def _mix(kind: int, first: int, second: int) -> int:
    return xxh3_64_intdigest(pack("<3Q", kind, first & _MASK, second & _MASK))

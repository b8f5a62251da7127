"""Whether two values are the same, by what would be stored of them.

A class's own `==` is not asked. It may leave out the very field that was approved, such as an
amount, and that of an array does not even give a bool.
"""

from typing import Any, Final

from .._values import Tag
from .._values.tags import Code

_SETS: Final = frozenset({Code.SET, Code.FROZENSET})
_MAPS: Final = frozenset({Code.PAIRS, Code.COUNTER})


def is_same(engine: Any, first: Any, second: Any) -> bool:
    """The order within a dict or a set does not count. Both values must be fit to save."""
    if type(first) is type(second) is str:
        return first == second
    first, second = engine.to_raw(first), engine.to_raw(second)
    return bool(first == second or _unordered(first) == _unordered(second))


def _unordered(raw: Any) -> Any:
    if type(raw) is dict:
        return dict, frozenset(zip(raw, map(_unordered, raw.values()), strict=True))
    if type(raw) is not list:
        return raw if raw == raw else float  # NaN is the same as NaN.
    parts = tuple(map(_unordered, raw))
    code = raw[0][0] if raw and type(raw[0]) is Tag else None
    if code in _SETS:
        return set, frozenset(parts[1:])
    if code in _MAPS:
        return dict, frozenset(zip(parts[1::2], parts[2::2], strict=True))
    # A checkpointer that keeps JSON gives a tuple back as a list.
    return parts[1:] if code == Code.TUPLE else parts

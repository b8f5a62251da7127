"""Makes the live snapshot what loading its record would give.

A container that the tracker made stays the same object while it stays in its place, as it does in
the native engine. Any other is replaced by a copy.
"""

from typing import Any, NamedTuple

from .._values import flatten, rebuild
from .._values.tags import FIRST_MUTABLE, Code
from .codec import LEAVES, is_tagged


class Held(NamedTuple):
    """A live value that the tracker made."""

    value: Any
    #: By key, or by index. Those of an object are its parts.
    children: dict[Any, "Held"]
    #: Whether whatever held the value before can go on holding it.
    fits: bool = False


def settle(raw: Any, live: Any = None, again: Any = None, before: Held | None = None) -> Held:
    """`raw` was made from `live`, and `before` is what was in its place at the last record.

    `again` is `live` from a second look. It is another object if it was made just to be saved.
    """
    if type(raw) in LEAVES:
        return Held(raw, {}, type(live) is type(raw))
    tagged = is_tagged(raw)
    first, second = (_parts_of(live), _parts_of(again)) if tagged else (live, again)
    steps = list(raw) if type(raw) is dict else range(tagged, len(raw))
    if not (_is_like(first, raw) and _is_like(second, raw)):
        first = second = dict.fromkeys(steps)
        live, again, before = None, None, None

    earlier = {} if before is None else before.children
    # An item of a list is still in its place when others come or go before it.
    moving = {id(one.value): one for one in earlier.values()} if type(raw) is list else {}
    still_here = moving.keys() & {id(first[step]) for step in steps}
    children, parts, all_fit = {}, raw.copy(), True
    for step in steps:
        previous = earlier.get(step)
        if id(first[step]) in still_here:
            previous = moving.pop(id(first[step]), None)
        elif previous is not None and id(previous.value) in still_here:
            previous = None
        child = settle(raw[step], first[step], second[step], previous)
        parts[step], all_fit = child.value, all_fit and child.fits
        if type(raw[step]) not in LEAVES:
            children[step] = child

    is_ours = before is not None and before.value is live
    if not tagged and is_ours:
        for step in steps:
            live[step] = parts[step]
        return Held(live, children, True)
    if is_ours and all_fit and not _has_unsaved_attributes(live, parts):
        return Held(live, children, True)
    is_unshared = live is not again or (tagged and live is not None and raw[0][0] < FIRST_MUTABLE)
    return Held(rebuild(parts) if tagged else parts, children, is_unshared and all_fit)


def _parts_of(value: Any) -> Any:
    return None if value is None else flatten(value)


def _is_like(container: Any, raw: Any) -> bool:
    if type(container) is not type(raw) or len(container) != len(raw):
        return False
    if type(raw) is dict:
        return [*map(type, container)] == [*map(type, raw)] and [*container] == [*raw]
    return not is_tagged(raw) or bool(container[0] == raw[0])


def _has_unsaved_attributes(value: Any, parts: list[Any]) -> bool:
    is_structure = parts[0][0] in (Code.DATACLASS, Code.MODEL)
    return is_structure and getattr(value, "__dict__", parts[1]) is not parts[1]

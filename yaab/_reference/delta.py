"""The operations that turn one raw value into another."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from .codec import PLAIN_KEYS, corrupt, pack

SET, DROP, SPLICE = range(3)
_OPERAND_COUNTS = {SET: 2, DROP: 1, SPLICE: 3}


def diff(old: Any, new: Any, path: list[Any]) -> Iterator[list[Any]]:
    """At the root, where `path` is empty, both must be dicts or both lists."""
    if type(old) is dict and type(new) is dict:
        # Setting a new key appends it, so keys that moved are dropped and set again.
        unseen = iter(old)
        kept = set()
        for key in new:
            if key not in unseen:
                break
            kept.add(key)
        yield from ([DROP, *path, key] for key in old if key not in kept)
        for key, value in new.items():
            if key in kept:
                yield from diff(old[key], value, [*path, key])
            else:
                yield [SET, *path, key, value]
    elif type(old) is list and type(new) is list:
        for removed, added in _differing_runs(old, new):
            if len(removed) != len(added):
                yield [SPLICE, *path, added.start, len(removed), new[added.start : added.stop]]
                continue
            for old_index, index in zip(removed, added, strict=True):
                yield from diff(old[old_index], new[index], [*path, index])
    elif old is not new and pack(old) != pack(new):
        yield [SET, *path, new]


def _differing_runs(old: list[Any], new: list[Any]) -> Iterator[tuple[range, range]]:
    before, after = list(map(pack, old)), list(map(pack, new))
    same = 0
    while same < min(len(old), len(new)) and before[same] == after[same]:
        same += 1
    for verb, *ends in SequenceMatcher(None, before[same:], after[same:]).get_opcodes():
        if verb != "equal":
            old_start, old_end, start, end = (same + end for end in ends)
            yield range(old_start, old_end), range(start, end)


def apply(raw: Any, operation: Any) -> None:
    _require(type(operation) is list and bool(operation) and _within(operation[0], SPLICE))
    code, *rest = operation
    count = _OPERAND_COUNTS[code]
    _require(len(rest) >= count)
    target, operands = raw, rest[-count:]
    for step in rest[:-count]:
        _require(_has(target, step))
        target = target[step]

    if code == SET:
        step, value = operands
        _require(type(step) in PLAIN_KEYS if type(target) is dict else _has(target, step))
        target[step] = value
    elif code == DROP:
        _require(type(target) is dict and _has(target, operands[0]))
        del target[operands[0]]
    else:
        start, removed, items = operands
        _require(type(target) is list and type(items) is list)
        _require(_within(start, len(target)) and _within(removed, len(target) - start))
        target[start : start + removed] = items


def _within(number: Any, most: int) -> bool:
    return type(number) is int and 0 <= number <= most


def _has(container: Any, step: Any) -> bool:
    if type(container) is dict:
        return type(step) in PLAIN_KEYS and step in container
    return type(container) is list and _within(step, len(container) - 1)


def _require(fits: bool) -> None:
    if not fits:
        raise corrupt("holds a change that does not fit its parent")

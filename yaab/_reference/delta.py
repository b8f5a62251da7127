"""The operations that turn one raw value into another."""

from bisect import bisect
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from .._layout import DROP, SET, SPLICE
from .codec import pack

# A splice of text must spare this many items, and one part in this many of the new text.
_LEAST_SHARED, _LEAST_SHARED_PART = 64, 8
# Bytes that keep their length are compared in this many pieces, of at least this size.
_PIECES, _LEAST_PIECE = 256, 1024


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
        splices = _text_splices(old, new) if type(old) is type(new) in (str, bytes) else []
        yield from [[SPLICE, *path, *splice] for splice in splices] or [[SET, *path, new]]


def _text_splices(old: Any, new: Any) -> list[tuple[int, int, Any]]:
    """The operands that turn one str or bytes into another, or none if the two share too little."""
    if type(old) is bytes and len(old) == len(new):  # An array's changes may lie far apart.
        size = max(_LEAST_PIECE, len(new) // _PIECES)
        pieces = [(at, old[at : at + size], new[at : at + size]) for at in range(0, len(new), size)]
        splices = [_splice(at, before, after) for at, before, after in pieces if before != after]
    else:
        splices = [_splice(0, old, new)]
    shared = len(new) - sum(len(added) for _, _, added in splices)
    return splices if shared >= max(_LEAST_SHARED, len(new) // _LEAST_SHARED_PART) else []


def _splice(offset: int, old: Any, new: Any) -> tuple[int, int, Any]:
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    return offset + start, len(old) - start - end, new[start : len(new) - end]


def _shared_length(old: Any, new: Any) -> int:
    lengths = range(1, min(len(old), len(new)) + 1)
    return bisect(lengths, False, key=lambda length: old[:length] != new[:length])


def _differing_runs(old: list[Any], new: list[Any]) -> Iterator[tuple[range, range]]:
    before, after = list(map(pack, old)), list(map(pack, new))
    same = 0
    while same < min(len(old), len(new)) and before[same] == after[same]:
        same += 1
    for verb, *ends in SequenceMatcher(None, before[same:], after[same:]).get_opcodes():
        if verb != "equal":
            old_start, old_end, start, end = (same + end for end in ends)
            yield range(old_start, old_end), range(start, end)

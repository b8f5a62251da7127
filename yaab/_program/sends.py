"""Sends that are given the same large value store it once.

The first holds the value. A later one has None in its place, and lists that place under "same" as
`[distance, step, ...]`: the value is at the same path in the argument of the Send that is so many
Sends to this node earlier. Lists of tasks are only joined, or split by node, which keeps distances.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Final, TypeAlias

from .._core import encode_checkpoint
from .._values import flatten, rebuild
from .._values.structures import kind_of
from .._values.tags import Code
from ..exceptions import CorruptCheckpointError, SerializationError
from .commands import Entry

Path: TypeAlias = tuple[str | int, ...]

#: A smaller value is stored with each Send, and so is any value of fewer Sends than this.
_LEAST_BYTES: Final = 256
_LEAST_SENDS: Final = 4
# How far an argument is searched.
_MOST_DEPTH: Final = 3
_MOST_ITEMS: Final = 16
_MOST_KEYS: Final = 1000
_SCALARS: Final = (type(None), bool, int, float)


def stored_once(entries: list[Entry]) -> list[Entry]:
    """The same tasks, whose arguments are whole. Neither they nor their arguments are changed."""
    if len(entries) < _LEAST_SENDS:
        return entries
    # Searching would take longer than running many small Sends, so a few are measured first.
    middle = len(entries) // 2
    sample = (*entries[:4], *entries[middle : middle + 2], *entries[-4:])
    if not any(type(entry) is dict and _size_of(entry) > _LEAST_BYTES for entry in sample):
        return entries
    finders: dict[str, _Finder] = defaultdict(_Finder)
    return [
        finders[entry["node"]].take(entry) if type(entry) is dict else entry for entry in entries
    ]


class _Finder:
    """Takes the Sends to one node, in order."""

    def __init__(self) -> None:
        self._count = 0
        #: By place and identity: the number of the Send that holds a value, and that value.
        self._holders: dict[tuple[Path, int], tuple[int, Any]] = {}
        self._sizes: dict[int, int] = {}

    def take(self, send: dict[str, Any]) -> dict[str, Any]:
        self._count += 1
        found: list[tuple[int, int, Path]] = []
        self._search(send["arg"], (), found)
        if not found:
            return send
        found.sort(key=lambda repeat: -repeat[0])
        argument = send["arg"]
        for _, _, path in found:
            argument = _replaced(argument, path, None)
        same = [[distance, *path] for _, distance, path in found]
        return {"node": send["node"], "arg": argument, "same": same}

    def _search(self, value: Any, path: Path, found: list[tuple[int, int, Path]]) -> None:
        """Adds the size, the distance and the path of each large value that is repeated."""
        cls = type(value)
        if cls in _SCALARS or ((cls is str or cls is bytes) and len(value) < _LEAST_BYTES):
            return
        if (holder := self._holders.get((path, id(value)))) is not None:
            if id(value) not in self._sizes:
                self._sizes[id(value)] = _size_of(value)
            if self._sizes[id(value)] >= _LEAST_BYTES:
                found.append((self._sizes[id(value)], self._count - holder[0], path))
            return
        before = len(found)
        if len(path) < _MOST_DEPTH:
            for step, child in _searchable(value):
                self._search(child, (*path, step), found)
        if len(found) == before:  # Only a value that is stored whole can be referred to.
            self._holders[path, id(value)] = self._count, value


class Arguments:
    """Puts the arguments of a list of tasks together again."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._indexes: dict[str, list[int]] = {}
        for index, entry in enumerate(entries):
            if type(entry) is dict:
                self._indexes.setdefault(entry["node"], []).append(index)

    def holder_of(self, send: dict[str, Any], index: int, which: int = 0) -> int:
        """The index of the Send that holds a value for this one. Its largest comes first."""
        indexes, distance = self._indexes[send["node"]], send["same"][which][0]
        place = bisect_left(indexes, index)
        if not 0 < distance <= place:
            raise IndexError(distance)
        holder: int = indexes[place - distance]
        return holder

    def whole(self, entries: Sequence[Any], index: int) -> Any:
        """The argument of `entries[index]`. It shares its parts with the entries."""
        send = entries[index]
        argument = send["arg"]
        try:
            for which, (_, *path) in enumerate(send["same"]):
                value = entries[self.holder_of(send, index, which)]["arg"]
                with suppress(KeyError):  # A class has lost that field since.
                    for step in path:
                        value = _children(value)[step]
                    argument = _replaced(argument, path, value)
        except (IndexError, TypeError, ValueError) as error:
            raise CorruptCheckpointError("a stored Send refers to nothing") from error
        return argument


def make_whole(entries: list[Any]) -> bool:
    """Give each Send all of its argument, in place. Returns whether any lacked a part."""
    lacking = [i for i, entry in enumerate(entries) if type(entry) is dict and "same" in entry]
    arguments = Arguments(entries)
    for index in lacking:
        entries[index] = {"node": entries[index]["node"], "arg": arguments.whole(entries, index)}
    return bool(lacking)


def _size_of(value: Any) -> int:
    try:
        return len(encode_checkpoint(value))
    except SerializationError:  # The Send that holds it is refused, with the path to the cause.
        return _LEAST_BYTES + 1


def _children(value: Any) -> Any:
    """By key, index or field. Empty for a value whose parts are never shared."""
    cls = type(value)
    if cls is dict or cls is list or cls is tuple:
        return value
    kind = None if cls is str or cls is bytes else kind_of(cls)
    if kind in (Code.DATACLASS, Code.MODEL, Code.NAMED_TUPLE):
        with suppress(SerializationError):
            if (parts := flatten(value))[0][0] == kind:  # It may have an encoder.
                is_tuple = kind is Code.NAMED_TUPLE
                return dict(zip(parts[1::2], parts[2::2], strict=True)) if is_tuple else parts[1]
    return {}


def _searchable(value: Any) -> Iterable[tuple[str | int, Any]]:
    children = _children(value)
    if type(children) is not dict:
        return enumerate(children) if len(children) <= _MOST_ITEMS else ()
    if len(children) > _MOST_KEYS:
        return ()
    return [item for item in children.items() if type(item[0]) in (str, int)]


def _replaced(value: Any, path: Sequence[Any], new: Any) -> Any:
    """A copy of the containers along `path`, with `new` at its end."""
    if not path:
        return new
    children: Any = _children(value)
    children = children.copy() if type(children) is dict else list(children)
    children[path[0]] = _replaced(children[path[0]], path[1:], new)
    if type(value) in (dict, list, tuple):
        return tuple(children) if type(value) is tuple else children
    if isinstance(value, tuple):
        return tuple.__new__(type(value), children.values())
    parts = flatten(value)
    return rebuild([parts[0], children, *parts[2:]])

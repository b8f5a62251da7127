"""Stores LangGraph's values by reference to the state that the node started with.

That state is in the thread already. LangGraph holds a chat in several places at once, such as a
channel, a Send's argument and a subgraph's input. Packed, each of those is a few numbers and the
messages that are new.

Values are taken apart into atoms. An atom is text, a number, or the encoding of anything else.

| packed | stands for |
| --- | --- |
| an atom | itself |
| a dict | a dict of the values that it packs |
| ["at", index] | that atom of the start |
| ["list", part...] | a list. A part is a packed item, or ["run", index, count] |
| ["send", node, timeout, packed] | a Send |
| ["holder", atom, packed] | that atom, with what is packed as its `value` |
| ["form", form] | a value that only LangGraph's serializer takes, as forms.py stores it |
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final, TypeAlias

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Overwrite, Send

from ..._core import decode_checkpoint, encode_checkpoint, engine
from ..._program.states import State
from ..._values import CATALOG
from ...exceptions import SerializationError
from ..forms import Forms

Packed: TypeAlias = Any

EMPTY_LIST: Final = ["list"]

_PLAIN: Final = frozenset({str, int, float, bool, type(None)})
_MAX_DEPTH: Final = 4
_FORMS: Final = Forms(JsonPlusSerializer())
#: A reference to shorter text would save nothing.
_SHORT_TEXT: Final = 8


class Packer:
    """`start` must be the same for packing and for unpacking. Any OS thread may use it."""

    def __init__(self, start: State) -> None:
        self._start = start
        self._by_key = {key: list(_atoms_in(value, 1)) for key, value in start.items()}
        self._atoms = [atom for atoms in self._by_key.values() for atom in atoms]
        self._places: dict[Any, int] = {}
        for place, atom in enumerate(self._atoms):
            if type(atom) is bytes or (type(atom) is str and len(atom) > _SHORT_TEXT):
                self._places.setdefault(atom, place)

    def copy_of_start(self) -> State:
        copied: State = engine.copy_value(self._start)
        return copied

    def items_at_start(self, key: str) -> list[Packed]:
        """As `items_of` gives them, for a key whose value is a list."""
        return self._by_key.get(key, [])

    def pack(self, value: Any, depth: int = 0) -> Packed:
        if type(value) is list:
            return self._pack_list(value.copy(), depth)
        if _is_split(value, depth):
            return {key: self.pack(item, depth + 1) for key, item in value.copy().items()}
        if type(value) is Send:
            return ["send", value.node, _atom_of(value.timeout), self.pack(value.arg, depth)]
        if type(value) is Overwrite or getattr(type(value), "_fields", None) == ("value",):
            return ["holder", _atom_of(_holding(value, None)), self.pack(value.value, depth)]
        place = self._places.get(atom := _atom_of(value))
        return atom if place is None else ["at", place]

    def unpack(self, packed: Packed) -> Any:
        if type(packed) is dict:
            return {key: self.unpack(item) for key, item in packed.items()}
        match packed:
            case ["at", place]:
                return _value_of(self._atoms[place])
            case ["list", *_]:
                return list(map(self.unpack, self.items_of(packed)))
            case ["send", node, timeout, argument]:
                return Send(node, self.unpack(argument), timeout=_value_of(timeout))
            case ["holder", holder, held]:
                return _holding(_value_of(holder), self.unpack(held))
            case ["form", form]:
                if CATALOG.get().registered_only:
                    raise SerializationError(
                        "a value was stored by LangGraph's serializer, which loads any class, but "
                        "the saver has registered_only=True"
                    )
                return _FORMS.load(form)
        return _value_of(packed)

    def items_of(self, packed: Packed) -> list[Packed]:
        """Those of a packed list. Items that are stored alike are equal."""
        items = []
        for part in packed[1:]:
            if type(part) is list and part[0] == "run":
                items += self._atoms[part[1] : part[1] + part[2]]
            else:
                items.append(part)
        return items

    def _pack_list(self, items: list[Any], depth: int) -> Packed:
        if not {Send, Overwrite}.isdisjoint(map(type, items)) or _holds_lists(items, depth):
            return ["list", *(self.pack(item, depth + 1) for item in items)]
        packed: list[Any] = ["list"]
        known, run = self._atoms, None
        for atom in map(_atom_of, items):
            following = known[run[1] + run[2] : run[1] + run[2] + 1] if run else None
            if run and following == [atom] and type(atom) in (bytes, str):
                run[2] += 1
            elif (place := self._places.get(atom)) is not None:
                packed.append(run := ["run", place, 1])
            else:
                packed.append(atom)
                run = None
        return packed


def pack_as_langgraph_does(value: Any) -> Packed | None:
    """For a value that our codec refuses. None if that will not do either."""
    try:
        return None if CATALOG.get().registered_only else ["form", _FORMS.dump(value)]
    except (TypeError, ValueError):
        return None


def _is_split(value: Any, depth: int) -> bool:
    return type(value) is dict and depth < _MAX_DEPTH and {str}.issuperset(map(type, value))


def _holds_lists(items: list[Any], depth: int) -> bool:
    return bool(items) and type(items[0]) is list and depth < _MAX_DEPTH


def _atoms_in(value: Any, depth: int) -> Iterator[Any]:
    if type(value) is list:
        yield from map(_atom_of, value)
    elif _is_split(value, depth):
        for item in value.values():
            yield from _atoms_in(item, depth + 1)
    else:
        yield _atom_of(value)


def _holding(holder: Any, value: Any) -> Any:
    """An Overwrite, or the named tuple in which a checkpoint has a DeltaChannel's value."""
    is_overwrite = type(holder) is Overwrite
    return replace(holder, value=value) if is_overwrite else holder._replace(value=value)


def _atom_of(value: Any) -> Any:
    return value if type(value) in _PLAIN else encode_checkpoint(value)


def _value_of(atom: Any) -> Any:
    return decode_checkpoint(atom) if type(atom) is bytes else atom

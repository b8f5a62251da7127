"""Live values to raw values to MessagePack, and back.

A raw value is what a frame holds: leaves, lists, dicts keyed by str or int, and lists that start
with a Tag, which stand for everything else.

The walks use loops, not comprehensions, so that 500 levels take 500 Python frames.
"""

from collections.abc import Callable
from typing import Any

import msgpack

from .._layout import MAX_FRAME_SIZE
from .._values import Tag, flatten, locate, rebuild, too_repetitive
from .._values.standard import interleave, pair_up
from .._values.tags import Code
from ..exceptions import CorruptCheckpointError, SerializationError

MAX_DEPTH = 500

LEAVES = frozenset({type(None), bool, int, float, str, bytes})
PLAIN_KEYS = frozenset({str, int})

# A weight stands for the memory that a copy takes, and is 1 for an item. The copies of heavy
# containers that are held more than once may weigh only so much.
_CONTAINER_WEIGHT, _HEAVY, _MOST_REPEATED = 16, 128, 1 << 24

_PAIRS = Tag.of(Code.PAIRS)


def too_large() -> SerializationError:
    return SerializationError("one record cannot exceed 256 MiB; keep large data outside the state")


def corrupt(problem: str) -> CorruptCheckpointError:
    return CorruptCheckpointError(f"a record {problem}")


def is_tagged(raw: Any) -> bool:
    return type(raw) is list and bool(raw) and type(raw[0]) is Tag


def to_raw(value: Any, depth: int = 0, /) -> Any:
    """`depth` counts the containers around `value`."""
    return _Flattener(LEAVES).walk(value, depth)


def checked_raw(raw: Any) -> Any:
    """`raw` again, unless it is too deep or too large to save."""
    return _Flattener(LEAVES | {Tag}).walk(raw, 0)


class _Flattener:
    def __init__(self, leaves: frozenset[type]) -> None:
        self._leaves = leaves
        self._least_size = self._weight = self._repeated = 0
        # A container that is referred to many times is walked once at each depth, so that a small
        # value which would encode to terabytes is refused before it fills the memory.
        self._walked: dict[tuple[int, int], tuple[Any, Any, int, int]] = {}

    def walk(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls in self._leaves:
            self._count(len(value) if cls is str or cls is bytes else 9 if cls is float else 1)
            return value
        if depth >= MAX_DEPTH:
            raise SerializationError("the value is nested more than 500 deep, or contains itself")
        if seen := self._walked.get((id(value), depth)):
            _, raw, size, weight = seen
            self._count(size)
            self._weight += weight
            self._repeated += weight if weight >= _HEAVY else 0
            if self._repeated > _MOST_REPEATED:
                raise too_repetitive()
            return raw

        size_before, weight_before = self._least_size, self._weight
        if cls is list:
            parts = value.copy()
        else:
            parts = [_PAIRS, *interleave(value.copy())] if cls is dict else flatten(value)
        if type(parts) is str:
            return self.walk(parts, depth)
        self._count(1)
        self._weight += _CONTAINER_WEIGHT + len(parts)
        raw = parts.copy()
        for index in range(cls is not list, len(parts)):
            try:
                raw[index] = self.walk(parts[index], depth + 1)
            except SerializationError as error:
                locate(error, parts, index)
                raise
        if cls is dict and PLAIN_KEYS.issuperset(map(type, raw[1::2])):
            raw = pair_up(*raw[1:])
        size, weight = self._least_size - size_before, self._weight - weight_before
        self._walked[id(value), depth] = value, raw, size, weight
        return raw

    def _count(self, size: int) -> None:
        self._least_size += size
        if self._least_size > MAX_FRAME_SIZE:
            raise too_large()


def materialize(raw: Any, /) -> Any:
    """The live value of `raw`, sharing no container with it."""
    return _copy(raw, rebuild, 0)


def copy_raw(raw: Any, depth: int = 0) -> Any:
    return _copy(raw, list, depth)


def _copy(raw: Any, finish_tagged: Callable[[list[Any]], Any], depth: int) -> Any:
    if type(raw) in LEAVES:
        return raw
    if type(raw) is Tag:
        raise corrupt("holds a type tag in the wrong place")
    if depth >= MAX_DEPTH:
        raise corrupt("is nested more than 500 deep")
    tagged = is_tagged(raw)
    live = raw.copy()
    for step in raw if type(raw) is dict else range(tagged, len(raw)):
        live[step] = _copy(raw[step], finish_tagged, depth + 1)
    return finish_tagged(live) if tagged else live


def copy_value(value: Any, depth: int = 0, /) -> Any:
    """`value` as it would come back from a store."""
    return materialize(to_raw(value, depth))


def pack(raw: Any) -> bytes:
    packed: bytes = msgpack.packb(_to_wire(raw))
    return packed


def pack_array(items: list[bytes]) -> bytes:
    """An array of values that are packed already."""
    header: bytes = msgpack.Packer().pack_array_header(len(items))
    return header + b"".join(items)


def _to_wire(raw: Any) -> Any:
    cls = type(raw)
    if cls is list:
        return list(map(_to_wire, raw))
    if cls is dict:
        return dict(zip(map(_to_wire, raw), map(_to_wire, raw.values()), strict=True))
    if cls is Tag:
        return msgpack.ExtType(raw[0], raw[1:])
    if cls is int and not -(2**63) <= raw < 2**64:
        payload = raw.to_bytes(raw.bit_length() // 8 + 1, "big", signed=True)
        return msgpack.ExtType(Code.BIG_INT, payload)
    if cls is str and not raw.isascii():
        try:
            raw.encode()
        except UnicodeEncodeError:
            return msgpack.ExtType(Code.SURROGATE_STR, raw.encode(errors="surrogatepass"))
    return raw


def unpack(body: bytes, wrappers: int = 0) -> Any:
    """`wrappers` is how many levels of nesting a record adds around its values."""
    try:
        # Unpacking allocates what each array claims. Skipping finds a false claim for nothing.
        skipper = msgpack.Unpacker(max_buffer_size=len(body))
        skipper.feed(body)
        skipper.skip()
        unpacked = msgpack.unpackb(
            body, ext_hook=_from_extension, object_pairs_hook=tuple, strict_map_key=False
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise corrupt("is not one MessagePack value") from error
    return _from_wire(unpacked, MAX_DEPTH + wrappers)


def _from_extension(code: int, payload: bytes) -> Any:
    if code == Code.BIG_INT:
        return int.from_bytes(payload, "big", signed=True)
    if code == Code.SURROGATE_STR:
        return payload.decode(errors="surrogatepass")
    return Tag(bytes([code]) + payload)


def _from_wire(unpacked: Any, levels_left: int) -> Any:
    """A map comes as a tuple of pairs."""
    cls = type(unpacked)
    if cls is msgpack.Timestamp:
        raise corrupt("holds an unknown extension type")
    if cls is not list and cls is not tuple:
        return unpacked
    if levels_left == 0:
        raise corrupt("is nested more than 500 deep")
    raw: Any = unpacked if cls is list else {}
    for step, child in enumerate(unpacked) if cls is list else unpacked:
        if type(step) not in PLAIN_KEYS:
            raise corrupt("has a map key that is not a str or an int")
        raw[step] = _from_wire(child, levels_left - 1)
    return raw

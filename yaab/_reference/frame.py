"""The envelope around every stored body: a header in front, a checksum behind."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest

from yaab._reference.codec import (
    MAX_FRAME_SIZE,
    corrupt,
    materialize,
    pack,
    to_raw,
    too_large,
    unpack,
)

_MAGIC_AND_VERSION = b"YAAB\x02"
_HEADER = struct.Struct(">5sBIQ")  # magic and version, kind, body length, parent's checksum
_CHECKSUM_SIZE = 8
_OVERHEAD = _HEADER.size + _CHECKSUM_SIZE


class Kind(IntEnum):
    VALUE = 0
    FULL = 1
    DELTA = 2
    NOTE = 3
    #: A full frame that stands in for a pruned history, under the name of the record it replaced.
    BASE = 4


class Frame(NamedTuple):
    kind: Kind
    parent: int
    body: bytes


def seal(kind: Kind, parent: int, raw: Any) -> bytes:
    body = pack(raw)
    if len(body) + _OVERHEAD > MAX_FRAME_SIZE:
        raise too_large()
    checked = _HEADER.pack(_MAGIC_AND_VERSION, kind, len(body), parent) + body
    return checked + xxh3_64_digest(checked)


def open_frame(frame: bytes) -> Frame:
    if len(frame) < _OVERHEAD or not frame.startswith(_MAGIC_AND_VERSION):
        raise corrupt("is damaged, or is not in format 2")
    if len(frame) > MAX_FRAME_SIZE:
        raise corrupt("exceeds 256 MiB")
    _, kind, length, _ = _HEADER.unpack_from(frame)
    if length != len(frame) - _OVERHEAD:
        raise corrupt("has the wrong length")
    if xxh3_64_digest(frame[:-_CHECKSUM_SIZE]) != frame[-_CHECKSUM_SIZE:]:
        raise corrupt("fails its checksum")
    if kind > max(Kind):
        raise corrupt("is of an unknown kind")
    body = frame[_HEADER.size : -_CHECKSUM_SIZE]
    return Frame(Kind.FULL if is_full(frame) else Kind(kind), parent_of(frame), body)


def parent_of(frame: bytes) -> int:
    _, kind, _, parent = _HEADER.unpack_from(frame)
    return 0 if kind == Kind.BASE else int(parent)


def name_of(frame: bytes) -> int:
    """What the next frame names as its parent."""
    _, kind, _, replaced = _HEADER.unpack_from(frame)
    return int(replaced) if kind == Kind.BASE else int.from_bytes(frame[-_CHECKSUM_SIZE:], "big")


def is_full(frame: bytes) -> bool:
    return len(frame) >= _OVERHEAD and _HEADER.unpack_from(frame)[1] in (Kind.FULL, Kind.BASE)


def encode_checkpoint(value: Any, /) -> bytes:
    return seal(Kind.VALUE, 0, to_raw(value))


def decode_checkpoint(blob: bytes, /) -> Any:
    frame = open_frame(bytes(memoryview(blob)))
    if frame.kind is not Kind.VALUE:
        raise corrupt("of a thread is read through its saver")
    return materialize(unpack(frame.body))

"""The envelope around every stored body: a header in front, a checksum behind."""

from contextlib import suppress
from typing import Any, NamedTuple

from msgpack import Unpacker, UnpackException
from xxhash import xxh3_64_digest

from .._layout import (
    CHECKSUM_SIZE,
    ENCRYPTED,
    HEADER,
    KIND_AT,
    MAX_FRAME_SIZE,
    OVERHEAD,
    Kind,
    is_full,
    name_of,
    parent_of,
)
from .codec import (
    corrupt,
    materialize,
    pack,
    to_raw,
    too_large,
    unpack,
)

__all__ = [
    "Frame",
    "Kind",
    "decode_checkpoint",
    "encode_checkpoint",
    "is_full",
    "name_of",
    "open_frame",
    "parent_of",
    "seal",
    "seal_packed",
    "stamp",
]

_MAGIC = b"YAAB"
_OLDEST_VERSION, _VERSION = 2, 3
# An array header and two 64-bit integers.
_LONGEST_STAMP = 5 + 9 + 9


class Frame(NamedTuple):
    kind: Kind
    parent: int
    body: bytes


def seal(kind: Kind, parent: int, raw: Any) -> bytes:
    return seal_packed(kind, parent, pack(raw))


def seal_packed(kind: Kind, parent: int, body: bytes) -> bytes:
    if len(body) + OVERHEAD > MAX_FRAME_SIZE:
        raise too_large()
    checked = HEADER.pack(_MAGIC + bytes([_VERSION]), kind, len(body), parent) + body
    return checked + xxh3_64_digest(checked)


def open_frame(frame: bytes) -> Frame:
    version = frame[len(_MAGIC)] if len(frame) >= OVERHEAD and frame.startswith(_MAGIC) else 0
    if version < _OLDEST_VERSION:
        raise corrupt("is damaged, or is not in format 2 or 3")
    if damage := _find_damage(frame):
        newer = "is damaged, or a newer release of yaab wrote it"
        raise corrupt(newer if version > _VERSION else damage)
    if version > _VERSION:
        later = "is in a later format: a newer release of yaab wrote it, so upgrade to read it"
        raise corrupt("is encrypted" if version & ENCRYPTED else later)
    kind = frame[KIND_AT]
    if kind > max(Kind):
        raise corrupt("is of an unknown kind")
    body = frame[HEADER.size : -CHECKSUM_SIZE]
    return Frame(Kind.FULL if is_full(frame) else Kind(kind), parent_of(frame), body)


def _find_damage(frame: bytes) -> str | None:
    if len(frame) > MAX_FRAME_SIZE:
        return "exceeds 256 MiB"
    _, _, length, _ = HEADER.unpack_from(frame)
    if length != len(frame) - OVERHEAD:
        return "has the wrong length"
    if xxh3_64_digest(frame[:-CHECKSUM_SIZE]) != frame[-CHECKSUM_SIZE:]:
        return "fails its checksum"
    return None


def stamp(frame: bytes, /) -> tuple[int, int]:
    """A record's step and time. Checks the frame, but decodes only the start of its body."""
    start = Unpacker(read_size=_LONGEST_STAMP, max_buffer_size=2**31 - 1)
    start.feed(open_frame(frame).body[:_LONGEST_STAMP])
    with suppress(UnpackException, ValueError):
        length, step, time = start.read_array_header(), start.unpack(), start.unpack()
        if length >= 2 and type(step) is type(time) is int:
            return step, time
    raise corrupt("has a malformed body")


def encode_checkpoint(value: Any, /) -> bytes:
    """Return `value` as one checksummed frame, which `decode_checkpoint` reads.

    Raises SerializationError if the value cannot be saved.
    """
    return seal(Kind.VALUE, 0, to_raw(value))


def decode_checkpoint(blob: bytes, /) -> Any:
    frame = open_frame(blob if type(blob) is bytes else bytes(memoryview(blob)))
    if frame.kind is not Kind.VALUE:
        raise corrupt("of a thread is read through its saver")
    return materialize(unpack(frame.body))

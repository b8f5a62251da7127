"""Where things are in a frame, as in csrc/layout.h. Nothing here checks a frame."""

import struct
from enum import IntEnum
from typing import Any, TypeAlias

HEADER = struct.Struct(">5sBIQ")  # magic and version, kind, body length, parent's checksum
VERSION_AT = 4
KIND_AT = 5
CHECKSUM_SIZE = 8
OVERHEAD = HEADER.size + CHECKSUM_SIZE
MAX_FRAME_SIZE = 256 << 20

#: The bit of the version that marks an encrypted frame, and what such a frame has after its header.
ENCRYPTED = 0x80
KEY_ID = slice(HEADER.size, HEADER.size + 4)
NONCE_SIZE = 12
#: What starts anything encrypted that is no record of a thread.
ENCRYPTED_VALUE = b"YAAB\x83\x00"
#: What decrypting makes of a record that fails authentication. No engine takes it for a frame.
NOT_AUTHENTIC = bytes(OVERHEAD - 1) + b"?"

#: What frames replay to: (the last one's name, step and time, the raw snapshot, the raw notes that
#: follow it, what the chain costs to load, whether the raw values may need `materialize`)
Replayed: TypeAlias = tuple[int, int, int, Any, list[Any], int, bool]


class Kind(IntEnum):
    VALUE = 0
    FULL = 1
    DELTA = 2
    NOTE = 3
    #: A full frame that stands in for a pruned history, under the name of the record it replaced.
    BASE = 4
    #: A delta that is made within a superstep. It ends no notes, and is no step of the history.
    PROGRESS = 5
    #: A full frame that is made within a superstep, and so is no step of the history either.
    FULL_PROGRESS = 6


#: The codes of a delta's operations. docs/format.md has their operands.
SET, DROP, SPLICE, SHARE, WITHIN = range(5)

#: The kinds whose body holds operations.
DELTA_KINDS = (Kind.DELTA, Kind.PROGRESS)
_FULL_KINDS = (Kind.FULL, Kind.BASE, Kind.FULL_PROGRESS)


def parent_of(frame: bytes) -> int:
    _, kind, _, parent = HEADER.unpack_from(frame)
    return 0 if kind == Kind.BASE else int(parent)


def checksum_of(frame: bytes) -> int:
    return int.from_bytes(frame[-CHECKSUM_SIZE:], "big")


def name_of(frame: bytes) -> int:
    """What the next frame names as its parent."""
    _, kind, _, replaced = HEADER.unpack_from(frame)
    return int(replaced) if kind == Kind.BASE else checksum_of(frame)


def is_full(frame: bytes) -> bool:
    return len(frame) >= OVERHEAD and frame[KIND_AT] in _FULL_KINDS


def is_encrypted(frame: bytes) -> bool:
    return len(frame) >= OVERHEAD and bool(frame[VERSION_AT] & ENCRYPTED)

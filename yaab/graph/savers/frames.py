"""What the savers need of a frame besides replaying it. None of this is on the path of a run."""

import struct
from typing import Any, NamedTuple

from msgpack import Unpacker, UnpackException

from yaab._reference.frame import Kind, is_full, name_of, open_frame, parent_of, seal
from yaab.exceptions import CorruptCheckpointError

__all__ = ["Stamp", "base_for", "follows", "is_base", "is_full", "is_named", "is_note", "stamp_of"]

_KIND_AT = 5
# An array header and two 64-bit integers.
_LONGEST_STAMP = 5 + 9 + 9


class Stamp(NamedTuple):
    step: int
    #: Microseconds since the epoch.
    time: int


def stamp_of(thread_id: str, frame: bytes) -> Stamp:
    """Checks the frame, but decodes only the start of its body."""
    start = Unpacker(read_size=_LONGEST_STAMP, max_buffer_size=2**31 - 1)
    try:
        start.feed(open_frame(frame).body[:_LONGEST_STAMP])
        start.read_array_header()
        stamp = Stamp(start.unpack(), start.unpack())
    except (UnpackException, ValueError) as error:
        raise CorruptCheckpointError(f"thread {thread_id!r}: {error}") from None
    if type(stamp.step) is not int or type(stamp.time) is not int:
        raise CorruptCheckpointError(f"thread {thread_id!r}: a record has a malformed body")
    return stamp


def is_base(frame: bytes) -> bool:
    return is_full(frame) and frame[_KIND_AT] == Kind.BASE


def is_note(frame: bytes) -> bool:
    return len(frame) > _KIND_AT and frame[_KIND_AT] == Kind.NOTE


def is_named(frame: bytes, name: int) -> bool:
    try:
        return name_of(frame) == name
    except struct.error:
        return False


def follows(later: bytes, frame: bytes) -> bool:
    try:
        return is_named(frame, parent_of(later))
    except struct.error:
        return False


def base_for(thread_id: str, frame: bytes, raw: Any) -> bytes:
    """The frame that stands in for `frame` and all before it, which replay to `raw`."""
    return seal(Kind.BASE, name_of(frame), [*stamp_of(thread_id, frame), thread_id, raw])

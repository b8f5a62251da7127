"""What the savers need of a frame besides replaying it. None of this is on the path of a run."""

import struct
from typing import Any, NamedTuple

from .._core import engine
from .._layout import HEADER, KIND_AT, Kind, is_full, name_of, parent_of
from ..exceptions import CorruptCheckpointError
from .loading import unreadable

_PROGRESS_KINDS = (Kind.NOTE, Kind.PROGRESS, Kind.FULL_PROGRESS)
_ARRAY_OF_FIVE = 0x95


class Stamp(NamedTuple):
    step: int
    #: Microseconds since the epoch.
    time: int


def stamp_of(thread_id: str, frame: bytes) -> Stamp:
    """Checks the frame, but decodes only the start of its body."""
    try:
        return Stamp(*engine.stamp(frame))
    except CorruptCheckpointError as error:
        raise unreadable(thread_id, [frame], error) from None


def is_base(frame: bytes) -> bool:
    return is_full(frame) and frame[KIND_AT] == Kind.BASE


def vouches_for_order(oldest: bytes) -> bool:
    """Whether the steps never fall in the thread whose oldest frame this is."""
    return oldest[HEADER.size] == _ARRAY_OF_FIVE if is_base(oldest) else is_full(oldest)


def is_first(frame: bytes) -> bool:
    return parent_of(frame) == 0


def is_note(frame: bytes) -> bool:
    return len(frame) > KIND_AT and frame[KIND_AT] == Kind.NOTE


def is_progress(frame: bytes) -> bool:
    """Whether it was written while a step was under way, and so is not the record of a step."""
    return len(frame) > KIND_AT and frame[KIND_AT] in _PROGRESS_KINDS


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


def base_for(thread_id: str, frame: bytes, raw: Any, *, is_ordered: bool = False) -> bytes:
    """The frame that stands in for `frame` and all before it, which replay to `raw`."""
    step, time = stamp_of(thread_id, frame)
    return engine.base_frame(thread_id, step, time, raw, name_of(frame), is_ordered)

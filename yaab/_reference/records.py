"""Makes a thread's whole records, and rebuilds its raw snapshot from any."""

from collections.abc import Callable
from typing import Any

from .._layout import Replayed
from .codec import copy_raw, corrupt, materialize, to_raw, unpack
from .delta import apply
from .frame import Kind, name_of, open_frame, seal

#: What loading a record costs besides its bytes, in bytes.
RECORD_COST = 64


def first_frame(thread_id: str, step: int, time: int, snapshot: Any, /) -> bytes:
    """What a new Tracker would record, for a writer who has no more to add."""
    raw = to_raw(snapshot)
    materialize(raw)  # A user's class may fail to rebuild from its own parts.
    return seal(Kind.FULL, 0, [int(step), int(time), thread_id, raw])


def base_frame(thread_id: str, step: int, time: int, raw: Any, name: int, /) -> bytes:
    """What stands in for the frame called `name` and all before it, which replay to `raw`."""
    return seal(Kind.BASE, name, [int(step), int(time), thread_id, raw])


def replay(
    thread_id: str,
    frames: list[bytes],
    visit: Callable[[int, Any], object] | None = None,
    earlier: Replayed | None = None,
    /,
) -> Replayed:
    """Check and apply `frames`, which start with a full frame or follow those of `earlier`.

    `visit(step, raw)` is called after each record that is not a note. The result shares no
    container with the snapshot of `earlier`.
    """
    head, raw, cost = None, None, 0
    notes: list[Any] = []
    if earlier is not None:
        head, raw, notes, cost = earlier[0], copy_raw(earlier[3]), earlier[4].copy(), earlier[5]
    if not frames:
        raise corrupt("is missing or out of place")
    for frame in frames:
        kind, parent, packed = open_frame(frame)
        if kind is not Kind.FULL if head is None else kind is Kind.VALUE or parent != head:
            raise corrupt("is missing or out of place")
        # A value in a delta is inside an operation, but the path to it is not.
        step, time, *rest = _check_body(kind, unpack(packed, 2 if kind is Kind.DELTA else 1))
        if kind is Kind.FULL:
            if type(rest[0]) is not str or rest[0] != thread_id:
                raise corrupt("belongs to another thread")
            raw, cost = rest[1], 0
        elif kind is Kind.DELTA:
            for operation in rest:
                apply(raw, operation)
        if kind is Kind.NOTE:
            notes += rest
        else:
            notes = []
            if visit is not None:
                visit(step, raw)
        head = name_of(frame)
        cost += len(frame) + RECORD_COST
    return name_of(frames[-1]), step, time, raw, notes, cost, True


def _check_body(kind: Kind, body: Any) -> list[Any]:
    length = len(body) if type(body) is list else 0
    fits = length >= 2 if kind is Kind.DELTA else length == (4 if kind is Kind.FULL else 3)
    if not fits or type(body[0]) is not int or type(body[1]) is not int:
        raise corrupt("has a malformed body")
    return list(body)

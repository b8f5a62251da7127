"""Makes a thread's whole records, and rebuilds its raw snapshot from any."""

from collections.abc import Callable
from typing import Any

from .._layout import DELTA_KINDS, KIND_AT, Replayed
from .codec import copy_raw, corrupt, materialize, to_raw, unpack
from .frame import Frame, Kind, name_of, open_frame, seal
from .operations import LazyApplier


def cost_of(frame: bytes) -> int:
    """What loading a record costs, in bytes. Most progress is thrown away without being applied."""
    return (len(frame) + 64) // (4 if frame[KIND_AT] == Kind.PROGRESS else 1)


def first_frame(thread_id: str, step: int, time: int, snapshot: Any, /) -> bytes:
    """What a new Tracker would record, for a writer who has no more to add."""
    raw = to_raw(snapshot)
    materialize(raw)  # A user's class may fail to rebuild from its own parts.
    return seal(Kind.FULL, 0, [int(step), int(time), thread_id, raw])


def base_frame(
    thread_id: str, step: int, time: int, raw: Any, name: int, is_ordered: bool = False, /
) -> bytes:
    """What stands in for the frame called `name` and all before it, which replay to `raw`.

    `is_ordered` says that the steps of the frames after it never fall.
    """
    body = [int(step), int(time), thread_id, raw]
    return seal(Kind.BASE, name, [*body, True] if is_ordered else body)


def replay(
    thread_id: str,
    frames: list[bytes],
    visit: Callable[[int, Any], object] | None = None,
    earlier: Replayed | None = None,
    /,
) -> Replayed:
    """Check and apply `frames`, which start with a full frame or follow those of `earlier`.

    `visit(step, raw)` is called after each full frame and delta. The result shares no
    container with the snapshot of `earlier`.
    """
    head, raw, cost = None, None, 0
    notes: list[Any] = []
    if earlier is not None:
        head, raw, notes, cost = earlier[0], copy_raw(earlier[3]), earlier[4].copy(), earlier[5]
    if not frames:
        raise corrupt("is missing or out of place")
    applier = LazyApplier(raw)
    for frame in frames:
        kind, parent, _ = opened = open_frame(frame)
        if kind is not Kind.FULL if head is None else kind is Kind.VALUE or parent != head:
            raise corrupt("is missing or out of place")
        step, time, *rest = body_of(opened)
        if kind is Kind.FULL:
            if type(rest[0]) is not str or rest[0] != thread_id:
                raise corrupt("belongs to another thread")
            applier, cost = LazyApplier(rest[1]), 0
        elif kind is Kind.NOTE:
            notes += rest
        else:
            for operation in rest:
                applier.apply(operation)
        if kind in (Kind.FULL, Kind.DELTA):
            notes = []
            if visit is not None:
                visit(step, applier.caught_up())
        head = name_of(frame)
        cost += cost_of(frame)
    raw = applier.caught_up()
    return name_of(frames[-1]), step, time, raw, notes, cost + applier.copying_cost, True


def body_of(frame: Frame) -> list[Any]:
    """A record's step and time, and then what its kind holds, as raw values."""
    is_delta = frame.kind in DELTA_KINDS
    # A value in a delta may be in an operation in a WITHIN's list, but the path to it is not.
    body = unpack(frame.body, 4 if is_delta else 1)
    length = len(body) if type(body) is list else 0
    if frame.kind is Kind.FULL and length == 5 and body[4] is True:
        body, length = body[:4], 4
    fits = length >= 2 if is_delta else length == (4 if frame.kind is Kind.FULL else 3)
    if not fits or type(body[0]) is not int or type(body[1]) is not int:
        raise corrupt("has a malformed body")
    return list(body)

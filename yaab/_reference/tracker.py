"""A thread's live snapshot, and the records that keep its store in step."""

from collections.abc import Iterable
from contextlib import suppress
from time import time_ns
from typing import Any

from .._layout import DELTA_KINDS, MAX_FRAME_SIZE, WITHIN
from .._values import Tag
from .._values.tags import Code
from ..exceptions import SerializationError
from .codec import (
    PLAIN_KEYS,
    checked_raw,
    copy_raw,
    is_tagged,
    materialize,
    pack,
    pack_array,
    to_raw,
    unpack,
)
from .delta import diff
from .fold import advance_superstep
from .frame import Kind, is_full, name_of, seal, seal_packed
from .operations import apply_in_order, has_child, splices_text
from .records import cost_of
from .settling import Held, settle

# How `changes` starts a WITHIN that has no path: two items, its code, and a wide array.
_AT_THE_ROOT = bytes([0x92, WITHIN, 0xDD])
# A chain of deltas may cost twice its state to load, plus this.
_CHAIN_SLACK = 2048
# Room in a full frame for everything but the snapshot.
_FULL_FRAME_MARGIN = 2048
_BULKY = (
    *(Code.BYTEARRAY, Code.NUMPY_ARRAY, Code.CUSTOM),
    *(Code.PANDAS_INDEX, Code.SERIES, Code.DATA_FRAME),
)


class Tracker:
    """`head`, `raw` and `cost` come from `replay`. Without `raw`, the first record is full.

    The tracker takes `raw` for its own. `depth` counts the containers around its snapshot in the
    stored one. Wherever a method takes `operations`, each is packed already, and b"" is left out.
    """

    def __init__(
        self, thread_id: str, head: int = 0, raw: Any = None, cost: int = 0, depth: int = 0, /
    ) -> None:
        self._thread_id = thread_id
        self._saved = copy_raw(raw, depth)
        self._size = len(pack(raw))
        #: Of loading the chain since the last full frame.
        self.cost = cost
        self._depth = depth
        #: The checksum of the last record made, which the next one will name as its parent.
        self.head = head
        #: What the next record will hold. Change it in any way, or replace it.
        self._held: Held | None = settle(raw)
        self.snapshot: Any = self._held.value

    @property
    def size(self) -> int:
        """About how many bytes the saved snapshot takes, or 0 if there is none."""
        return self._size if self._has_saved() else 0

    @property
    def state(self) -> Any:
        state = self.snapshot.get("state") if type(self.snapshot) is dict else None
        if type(state) is not dict:
            raise RuntimeError("the snapshot has no state")
        return state

    def fold(self, reducers: dict[str, Any], updates: list[dict[str, Any] | None], /) -> None:
        """Advance the state. After a failure, the snapshot must not be recorded."""
        self.snapshot["state"] = advance_superstep(self.state, reducers, updates)

    def reclaim(self) -> None:
        """Make the snapshot what was last saved, in containers that nobody else can reach.

        What others can reach stays as it is. The native engine copies only that, and what changed.
        """
        self._held = settle(self._saved_snapshot())
        self.snapshot = self._held.value

    def record(
        self, step: int, time: int | None = None, operations: Iterable[bytes] = (), /
    ) -> bytes:
        """The frame that saves the snapshot, changes in place included.

        A delta starts with `operations`. A full frame leaves them out.

        Afterwards the snapshot is just what loading it would give: its parts share no container
        with each other, or with anything that was put into it. After a failure, nothing counts as
        saved, and the next record is a full one.
        """
        stamp, given = _stamp(step, time), _to_write(operations)
        saved, self._saved = self._saved, None
        raw = to_raw(self.snapshot, self._depth)
        frame = self._full_frame(stamp, raw)
        size = len(frame)
        if type(saved) is type(raw) and type(raw) in (dict, list):
            edits = list(diff(saved, raw, []))
            changes = list(map(pack, edits))
            if any(map(splices_text, edits)):
                self.cost += apply_in_order(copy_raw(saved), edits)
            body = pack_array([*map(pack, stamp), *given, *changes])
            if sum(map(len, changes)) < size and not self._is_too_costly(len(body), size):
                frame = seal_packed(Kind.DELTA, self.head, body)
        self._keep(raw, size)
        return self._chain(frame)

    def changes(self, *path: str | int) -> bytes:
        """As `record`, but gives one WITHIN operation at `path`, or b"" if nothing changed."""
        saved, live = self._saved_snapshot(), self.snapshot
        if not (type(saved) is type(live) is dict and PLAIN_KEYS.issuperset(map(type, live))):
            raise RuntimeError("the snapshot is not a map")
        self._saved = None
        raw = to_raw(live, self._depth)
        size = len(self._full_frame([0, 0], raw))
        edits = list(diff(saved, raw, []))
        self._keep(raw, size)
        header = _AT_THE_ROOT + len(edits).to_bytes(4)
        packed = pack([WITHIN, *path, edits]) if path else header + b"".join(map(pack, edits))
        return packed if edits else b""

    def amend(self, kind: int, step: int, operations: Iterable[bytes], /) -> bytes:
        """A delta or a progress frame of just `operations`. The snapshot is not looked at."""
        if kind not in DELTA_KINDS:
            raise ValueError("only a delta or a progress frame holds operations")
        body = pack_array([*map(pack, _stamp(step, None)), *_to_write(operations)])
        return self._chain(seal_packed(Kind(kind), self.head, body))

    def whole(self, step: int, raw: Any, is_progress: bool = False, /) -> bytes:
        """A full frame of `raw`. The snapshot is not looked at."""
        kind = Kind.FULL_PROGRESS if is_progress else Kind.FULL
        return self._chain(self._full_frame(_stamp(step, None), checked_raw(raw), kind))

    def is_full_due(self, more: int, beside: int, /) -> bool:
        """Whether `record` would make a full frame in place of a delta of `more` bytes.

        `beside` is how many more bytes the stored snapshot has than the tracker's.
        """
        return not self._has_saved() or self._is_too_costly(more, self._size + beside)

    def raw(self, *path: str | int) -> Any:
        """A raw copy of what was last saved at `path`. A fold may be under way meanwhile."""
        found = self._saved_snapshot()
        for step in path:
            if not has_child(found, step):
                raise KeyError("nothing is saved at that path")
            found = found[step]
        return found if type(found) is Tag else copy_raw(found)

    def note(self, step: int, value: Any, /) -> bytes:
        """A frame that holds `value` beside the snapshot, until the next record."""
        return self._chain(seal(Kind.NOTE, self.head, [*_stamp(step, None), to_raw(value)]))

    def changed(self, *skipped: str) -> bool:
        """Whether the state differs from the last one recorded.

        A change in place within the value of a `skipped` key may go unnoticed.
        """
        saved, state = self._saved_state(), self.state
        if skipped and type(saved) is dict and self._held is not None:
            held = self._held.children["state"].children
            same = {k: None for k in skipped if k in held and state.get(k) is held[k].value}
            saved, state = saved | same, state | same
        try:
            return pack(to_raw(state, self._depth + 1)) != pack(saved)
        except SerializationError:
            return True

    def bulk(self) -> dict[str, int]:
        """By key of the saved state, about how many bytes of arrays and the like it holds, if any.

        Those have to be read through to see whether they have changed.
        """
        saved = self._saved_state()
        sizes = {key: _bulk_of(raw) for key, raw in saved.items()} if type(saved) is dict else {}
        return {key: size for key, size in sizes.items() if size}

    def saved(self) -> Any:
        """A copy of the last state recorded."""
        return materialize(self._saved_state())

    def before_changes(self, stand_in: object = None, /) -> Any:
        """As `saved`, but a key that is unchanged has the state's own value, and no copy.

        Any other has `stand_in`, if given. Only a state whose keys are plain is looked into.
        """
        saved, state = self._saved_state(), self.state
        has_stand_ins = stand_in is not None and type(saved) is dict
        before = dict.fromkeys(saved, stand_in) if has_stand_ins else self.saved()
        for key in saved.keys() & state.keys() if type(saved) is dict else ():
            with suppress(SerializationError):
                if pack(to_raw(state[key], self._depth + 2)) == pack(saved[key]):
                    before[key] = state[key]
        return before

    def _has_saved(self) -> bool:
        return type(self._saved) in (dict, list)

    def _saved_snapshot(self) -> Any:
        if not self._has_saved():
            raise RuntimeError("nothing has been saved")
        return self._saved

    def _saved_state(self) -> Any:
        if type(self._saved) is not dict or "state" not in self._saved:
            raise RuntimeError("no state has been saved")
        return self._saved["state"]

    def _full_frame(self, stamp: list[int], raw: Any, kind: Kind = Kind.FULL) -> bytes:
        return seal(kind, self.head, [*stamp, self._thread_id, raw])

    def _is_too_costly(self, more: int, size: int) -> bool:
        may_not_fit = size > MAX_FRAME_SIZE - _FULL_FRAME_MARGIN
        return self.cost + more > 2 * size + _CHAIN_SLACK or may_not_fit

    def _keep(self, raw: Any, size: int) -> None:
        held, self._held = self._held, None
        self._held = settle(raw, self.snapshot, self.snapshot, held)
        self.snapshot = self._held.value
        self._saved, self._size = raw, size

    def _chain(self, frame: bytes) -> bytes:
        self.head = name_of(frame)
        self.cost = (0 if is_full(frame) else self.cost) + cost_of(frame)
        return frame


def _bulk_of(raw: Any) -> int:
    if is_tagged(raw) and raw[0][0] in _BULKY:
        return len(pack(raw))
    if type(raw) not in (dict, list):
        return 0
    return sum(map(_bulk_of, raw.values() if type(raw) is dict else raw))


def _to_write(operations: Iterable[bytes]) -> list[bytes]:
    given = list(operations)
    if any(type(operation) is not bytes for operation in given):
        raise TypeError("a packed operation is bytes")
    unwrapped: list[bytes] = []
    for operation in filter(None, given):
        # A reader cannot tell what a WITHIN without a path touches, so it would put nothing off.
        is_at_the_root = operation.startswith(_AT_THE_ROOT)
        unwrapped += map(pack, unpack(operation, 3)[1]) if is_at_the_root else [operation]
    return unwrapped


def _stamp(step: int, time: int | None) -> list[int]:
    """What every record's body starts with. A bool is stored as the int that it is."""
    return [int(step), time_ns() // 1000 if time is None else int(time)]

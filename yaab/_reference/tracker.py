"""A thread's live snapshot, and the records that keep its store in step."""

from time import time_ns
from typing import Any

from ..exceptions import SerializationError
from .codec import materialize, pack, to_raw
from .delta import diff
from .fold import advance_superstep
from .frame import Kind, is_full, name_of, seal
from .records import RECORD_COST

# A chain of deltas may cost twice its state to load, plus this.
_CHAIN_SLACK = 2048


class Tracker:
    """`head`, `raw` and `cost` come from `replay`. Without `raw`, the first record is full."""

    def __init__(self, thread_id: str, head: int = 0, raw: Any = None, cost: int = 0, /) -> None:
        self._thread_id = thread_id
        self._saved = raw
        self._cost = cost
        #: The checksum of the last record made, which the next one will name as its parent.
        self.head = head
        #: What the next record will hold. Change it in any way, or replace it.
        self.snapshot: Any = materialize(raw)

    @property
    def state(self) -> Any:
        state = self.snapshot.get("state") if type(self.snapshot) is dict else None
        if type(state) is not dict:
            raise RuntimeError("the snapshot has no state")
        return state

    def fold(self, reducers: dict[str, Any], updates: list[dict[str, Any] | None], /) -> None:
        """Advance the state. After a failure, the snapshot must not be recorded."""
        self.snapshot["state"] = advance_superstep(self.state, reducers, updates)

    def record(self, step: int, time: int | None = None, /) -> bytes:
        """The frame that saves the snapshot, changes in place included.

        Afterwards the snapshot is just what loading it would give: its parts share no container
        with each other, or with anything that was put into it. After a failure, nothing counts as
        saved, and the next record is a full one.
        """
        stamp = _stamp(step, time)
        saved, self._saved = self._saved, None
        raw = to_raw(self.snapshot)
        frame = seal(Kind.FULL, self.head, [*stamp, self._thread_id, raw])
        if type(saved) is type(raw) and type(raw) in (dict, list):
            body = [*stamp, *diff(saved, raw, [])]
            size = len(pack(body))
            if size < len(frame) and self._cost + size <= 2 * len(frame) + _CHAIN_SLACK:
                frame = seal(Kind.DELTA, self.head, body)
        self.snapshot = materialize(raw)
        self._saved = raw
        return self._chain(frame)

    def note(self, step: int, value: Any, /) -> bytes:
        """A frame that holds `value` beside the snapshot, until the next record."""
        return self._chain(seal(Kind.NOTE, self.head, [*_stamp(step, None), to_raw(value)]))

    def changed(self) -> bool:
        """Whether the state differs from the last one recorded."""
        saved = self._saved_state()
        try:
            return pack(to_raw(self.state, 1)) != pack(saved)
        except SerializationError:
            return True

    def saved(self) -> Any:
        """A copy of the last state recorded."""
        return materialize(self._saved_state())

    def _saved_state(self) -> Any:
        if type(self._saved) is not dict or "state" not in self._saved:
            raise RuntimeError("no state has been saved")
        return self._saved["state"]

    def _chain(self, frame: bytes) -> bytes:
        self.head = name_of(frame)
        self._cost = (0 if is_full(frame) else self._cost) + len(frame) + RECORD_COST
        return frame


def _stamp(step: int, time: int | None) -> list[int]:
    """What every record's body starts with. A bool is stored as the int that it is."""
    return [int(step), time_ns() // 1000 if time is None else int(time)]

"""Finds a thread's older records, reading no more of its history than it must.

A graph's steps never fall, so a step can be found without looking at those after it. `put` takes
steps in any order. When it writes one that falls, it turns the thread's oldest frame into a base
that does not vouch for the order. Such a thread is searched from its head back.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, pairwise, takewhile
from math import ceil
from typing import NamedTuple

from .._layout import checksum_of, is_full
from .._stores import OLDEST, Store
from .._thread.lifecycle import status_of
from ..exceptions import CorruptCheckpointError
from .frames import (
    base_for,
    follows,
    is_base,
    is_first,
    is_named,
    is_note,
    is_progress,
    stamp_of,
    vouches_for_order,
)
from .loading import Checkpoint, damage_in, replay
from .upstream import upstream_checkpoints

# After this many estimates of where a step is, the search only halves or doubles.
_ESTIMATES = 12
_MOST_FRAMES = 2**32 - 1
_FRAMES_APART = 24


class ThreadGone(Exception):
    """It was deleted or pruned while it was being read."""


class _Bound(NamedTuple):
    """One end of the range in which a step is sought. Without a frame, the end is open."""

    number: int
    step: int
    frame: bytes


def _estimate(step: int, low: _Bound, high: _Bound) -> int:
    """Where the next step starts, if all steps have as many frames."""
    if not high.frame:
        return low.number + ceil((step + 1 - low.step) * low.number / max(low.step + 0.5, 1))
    per_step = max((high.number - low.number) / max(high.step - low.step, 1), 1)
    return high.number - round((high.step - step - 1) * per_step)


def _halfway(low: _Bound, high: _Bound) -> int:
    return (low.number + high.number) // 2 if high.frame else 2 * low.number


class RecordReader:
    """A thread's frames by number. It holds no lock on the store, and keeps one chain at a time."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        #: As of the last read. 0 if the thread has no frames of ours.
        self.head = 0
        self._lease_left_ms: int | None = 0
        self._frames: list[bytes] = []
        self._first = 1
        #: The head, a number and its frame as first seen, to tell later whether it is still there.
        self._witness: tuple[int, int, bytes] | None = None
        #: How many frames of a chain were replayed for sharing, the last of them, and the result.
        self._shared: tuple[int, bytes, Checkpoint | None] = 0, b"", None

    def last(self) -> int:
        """The number of the newest frame, or 0 if the thread has none of ours."""
        number = self._read(None)
        if self.head and not self._is_head(number):
            raise self._missing("its newest records are missing")
        return number

    def chain(self, number: int) -> list[bytes]:
        """The frames that replay to frame `number`. Empty if that has been pruned."""
        return self._frames[: number - self._first + 1] if self._frame(number) is not None else []

    def at(self, step: int) -> Checkpoint | None:
        """The last record of `step`."""
        with suppress(CorruptCheckpointError):  # The long way finds out whether it is in the way.
            if (number := self._search(step)) and (frame := self._frame(number)):
                found = self._load_step(number, frame, self._load)
                if found.step == step:
                    return found
        older = next(self.backwards(step), None)
        return older if older is not None and older.step == step else None

    def backwards(self, last_step: int | None) -> Iterator[Checkpoint]:
        """The last record of each step, newest first, and then upstream's.

        It ends early if the rest is pruned or deleted meanwhile.
        """
        try:
            start = self.last() if last_step is None else self._last_up_to(last_step)
            for number, frame in self.walk(start):
                if number == start or self._step_of(frame) <= (last_step or 0):
                    load = self._load if number == start else self._load_next
                    checkpoint = self._load_step(number, frame, load)
                    yield checkpoint
                    last_step = checkpoint.step - 1
            if self._first_frame() is not None or not self.head:
                yield from upstream_checkpoints(self.store, self.thread_id, last_step)
        except ThreadGone:
            return
        except CorruptCheckpointError:
            if not self.is_gone():
                raise

    def walk(self, start: int) -> Iterator[tuple[int, bytes]]:
        """The frames from number `start` back, with their numbers. They are not checked."""
        for last, chain in self.chains(start):
            yield from zip(range(last, 0, -1), reversed(chain), strict=False)

    def chains(self, number: int) -> Iterator[tuple[int, list[bytes]]]:
        """From the chain that ends at `number` back, each with the number of its last frame."""
        later = b""
        while number > 0 and not is_base(later):
            chain = self.chain(number)
            if later:
                self._check_link(number, chain[-1] if chain else b"", later)
            elif not chain:
                raise ThreadGone
            yield number, chain
            number, later = number - len(chain), chain[0]

    def is_gone(self) -> bool:
        """Whether what looks like damage is another thread that has taken this one's place."""
        if self._witness is None:
            return False
        old_head, number, frame = self._witness
        _, _, head, _ = self.store.read(self.thread_id, 0) or ([], 0, 0, 0)
        return head != old_head and not self._holds(number, frame)

    def falls_after(self, number: int) -> bool:
        """Whether some frame after that one has a lower step than the frame before it."""
        frames = takewhile(lambda numbered: numbered[0] >= number, self.walk(self.last()))
        steps = (self._step_of(frame) for _, frame in frames)
        return any(later < earlier for later, earlier in pairwise(steps))

    def mark_unordered(self) -> None:
        # Old damage is no reason to refuse a new step.
        with suppress(CorruptCheckpointError):
            number, frame = self._oldest()
            if vouches_for_order(frame):
                raw = replay(self.thread_id, ([frame], 1, 0, 0)).raw
                base = base_for(self.thread_id, frame, raw)
                self.store.trim(self.thread_id, number, checksum_of(frame), base)

    def _load_step(
        self, number: int, frame: bytes, load: Callable[[int], Checkpoint]
    ) -> Checkpoint:
        """The step that ends with `frame`, whose number is `number`.

        If the run got past it, the progress at its end is left out. That is the next step's work,
        and how much of it was stored depends on timing.
        """
        if not is_progress(frame) or is_named(frame, self.head):
            return load(number)
        chain = self.chain(number)
        progress = list(takewhile(is_progress, reversed(chain)))[::-1]
        if all(map(is_note, progress)):  # These lie beside the snapshot, so one replay gives both.
            whole = load(number)
            bare = whole._replace(notes=[])
        elif len(progress) == len(chain):  # The step's own record is in an earlier chain.
            whole = load(number)
            if status_of(whole.fields()) != "running":
                return whole
            return self._load(self._record_before(number))
        else:
            bare = load(number - len(progress))
            whole = replay(self.thread_id, (progress, 0, 0, self._lease_left_ms), None, bare)
        return bare if status_of(whole.fields()) == "running" else whole

    def _record_before(self, number: int) -> int:
        """The number of the nearest frame that is not progress."""
        for earlier, frame in self.walk(number):
            if not is_progress(frame):
                return earlier
        raise self._missing()

    def _load(self, number: int) -> Checkpoint:
        return replay(self.thread_id, (self.chain(number), 0, 0, self._lease_left_ms))

    def _load_next(self, number: int) -> Checkpoint:
        """For a walk backwards. Steps that lie close share the replay of what comes before them."""
        chain = self.chain(number)
        length, last_frame, shared = self._shared
        if not 0 < length < len(chain) or chain[length - 1] is not last_frame:
            if len(chain) == 1:
                return self._load(number)
            length = max(len(chain) - _FRAMES_APART, 1)
            shared = replay(self.thread_id, (chain[:length], 0, 0, 0))
            self._shared = length, chain[length - 1], shared
        return replay(self.thread_id, (chain[length:], 0, 0, self._lease_left_ms), None, shared)

    def _read(self, number: int | None) -> int:
        """Keeps the chain that the store has for `number`. Returns its last number, or 0."""
        segment = self.store.read(self.thread_id, number) or ([], 0, 0, 0)
        frames, first, self.head, self._lease_left_ms = segment
        if not self.head or not frames:
            return 0
        self._frames, self._first = frames, first
        self._witness = self._witness or (self.head, first + len(frames) - 1, frames[-1])
        return first + len(frames) - 1

    def _is_kept(self, number: int) -> bool:
        return self._first <= number < self._first + len(self._frames)

    def _is_head(self, number: int) -> bool:
        return self._is_kept(number) and is_named(self._frames[number - self._first], self.head)

    def _frame(self, number: int) -> bytes | None:
        if not self._is_kept(number) and (found := self._read(number)) != number:
            if not found:
                return None
            self._frames = []
            raise self._missing()
        return self._frames[number - self._first]

    def _first_frame(self) -> bytes | None:
        """None if it has been pruned. The chain that is kept stays."""
        if self._is_kept(1):
            return self._frames[0]
        frames, _, head, _ = self.store.read(self.thread_id, 1) or ([], 0, 0, 0)
        return frames[0] if head and frames else None

    def _oldest(self) -> tuple[int, bytes]:
        """The thread's first frame or its base, with its number. The chain that is kept stays."""
        if self._frames and (self._first == 1 or is_base(self._frames[0])):
            return self._first, self._frames[0]
        frames, number, head, _ = self.store.read(self.thread_id, OLDEST) or ([], 0, 0, 0)
        is_sound = head and frames and (number == 1 or is_base(frames[0]))
        return (number, frames[0]) if is_sound else (0, b"")

    def _step_of(self, frame: bytes) -> int:
        return stamp_of(self.thread_id, frame).step

    def _missing(self, problem: str = "a record is missing") -> CorruptCheckpointError:
        return damage_in(self.thread_id, problem)

    def _check_link(self, number: int, frame: bytes, later: bytes) -> None:
        if not follows(later, frame):
            # Only a full frame is read apart from its parent. A prune would have changed it too.
            is_gone = is_full(later) and not self._holds(number + 1, later)
            raise ThreadGone if is_gone else self._missing()

    def _holds(self, number: int, frame: bytes) -> bool:
        segment = self.store.read(self.thread_id, number)
        return segment is not None and segment[0][-1:] == [frame]

    def _last_up_to(self, step: int) -> int:
        """The number of the last frame whose step is at most `step`, or 0."""
        try:
            number = self._search(step)
        except CorruptCheckpointError:
            number = None
        return self._scan(step) if number is None else number

    def _search(self, step: int) -> int | None:
        """Takes few reads. None if the thread may be out of order, or lacks a frame."""
        # Where the next step starts, if each from 0 on has a single record.
        guess = min(max(step + 2, 1), _MOST_FRAMES)
        if not self._is_kept(guess) and (number := self._read(guess)):
            if number != guess and not self._is_head(number):
                return None
            guess = number
        number, frame = self._oldest() if self.head else (0, b"")
        if not vouches_for_order(frame):
            return None
        low, high = _Bound(number, self._step_of(frame), frame), _Bound(_MOST_FRAMES + 1, 0, b"")
        if low.step > step:
            return 0
        if is_named(frame, self.head):
            return number
        low_chain = (self._frames, self._first) if self._is_kept(number) else ([frame], number)
        for probes in count():
            number = wanted = min(max(guess, low.number + 1), high.number - 1)
            if self._is_kept(high.number - 1):
                number = max(wanted, self._first)
            elif not self._is_kept(wanted):
                number = self._read(wanted)
                if not number or (number != wanted and not self._is_head(number)):
                    return None
            frame = self._frames[number - self._first]
            bound = _Bound(number, self._step_of(frame), frame)
            if bound.step > step:
                high = bound
            elif self._is_head(number):
                return number
            else:
                low, low_chain = bound, (self._frames, self._first)
            if high.number - low.number <= 1:
                break
            guess = _estimate(step, low, high) if probes < _ESTIMATES else _halfway(low, high)
        self._frames, self._first = low_chain
        return low.number if follows(high.frame, low.frame) else None

    def _scan(self, step: int) -> int:
        """Looks at every frame from the newest back, past damage that cannot hide the step."""
        damage, later, intact = None, b"", None
        start = self._read(None)
        if self.head and not self._is_head(start):
            damage = self._missing("its newest records are missing")
            start = start or bisect_left(range(1, _MOST_FRAMES), True, key=self.is_absent)
        for number in range(start, 0, -1):
            if is_base(later):
                break
            frame, is_linked = b"", True
            try:
                frame = self._frame(number) or b""
                if later:
                    self._check_link(number, frame, later)
            except CorruptCheckpointError as error:
                damage, is_linked = error, False
            try:
                found = self._step_of(frame)
            except CorruptCheckpointError as error:
                damage, later = damage or error, b""
                continue
            if found <= step:
                if damage is None or (found == step and self._ends_step(number, intact)):
                    return number
                break
            later = frame
            # A frame that the next does not name may be whole, but out of its place.
            if is_linked:
                damage, intact = None, _Bound(number, found, frame)
        if damage is not None:
            raise damage
        return 0

    def is_absent(self, number: int) -> bool:
        return not self._read(number)

    def _ends_step(self, number: int, intact: _Bound | None) -> bool:
        """Whether the damaged frames between `number` and `intact` all belong to later steps.

        With nothing intact after them, the frame is the last that is known of the thread.
        """
        chain = self.chain(number)
        checkpoint = replay(self.thread_id, (chain, 0, 0, 0))
        fields = checkpoint.fields()
        # A full frame replays wherever it lies, so only its parent shows that it is in its place.
        if len(chain) == 1 and not is_base(chain[0]):
            before = self._frame(number - 1) if number > 1 else None
            if not (follows(chain[0], before) if before else is_first(chain[0])):
                return False
        # A graph leaves out no step and never returns to one. A `put` may do either.
        if "started" not in fields:
            return False
        if intact is None or fields.get("status") != "running":
            return True
        unseen_records = intact.step - checkpoint.step - (not is_progress(intact.frame))
        return unseen_records >= max(intact.number - number - 1, 1)

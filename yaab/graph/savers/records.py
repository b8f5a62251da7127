"""Finds a thread's older records, reading no more of its history than it must."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any

from yaab._core import engine
from yaab._stores import Segment, Store
from yaab.exceptions import CorruptCheckpointError
from yaab.graph.savers.frames import Stamp, follows, is_base, is_full, is_note, stamp_of
from yaab.graph.savers.loading import Checkpoint, newest, replay
from yaab.graph.savers.upstream import upstream_checkpoints

# After this many estimates of where a step is, the search only halves.
_ESTIMATES = 8


class ThreadGone(Exception):
    """It was deleted or pruned while it was being read."""


class Records:
    """A thread's frames by number, as of when this was made. It holds no lock on the store."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        self.newest = store.read(thread_id)
        frames, first, self.head, _ = self.newest or ([], 1, 0, 0)
        #: The number of the newest frame. 0 if the thread has none of ours.
        self.last = first + len(frames) - 1 if self.head and frames else 0
        self._frames, self._first = (frames, first) if self.head else ([], 1)

    def chain(self, number: int) -> list[bytes]:
        """The frames that replay to frame `number`. Empty if that has been pruned."""
        if not self._first <= number < self._first + len(self._frames):
            frames, first, head, _ = self.store.read(self.thread_id, number) or ([], 0, 0, 0)
            if not head or not frames:
                return []
            if first + len(frames) - 1 != number:
                raise self.missing()
            self._frames, self._first = frames, first
        return self._frames[: number - self._first + 1]

    def frame(self, number: int) -> bytes | None:
        if self._first <= number < self._first + len(self._frames) or self.chain(number):
            return self._frames[number - self._first]
        return None

    def stamp(self, number: int) -> Stamp | None:
        frame = self.frame(number)
        return None if frame is None else stamp_of(self.thread_id, frame)

    def checkpoint(self, number: int) -> Checkpoint:
        if number == self.last and (checkpoint := newest(self.thread_id, self.newest)):
            return checkpoint
        return replay(self.thread_id, (self.chain(number), 0, 0, 0))

    def missing(self) -> CorruptCheckpointError:
        return CorruptCheckpointError(f"thread {self.thread_id!r}: a record is missing")

    def last_up_to(self, step: int) -> int:
        """The number of the last frame whose step is at most `step`, or 0."""
        with suppress(CorruptCheckpointError):
            if (number := self._search(step)) is not None:
                return number
        with suppress(ThreadGone):
            return self._scan(step)
        return 0

    def backwards(self, last_step: int | None) -> Iterator[Checkpoint]:
        """The last record of each step, newest first, and then upstream's.

        It ends early if the rest is pruned or deleted meanwhile.
        """
        with suppress(ThreadGone), self.unless_gone():
            start = self.last if last_step is None else self.last_up_to(last_step)
            for number, frame in self.walk(start):
                step = stamp_of(self.thread_id, frame).step
                if last_step is None or step <= last_step:
                    yield self.checkpoint(number)
                    last_step = step - 1
            if not self.last or ((first := self.frame(1)) and not is_base(first)):
                yield from upstream_checkpoints(self.store, self.thread_id, last_step)

    def walk(self, start: int) -> Iterator[tuple[int, bytes]]:
        """The frames from number `start` back, with their numbers. They are not checked."""
        for last, chain in self._chains(start):
            yield from zip(range(last, 0, -1), reversed(chain), strict=False)

    def all_frames(self) -> list[bytes]:
        """Oldest first. They are not checked."""
        with self.unless_gone():
            chains = [chain for _, chain in self._chains(self.last)]
        return [frame for chain in reversed(chains) for frame in chain]

    @contextmanager
    def unless_gone(self) -> Iterator[None]:
        """What looks like damage is ThreadGone if another thread has taken this one's place."""
        try:
            yield
        except CorruptCheckpointError:
            frames = self.newest[0] if self.newest and self.head else []
            _, _, head, _ = self.store.read(self.thread_id, 0) or ([], 0, 0, 0)
            if frames and head != self.head and not self._holds(self.last, frames[-1]):
                raise ThreadGone from None
            raise

    def _chains(self, number: int) -> Iterator[tuple[int, list[bytes]]]:
        if self.head and not self.last:
            raise self.missing()
        later = b""
        while number > 0 and not is_base(later):
            chain = self.chain(number)
            if later:
                self._check_link(number, chain[-1] if chain else b"", later)
            elif not chain:
                return
            yield number, chain
            number, later = number - len(chain), chain[0]

    def _check_link(self, number: int, frame: bytes, later: bytes) -> None:
        if not follows(later, frame):
            # Only a full frame is read apart from its parent. A prune would have changed it too.
            is_gone = is_full(later) and not self._holds(number + 1, later)
            raise ThreadGone if is_gone else self.missing()

    def _holds(self, number: int, frame: bytes) -> bool:
        segment = self.store.read(self.thread_id, number)
        return segment is not None and segment[0][-1:] == [frame]

    def _search(self, step: int) -> int | None:
        """Takes few reads, but relies on steps that never fall. None if it is not sure."""
        top = self.stamp(self.last)
        if top is None or top.step <= step:
            return self.last
        # Where the step ends if every later one has a single record.
        expected = self.last - (top.step - step)
        low, high, guess, estimates, is_found = 0, self.last, expected + 1, 0, False
        while high - low > 1:
            probe = min(max(guess, low + 1), high - 1)
            stamp = self.stamp(probe)
            if stamp is None or stamp.step <= step:
                low, is_found = probe, stamp is not None and stamp.step == step
            else:
                high = probe
            guess, estimates = (low + high) // 2, estimates + 1
            if stamp is not None and estimates <= _ESTIMATES:
                per_step = (self.last - probe) / max(top.step - stamp.step, 1)
                distance = ceil(abs(stamp.step - step - 0.5) * per_step)
                if distance < high - low:
                    guess = probe + distance if probe == low else probe - distance
        # `put` takes steps in any order, so one that was put by hand may have been put again.
        if is_found and (low == expected or "started" in self.checkpoint(low).fields()):
            return low
        return None

    def _scan(self, step: int) -> int:
        """Looks at every frame from the newest back, past damage that cannot hide the step."""
        damage, later = None, b""
        for number in range(self.last, 0, -1):
            if is_base(later):
                break
            frame = b""
            try:
                frame = self.frame(number) or b""
                if later:
                    self._check_link(number, frame, later)
            except CorruptCheckpointError as error:
                damage = error
            try:
                found = stamp_of(self.thread_id, frame).step
            except CorruptCheckpointError as error:
                damage, later = damage or error, b""
                continue
            if found == step or (found < step and damage is None):
                return number
            if found < step:
                break
            damage, later = None, frame
        if damage is not None:
            raise damage
        return 0


def read_whole(store: Store, thread_id: str) -> Segment | None:
    """All of a thread's own frames, in one segment."""
    while True:
        records = Records(store, thread_id)
        try:
            return (records.all_frames(), 1, records.head, 0) if records.head else None
        except ThreadGone:
            continue


def load_history(store: Store, thread_id: str) -> list[tuple[int, dict[Any, Any]]]:
    """Each step's last snapshot, in the order of the steps."""
    whole = read_whole(store, thread_id)
    frames = whole[0] if whole else []
    snapshots = {}
    if not frames or not is_base(frames[0]):
        for old in upstream_checkpoints(store, thread_id, None):
            snapshots[old.step] = old.snapshot()

    def keep(step: int, raw: Any) -> None:
        snapshots[step] = engine.materialize(raw)

    newest(thread_id, whole, keep)
    # Notes are not visited, so a step that ends with some is replayed on its own.
    if any(map(is_note, frames)):
        endings = {stamp_of(thread_id, frame).step: index for index, frame in enumerate(frames)}
        for step, index in endings.items():
            if is_note(frames[index]):
                chain = chain_to(frames, index)
                snapshots[step] = replay(thread_id, (chain, 0, 0, 0)).snapshot()
    return sorted(snapshots.items())


def chain_to(frames: list[bytes], index: int) -> list[bytes]:
    start = next(start for start in range(index, -1, -1) if is_full(frames[start]))
    return frames[start : index + 1]

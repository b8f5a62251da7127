"""Finds a thread's older records, reading no more of its history than it must."""

from collections.abc import Iterator
from typing import Any

from yaab._core import engine
from yaab._stores import Segment, Store
from yaab.exceptions import CorruptCheckpointError
from yaab.graph.savers.frames import Stamp, is_base, is_full, is_note, stamp_of
from yaab.graph.savers.loading import Checkpoint, newest, replay
from yaab.graph.savers.upstream import upstream_checkpoints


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
        self.last = first + len(frames) - 1 if self.head else 0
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
        """The number of the last frame whose step is at most `step`, or of a pruned one, or 0."""
        low, high, guesses = 0, self.last + 1, [self.last]
        damage = None
        while high - low > 1:
            guesses = [guess for guess in guesses if low < guess < high]
            probe = guesses.pop(0) if guesses else (low + high) // 2
            try:
                stamp = self.stamp(probe)
            except CorruptCheckpointError as error:
                # The steps before the damage can still be found.
                high, damage = probe, error
                continue
            if stamp is None or stamp.step <= step:
                low = probe
                continue
            high, damage = probe, None
            if probe == self.last:
                # Most steps have one record each.
                guesses = [probe - (stamp.step - step) + 1, probe - (stamp.step - step)]
        if damage is not None and not (low and (found := self.stamp(low)) and found.step == step):
            raise damage
        return low

    def backwards(self, last_step: int | None) -> Iterator[Checkpoint]:
        """The last record of each step, newest first, and then upstream's."""
        number = self.last if last_step is None else self.last_up_to(last_step)
        oldest = None
        while number > 0 and (stamp := self.stamp(number)) is not None:
            oldest = self.frame(number)
            if last_step is None or stamp.step <= last_step:
                yield self.checkpoint(number)
                last_step = stamp.step - 1
            number -= 1
        if oldest is not None and is_base(oldest):
            return
        if number > 0:
            self._check_pruned()
        else:
            yield from upstream_checkpoints(self.store, self.thread_id, last_step)

    def all_frames(self) -> list[bytes]:
        """Oldest first. The chain is not checked."""
        chunks, number = [], self.last
        while number > 0 and (chunk := self.chain(number)):
            chunks.append(chunk)
            number = 0 if is_base(chunk[0]) else number - len(chunk)
        if number > 0:
            self._check_pruned()
            raise ThreadGone
        if self.head and not chunks:
            raise self.missing()
        return [frame for chunk in reversed(chunks) for frame in chunk]

    def _check_pruned(self) -> None:
        """Records that are absent must have been pruned or deleted, not lost."""
        now = Records(self.store, self.thread_id)
        number = now.last
        while number > 0 and (chunk := now.chain(number)):
            number = 0 if is_base(chunk[0]) else number - len(chunk)
        if number > 0 and now.head == Records(self.store, self.thread_id).head:
            raise self.missing()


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

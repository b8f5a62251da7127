"""From a store's frames to snapshots."""

from collections.abc import Callable
from typing import Any, NamedTuple

from yaab._core import Tracker, engine
from yaab._stores import Segment, Store
from yaab.exceptions import CorruptCheckpointError, InvalidArgumentError

MAX_THREAD_ID_BYTES = 1024


def check_thread_id(thread_id: str) -> str:
    if type(thread_id) is not str:
        if not isinstance(thread_id, str):
            raise InvalidArgumentError(f"a thread id is a str, not {type(thread_id).__name__}")
        thread_id = str.__str__(thread_id)
    try:
        fits = len(thread_id) <= MAX_THREAD_ID_BYTES >= len(thread_id.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError(
            "a thread id must be valid text, with no lone surrogate"
        ) from None
    if not fits:
        raise InvalidArgumentError("a thread id cannot exceed 1,024 bytes")
    if "\0" in thread_id:
        raise InvalidArgumentError("a thread id cannot contain NUL")
    return thread_id


class Checkpoint(NamedTuple):
    """A thread as of one record, still raw. Make one `snapshot` or one `tracker` from it."""

    thread_id: str
    lease_left_ms: int | None
    head: int
    step: int
    time: int
    raw: Any
    notes: list[Any]
    cost: int
    tagged: bool

    def snapshot(self) -> dict[Any, Any]:
        return self._with_notes(engine.materialize(self.raw) if self.tagged else self.raw)

    def tracker(self, make: type[Tracker] = Tracker) -> Tracker:
        tracker = make(self.thread_id, self.head, self.raw, self.cost)
        self._with_notes(tracker.snapshot)
        return tracker

    def _with_notes(self, snapshot: dict[Any, Any]) -> dict[Any, Any]:
        for note in self.notes:
            merge_note(snapshot, engine.materialize(note))
        return snapshot


def merge_note(snapshot: dict[Any, Any], note: dict[str, Any]) -> None:
    """A dict in a note updates the snapshot's, None removing an entry. Other values replace."""
    for field, value in note.items():
        if type(value) is not dict:
            snapshot[field] = value
            continue
        section = snapshot.setdefault(field, {})
        for key, entry in value.items():
            if entry is None:
                section.pop(key, None)
            else:
                section[key] = entry


def replay(
    thread_id: str, segment: Segment, visit: Callable[[int, Any], object] | None = None
) -> Checkpoint:
    try:
        return Checkpoint(thread_id, segment[3], *engine.replay(thread_id, segment[0], visit))
    except CorruptCheckpointError as error:
        raise CorruptCheckpointError(f"thread {thread_id!r}: {error}") from None


def newest(thread_id: str, segment: Segment | None) -> Checkpoint | None:
    """Replay a segment that must end at the thread's head."""
    if segment is None:
        return None
    return _at_head(replay(thread_id, segment), segment)


def load_history(store: Store, thread_id: str) -> list[tuple[int, dict[Any, Any]]]:
    """Each step's last snapshot, in the order of the steps."""
    last = store.read(thread_id)
    if last is None:
        return []
    frames, first, head, lease = last
    chunks = [frames]
    while first > 1:
        earlier = store.read(thread_id, first - 1)
        if earlier is None:
            return []
        frames, first = earlier[:2]
        chunks.append(frames)

    snapshots = {}

    def keep(step: int, raw: Any) -> None:
        snapshots[step] = engine.materialize(raw)

    whole = ([frame for chunk in reversed(chunks) for frame in chunk], first, head, lease)
    checkpoint = _at_head(replay(thread_id, whole, keep), whole)
    if first != 1:
        raise CorruptCheckpointError(f"thread {thread_id!r}: its first records are missing")
    snapshots[checkpoint.step] = checkpoint.snapshot()
    return sorted(snapshots.items())


def _at_head(checkpoint: Checkpoint, segment: Segment) -> Checkpoint:
    if checkpoint.head != segment[2]:
        raise CorruptCheckpointError(
            f"thread {checkpoint.thread_id!r}: its newest records are missing"
        )
    return checkpoint

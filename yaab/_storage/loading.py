"""From a store's frames to snapshots."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from .._core import Tracker, decode_upstream, engine
from .._layout import ENCRYPTED, ENCRYPTED_VALUE, NOT_AUTHENTIC, VERSION_AT, is_encrypted
from .._stores import Segment
from .._thread.lifecycle import LANGGRAPH, status_of
from ..exceptions import (
    CorruptCheckpointError,
    EncryptionError,
    InvalidArgumentError,
    ThreadStateError,
    YaabError,
)
from .owner import Runner, current_status, runner_of

MAX_THREAD_ID_BYTES = 1024
LOWEST_STEP = -(2**63)
EPOCH = datetime.fromtimestamp(0, UTC)

#: A UUID or an int stands for its text.
ThreadId: TypeAlias = str | int | UUID


def check_thread_id(thread_id: object) -> str:
    if type(thread_id) is not str:
        thread_id = _text_of(thread_id)
    if thread_id.isascii() and len(thread_id) <= MAX_THREAD_ID_BYTES and "\0" not in thread_id:
        return thread_id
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


def _text_of(thread_id: object) -> str:
    """A subclass, such as an enum, stands for its value and not for what it prints."""
    if isinstance(thread_id, str):
        return str.__str__(thread_id)
    if isinstance(thread_id, UUID):
        return str(UUID(int=thread_id.int))
    if isinstance(thread_id, Integral) and not isinstance(thread_id, bool):
        if abs(number := int(thread_id)) >= 10**MAX_THREAD_ID_BYTES:
            raise InvalidArgumentError("a thread id cannot exceed 1,024 bytes")
        return str(number)
    kind = type(thread_id).__name__
    raise InvalidArgumentError(f"a thread id is a str, a UUID or an int, not {kind}")


def check_step(step: int) -> int:
    if not isinstance(step, int) or not LOWEST_STEP <= step < 2**63:
        raise InvalidArgumentError(f"a step is an int that fits in 64 bits, not {step!r:.40}")
    return int(step)


def check_count(name: str, count: int, least: int = 1) -> None:
    if not isinstance(count, int) or count < least:
        raise InvalidArgumentError(f"{name} is an int of at least {least}, not {count!r:.40}")


def moment_at(microseconds: int) -> datetime:
    return EPOCH + timedelta.resolution * microseconds


def is_lapsed(lease_left_ms: int | None) -> bool:
    """Whether a read found no lease. A write that rests on that read must then set `if_lapsed`.

    A late renewal does not move the head, so the fence alone would miss it. A lease that still
    lasts is taken only from a runner that is gone, and that needs no condition.
    """
    return lease_left_ms is not None and lease_left_ms <= 0


class Checkpoint(NamedTuple):
    """A thread as of one record, still raw. Make one `snapshot` or one `tracker` from it."""

    thread_id: str
    lease_left_ms: int | None
    #: 0 if it is upstream's.
    head: int
    step: int
    time: int
    raw: Any
    notes: list[Any]
    cost: int
    tagged: bool

    @property
    def created_at(self) -> datetime | None:
        return moment_at(self.time) if self.time else None

    def fields(self) -> Any:
        """The raw snapshot with its notes, which needs none of the user's classes. Read only."""
        fields: dict[Any, Any] = self.raw if type(self.raw) is dict else {}
        if self.notes:
            fields = {
                k: v.copy() if type(v) is dict and k != "state" else v for k, v in fields.items()
            }
            for note in self.notes:
                merge_note(fields, note)
                fields.update(note.get("outline", ()))
        return fields

    def current_status(self) -> str:
        """The status of the thread whose newest checkpoint this is. It may be "abandoned"."""
        fields = self.fields()
        return current_status(status_of(fields), str(fields.get("owner")), self.lease_left_ms)

    def runner(self) -> Runner | None:
        """Whether the thread is held, or why it was left. None unless it is stored as running."""
        fields = self.fields()
        if status_of(fields) != "running":
            return None
        return runner_of(str(fields.get("owner")), self.lease_left_ms)

    def snapshot(self) -> dict[Any, Any]:
        return self.with_notes(engine.materialize(self.raw) if self.tagged else self.raw)

    def graph_snapshot(self) -> Any:
        """The same, for a caller who needs it to be a graph's."""
        self.state_in(snapshot := self.snapshot())
        return snapshot

    def tracker(self, make: type[Tracker] = Tracker) -> Tracker:
        if self.head:
            tracker = make(self.thread_id, self.head, self.raw, self.cost)
        else:
            tracker = make(self.thread_id)
            tracker.snapshot = self.raw
        self.with_notes(tracker.snapshot)
        return tracker

    def state_in(self, snapshot: dict[Any, Any]) -> dict[str, Any]:
        state = snapshot.get("state")
        if type(state) is not dict:
            self.refuse_langgraphs()
            raise ThreadStateError(f"thread {self.thread_id!r} does not hold a graph's snapshot")
        return state

    def refuse_langgraphs(self) -> None:
        if type(self.raw) is dict and LANGGRAPH in self.raw:
            raise ThreadStateError(
                f"thread {self.thread_id!r} is a LangGraph graph's; use it through "
                "LangGraphSaver, or use another thread id"
            )

    def with_notes(self, snapshot: dict[Any, Any]) -> dict[Any, Any]:
        for note in self.notes:
            merge_note(snapshot, engine.materialize(note))
        return snapshot


def merge_note(snapshot: dict[Any, Any], note: dict[str, Any]) -> None:
    """A dict in a note updates the snapshot's, None removing an entry. Other values replace.

    "timings" is for whoever reads the history, and "outline" for the savers (see outlines.py).
    Neither is part of a snapshot.
    """
    for field, value in note.items():
        if field in ("timings", "outline"):
            continue
        if type(value) is dict:
            section = snapshot.setdefault(field, {})
            for key, entry in value.items():
                if entry is None:
                    section.pop(key, None)
                else:
                    section[key] = entry
        else:
            snapshot[field] = value


def damage_in(thread_id: str, problem: object) -> CorruptCheckpointError:
    return CorruptCheckpointError(f"thread {thread_id!r}: {problem}")


def lacking_keys(what: str) -> EncryptionError:
    return EncryptionError(
        f"{what} is encrypted, and no key was given; pass keys=, or for a command set YAAB_KEYS"
    )


def unreadable(thread_id: str, frames: list[bytes], error: CorruptCheckpointError) -> YaabError:
    """What to raise for frames that the engine has refused."""
    if NOT_AUTHENTIC in frames:
        return damage_in(thread_id, "a record fails authentication: it was changed or moved")
    if any(map(_needs_a_key, frames)):
        return lacking_keys(f"thread {thread_id!r}")
    return damage_in(thread_id, error)


def _needs_a_key(frame: bytes) -> bool:
    """As against a frame in clear whose version is damaged."""
    if not is_encrypted(frame) or (version := frame[VERSION_AT] ^ ENCRYPTED) not in (2, 3):
        return False
    try:
        engine.stamp(frame[:VERSION_AT] + bytes([version]) + frame[VERSION_AT + 1 :])
    except CorruptCheckpointError:
        return True
    return False


def replay(
    thread_id: str,
    segment: Segment,
    visit: Callable[[int, Any], object] | None = None,
    earlier: Checkpoint | None = None,
) -> Checkpoint:
    """The frames start with a full one, or follow those of `earlier`, which stays as it is."""
    try:
        replayed = engine.replay(thread_id, segment[0], visit, earlier and earlier[2:])
    except CorruptCheckpointError as error:
        raise unreadable(thread_id, segment[0], error) from None
    return tuple.__new__(Checkpoint, (thread_id, segment[3], *replayed))


def newest(
    thread_id: str, segment: Segment | None, visit: Callable[[int, Any], object] | None = None
) -> Checkpoint | None:
    """Replay a segment that must end at the thread's head."""
    if segment is None:
        return None
    if not segment[2]:
        return _from_upstream(thread_id, segment)
    checkpoint = replay(thread_id, segment, visit)
    if checkpoint.head != segment[2]:
        raise damage_in(thread_id, "its newest records are missing")
    return checkpoint


def _from_upstream(thread_id: str, segment: Segment) -> Checkpoint:
    blobs, step, _, _ = segment
    if blobs and blobs[0].startswith(ENCRYPTED_VALUE):
        raise lacking_keys(f"thread {thread_id!r}")
    try:
        snapshot = decode_upstream(blobs[0] if len(blobs) == 1 else b"")
        if type(snapshot) is not dict:
            raise CorruptCheckpointError("a record of upstream's does not hold a dict")
    except CorruptCheckpointError as error:
        raise damage_in(thread_id, error) from None
    return Checkpoint(thread_id, None, 0, step, 0, snapshot, [], 0, False)

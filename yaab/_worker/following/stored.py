"""The forms in which events are stored: one by one, in a chunk, and in a snapshot's outbox."""

from typing import Any, Final, NamedTuple, TypeAlias

from ..._core import decode_checkpoint, encode_checkpoint
from ..._program.commands import Update
from ..._thread.format2 import tasks_in
from ..._thread.lifecycle import status_of_run
from ..._thread.snapshot import OUTBOX_TASK
from ...exceptions import SerializationError

#: [kind, step, node, task, data]. The data is a str, or else a frame, so that a chunk or a
#: snapshot can be read without the user's classes.
Packed: TypeAlias = list[Any]

KIND: Final = 0
STEP: Final = 1
NODE: Final = 2
TASK: Final = 3
DATA: Final = 4


class Batch(NamedTuple):
    """What a chunk holds. `first` is the number of its first event."""

    run: str
    first: int
    events: list[Packed]

    @property
    def last(self) -> int:
        return self.first + len(self.events) - 1

    def body(self) -> bytes:
        return encode_checkpoint(list(self))


def batch_in(body: bytes) -> Batch:
    return Batch(*decode_checkpoint(body))


def value_of(data: str | bytes) -> Any:
    return data if isinstance(data, str) else decode_checkpoint(data)


def outbox_of(fields: Any) -> tuple[dict[int, Packed], int]:
    """The events by their numbers, and how many the run had had when the newest was stored."""
    outbox = fields["outbox"]
    parts = [(outbox["first"], outbox["events"])]
    for log, first, events in tasks_in(fields).get(OUTBOX_TASK, {}).get("outbox", {}).values():
        if log == outbox["log"]:
            parts.append((first, events))
    numbered = {number: event for first, part in parts for number, event in enumerate(part, first)}
    return numbered, max(first + len(part) - 1 for first, part in parts)


def events_after(number: int, numbered: dict[int, Packed]) -> list[Packed]:
    found = []
    while (number := number + 1) in numbered:
        found.append(numbered[number])
    return found


def has_ended(fields: Any) -> bool:
    return status_of_run(fields) in ("done", "failed", "cancelled")


def expires_at(fields: Any) -> int | None:
    """None unless a worker has ended the run."""
    outbox = fields.get("outbox", {})
    return outbox["ended"] + outbox["keep"] if "ended" in outbox else None


def frame_of_update(update: Update) -> bytes:
    """A schema or a reducer may take a value that cannot be saved as it is, and the run goes on."""
    try:
        return encode_checkpoint(update)
    except SerializationError:
        return encode_checkpoint({key: _savable(value) for key, value in (update or {}).items()})


def _savable(value: Any) -> Any:
    try:
        encode_checkpoint([value])
    except SerializationError:
        return f"<{type(value).__name__} that cannot be saved>"
    return value

"""What a store has to know of a graph's snapshot, where a user's `put` has made it unreadable.

A subclass may encrypt or wrap each snapshot before the saver gets it. The saver then stores an
outline beside it, as a note. `Checkpoint.fields` shows the outline, and `get` does not.
"""

from typing import Any

from .._core import Tracker
from .._layout import checksum_of
from .._thread.lifecycle import has_open_wait

_OUTLINED = ("status", "owner", "graph", "run", "started", "skipped", "labels")


def is_a_graphs(snapshot: Any) -> bool:
    """Whether a run of ours made it. `put` stores any dict, so nothing is taken for granted."""
    return (
        type(snapshot.get("started")) is int
        and type(snapshot.get("skipped", 0)) is int
        and "status" in snapshot
    )


def outline_of(snapshot: Any) -> dict[str, Any]:
    """It holds nothing of the user's but the graph's name and the labels."""
    outline = {field: snapshot[field] for field in _OUTLINED if field in snapshot}
    return outline | {"has_open_wait": is_waiting(snapshot)}


def is_waiting(fields: Any) -> bool:
    return fields["has_open_wait"] if is_outlined(fields) else has_open_wait(fields)


def is_outlined(fields: Any) -> bool:
    return "has_open_wait" in fields and is_a_graphs(fields)


def is_hidden(outline: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether `stored` fails to show what the outline says."""
    if not is_a_graphs(stored) or any(stored.get(key) != outline.get(key) for key in _OUTLINED):
        return True
    try:
        return bool(has_open_wait(stored) != outline["has_open_wait"])
    except (AttributeError, LookupError, TypeError):  # Its tasks are encrypted, field by field.
        return True


def note_after(thread_id: str, frame: bytes, step: int, outline: dict[str, Any]) -> bytes:
    return Tracker(thread_id, checksum_of(frame)).note(step, {"outline": outline})

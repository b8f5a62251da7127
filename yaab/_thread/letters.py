"""What the entries of a thread's inbox say, and which of them are still to be acted on.

An entry is acted on by a record of the thread, which moves one of the snapshot's marks past it. So
the fence makes that happen exactly once. The entry is removed some time later.

kind      its body                                             the mark that passes it
inputs    a request for a new run                              inbox.started
answers   answers, by the tickets of their questions           inbox.answered
continue  a request to go on, perhaps with corrected answers   inbox.answered
message   its topic, its data, and the run that it is for      taken[topic]
cancel    the run to stop, and `before` what to drop requests  inbox.cancelled
heeded    the position of a cancel that the runner has seen    that of the cancel

The user's values are frames inside a body, so that a body can be read without their classes.
"""

from collections.abc import Collection, Iterable
from typing import Any, Final, NamedTuple

from .._core import decode_checkpoint
from .lifecycle import status_of_run
from .snapshot import InboxMarks, Snapshot

INPUTS: Final = "inputs"
ANSWERS: Final = "answers"
CONTINUE: Final = "continue"
MESSAGE: Final = "message"
CANCEL: Final = "cancel"
HEEDED: Final = "heeded"

REQUESTS: Final = (INPUTS, ANSWERS, CONTINUE)

#: A sender looks for its answer among the missed ones right after it has posted that.
_MISSED_KEPT: Final = 16


class Letter(NamedTuple):
    position: int
    kind: str
    #: When it was posted, in milliseconds by the store's clock.
    time: int
    body: dict[str, Any]


def read_letters(entries: Iterable[tuple[int, str, int, bytes]]) -> list[Letter]:
    return [Letter(at, kind, time, decode_checkpoint(body)) for at, kind, time, body in entries]


def live_letters(snapshot: Snapshot, letters: list[Letter]) -> list[Letter]:
    """Those that the snapshot has not acted on, and that no cancel has dropped."""
    marks, taken = snapshot.get("inbox", {}), snapshot.get("taken", {})
    dropped = max([marks.get("dropped", 0), *(before(c) for c in letters if c.kind == CANCEL)])

    def is_live(position: int, kind: str, _: int, body: dict[str, Any]) -> bool:
        if kind == CANCEL:
            return position > marks.get("cancelled", 0)
        if kind == HEEDED:
            return bool(body["cancel"] > marks.get("cancelled", 0))
        if kind != MESSAGE:
            passed = marks.get("started", 0) if kind == INPUTS else marks.get("answered", 0)
            return position > passed and position >= dropped
        if position <= taken.get(body["topic"], 0):
            return False
        if body.keys().isdisjoint(("run", "starts_at", "request")):  # For any turn of a chat.
            return True
        if position < dropped:
            return False
        if is_for_this_run(snapshot, body):
            return status_of_run(snapshot) != "done"
        if "request" in body:
            return bool(body["request"] > marks.get("started", 0))
        return bool(body.get("starts_at", -1) > snapshot.get("started", 0))

    return [letter for letter in letters if is_live(*letter)]


def of_kind(letters: list[Letter], *kinds: str) -> list[Letter]:
    return [letter for letter in letters if letter.kind in kinds]


def marks_past(snapshot: Snapshot, passed: list[Letter], taken: Collection[str]) -> InboxMarks:
    """Past answers and requests to continue. `taken` are the tickets of the questions they end."""
    marks: InboxMarks = {"answered": passed[-1].position}
    missed = [
        letter.position
        for letter in of_kind(passed, ANSWERS)
        if any(ticket not in taken for ticket in letter.body["answers"])
    ]
    if missed:
        marks["missed"] = [*snapshot.get("inbox", {}).get("missed", ()), *missed][-_MISSED_KEPT:]
    return marks


def is_for_this_run(snapshot: Snapshot, message: dict[str, Any]) -> bool:
    """One for a run that was yet to start names the step at which it would, or else its request."""
    if "request" in message:
        return bool(message["request"] == snapshot.get("request"))
    if "run" in message:
        return bool(message["run"] == snapshot.get("run"))
    return "starts_at" not in message or message["starts_at"] == snapshot.get("started")


def before(cancel: Letter) -> int:
    """A cancel drops what was posted before this position."""
    return int(cancel.body.get("before", cancel.position))


def stops_this_run(snapshot: Snapshot, cancel: Letter) -> bool:
    """A request that it drops may have been started just before it came."""
    was_dropped = "request" in snapshot and snapshot["request"] < before(cancel)
    return was_dropped or cancel.body["run"] == snapshot.get("run")


def marks_after(snapshot: Snapshot, cancel: Letter) -> InboxMarks:
    dropped = snapshot.get("inbox", {}).get("dropped", 0)
    return {"cancelled": cancel.position, "dropped": max(dropped, before(cancel))}

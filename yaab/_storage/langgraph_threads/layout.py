"""The records of a LangGraph thread. docs/format.md describes them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import urandom
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from ..._core import Tracker, engine
from ..._layout import Kind
from ..._thread.labels import Labels
from ..._thread.lifecycle import LANGGRAPH, status_of
from ...exceptions import ThreadStateError
from ..loading import Checkpoint
from .sharing import Form, resolved, shared

#: The graph's name in the rows of these threads.
GRAPH: Final = "langgraph"
_VERSION: Final = 1

#: A checkpoint's "parent", "run", "time", "versions", "updated", "values", "metadata" and "rest".
Body: TypeAlias = dict[str, Any]
#: By channel, the "seed" and the "writes" (each a task and a form) that a delta channel replays.
Past: TypeAlias = dict[str, dict[str, Any]]

_TASK_IDS: Final = re.compile(r":[^|]*")
_MAX_SLOTS: Final = 32
# Longer chains than a graph's, since a delta channel reads many of them at every load.
_CHAIN_SLACK: Final = 64 << 10
_CHAIN_FACTOR: Final = 3
_FRAME_COST: Final = 64
#: About what a Record takes besides its content.
_RECORD_BYTES: Final = 400
_TRIGGERS: Final = ("branch:to:", "__start__", "__pregel_tasks")
_NO_SENDS: Final = ["data", []]


class Event(NamedTuple):
    """One thing that is stored about a checkpoint. Nobody changes its content."""

    kind: Literal["checkpoint", "writes", "past"]
    namespace: str
    id: str
    #: A Body; a task's id, its path and a list of `[index, channel, form]`; or a Past.
    content: Any


@dataclass(slots=True)
class Record:
    """An event in its place. A checkpoint's content is None unless it happens to be at hand."""

    step: int
    #: The highest id in this record or an earlier one, which tells a reader how far back to go.
    newest: str
    kind: str
    namespace: str
    id: str
    content: Any
    #: About how much memory it takes.
    size: int
    #: Of a checkpoint: its parent's id, its run's, and the channels that have a value in it.
    parent: str | None = None
    run: str | None = None
    channels: tuple[str, ...] = ()
    #: The name of its frame, if this process made it or found it to be the head.
    name: int = 0
    #: Its values that delta channels have started from.
    seeds: dict[str, Form] | None = None


def is_langgraphs(raw: Any) -> bool:
    """Whether a snapshot is that of a LangGraph thread."""
    return type(raw) is dict and LANGGRAPH in raw


def check_snapshot(stored: Checkpoint) -> None:
    if not is_langgraphs(stored.raw):
        raise ThreadStateError(
            f"thread {stored.thread_id!r} was not written by LangGraphSaver, so LangGraph cannot "
            "use it; give the LangGraph graph another thread id"
        )
    if stored.raw[LANGGRAPH] != _VERSION:
        raise ThreadStateError(f"thread {stored.thread_id!r} was written by a newer release")


def slot_of(namespace: str) -> str:
    """Calls of one subgraph share a slot, so that each is stored as a change to the last."""
    return _TASK_IDS.sub("", namespace) if namespace else ""


def record_in(step: int, snapshot: dict[str, Any], size: int, *, with_body: bool = False) -> Record:
    """The record that left the snapshot as it is. It shares no container with that.

    `size` is that of its frame.
    """
    kind, namespace = snapshot["kind"], snapshot["namespace"]
    content = content_in(snapshot) if with_body or kind != "checkpoint" else None
    size += _RECORD_BYTES
    record = Record(step, snapshot["newest"], kind, namespace, snapshot["id"], content, size)
    if kind == "checkpoint":
        _outline(record, snapshot["slots"][slot_of(namespace)]["body"])
    return record


def content_in(snapshot: dict[str, Any]) -> Any:
    """A copy of the content of the snapshot's last event."""
    kind, namespace, content = snapshot["kind"], snapshot["namespace"], snapshot["content"]
    if kind == "checkpoint":
        content = snapshot["slots"][slot_of(namespace)]["body"]
    event = Event(kind, namespace, "", engine.materialize(content))
    return _changing_forms(resolved, event, snapshot)


class Scribe:
    """Makes the frames of a thread's next events. It is for one caller at a time.

    It goes on from `stored`. With `afresh`, what was stored before no longer counts.
    """

    def __init__(self, thread_id: str, stored: Checkpoint | None, *, afresh: bool = False) -> None:
        self.step = -1 if stored is None else stored.step
        if stored is None or afresh:
            self._tracker, self._cost = Tracker(thread_id, stored.head if stored else 0), 0
            self._tracker.snapshot = {
                LANGGRAPH: _VERSION,
                "graph": GRAPH,
                "epoch": urandom(8),
                "since": self.step + 1,
                "newest": "",
                "frontier": [],
                "namespaces": {},
                "slots": {},
            }
        else:
            self._tracker, self._cost = stored.tracker(), stored.cost

    @property
    def snapshot(self) -> dict[str, Any]:
        """Read only."""
        snapshot: dict[str, Any] = self._tracker.snapshot
        return snapshot

    @property
    def labels(self) -> Labels:
        return dict(self._tracker.snapshot.get("labels", ()))

    @property
    def size(self) -> int:
        return self._tracker.size

    @property
    def status(self) -> str:
        return status_of(self._tracker.snapshot)

    def label(self, labels: Labels) -> None:
        """They go with the next frame."""
        if labels:
            self._tracker.snapshot["labels"] = dict(labels)

    def write(self, event: Event) -> tuple[bytes, Record]:
        """After a failure it must not be used again."""
        kind, namespace, id_, content = event
        snapshot, step = self._tracker.snapshot, self.step + 1
        newest = snapshot["newest"] = max(snapshot["newest"], id_)
        snapshot["kind"], snapshot["namespace"], snapshot["id"] = kind, namespace, id_
        snapshot["namespaces"].setdefault(namespace, step)
        record = Record(step, newest, kind, namespace, id_, content, _RECORD_BYTES)
        stored = _changing_forms(shared, event, snapshot)
        if kind == "checkpoint":
            snapshot["content"] = None
            _fill_slot(snapshot, namespace, id_, stored, step)
            _outline(record, content)
        else:
            snapshot["content"] = stored
        frame = self._frame(record)
        self.step, record.name = step, self._tracker.head
        return frame, record

    def _frame(self, record: Record) -> bytes:
        tracker, step = self._tracker, record.step
        if not tracker.size:
            return tracker.record(step)
        changes = tracker.changes()
        record.size += len(changes)
        self._cost += len(changes) + _FRAME_COST
        if self._cost <= _CHAIN_FACTOR * tracker.size + _CHAIN_SLACK:
            return tracker.amend(Kind.DELTA, step, (changes,))
        self._cost = 0
        return tracker.whole(step, tracker.raw())


def _outline(record: Record, body: Body) -> None:
    record.parent, record.run, record.channels = body["parent"], body["run"], tuple(body["values"])


def _changing_forms(
    change: Callable[[Form, Mapping[str, Form]], Form], event: Event, snapshot: dict[str, Any]
) -> Any:
    """The event's content, with `change` applied to all but the lists that others refer to."""
    kind, namespace, _, content = event
    if kind == "checkpoint" and not slot_of(namespace):
        values = content["values"]
        changed = {
            c: form if form[0] == "list" else change(form, values) for c, form in values.items()
        }
        return content | {"values": changed}
    if kind == "past" or (root := snapshot["slots"].get("")) is None:
        return content
    channels = root["body"]["values"]
    if kind == "checkpoint":
        changed = {c: change(form, channels) for c, form in content["values"].items()}
        return content | {"values": changed}
    task, path, writes = content
    return [task, path, [[index, c, change(form, channels)] for index, c, form in writes]]


def _fill_slot(snapshot: dict[str, Any], namespace: str, id_: str, body: Body, step: int) -> None:
    slots = snapshot["slots"]
    slots[slot_of(namespace)] = {"step": step, "body": body}
    if len(slots) > _MAX_SLOTS:
        del slots[min(filter(None, slots), key=lambda slot: slots[slot]["step"])]
    if not namespace and id_ >= snapshot.get("latest", ""):
        snapshot["latest"], snapshot["frontier"] = id_, _frontier_of(body)


def _frontier_of(body: Body) -> list[str]:
    """The channels that will start a node. With any, the thread is paused and does not expire."""
    values, updated = body["values"], body["updated"] or ()
    return [
        channel
        for channel in values
        if (channel.startswith(_TRIGGERS) and values[channel] != _NO_SENDS)
        or (channel.startswith("join:") and channel in updated)
    ]

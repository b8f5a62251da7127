"""Tells a thread's history as events, in one pass over its records."""

from typing import Any

from .._layout import Kind, is_full
from .._reference.frame import open_frame
from .._reference.operations import apply_in_order
from .._reference.records import body_of
from .._storage.durable import DurableSaver
from .._storage.frames import is_note, is_progress
from .._storage.langgraph_threads.layout import is_langgraphs
from .._storage.loading import Checkpoint, replay
from .._thread.lifecycle import has_open_wait, status_of
from ..exceptions import CorruptCheckpointError
from .changes import Change, Render, apply_to_state, changes_between
from .damage import survey
from .fetching import upstream_steps, whole_thread
from .langgraph_threads.showing import readable
from .langgraph_threads.telling import events_of
from .snapshots import (
    error_of,
    is_graphs,
    run_fields,
    state_of,
    waiting_tasks,
)
from .stories import Event, Story, Task
from .terminal import progress
from .waits import WaitWatcher, questions_of, waits_of

_STOPS = ("paused", "waiting")
_AFTER = {"paused": "resumed", "waiting": "woke", "running": "recovered", "abandoned": "recovered"}


def story_of(saver: DurableSaver, thread_id: str, render: Render) -> Story:
    teller = _Teller(thread_id, render)
    try:
        whole = whole_thread(saver, thread_id)
        older = upstream_steps(saver, whole)
    except CorruptCheckpointError as error:
        if not (parts := survey(saver.storage.store, thread_id).parts):
            raise
        last = replay(thread_id, (parts[-1][0], 0, 0, 0))
        if is_langgraphs(last.raw):  # Its checkpoints cannot be gathered across a gap.
            raise
        for frames, follows_a_gap in parts:
            if follows_a_gap:
                teller.lose_track()
            teller.take_frames(frames)
        return Story(teller.events, last, str(error))
    if is_langgraphs(whole.newest.raw):
        events = events_of(saver.storage, thread_id, render)
        return Story(events, readable(saver.storage, whole.newest))
    for old in older:
        teller.take_snapshot(old)
    teller.take_frames(whole.frames)
    return Story(teller.events, whole.newest)


class _Teller:
    def __init__(self, thread_id: str, render: Render) -> None:
        self.events: list[Event] = []
        self._thread_id = thread_id
        self._render = render
        self._raw: Any = {}
        #: Those that apply to `_raw`.
        self._notes: list[Any] = []
        self._timings: list[Any] = []
        self._waits = WaitWatcher(render)
        # As of the last event. These are copies, because deltas change the snapshot in place.
        self._time = 0
        self._fields: dict[str, Any] = {}
        self._waiting: dict[int, str] = {}
        self._retries: dict[str, int] = {}

    def take_snapshot(self, checkpoint: Checkpoint) -> None:
        changes = changes_between(state_of(self._raw), state_of(checkpoint.raw), self._render)
        self._raw = checkpoint.raw
        self._recorded(checkpoint.step, checkpoint.time, changes)

    def take_frames(self, frames: list[bytes]) -> None:
        for frame in progress(frames, "reading", "records"):
            self._take_frame(frame)

    def lose_track(self) -> None:
        self._remember(0, {})

    def _take_frame(self, frame: bytes) -> None:
        if is_full(frame):
            checkpoint = replay(self._thread_id, ([frame], 0, 0, 0))
            if is_progress(frame):
                self._raw = checkpoint.raw
                self._waits.look_at(tasks := self._raw.get("tasks", {}), tasks)
            else:
                self.take_snapshot(checkpoint)
            return
        opened = open_frame(frame)
        step, time, *rest = body_of(opened)
        if is_note(frame):
            self._noted(step, time, rest[0])
        elif opened.kind is Kind.PROGRESS:
            self._progressed(rest)
        elif is_graphs(self._raw):
            self._recorded(step, time, apply_to_state(self._raw, rest, self._render))
        else:
            nested = ([code, "state", *path] for code, *path in rest)
            self._recorded(step, time, apply_to_state({"state": self._raw}, nested, self._render))

    def _progressed(self, operations: list[Any]) -> None:
        apply_in_order(self._raw, operations)
        if "is_timed" in self._raw or "taken" in self._raw:
            keys = (op[2] for op in operations if len(op) > 2 and type(op[2]) is str)
            self._waits.look_at(self._raw.get("tasks", {}), dict.fromkeys(keys))

    def _noted(self, step: int, time: int, note: dict[str, Any]) -> None:
        self._notes.append(note)
        self._timings += note.get("timings", ())
        if (kind := _kind_of_note(note)) is None:
            return
        noted = Checkpoint(self._thread_id, 0, 0, step, time, self._raw, self._notes, 0, True)
        fields = run_fields(noted.fields())
        event = Event(step, kind, time, status_of(fields))
        if kind == "refused":
            event.error = error_of({"error": "\n".join(note["refused"].values())})
        elif kind not in ("queued", "dropped"):
            event.error = error_of(fields)
            _, event.endings = self._waits.news(fields)
            if "is_closed" in note:
                event.endings += self._waits.closed()
            if not self.events or self.events[-1].status == "running":
                self._with_work(event, fields)
        self._add(event, fields)

    def _recorded(self, step: int, time: int, changes: list[Change]) -> None:
        fields, self._notes = run_fields(self._raw), []
        status = status_of(self._raw) if type(self._raw) is dict else "done"
        event = Event(step, self._kind_of(step, fields), time, status, changes=changes)
        if event.kind == "routed":
            # A step whose router was slow is recorded before it and again after it.
            self.events[-1].status = status
            self.events[-1].changes += changes
            self._remember(time, fields)
            return
        if event.kind not in ("started", "saved", "edited"):
            event.answers, event.endings = self._waits.news(fields)
        if event.kind == "resumed" and not event.answers and self._was_woken(event):
            event.kind = "woke"
        if status in _STOPS and event.kind in ("ran", "saved") and has_open_wait(fields):
            # A fork's wait has no record of its own. In format 2, neither has a wait after a node.
            self._add(self._with_work(event, fields) if event.kind == "ran" else event, fields)
            self._waiting = {}
            event = Event(step, status, time, status)
        if event.kind in _STOPS:
            event.interrupts, event.waits = questions_of(fields, self._render), waits_of(fields)
        self._add(
            self._with_work(event, fields) if event.kind in ("ran", *_STOPS) else event, fields
        )

    def _was_woken(self, event: Event) -> bool:
        """A paused thread also goes on when a sibling's wait is over, or its question times out."""
        return bool(event.endings) or any(w["kind"] == "limit" for w in self.events[-1].waits)

    def _kind_of(self, step: int, fields: dict[str, Any]) -> str:
        before = self._fields
        if "started" not in fields:
            return "saved"
        if "is_unborn" in fields:
            return "queued" if fields["status"] == "queued" else "saved"
        if "started" in before and "is_unborn" not in before and step == self.events[-1].step:
            return str(fields["status"]) if fields["status"] in _STOPS else "routed"
        if step == fields["started"]:
            return "started"
        if not before:
            return "saved"
        if fields.get("skipped", 0) == before.get("skipped", 0):
            return "ran"
        # A runner's name has parts, as in `new_owner`. An edit leaves a random word in its place.
        if ":" not in str(fields.get("owner")):
            return "edited"
        return _AFTER.get(self.events[-1].status, "continued")

    def _with_work(self, event: Event, fields: dict[str, Any]) -> Event:
        """Add what ran since the event before."""
        if self._waiting:
            event.duration = max(event.time - self._time, 0) if self._time else None
        timed = {row[0]: row[1:] for row in self._timings}
        alone = len(self._waiting) == 1 and event.duration is not None
        untimed = (self._time, event.duration) if alone else (None, None)
        event.tasks = [Task(node, *timed.get(i, untimed)) for i, node in self._waiting.items()]
        event.retries = {
            node: count - self._retries.get(node, 0)
            for node, count in fields.get("retries", {}).items()
            if count > self._retries.get(node, 0)
        }
        return event

    def _add(self, event: Event, fields: dict[str, Any]) -> None:
        self.events.append(event)
        self._remember(event.time, fields)

    def _remember(self, time: int, fields: dict[str, Any]) -> None:
        self._time, self._fields, self._timings = time, fields, []
        self._waiting = waiting_tasks(fields)
        self._retries = dict(fields.get("retries", {}))
        self._waits.start_from(fields)


def _kind_of_note(note: dict[str, Any]) -> str | None:
    """None for one that only keeps books."""
    if "is_closed" in note:
        return "cancelled"
    if "refused" in note:
        return "refused"
    if "posted" in note:
        return "queued"
    if "cancelled" in note.get("inbox", ()):
        return "dropped"
    is_missed_recovery = note.get("status") == "abandoned" and note["owner"]
    return None if is_missed_recovery else note.get("status")

"""Turns what a run does into records, and hands them to its journal.

The run's own code reads the live snapshot, and freezes what changed into packed operations. The
journal's background thread may call `send_waiting`, which only seals operations that are frozen.

Routers come between a fold and its record, and may be slow. So the run first freezes the folded
state as an offer. If the routers are quick, the offer becomes part of the step's record. If not,
the background thread stores it, marked as not yet routed, and a crash then costs only the routers.
Routers that only compare values cannot be slow, so no offer is made for them.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Final

from .._core import Tracker, engine
from .._layout import DROP, MAX_FRAME_SIZE, SET, Kind, checksum_of
from .._needs import Need
from .._program.commands import Outcome
from .._storage.journal import Journal
from .._thread.snapshot import GraphSnapshot, task_key
from ..exceptions import SerializationError
from .progress import Progress

#: Progress that nobody waits for is stored once there are this many operations.
_MAX_WAITING: Final = 1000
#: A record of progress takes no more operations once it has this many bytes.
_BATCH_BYTES: Final = 16 << 20
#: The fields of a snapshot that change within a superstep, and are stored with its progress.
_MARKS: Final = ("retries", "taken", "is_timed")
_DELTA: Final = Kind.DELTA
#: What the record of a superstep starts with, if any of its progress was stored.
CLOSING: Final = (engine.pack_operation([DROP, "tasks"]),)


class Offer:
    __slots__ = ("change", "is_sent", "step", "unrouted")

    step: int
    #: The fields that say that the routers have yet to run.
    unrouted: GraphSnapshot
    #: None while the run is making it or taking it back, and for good if Ctrl-C came then.
    change: bytes | None
    is_sent: bool


class Recorder:
    """`key` is that of a subgraph's task, or "" for the thread's own graph."""

    __slots__ = ("_engine", "_offers", "finished", "journal", "lock", "progress", "tracker")

    def __init__(
        self, engine: Any, journal: Journal, tracker: Tracker, progress: Progress | None
    ) -> None:
        self._engine = engine
        self.journal = journal
        self.lock = journal.lock
        self.tracker = tracker
        #: None while no task of this superstep has anything to keep.
        self.progress = progress
        #: By graph, its step and the results of siblings that are not in the progress yet. They are
        #: copies, and most are never needed, as their superstep ends first.
        self.finished: dict[str, tuple[int, dict[int, Any]]] = {}
        self._offers: dict[str, Offer] = {}
        if not journal.is_in_memory:
            journal.before_hand_over(self.send_waiting)

    def changing(self) -> Progress:
        """The progress, for a caller who holds the lock, and calls `changed` afterwards."""
        if self.progress is None:
            self.progress = Progress(self._engine)
        return self.progress

    def changed(self) -> None:
        """Have the progress stored promptly, where that serves anybody."""
        if self.journal.keeps_progress:
            has_background = self.journal.has_background
            self.journal.soon(self.send_waiting if has_background else self.send_progress)
        elif self.progress is not None and len(self.progress.operations) > _MAX_WAITING:
            self.send_progress()

    def flush(self) -> Need | None:
        """Returns what to wait for until the progress so far is stored."""
        if not self.journal.keeps_progress:
            return None
        self.send_progress()
        return self.journal.flush()

    def enter_results(self) -> None:
        """Move `finished` into the progress. The caller holds the lock."""
        for key, (step, results) in self.finished.copy().items():
            for index, result in results.copy().items():
                outcome = result if type(result) is Outcome else Outcome([result])
                self.changing().finish(task_key(key, step, index), outcome)
                del results[index]

    def discard(self, key: str, step: int, index: int) -> bool:
        """Have a task that has finished run again. False if that would repeat its effects."""
        with self.lock:
            self.enter_results()
            return self.progress is None or self.progress.discard(task_key(key, step, index))

    def count_retry(self, name: str) -> None:
        with self.lock:
            retries = self.tracker.snapshot["retries"]
            count = retries[name] = retries.get(name, 0) + 1
            self.changing().add([SET, "retries", name, count])
        self.changed()

    def set_mark(self, field: str, *key_and_value: Any) -> None:
        """Set one of the `_MARKS`, or a key of it, with the progress. The caller holds the lock."""
        snapshot, (*key, value) = self.tracker.snapshot, key_and_value
        if key and field in snapshot:
            self.changing().add([SET, field, *key, value])
            snapshot[field][key[0]] = value
        elif field not in snapshot:
            value = {key[0]: value} if key else value
            self.changing().add([SET, field, value])
            snapshot[field] = value

    def open_subgraph(self, key: str, tracker: Tracker, share: list[Any] | None) -> None:
        """Save how the subgraph starts, or what it has gained since it stopped."""
        with self.lock:
            progress = self.changing()
            if key in progress.trackers:
                progress.operations += filter(None, [progress.change_in(key)])
            else:
                progress.start_subgraph(key, tracker, share)
        self.changed()

    def offer(self, key: str, step: int, unrouted: GraphSnapshot) -> None:
        offer = Offer()
        offer.step, offer.unrouted, offer.change, offer.is_sent = step, unrouted, None, False
        with self.lock:
            self._offers[key] = offer
            offer.change = self.changing().change_in(key) if key else self.tracker.changes()
        self.journal.soon(self.send_waiting)

    def take_back(self, key: str) -> list[bytes]:
        """What an offer leaves to be stored. The caller holds the lock until it has saved."""
        if (offer := self._offers.get(key)) is None:
            return []
        change, offer.change = offer.change, None
        if offer.is_sent:
            tracker = self.changing().trackers[key] if key else self.tracker
            changes = partial(self.changing().change_in, key) if key else tracker.changes
            change = changes()
            # The store has these fields already, so the tracker only has to learn of them.
            tracker.snapshot.update(offer.unrouted)
            changes()
        return [change] if change else []

    def end_step(self, step: int, status: str, earlier: list[bytes]) -> None:
        """Record the thread's snapshot, which has no more use for the superstep's progress."""
        if self.progress is not None:
            earlier = self._dropping_progress(earlier)
        frame = self.tracker.record(step, None, earlier)
        try:
            self.journal.add(frame, status, step)
        finally:
            # No call in here, so Ctrl-C cannot come between the two.
            if self.journal.last_frame is frame:
                self.progress, self.finished, self._offers = None, {}, {}

    def end_subgraph_step(self, key: str, earlier: list[bytes], *, withhold: bool) -> None:
        progress = self.progress
        assert progress is not None
        if change := progress.change_in(key):
            earlier.append(change)
        if withhold:
            progress.withheld[key] = earlier
        else:
            progress.operations += earlier
            progress.end_step_of(key)
        self.finished.pop(key, None)
        self._offers.pop(key, None)

    def record_within_step(self, step: int, status: str) -> Need | None:
        """Record the thread's snapshot with its progress: a claim or a pause."""
        if self.finished:
            with self.lock:
                self.enter_results()
        tracker, progress = self.tracker, self.progress
        if progress is None:
            self.journal.add(tracker.record(step), status, step)
            return self.journal.flush()
        with self.lock:
            change, size = tracker.changes(), sum(map(len, progress.operations))
            frame = self._full_if_due(progress, step, size + len(change), is_progress=False)
            if frame is None and size > _BATCH_BYTES and self.journal.last_frame:
                self._send(progress)
            frame = frame or tracker.amend(_DELTA, step, [*progress.operations, change])
            self._add(progress, len(progress.operations), frame, status, step)
        return self.journal.flush()

    def restate(self, step: int, status: str) -> Need | None:
        """The same, as a full record: for progress that the store has in another form."""
        progress, head = self.changing(), self.tracker.head
        self.tracker.record(step)
        self.tracker.head = head
        self._add(progress, len(progress.operations), self._full(step), status, step)
        return self.journal.flush()

    def annotate(self, note: dict[str, Any]) -> None:
        """Store a note together with the next record."""
        with self.lock:
            self._add_note(note, "running")

    def end(self, note: dict[str, Any]) -> None:
        """Keep what has finished, and end with `note`. If the last record is made, that stands."""
        with self.lock:
            if self.journal.is_open():
                if (progress := self.progress) is not None:
                    for operations in progress.withheld.values():
                        progress.operations += operations
                    progress.withheld = {}
                self.send_waiting()
                self._add_note(note, note["status"])

    def leave_to_cache(self) -> None:
        """The run's last record is stored, and the run has no more use for its tracker."""
        if "inputs" not in self.tracker.snapshot:  # A retry of such a run is known by its state.
            return
        if (progress := self.progress) is None:
            self.journal.keep(self.tracker, None)
        elif progress.tasks and not (progress.operations or progress.withheld or self._offers):
            with suppress(SerializationError):
                self.journal.keep(self.tracker, progress.raw())

    def send_progress(self) -> None:
        """For the run's own code, which may also write a full record."""
        with self.lock:
            self.enter_results()
            if (progress := self.progress) and progress.operations and self.journal.is_open():
                step = self.journal.step
                size = sum(map(len, progress.operations))
                if frame := self._full_if_due(progress, step, size, is_progress=True):
                    self._add(progress, len(progress.operations), frame, "running", step)
                else:
                    self._send(progress)

    def send_waiting(self) -> None:
        """Hand over the offers and the progress. It reads nothing that is live."""
        if not (self._offers or self.finished or self.progress):
            return
        with self.lock:
            if not self.journal.is_open():
                return
            for key, offer in self._offers.items():
                if offer.change is not None and not offer.is_sent:
                    self._send_offer(key, offer)
            self.enter_results()
            if self.progress is not None:
                self._send(self.progress)

    def _send_offer(self, key: str, offer: Offer) -> None:
        path = ["tasks", key, "graph"] if key else []
        operations = [offer.change] if offer.change else []
        for field in offer.unrouted.items():
            operations.append(self._engine.pack_operation([SET, *path, *field]))
        if key:
            self.changing().operations += operations
            offer.is_sent = True
            return
        frame = self._amend(_DELTA, offer.step, self._dropping_progress(operations))
        try:
            self.journal.add(frame, "running", offer.step)
        finally:
            if self.journal.last_frame is frame:
                offer.is_sent, self.progress, self.finished = True, None, {}

    def _send(self, progress: Progress) -> None:
        step = self.journal.step
        for batch in _batches(progress.operations):
            frame = self._amend(Kind.PROGRESS, step, batch)
            progress.replay_cost += len(frame)
            self._add(progress, len(batch), frame, "running", step)

    def _add(self, progress: Progress, count: int, frame: bytes, status: str, step: int) -> None:
        """`frame` holds the first `count` operations."""
        try:
            self.journal.add(frame, status, step)
        finally:
            if self.journal.last_frame is frame:
                progress.operations, progress.is_stored = progress.operations[count:], True

    def _full_if_due(
        self, progress: Progress, step: int, size: int, *, is_progress: bool
    ) -> bytes | None:
        """A full record bounds what a resume has to read, however long a subgraph has run."""
        if progress.size > MAX_FRAME_SIZE:
            return None
        # The tracker discounts progress records, which are skipped once their superstep is over.
        more = size + progress.replay_cost
        if not self.tracker.is_full_due(more, progress.size):
            return None
        # The progress may have grown. Measuring is slow, so the next time is some way off.
        least = progress.size * 5 // 4
        is_due = self.tracker.is_full_due(more, progress.measure())
        if not is_due or self.tracker.size + progress.size > MAX_FRAME_SIZE:
            progress.size = max(progress.size, least)
            return None
        # A subgraph may have failed in the middle of a save, and all may not fit one record.
        with suppress(RuntimeError, SerializationError):
            if all(offer.change is not None for offer in self._offers.values()):
                return self._full(step, is_progress)
        return None

    def _full(self, step: int, is_progress: bool = False) -> bytes:
        progress, raw = self.changing(), self.tracker.raw()
        live = self.tracker.snapshot
        raw |= self._engine.to_raw({field: live[field] for field in _MARKS if field in live})
        raw["tasks"] = progress.raw()
        for key, offer in self._offers.items():
            raw["tasks"][key]["graph"] |= self._engine.to_raw(offer.unrouted)
        self._follow_last_frame()
        frame = self.tracker.whole(step, raw, is_progress)
        for offer in self._offers.values():
            offer.is_sent = True
        progress.withheld, progress.replay_cost = {}, 0
        return frame

    def _dropping_progress(self, operations: list[bytes]) -> list[bytes]:
        if self.progress is None or not self.progress.is_stored:
            return operations
        return [*CLOSING, *operations]

    def _amend(self, kind: Kind, step: int, operations: list[bytes]) -> bytes:
        self._follow_last_frame()
        return self.tracker.amend(kind, step, operations)

    def _add_note(self, note: dict[str, Any], status: str) -> None:
        self._follow_last_frame()
        self.journal.add(self.tracker.note(self.journal.step, note), status, self.journal.step)

    def _follow_last_frame(self) -> None:
        """Ctrl-C can lose a frame that the tracker has made."""
        if self.journal.last_frame:
            self.tracker.head = checksum_of(self.journal.last_frame)


def _batches(operations: list[bytes]) -> Iterator[list[bytes]]:
    start = size = 0
    for index, operation in enumerate(operations):
        if size and size + len(operation) > _BATCH_BYTES:
            yield operations[start:index]
            start, size = index, 0
        size += len(operation)
    if size:
        yield operations[start:]

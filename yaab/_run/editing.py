"""Changes a thread from outside a run: edits and forks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from time import time_ns

from .._program.program import Program
from .._program.states import State
from .._storage.journal import thread_taken
from .._storage.listing import labels_for_row
from .._storage.loading import Checkpoint, moment_at
from .._storage.owner import unique_word
from .._storage.storage import Storage
from .._thread import format2, lifecycle
from .._thread.edits import apply_edit
from .._thread.graphs import is_outdated
from .._thread.snapshot import Snapshot
from .._thread.views import StateSnapshot, view_of
from .._thread.waits import earliest_deadline, mark_edited, open_waits
from ..exceptions import ThreadStateError
from .admission import bring_up_to_date, decide
from .drivers import FOR_ASYNC_CALLERS, FOR_SYNC_CALLERS, drive
from .streamed import CLAIMED, taking_over


def find(storage: Storage, thread_id: str, step: int | None) -> Checkpoint:
    checkpoint = storage.load(thread_id, step)
    if checkpoint is None:
        what = "is unknown" if step is None else f"has no step {step}"
        raise ThreadStateError(f"thread {thread_id!r} {what}")
    return checkpoint


def view(
    program: Program, storage: Storage, checkpoint: Checkpoint, *, is_newest: bool
) -> StateSnapshot:
    """Only the newest checkpoint has a runner that can be gone."""
    status = checkpoint.current_status() if is_newest else None
    with _classes_of(program, storage):
        snapshot = checkpoint.graph_snapshot()
        if is_newest and _may_have_labels(snapshot):
            _add_later_labels(storage, checkpoint.thread_id, snapshot)
        return view_of(program, checkpoint.step, snapshot, checkpoint.created_at, status)


def history(
    program: Program, storage: Storage, thread_id: str, last_step: int | None
) -> Iterator[StateSnapshot]:
    is_newest = last_step is None
    for checkpoint in storage.backwards(thread_id, last_step):
        if is_newest and lifecycle.status_of(checkpoint.fields()) == "running":
            now = storage.load(thread_id)  # Only this read has the lease.
            is_newest = now is not None and now.head == checkpoint.head
            checkpoint = now if now is not None and is_newest else checkpoint
        yield view(program, storage, checkpoint, is_newest=is_newest)
        is_newest = False


async def make_way(storage: Storage, thread_id: str) -> None:
    """Take over from a stream that was left, which may need this event loop in order to stop."""
    if CLAIMED and (need := taking_over(await storage.off_loop(storage.load, thread_id))):
        await need.suspend(FOR_ASYNC_CALLERS)


def update_state(program: Program, storage: Storage, thread_id: str, edit: State) -> StateSnapshot:
    if CLAIMED and (need := taking_over(storage.load(thread_id))):
        need.block(FOR_SYNC_CALLERS)
    if (stored := storage.load(thread_id)) is None:
        lifecycle.decide(thread_id, lifecycle.Situation.UNKNOWN, lifecycle.Call.EDIT)
    assert stored is not None
    decide(stored, found := stored.current_status(), lifecycle.Call.EDIT, program)
    with _classes_of(program, storage):
        tracker = stored.tracker(program.engine.Tracker)
        stored.state_in(snapshot := tracker.snapshot)
        if is_outdated(program, snapshot) or format2.is_format_2(snapshot):
            bring_up_to_date(program, stored, snapshot)
        apply_edit(program, snapshot, program.engine.copy_value(edit))
        mark_edited(snapshot.get("tasks", {}))

        step, now = lifecycle.edit(snapshot, stored.step, unique_word()), time_ns() // 1000
        status = snapshot["status"]
        if not storage.append(thread_id, stored, tracker.record(step, now), status, step):
            raise thread_taken(thread_id)
        # It is not read back, as it may be pruned by then.
        return view_of(program, step, tracker.snapshot, moment_at(now), found)


def fork(
    program: Program, storage: Storage, thread_id: str, step: int | None, to: str
) -> StateSnapshot:
    """The step keeps its number."""
    source = find(storage, thread_id, step)
    with _classes_of(program, storage):
        lifecycle.fork(snapshot := source.graph_snapshot())
        _add_later_labels(storage, thread_id, snapshot)
        now = time_ns() // 1000
        frame = program.engine.first_frame(to, source.step, now, snapshot)
        status, graph = lifecycle.status_of(snapshot), snapshot.get("graph")
        labels = labels_for_row(snapshot)
        if not storage.append(to, None, frame, status, source.step, graph, labels=labels):
            raise ThreadStateError(
                f"thread {to!r} exists already; fork to a new id, or delete it first"
            )
        # An erasure that has taken the source meanwhile may have missed the fork.
        if labels and storage.has_mailbox and storage.labels.rows([thread_id]) == [None]:
            storage.labels.erase([(to, labels)])
            raise ThreadStateError(f"thread {thread_id!r} was deleted")
        if "is_timed" in snapshot:
            _put_on_agenda(storage, to, snapshot)
        return view_of(program, source.step, snapshot, moment_at(now))


def _may_have_labels(snapshot: Snapshot) -> bool:
    """A request for a running thread writes no record, so its labels may be only in the row."""
    if "labels" in snapshot or "inbox" in snapshot:
        return True
    return "graph" in snapshot and lifecycle.status_of(snapshot) in ("running", "abandoned")


def _add_later_labels(storage: Storage, thread_id: str, snapshot: Snapshot) -> None:
    """The thread's row has those that came after this step, or with a request that still waits."""
    if storage.has_mailbox and (labels := storage.labels.labels_of(thread_id)):
        snapshot["labels"] = snapshot.get("labels", {}) | labels


def _classes_of(program: Program, storage: Storage) -> AbstractContextManager[None]:
    return program.catalog.for_saver(storage.registered_only).in_use()


def _put_on_agenda(storage: Storage, thread_id: str, snapshot: Snapshot) -> None:
    from .delivery import Delivery

    if (due := earliest_deadline(open_waits(format2.tasks_in(snapshot)))) is not None:
        drive(Delivery(storage, thread_id).nudge(snapshot, due))

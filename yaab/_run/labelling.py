"""Gives a thread the labels that a call comes with.

A new thread's go with its first record. Those that an older thread lacks go to its row before the
call stores anything else, so no crash leaves data that its labels would not find.
"""

from .._needs import Work
from .._program.program import Program
from .._storage.journal import Journal, thread_taken
from .._storage.loading import Checkpoint
from .._storage.storage import Storage
from .._thread.labels import Labels, with_added
from ..exceptions import ThreadStateError
from .admission import Admission, admit
from .request import Request


def check_fit(storage: Storage, stored: Checkpoint | None, given: Labels) -> None:
    """Raises for a storage that keeps no labels, and if one would change."""
    storage.labels  # noqa: B018
    if stored is not None:
        with_added(stored.thread_id, _labels_of(stored), given)


def add_to_row(storage: Storage, stored: Checkpoint | None, given: Labels) -> Work[Labels | None]:
    """Returns all the thread's labels, or None if it has been deleted since it was read."""
    if stored is None or not stored.head:
        return given
    if given.items() <= (labels := _labels_of(stored)).items():
        return dict(labels)
    added: Labels | None = yield storage.calling(storage.labels.add, stored.thread_id, given)
    return added


def admit_with_labels(
    program: Program,
    storage: Storage,
    request: Request,
    stored: Checkpoint | None,
    journal: Journal,
) -> Work[Admission]:
    """As `admit`. A call that is refused adds no label."""
    given = request.labels or {}
    check_fit(storage, stored, given)
    admitted = admit(program, request, stored)
    if stored is not None and not admitted.runs:
        yield from _label_at_rest(storage, stored, given)
    elif (labels := (yield from add_to_row(storage, stored, given))) is None:
        raise thread_taken(request.thread_id)
    elif labels != (snapshot := admitted.tracker.snapshot).get("labels"):
        snapshot["labels"] = dict(labels)
        journal.label(snapshot)
    return admitted


def _label_at_rest(storage: Storage, stored: Checkpoint, given: Labels) -> Work[None]:
    """For a call that only reports on the thread."""
    if not stored.head:
        raise ThreadStateError(
            f"thread {stored.thread_id!r} was stored by upstream, and takes no labels yet; give "
            "them to a call that runs it, or call update_state on it first"
        )
    labels = yield from add_to_row(storage, stored, given)
    if labels == _labels_of(stored):
        return
    if labels is None or not (yield storage.calling(storage.amend, stored, {"labels": labels})):
        raise thread_taken(stored.thread_id)


def _labels_of(stored: Checkpoint) -> Labels:
    fields = stored.fields()
    labels: Labels = fields.get("labels", {}) if "started" in fields else {}
    return labels

"""Frames that are written within a step change its snapshot, but are not steps of their own."""

import pytest

from tests.operating.threads import STORES, saved_steps
from yaab._core import Tracker, engine
from yaab._layout import SET, Kind

STEPS = 40


def write_thread(saver, fails_at=None):
    """Each step is followed by a note and two frames of progress."""
    tracker = Tracker("t")

    def append(frame, step):
        assert saver.storage.store.append("t", frame, "running", step)

    for step in range(STEPS):
        tracker.snapshot = {"state": {"n": step}, "started": 0, "status": "running", "work": 0}
        append(tracker.record(step), step)
        append(tracker.note(step, {"noted": step}), step)
        for operation in [SET, "work", 1], [SET, "tasks", step]:
            append(tracker.amend(Kind.PROGRESS, step, [engine.pack_operation(operation)]), step)
        if step == fails_at:
            append(tracker.note(step, {"status": "failed"}), step)
        tracker = saver.storage.load("t").tracker()  # The old one does not know of the progress.


def progress_in(checkpoint):
    fields = checkpoint.fields()
    return fields["work"], fields.get("tasks"), fields.get("noted")


@pytest.fixture(params=STORES)
def saver(request, open_kind):
    return open_kind(request.param)


def test_progress_shows_only_where_the_run_stopped(saver):
    write_thread(saver, fails_at=7)
    expected = [(1, s, s) if s in (7, STEPS - 1) else (0, None, None) for s in range(STEPS)]
    assert [progress_in(saver.storage.load("t", step)) for step in range(STEPS)] == expected
    assert list(map(progress_in, saver.storage.backwards("t"))) == expected[::-1]


def test_the_savers_history_has_each_step_once_with_its_progress(saver):
    write_thread(saver)
    found = [(step, each["tasks"], each["noted"]) for step, each in saver.history("t")]
    assert found == [(step, step, step) for step in range(STEPS)]


def test_pruning_counts_steps_and_keeps_their_progress_apart(saver):
    write_thread(saver)
    assert saver.prune(keep_last=2).trimmed == ["t"]
    assert saved_steps(saver) == [STEPS - 2, STEPS - 1]
    assert progress_in(saver.storage.load("t", STEPS - 2)) == (0, None, None)
    assert progress_in(saver.storage.load("t")) == (1, STEPS - 1, STEPS - 1)

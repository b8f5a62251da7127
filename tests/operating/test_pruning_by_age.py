from datetime import datetime, timedelta

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, ids_by_node, siblings
from tests.operating.threads import TOMORROW, leave, statuses
from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver


def test_only_threads_that_have_ended_are_removed(saver):
    gate, spared = Gate(), {"abandoned", "paused", "running", "put by hand"}
    for status in "abandoned", "done", "failed", "paused":
        leave(saver, status)
    saver.put("put by hand", 0, {"state": {}, "frontier": ["a"], "retries": {}})
    with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="running") as run:
        assert saver.prune(older_than=TOMORROW).deleted == ["done", "failed"]
        assert not any(saver.prune(each, older_than=TOMORROW).deleted for each in spared)
        assert statuses(saver.threads()).keys() == spared
    assert run.result().state["log"] == ["gate"]
    assert saver.get("done") is None


def test_a_failed_thread_that_still_has_a_question_is_spared(saver):
    def fails_once_answered(state, ctx):
        raise Boom(ctx.interrupt("ok?"))

    app = siblings(fails=fails_once_answered, waits=Asks("and you?")).compile(saver)
    ids = ids_by_node(app.invoke({}, thread_id="t"))
    with pytest.raises(Boom):
        app.invoke(thread_id="t", answers={ids["fails"]: True})
    assert saver.prune(older_than=TOMORROW).deleted == []
    assert statuses(saver.threads()) == {"t": "failed"}


def test_a_thread_that_starts_again_just_before_its_removal_is_spared(saver, monkeypatch):
    leave(saver, "done", "t")
    load = saver.storage.load

    def load_and_restart(*arguments):
        judged = load(*arguments)
        leave(saver, "paused", "t")
        return judged

    monkeypatch.setattr(saver.storage, "load", load_and_restart)
    assert saver.prune(older_than=TOMORROW).deleted == []
    assert statuses(saver.threads()) == {"t": "paused"}


def test_the_last_write_decides_a_threads_age(saver):
    app = chain(only=Logs("a")).compile(saver)
    for thread_id in "reused", "old", "reused":
        app.invoke({}, thread_id=thread_id)
    cutoff = app.get_state("reused").created_at
    assert [saver.prune(t, older_than=cutoff).deleted for t in ("old", "reused")] == [["old"], []]


def test_an_age_is_a_timedelta_seconds_or_a_moment():
    saver = MemorySaver()
    leave(saver, "done")
    hour = timedelta(hours=1)
    for age in hour, 3600, float("inf"), timedelta.max, datetime.now() - hour:
        assert saver.prune(older_than=age).deleted == []
    for age in timedelta(0), 0, datetime.now() + hour:
        assert saver.prune(older_than=age, dry_run=True).deleted == ["done"]


@pytest.mark.parametrize(
    "bad",
    [
        {},
        *({"keep_last": count} for count in (0, -1, 1.5)),
        *({"older_than": age} for age in (-1, timedelta(-1), float("nan"), "7d", True)),
    ],
)
def test_a_bad_argument_is_refused(bad):
    with pytest.raises(InvalidArgumentError):
        MemorySaver().prune(**bad)

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, noop, siblings
from tests.operating.damage import replace_record
from tests.operating.threads import (
    TOMORROW,
    leave,
    long_thread,
    rewrite_page,
    saved_steps,
    steps_of,
)
from yaab.exceptions import CorruptCheckpointError, ThreadStateError


def test_what_is_kept_is_as_it_was_and_the_rest_is_gone(saver):
    app = long_thread(saver)
    snapshots, views = saver.history("t"), list(app.history("t"))
    for kept in 30, 17, 16, 2, 1:
        assert saver.prune("t", keep_last=kept).trimmed == ["t"]
        assert saver.history("t") == snapshots[-kept:]
        assert list(app.history("t")) == views[:kept]
        assert app.get_state("t", 31 - kept) == views[kept - 1]
        assert list(app.history("t", before=31 - kept)) == []
        with pytest.raises(ThreadStateError, match="has no step"):
            app.get_state("t", 30 - kept)


def test_a_thread_with_nothing_to_drop_is_not_reported(saver):
    long_thread(saver, 3)
    assert saver.prune(keep_last=4).trimmed == saver.prune("unknown", keep_last=1).trimmed == []
    assert asyncio.run(saver.aprune(keep_last=2)).trimmed == ["t"]
    assert saver.prune(keep_last=2).trimmed == []


def test_a_dry_run_only_tells(saver):
    long_thread(saver, 3)
    assert saver.prune(keep_last=1, dry_run=True).trimmed == ["t"]
    assert saver.prune(older_than=TOMORROW, dry_run=True).deleted == ["t"]
    assert saved_steps(saver) == [0, 1, 2, 3]


def test_with_an_age_too_a_step_goes_only_if_it_is_also_old(saver):
    app = long_thread(saver, 9)
    assert saver.prune(keep_last=1, older_than=timedelta(days=1)).trimmed == []
    saver.prune(keep_last=1, older_than=app.get_state("t", 4).created_at)
    assert saved_steps(saver) == [4, 5, 6, 7, 8, 9]
    assert saver.prune(keep_last=2, older_than=TOMORROW).deleted == []
    assert saved_steps(saver) == [8, 9]


def load(parent, place):
    with place.open() as saver:
        return saver.history("t")


def test_a_thread_pruned_to_one_step_loads_in_a_new_process(place, spawn):
    with place.open() as saver:
        app = counter(200, lambda state: {"log": [(state["n"], Decimal("1.10"))]}).compile(saver)
        app.invoke({}, thread_id="t")
        newest = saver.get("t")
        saver.prune(keep_last=1)
    assert spawn(load, place).hear() == [newest]


def test_unusual_values_survive_a_prune(saver):
    deep = []
    for _ in range(497):
        deep = [deep]
    values = {"odd": ["\ud800", 2**200, -0.0, b"", {(1, 2): {3}}, Decimal("1.10")], "deep": deep}
    saver.put("t", 0, values)
    saver.put("t", 1, values | {"more": 1})
    saver.prune(keep_last=1)
    assert repr(saver.history("t")) == repr([(1, values | {"more": 1})])


def test_a_pruned_pause_keeps_its_question_and_its_finished_siblings(saver):
    done = Logs("done")
    app = siblings(done=done, ask=Asks("one?", "two?")).compile(saver)
    app.invoke({}, thread_id="t")
    [question] = app.invoke(thread_id="t", resume=1).interrupts
    assert saver.prune(keep_last=1).trimmed == ["t"]
    assert app.invoke(thread_id="t", answers={question.id: 2}).state["log"] == ["done", 1, 2]
    assert done.calls == 1


def test_a_pruned_failure_keeps_its_error_and_its_finished_siblings(saver):
    done = Logs("done")
    app = siblings(done=done, fails=Logs("fails", failures=2)).compile(saver)
    for inputs in {}, None:
        with pytest.raises(Boom):
            app.invoke(inputs, thread_id="t")
    before = app.get_state("t")
    assert saver.prune(keep_last=1).trimmed == ["t"]
    assert list(app.history("t")) == [before]
    assert app.invoke(thread_id="t").state["log"] == ["done", "fails"]
    assert done.calls == 1


def test_a_live_run_goes_on_after_a_prune_at_its_head(saver):
    gate = Gate()
    app = chain(first=Logs("first"), gate=gate, last=noop).compile(saver)
    with gate.holding(app.invoke, {}, thread_id="t") as run:
        assert saver.prune(keep_last=1).trimmed == ["t"]
    assert run.result().state == app.get_state("t").state == {"log": ["first", "gate"]}
    assert saved_steps(saver) == [1, 2, 3]


def test_a_run_two_pruners_and_a_reader_do_not_disturb_each_other(saver):
    app = counter(300, rewrite_page).compile(saver)

    def prune(kept):
        while not run.done():
            assert saver.prune(keep_last=kept).damaged == []

    with ThreadPoolExecutor(3) as pool:
        run = pool.submit(app.invoke, {}, thread_id="t")
        pruners = [pool.submit(prune, kept) for kept in (12, 20)]
        while not run.done():
            views = list(app.history("t"))
            assert [view.state["n"] for view in views] == steps_of(views)
            for view in views[1::5]:
                with suppress(ThreadStateError):
                    assert app.get_state("t", view.step) == view
            assert all(step == snapshot["state"]["n"] for step, snapshot in saver.history("t"))
    assert [pruner.result() for pruner in pruners] == [None, None]
    assert run.result().state == app.get_state("t").state


def test_a_damaged_thread_is_reported_and_does_not_stop_the_others(place, caplog):
    with place.open() as saver:
        long_thread(saver, 3)
        leave(saver, "done", "u")
        replace_record(place, 4, b"damaged")
        by_count, by_age = saver.prune(keep_last=1), saver.prune(older_than=TOMORROW)
        assert (by_count.damaged, by_count.trimmed) == (by_age.damaged, by_age.deleted)
        assert (by_age.damaged, by_age.deleted) == (["t"], ["u"])
        assert "cannot prune: thread 't'" in caplog.text
        with pytest.raises(CorruptCheckpointError):
            saver.prune("t", keep_last=1)


def test_a_prune_can_cut_old_damage_away(place):
    with place.open() as saver:
        long_thread(saver)
        replace_record(place, 2, b"damaged")
        saver.prune(keep_last=2)
        assert saved_steps(saver) == [29, 30]

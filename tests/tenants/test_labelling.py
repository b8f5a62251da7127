from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import entry_points
from tests.graphs import Boom
from tests.processes import die, run_python
from tests.stores import Keeper
from tests.tenants.desk import ACME, ZETA, Held, desk, ids
from tests.waiting import PATIENCE, until
from yaab._storage.durable_journal import DurableJournal
from yaab.exceptions import InvalidArgumentError, ThreadStateError
from yaab.graph import MemorySaver

BOTH = {**ACME, "user": "ann"}


def labels_of(app, thread_id):
    """As the state, the listing and the index all have them."""
    labels = app.get_state(thread_id).labels
    [listed] = [each for each in app.checkpointer.threads() if each.thread_id == thread_id]
    assert listed.labels == labels
    for name, value in labels.items():
        assert listed in app.checkpointer.threads(labels={name: value})
    return labels


def test_labels_stay_through_runs_edits_and_pruning_and_forks_inherit_them(any_saver):
    app = desk(any_saver)
    app.invoke({"do": "ask"}, thread_id="t", labels=ACME)
    app.update_state("t", {"text": "edited"})
    app.invoke(thread_id="t", resume=True, labels={"user": "ann"})
    with pytest.raises(Boom):
        app.invoke({"do": "fail"}, thread_id="t")
    app.invoke({}, thread_id="t", restart=True)
    assert app.fork("t", step=0, to="early").labels == BOTH
    any_saver.prune("t", keep_last=1)
    app.fork("t", to="late")
    assert [labels_of(app, each) for each in ("t", "early", "late")] == [BOTH] * 3


def test_every_entry_point_takes_labels(engine):
    app = desk(MemorySaver(), engine=engine, multi_turn=True)
    app.invoke({}, thread_id="a", labels=ACME)
    entry_points.ainvoke(app, {}, thread_id="b", labels=ACME)
    list(app.stream({}, thread_id="c", labels=ACME))
    app.submit({}, thread_id="d", labels=ACME)
    app.invoke({}, thread_id="a")
    assert ids(app.checkpointer.threads(labels=ACME)) == ["a", "b", "c", "d"]
    assert labels_of(app, "a") == ACME


def test_a_labels_value_never_changes_and_a_refused_call_adds_none(any_saver):
    app = desk(any_saver)
    app.invoke({"do": "ask"}, thread_id="t", labels=ACME)
    before = app.get_state("t")
    other = {"user": "ann", **ZETA}
    for call in (app.invoke, app.submit):
        with pytest.raises(ThreadStateError, match=r"label 'tenant'.*never changes") as refusal:
            call(thread_id="t", resume=True, labels=other)
        assert "acme" not in str(refusal.value)
    with pytest.raises(ThreadStateError, match="is paused"):
        app.invoke({"text": "new"}, thread_id="t", labels=BOTH)
    assert app.get_state("t") == before
    assert labels_of(app, "t") == ACME


def test_a_call_that_only_reports_still_adds_its_labels(saver):
    app = desk(saver)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", labels=ACME).state == {"log": ["acted"]}
    assert labels_of(app, "t") == ACME


def test_a_key_does_not_give_one_tenant_the_run_of_another(saver):
    app = desk(saver)
    first = app.submit({}, key="order-7", labels=ACME)
    assert app.submit({}, key="order-7", labels=ACME).thread_id == first.thread_id
    with pytest.raises(ThreadStateError, match="never changes"):
        app.submit({}, key="order-7", labels=ZETA)


def test_a_request_for_a_running_thread_labels_it_at_once(saver):
    held = Held(saver)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(held.app.invoke, {}, thread_id="t")
        assert held.entered.wait(PATIENCE)
        later = held.app.submit({}, thread_id="t", labels=ACME)
        assert [thread.status for thread in saver.threads(labels=ACME)] == ["running"]
        with pytest.raises(ThreadStateError, match="never changes"):
            held.app.submit({}, thread_id="t", labels=ZETA)
        held.go.set()
        run.result()
    with held.app.worker():
        later.result(PATIENCE)
    assert labels_of(held.app, "t") == ACME


def test_a_schedules_threads_get_its_labels():
    app = desk(saver := MemorySaver())
    app.schedule("digest", "* * * * *", labels=ACME)
    assert app.schedules()[0].labels == ACME
    saver.advance_clock(60)
    with app.worker():
        until(lambda: saver.threads("done", labels=ACME))


def test_odd_labels_match_only_themselves(any_saver):
    texts = [
        *("acme", "acme2", "acm", "Acme", "acme ", "", " ", "%", "_", "*", "?", "a%", "%61cme"),
        *("'", '"', '","', "\\", "{acme}", "{", "a\0b", "a\0", "a", "é", "e\u0301", "🙂", "a=b"),
        *("a done", "~", "x" * 256, "\n", "$$"),
    ]
    sets = [{"k": text} for text in texts] + [{"k=a": "b"}, {"{k}\0 ": ""}, {"é" * 64: "é" * 128}]
    app = desk(any_saver)
    names = [f"{number:02}{'é' * 511}" for number in range(len(sets))]
    for name, labels in zip(names, sets, strict=True):
        app.submit({}, thread_id=name, labels=labels)
    for name, labels in zip(names, sets, strict=True):
        [found] = any_saver.threads(labels=labels, order="newest")
        assert (found.thread_id, found.labels) == (name, labels)


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ("tenant=acme", "are a dict"),
        ({"tenant": 7}, "label 'tenant' is a str, not int"),
        ({7: "acme"}, "name is a str"),
        ({"": "acme"}, "cannot be empty"),
        ({"x" * 129: ""}, "128 bytes"),
        ({"tenant": "é" * 129}, "256 bytes"),
        ({"tenant": "\ud800"}, "lone surrogate"),
        ({str(number): "" for number in range(33)}, "more than 32"),
    ],
)
def test_bad_labels_are_refused(labels, problem):
    app = desk(saver := MemorySaver())
    for call in (app.invoke, app.submit, saver.threads, saver.questions, saver.delete_threads):
        with pytest.raises(InvalidArgumentError, match=problem):
            call(labels=labels)
    assert saver.threads() == []


def test_the_limit_counts_the_labels_that_a_thread_has():
    app = desk(MemorySaver())
    app.invoke({}, thread_id="t", labels={str(number): "" for number in range(32)})
    with pytest.raises(InvalidArgumentError, match="more than 32"):
        app.invoke({}, thread_id="t", labels=ACME)


def test_a_checkpointer_of_ones_own_refuses_labels():
    app = desk(keeper := Keeper())
    with pytest.raises(InvalidArgumentError, match="labels need one of the savers"):
        app.invoke({}, thread_id="t", labels=ACME)
    assert keeper.threads == {}


def die_after_the_claim(parent, place, thread_id):
    app = desk(place.open())
    DurableJournal.stop_if_closing = DurableJournal.after_record = lambda journal: die()
    app.invoke({"text": "private"}, thread_id=thread_id, labels=ACME)


@pytest.mark.slow
def test_a_crash_leaves_no_data_that_its_labels_do_not_find(place, spawn):
    with place.open() as saver:
        desk(saver).invoke({}, thread_id="old")
        for child in [spawn(die_after_the_claim, place, each) for each in ("new", "old")]:
            assert child.exit_code() == -9
        assert saver.get("new")[1]["state"]["text"] == "private"
        assert ids(saver.threads("abandoned", labels=ACME)) == ["new", "old"]


@pytest.mark.slow
def test_a_thread_with_no_labels_imports_none_of_this(tmp_path):
    code = f"""
import sys
from yaab.graph import SQLiteSaver, StateGraph
graph = StateGraph().add_node("a", lambda state: None).set_entry_point("a").set_finish_point("a")
app = graph.compile(SQLiteSaver({str(tmp_path / "t.db")!r}))
app.invoke({{}}, thread_id="t"), app.get_state("t"), app.checkpointer.threads()[0].labels
print([name for name in sys.modules if "tenants" in name or "label" in name])
"""
    assert run_python(code).strip() == "[]"

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter

import pytest

from tests.graphs import Boom, chain, siblings
from tests.tenants.desk import ACME, ZETA, all_pages, desk, ids
from tests.waiting import until
from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver


def ask(value):
    return lambda state, ctx: {"log": [ctx.interrupt(value)]}


def committee(saver):
    inner = chain(deep=ask("c")).compile()
    return siblings(a=ask("a"), b=ask("b"), inner=inner).compile(saver, name="committee")


def values(questions):
    return [(question.thread_id, question.value) for question in questions]


def test_each_open_question_is_listed_with_what_it_takes_to_answer_it(any_saver):
    app, start = committee(any_saver), datetime.now(UTC) - timedelta(milliseconds=1)
    asked = app.invoke({}, thread_id="t", labels=ACME).interrupts
    desk(any_saver).invoke({"do": "ask", "timeout": 60}, thread_id="u", labels=ZETA)
    listed = any_saver.questions(ACME)
    fields = attrgetter("id", "node", "value")
    assert list(map(fields, listed)) == list(map(fields, asked))
    assert [(q.thread_id, q.labels, q.deadline) for q in listed] == [("t", ACME, None)] * 3
    assert all(start <= question.asked_at <= datetime.now(UTC) for question in listed)
    [timed] = any_saver.questions(graph="desk")
    assert 59 < (timed.deadline - timed.asked_at).total_seconds() < 90
    assert any_saver.questions(ACME, "desk") == []

    app.update_state("t", {"log": ["edited"]})
    app.invoke(thread_id="t", answers={listed[0].id: "yes"})
    assert any_saver.questions(ACME) == listed[1:]
    assert any_saver.questions() == [*listed[1:], timed]


@pytest.mark.parametrize("labels", [ACME, None])
def test_pages_have_no_gaps_or_repeats(saver, labels):
    app = committee(saver)
    for thread_id in "yxz":
        app.invoke({}, thread_id=thread_id, labels=ACME)
    expected = [(thread_id, value) for thread_id in "xyz" for value in "abc"]
    for name in (lambda question: question, *map(attrgetter, ("cursor", "id", "thread_id"))):
        assert values(all_pages(saver.questions, 2, name, labels=labels)) == expected
    page = saver.questions(labels, limit=2)
    app.invoke(thread_id="x", answers={question.id: 1 for question in page})
    assert values(saver.questions(labels, after=page[-1].cursor)) == expected[2:]
    saver.delete_thread("x")
    assert values(saver.questions(labels, after=page[-1].cursor)) == expected[3:]
    with pytest.raises(InvalidArgumentError, match="give after= the cursor"):
        saver.questions(labels, after="0123456789abcdef")


def test_failed_and_abandoned_threads_keep_their_questions(any_saver):
    def stop(state, ctx):
        raise Boom if ctx.interrupt("go?") == "fail" else SystemExit

    app = siblings(stop=stop, waits=ask("still open")).compile(any_saver)
    for how in ("fail", "leave"):
        first = app.invoke({}, thread_id=how, labels=ACME).interrupts[0]
        with pytest.raises((Boom, SystemExit)):
            app.invoke(thread_id=how, answers={first.id: how})
    assert [thread.status for thread in any_saver.threads()] == ["failed", "abandoned"]
    for labels in (ACME, ACME, None):
        assert values(any_saver.questions(labels)) == [(t, "still open") for t in ("fail", "leave")]


def test_answered_closed_and_expired_questions_are_left_out(saver):
    app = desk(saver)
    for thread_id in ("answered", "cancelled", "open", "restarted", "submitted"):
        app.invoke({"do": "ask"}, thread_id=thread_id, labels=ACME)
    app.invoke({"do": "receive"}, thread_id="waiting", labels=ACME)
    app.invoke({"do": "ask", "timeout": 0.05}, thread_id="expired", labels=ACME)
    app.invoke(thread_id="answered", resume=1)
    app.cancel("cancelled")
    app.invoke({}, thread_id="restarted", restart=True)
    app.submit(thread_id="submitted", resume=1)
    until(lambda: "expired" not in ids(saver.questions(ACME)))
    assert ids(saver.questions(ACME)) == ids(saver.questions()) == ["open"]


def test_a_thread_without_a_question_is_read_once_and_may_ask_later(any_saver, monkeypatch):
    app, read = desk(any_saver), []
    with suppress(Boom):
        app.invoke({"do": "fail"}, thread_id="t", labels=ACME)
    assert any_saver.questions(ACME) == []
    read_many = any_saver.storage.read_many
    monkeypatch.setattr(any_saver.storage, "read_many", lambda i: read.append(i) or read_many(i))
    assert (any_saver.questions(ACME), read) == ([], [])
    app.invoke({"do": "ask"}, thread_id="t")
    assert ids(any_saver.questions(ACME)) == ["t"]


@dataclass
class Refund:
    amount: int


def test_a_missing_class_hides_no_question(new_place):
    place = new_place("sqlite")
    with place.open() as saver:
        app = desk(saver)
        app.invoke({"do": "ask", "text": Refund(5)}, thread_id="a")
        app.invoke({"do": "ask", "text": "plain", "kept": Refund(6)}, thread_id="b")
        assert values(saver.questions()) == [("a", Refund(5)), ("b", "plain")]
    with place.open(registered_only=True) as saver:
        unloadable, plain = saver.questions()
    assert unloadable.value is None
    assert "Refund" in unloadable.error
    assert (plain.value, plain.error) == ("plain", None)


def test_a_damaged_thread_hides_no_question(new_place, caplog):
    with new_place("sqlite").open() as saver:
        for thread_id in "ab":
            desk(saver).invoke({"do": "ask"}, thread_id=thread_id, labels=ACME)
        with closing(sqlite3.connect(saver.path)) as db, db:
            db.execute("UPDATE yaab_records SET frame = x'00' WHERE key >> 32 = 1")
        assert ids(saver.questions(ACME)) == ["b"]
        assert "damaged" in caplog.text
        assert saver.delete_threads(ACME) == 2


def test_a_subclass_that_wraps_its_snapshots_lists_their_questions():
    class Wrapping(MemorySaver):
        def put(self, thread_id, step, state):
            super().put(thread_id, step, {"wrapped": state})

        def get(self, thread_id):
            found = super().get(thread_id)
            return found and (found[0], found[1]["wrapped"])

    desk(saver := Wrapping()).invoke({"do": "ask", "text": "hidden"}, thread_id="t")
    assert values(saver.questions()) == [("t", "hidden")]

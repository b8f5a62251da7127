"""Requests, cancels, edits and deletions that cross on one thread."""

import os
import threading

import pytest

from tests.background.helpers import letters, log_of, reaches, receives
from tests.graphs import Asks, Boom, Gate, Logs, asked, chain, siblings
from tests.waiting import PATIENCE, until
from yaab._run import consulting, saving
from yaab._storage import alerts
from yaab._storage.mailbox import MAX_ENTRIES
from yaab._worker.attending import Attendance
from yaab.exceptions import RunCancelledError, ThreadBusyError, ThreadStateError
from yaab.graph import MemorySaver


def pays(state, ctx):
    return {"log": [(state["amount"], ctx.interrupt(f"Pay {state['amount']}?"))]}


def divides(state, ctx):
    return {"log": [6 // ctx.interrupt("By what?")]}


def failed_on_an_answer():
    app = chain(divides=divides).compile(name="job")
    [question] = app.invoke({}, thread_id="t").interrupts
    with pytest.raises(ZeroDivisionError):
        app.invoke(thread_id="t", resume=0)
    return app, question.id


def test_inputs_wait_behind_a_request_to_continue(saver):
    app = chain(a=Logs("a", failures=1)).compile(saver, name="job")
    with pytest.raises(Boom):
        app.invoke({"log": ["first"]}, thread_id="t")
    runs = [app.submit(thread_id="t"), app.submit({"log": ["second"]}, thread_id="t")]
    with app.worker():
        assert [log_of(run) for run in runs] == [["first", "a"], ["second", "a"]]


def test_a_submitted_correction_is_not_passed_over():
    app, question = failed_on_an_answer()
    run = app.submit(thread_id="t", answers={question: 2})
    with pytest.raises(ThreadBusyError, match="corrected answer"):
        app.invoke(thread_id="t")
    with pytest.raises(ThreadBusyError, match="request to continue"):
        app.submit(thread_id="t", answers={question: 3})
    with app.worker():
        assert log_of(run) == [3]


def test_an_answer_that_comes_with_a_repeated_one_reaches_an_abandoned_thread():
    exits = [SystemExit()]

    def first(state, ctx):
        answer = ctx.interrupt("first")
        if exits:
            raise exits.pop()
        return {"log": [answer]}

    app = siblings(first=first, second=Asks("second")).compile(name="job")
    one, two = app.invoke({}, thread_id="t").interrupts
    with pytest.raises(SystemExit):
        app.invoke(thread_id="t", answers={one.id: 1})
    run = app.submit(thread_id="t", answers={one.id: 1, two.id: 2})
    with app.worker():
        assert log_of(run) == [1, 2]


def test_a_key_gives_the_first_handle_with_no_inputs_too():
    app = chain(a=Logs("a")).compile(name="job")
    runs = [app.submit(thread_id="t", key="k") for _ in range(2)]
    with app.worker():
        assert [run.result(5).state["log"] for run in runs] == [["a"], ["a"]]


def test_an_answer_may_have_the_key_and_the_inputs_of_its_run():
    app = chain(ask=Asks("?")).compile(name="job")
    with app.worker():
        app.submit({"log": ["in"]}, thread_id="t", key="k").result(PATIENCE)
        run = app.submit({"log": ["in"]}, thread_id="t", key="k", resume="yes")
        assert run.result(5).state["log"] == ["in", "yes"]


def test_a_repeat_of_a_dropped_request_interrupts_nothing():
    app = chain(ask=Asks("?")).compile(name="job")
    app.submit({}, thread_id="t", key="k", if_busy="interrupt")
    app.cancel("t")
    app.invoke({}, thread_id="t")
    app.submit({}, thread_id="t", key="k", if_busy="interrupt")
    assert asked(app.get_state("t")) == ["?"]


def test_the_requests_of_a_deleted_thread_do_not_reach_one_of_the_same_id(saver):
    gate = Gate()
    app = chain(gate=gate).compile(saver, name="job")
    app.submit({"log": ["old"]}, thread_id="t")
    with app.worker(concurrency=1):
        assert gate.reached.wait(PATIENCE)
        saver.delete_thread("t")
        run = app.submit({"log": ["new"]}, thread_id="t")
        gate.opened.set()
        assert log_of(run) == ["new", "gate"]


def test_an_answer_is_refused_once_cancel_has_returned_though_a_node_still_runs():
    gate = Gate()
    slow = lambda state, ctx: ctx.interrupt("go?") and gate(state)  # noqa: E731
    app = siblings(slow=slow, ask=Asks("?")).compile(name="job")
    go, other = app.invoke({}, thread_id="t").interrupts
    with gate.holding(app.invoke, thread_id="t", answers={go.id: True}) as call:
        app.cancel("t")
        with pytest.raises(ThreadStateError, match="closed"):
            app.submit(thread_id="t", answers={other.id: True})
    with pytest.raises(RunCancelledError):
        call.result()


def test_a_message_that_comes_as_a_failed_run_is_continued_wakes_it(monkeypatch):
    app = siblings(waits=receives("news"), a=Logs("a", failures=1)).compile(name="job")
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    consult = consulting.consult

    def consult_too_early(*arguments):
        stored = yield from consult(*arguments)
        app.send("t", "news", "hello")
        until(lambda: not app.runtime.storage.mailbox.lanes("job").block(None))
        return stored

    monkeypatch.setattr(consulting, "consult", consult_too_early)
    with app.worker():
        app.invoke(thread_id="t")
        assert app.runtime.storage.mailbox.lanes("job").block(None) or not letters(app, "t")
        assert reaches(app, "t", "done").state["log"] == ["hello", "a"]


def test_a_cancel_that_nobody_cleared_away_does_not_keep_a_thread_from_expiring(monkeypatch):
    saver = MemorySaver()
    app = chain(ask=Asks("?")).compile(saver)
    app.invoke({}, thread_id="t")
    with monkeypatch.context() as patch:  # As when the runner's process ends with its run.
        patch.setattr("yaab._run.delivery.Delivery.pop_spent", lambda *_: [])
        app.cancel("t")
    assert saver.prune(older_than=0, dry_run=True).deleted == ["t"]
    assert letters(app, "t") == ["cancel"]
    assert saver.prune(older_than=0).deleted == ["t"]


def test_the_leftovers_of_an_earlier_run_do_not_fill_the_inbox():
    app = chain(ask=Asks("?"), waits=receives("news")).compile()
    app.invoke({}, thread_id="t")
    for _ in range(MAX_ENTRIES):
        app.send("t", "news", "old")
    app.invoke({}, thread_id="t", restart=True)
    assert app.send("t", "news", "new")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["yes", "new"]


def test_an_answer_that_was_submitted_before_an_edit_is_not_for_the_new_wording(saver):
    app = chain(pays=pays).compile(saver, name="job")
    app.invoke({"amount": 100}, thread_id="t")
    run = app.submit(thread_id="t", resume=True)
    app.update_state("t", {"amount": 1000})
    with app.worker():
        assert asked(run.result(PATIENCE)) == ["Pay 1000?"]
        app.update_state("t", {"amount": 10})
        assert log_of(app.submit(thread_id="t", resume=True)) == [(10, True)]


def test_a_message_is_not_for_a_run_that_is_being_cancelled(saver):
    gate = Gate()
    app = chain(gate=gate, waits=receives("news")).compile(saver, name="job")
    with gate.holding(app.invoke, {}, thread_id="t"):
        app.cancel("t")
        with pytest.raises(ThreadStateError, match="is cancelled"):
            app.send("t", "news", "for nobody")
        run = app.submit({}, thread_id="t", if_busy="interrupt")
        app.send("t", "news", "for the next")
    with app.worker():
        assert log_of(run) == ["gate", "for the next"]


def test_a_run_that_is_cancelled_as_it_pauses_leaves_no_question(monkeypatch):
    app = chain(ask=Asks("?")).compile()
    pause = saving.pause

    def cancel_and_pause(scope):
        app.cancel("t")
        return pause(scope)

    monkeypatch.setattr(saving, "pause", cancel_and_pause)
    with pytest.raises(RunCancelledError):
        app.invoke({}, thread_id="t")
    assert asked(app.get_state("t")) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_answer_for_its_parents_runs():
    def forks(state):
        if (child := os.fork()) == 0:
            os._exit(len(alerts.HANDLERS))
        return {"log": [len(alerts.HANDLERS) > 0, os.waitpid(child, 0)[1]]}

    assert chain(forks=forks).compile().invoke({}, thread_id="t").state["log"] == [True, 0]


def test_a_second_cancel_is_heeded_too_and_does_not_stop_the_runs_next_call():
    gate = Gate()
    app = chain(gate=gate, later=Logs("later")).compile()
    with gate.holding(app.invoke, {}, thread_id="t") as call:
        app.cancel("t")
        app.cancel("t")
        assert letters(app, "t") == ["cancel", "heeded"] * 2
    with pytest.raises(RunCancelledError):
        call.result()
    assert app.invoke(thread_id="t").state["log"] == ["gate", "later"]


def test_a_slow_worker_does_not_tidy_away_the_request_of_a_new_thread_of_the_same_id(
    saver, monkeypatch
):
    app, is_made_again = chain(a=Logs("a")).compile(saver, name="job"), threading.Event()
    run_of = Attendance._run

    def dawdles(*arguments):
        ending = yield from run_of(*arguments)
        assert is_made_again.wait(PATIENCE)
        return ending

    monkeypatch.setattr(Attendance, "_run", dawdles)
    with app.worker(concurrency=1):
        app.submit({}, thread_id="t").result(PATIENCE)
        saver.delete_thread("t")
        again = app.submit({"log": ["again"]}, thread_id="t")
        is_made_again.set()
        assert log_of(again) == ["again", "a"]

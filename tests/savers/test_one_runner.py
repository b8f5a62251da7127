"""Claims, between processes."""

import os
from contextlib import suppress

import pytest

from tests.graphs import AT_ONCE, Asks, Gate, Logs, chain, ids_by_node, siblings
from tests.processes import release_together
from tests.savers.taps import Tap, once
from tests.waiting import until
from yaab.exceptions import ThreadBusyError, ThreadStateError


def approval(ledger):
    def ask(state, ctx):
        ledger.add("ask")
        return {"log": [ctx.interrupt("pay?")]}

    return chain(ask=ask, pay=ledger.node("pay"))


def resume_on_each_signal(parent, place, ledger):
    app = approval(ledger).compile(place.open())
    while True:
        parent.check_in()
        try:
            parent.tell(app.invoke(thread_id="t", resume=os.getpid()))
        except (ThreadBusyError, ThreadStateError):
            parent.tell(None)


def test_of_simultaneous_resumes_one_runs_and_the_rest_run_nothing(spawn, place, ledger):
    children = [spawn(resume_on_each_signal, place, ledger) for _ in range(3)]
    with place.open() as saver:
        app = approval(ledger).compile(saver)
        for attempt in range(1, 11):
            app.invoke({}, thread_id="t")
            release_together(children)
            [(pid, result)] = [(c.pid, result) for c in children if (result := c.hear())]
            assert result.state["log"] == [pid, "pay"]
            assert ledger.counts() == {"ask": 2 * attempt, "pay": attempt}


def test_a_resume_that_is_overtaken_between_its_read_and_its_claim_runs_nothing(place, ledger):
    with place.open() as slow, place.open() as fast:
        rival = approval(ledger).compile(fast)
        rival.invoke({}, thread_id="t")
        Tap(slow, after=once(lambda: rival.invoke(thread_id="t", resume="same")))
        with pytest.raises((ThreadBusyError, ThreadStateError)):
            approval(ledger).compile(slow).invoke(thread_id="t", resume="same")
    assert ledger.counts() == {"ask": 2, "pay": 1}


def two_approvals(ledger):
    return siblings(legal=Asks("legal?"), finance=Asks("finance?"), then=ledger.node("pay"))


def keeps_trying(call):
    """The result of `call`, once the thread is no longer busy."""
    results = []

    def attempt():
        with suppress(ThreadBusyError):
            results.append(call())
        return results

    until(attempt)
    return results[0]


def approve_until_it_lands(parent, place, ledger, answers):
    app = two_approvals(ledger).compile(place.open())
    parent.check_in()
    return keeps_trying(lambda: app.invoke(thread_id="t", answers=answers))


def test_two_people_answering_different_questions_at_once_both_land(spawn, place, ledger):
    with place.open() as saver:
        app = two_approvals(ledger).compile(saver)
        ids = ids_by_node(app.invoke({}, thread_id="t"))
        people = [spawn(approve_until_it_lands, place, ledger, {ids[who]: who}) for who in ids]
        release_together(people)
        assert sorted(person.hear().interrupted for person in people) == [False, True]
        assert app.invoke(thread_id="t").state["log"] == ["legal", "finance", "pay"]
    assert ledger.counts() == {"pay": 1}


@pytest.mark.parametrize("reused", [False, True], ids=["deleted", "deleted and reused"])
def test_a_runner_that_lost_its_thread_writes_and_runs_nothing_more(saver, invoke, reused):
    gate, after = Gate(), Logs("after")
    app = chain(gate=(gate, AT_ONCE), after=after).compile(saver)
    with gate.holding(invoke, app, {}, thread_id="t") as run:
        saver.delete_thread("t")
        if reused:
            chain(gate=Asks("?")).compile(saver).invoke({}, thread_id="t")
        history = saver.history("t")
    assert isinstance(run.exception(), ThreadBusyError)
    assert (saver.history("t"), after.calls) == (history, 0)


def test_a_runner_that_lost_its_thread_does_not_mark_it_failed(saver, invoke):
    def lose_and_fail(state):
        saver.put("t", 5, {"taken": True})
        raise ConnectionError

    with pytest.raises((ConnectionError, ThreadBusyError)):
        invoke(chain(a=lose_and_fail).compile(saver), {}, thread_id="t")
    assert saver.get("t") == (5, {"taken": True})

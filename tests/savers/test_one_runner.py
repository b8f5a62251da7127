"""Claims and leases, between processes."""

import asyncio
import os
import signal
import time
from contextlib import suppress
from threading import Lock

import pytest

from tests.graphs import AT_ONCE, Asks, Gate, Logs, chain, ids_by_node, siblings
from tests.processes import release_together
from tests.savers.taps import Tap, once
from tests.waiting import until
from yaab.exceptions import InvalidArgumentError, ThreadBusyError, ThreadStateError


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


LEASE = 1.5


def hold_a_thread_in_a_long_node(parent, place, thread_id):
    saver = place.open(lease_seconds=LEASE)

    def blocks(state):
        parent.check_in()

    async def blocks_the_loop(state):
        parent.check_in()

    if thread_id == "blocked loop":
        return asyncio.run(chain(a=blocks_the_loop).compile(saver).ainvoke({}, thread_id=thread_id))
    return chain(a=blocks).compile(saver, durability=thread_id).invoke({}, thread_id=thread_id)


def test_a_lease_is_renewed_while_a_long_node_runs(spawn, place):
    thread_ids = ["sync", "exit", "blocked loop"]
    owners = [spawn(hold_a_thread_in_a_long_node, place, thread_id) for thread_id in thread_ids]
    for owner in owners:
        owner.hear()
    time.sleep(1.2 * LEASE)
    with place.open() as saver:
        for thread_id, owner in zip(thread_ids, owners, strict=True):
            with pytest.raises(ThreadBusyError):
                chain(a=Logs("thief")).compile(saver).invoke(thread_id=thread_id)
            owner.tell()
            assert owner.hear().steps == 1
            assert [step for step, _ in saver.history(thread_id)] == [0, 1]


def hold_a_thread(parent, place):
    app = chain(a=lambda s: parent.check_in()).compile(place.open(lease_seconds=3600))
    app.invoke({}, thread_id="t")


def test_a_dead_owners_lease_lapses_at_once(spawn, place):
    owner = spawn(hold_a_thread, place)
    owner.hear()
    with place.open(lease_seconds=0.001) as impatient, pytest.raises(ThreadBusyError):
        chain(a=Logs("a")).compile(impatient).invoke(thread_id="t")
    owner.kill()
    with place.open() as saver:
        assert chain(a=Logs("a")).compile(saver).invoke(thread_id="t").state["log"] == ["a"]


def freeze_in_a_node(parent, place, ledger):
    saver, in_the_store = place.open(lease_seconds=0.2), Lock()
    Tap(saver, before=in_the_store.acquire, after=in_the_store.release)

    def slow(state):
        # Stopped inside a commit, this process would keep everyone out of a SQLite file.
        with in_the_store:
            parent.check_in()
        return {"log": ["stale"]}

    chain(slow=slow, pay=ledger.node("pay")).compile(saver).invoke({}, thread_id="t")


def test_a_stopped_owner_that_wakes_after_a_takeover_changes_nothing(spawn, place, ledger):
    owner = spawn(freeze_in_a_node, place, ledger)
    owner.hear()
    owner.signal(signal.SIGSTOP)
    with place.open() as saver:
        app = chain(slow=Logs("fresh"), pay=ledger.node("pay")).compile(saver)
        assert keeps_trying(lambda: app.invoke(thread_id="t")).state["log"] == ["fresh", "pay"]
        history = saver.history("t")
        owner.signal(signal.SIGCONT)
        with pytest.raises(ThreadBusyError):
            owner.check_in()
        assert saver.history("t") == history
    assert ledger.counts() == {"pay": 1}


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "30", None], ids=repr)
def test_a_lease_is_a_positive_number_of_seconds(place, seconds):
    with pytest.raises(InvalidArgumentError, match="lease_seconds"):
        place.open(lease_seconds=seconds)

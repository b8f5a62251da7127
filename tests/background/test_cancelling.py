"""`cancel`, from this process and from another."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.background.helpers import DAY, let_pass, letters, log_of, naps, reaches
from tests.graphs import Asks, Gate, Logs, asked, chain, siblings
from tests.waiting import PATIENCE, forever, until
from yaab._storage import alerts
from yaab.exceptions import RunCancelledError, RunFailedError, ThreadStateError
from yaab.graph import MemorySaver


def cancel_it(parent, place, name):
    with place.open() as saver:
        chain(any=Logs("a")).compile(saver, name=name).cancel("t")


@pytest.mark.parametrize("name", [None, "job"])
def test_from_another_process_a_sync_node_finishes_and_no_other_starts(place, spawn, name):
    gate, later = Gate(), Logs("later")
    with place.open() as saver:
        app = chain(gate=gate, later=later).compile(saver, name=name)
        with gate.holding(app.invoke, {}, thread_id="t") as call:
            spawn(cancel_it, place, name).hear()
        with pytest.raises(RunCancelledError):
            call.result()
        stopped = app.get_state("t")
        assert (stopped.status, stopped.state["log"], later.calls) == ("cancelled", ["gate"], 0)
        assert app.invoke(thread_id="t").state["log"] == ["gate", "later"]
        until(lambda: not letters(app, "t"))


def test_an_async_node_is_cancelled_and_its_finished_sibling_is_kept(saver, invoke):
    has_started, first = threading.Event(), Logs("first")

    async def hangs(state, ctx):
        has_started.set()
        if ctx.deps:
            await forever()

    app = siblings(first=first, hangs=hangs).compile(saver)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(invoke, app, {}, thread_id="t", deps=True)
        assert has_started.wait(PATIENCE)
        asyncio.run(app.acancel("t"))
        with pytest.raises(RunCancelledError):
            call.result(PATIENCE)
    assert (invoke(app, thread_id="t").state["log"], first.calls) == (["first"], 1)


def test_it_closes_questions_and_waits_and_drops_queued_requests(saver):
    app = siblings(ask=Asks("?"), nap=naps(DAY)).compile(saver, name="job")
    [question] = app.invoke({}, thread_id="t").interrupts
    dropped = [app.submit({}, thread_id="t"), app.submit(thread_id="t", resume=True)]
    app.cancel("t")
    stopped = app.get_state("t")
    assert (stopped.status, stopped.interrupts, stopped.wake_at) == ("cancelled", [], None)
    for call in app.invoke, app.submit:
        with pytest.raises(ThreadStateError, match="no open question"):
            call(thread_id="t", answers={question.id: True})
    for run in dropped:
        with pytest.raises(RunCancelledError):
            run.result(0)
    assert letters(app, "t") == []
    with app.worker():
        let_pass(app, 2 * DAY)
        until(lambda: not app.runtime.storage.mailbox.lanes("job").block(None))
    assert app.get_state("t").step == stopped.step
    assert app.invoke(thread_id="t").interrupts[0].id != question.id


def test_a_run_that_is_about_to_ask_does_not_leave_its_question_open(saver):
    gate = Gate()
    app = chain(ask=lambda state, ctx: gate(state) and ctx.interrupt()).compile(saver)
    with gate.holding(app.invoke, {}, thread_id="t") as call:
        app.cancel("t")
    with pytest.raises(RunCancelledError):
        call.result()
    assert asked(app.get_state("t")) == []


def test_a_done_thread_stays_done(saver):
    app = chain(a=Logs("a")).compile(saver, name="job")
    with app.worker():
        first = app.submit({}, thread_id="t")
        first.result(PATIENCE)
    app.cancel("t")
    queued = app.submit({}, thread_id="t")
    app.cancel("t")
    assert (app.get_state("t").status, log_of(first)) == ("done", ["a"])
    with pytest.raises(RunCancelledError):
        queued.result(0)
    with app.worker():
        assert log_of(app.submit({}, thread_id="t")) == ["a"]


def test_a_thread_that_never_ran_can_be_started_after_its_cancel(saver):
    app = chain(a=Logs("a")).compile(saver, name="job", multi_turn=True)
    app.submit({"log": ["dropped"]}, thread_id="t")
    app.cancel("t")
    assert app.get_state("t").status == "cancelled"
    assert app.invoke({"log": ["new"]}, thread_id="t").state["log"] == ["new", "a"]


def test_an_abandoned_thread_is_not_recovered_after_it(saver):
    def vanishes(state):
        raise GeneratorExit

    app = chain(a=vanishes).compile(saver)
    with pytest.raises(GeneratorExit):
        app.invoke({}, thread_id="t")
    app.cancel("t")
    assert (app.recover_abandoned(), app.get_state("t").status) == ({}, "cancelled")


def hang_until_killed(parent, place):
    app = chain(a=lambda state: parent.check_in()).compile(place.open())
    app.invoke({}, thread_id="t")


def test_it_holds_if_the_runner_dies_before_its_node_has_finished(place, spawn):
    runner = spawn(hang_until_killed, place)
    runner.hear()
    with place.open() as saver:
        node = Logs("a")
        app = chain(a=node).compile(saver)
        app.cancel("t")
        assert app.get_state("t").status == "running"
        runner.kill()
        with pytest.raises(ThreadStateError, match="was cancelled"):
            app.invoke(thread_id="t", resume=True)
        assert (app.get_state("t").status, node.calls) == ("cancelled", 0)


def test_a_node_can_cancel_its_own_thread_on_a_worker(saver):
    later = Logs("later")
    app = chain(a=lambda state, ctx: app.cancel(ctx.thread_id), later=later)
    app = app.compile(saver, name="job")
    with app.worker():
        run = app.submit({})
        with pytest.raises(RunCancelledError):
            run.result(PATIENCE)
    assert (reaches(app, run.thread_id, "cancelled").error, later.calls) == (None, 0)


def test_a_node_that_raises_the_same_error_has_failed():
    def node(state):
        raise RunCancelledError("another run was")

    app = chain(node=node).compile(name="job")
    with app.worker(), pytest.raises(RunFailedError):
        app.submit({}).result(PATIENCE)


def test_an_unknown_thread_is_refused():
    with pytest.raises(ThreadStateError, match="unknown"):
        chain(a=Logs("a")).compile().cancel("nobody")


def test_cancels_are_asked_for_only_when_a_run_lasts_from_one_look_to_the_next(monkeypatch):
    asks = []
    monkeypatch.setattr(alerts, "_in_background", lambda ask, then: asks.append(ask))
    lookout = alerts.Lookout(MemorySaver())
    for owner in ("first", "second", "third"):
        lookout.look([SimpleNamespace(owner=owner, thread_id="t")])
    assert asks == []
    lookout.look([SimpleNamespace(owner="third", thread_id="t")])
    assert len(asks) == 1

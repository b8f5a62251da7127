"""What a worker takes, how many at once, and how it stops."""

import asyncio
import signal
import threading

import pytest

from tests.background.helpers import DAY, let_pass, log_of, naps, reaches
from tests.graphs import Gate, Logs, chain
from tests.processes import die
from tests.waiting import PATIENCE, forever, until
from yaab.exceptions import InvalidArgumentError, RunCancelledError, RunFailedError
from yaab.graph import MemorySaver


@pytest.mark.parametrize("is_async", [False, True])
def test_it_runs_as_many_at_a_time_as_it_may(saver, is_async):
    running, peaks, five = set(), [], threading.Barrier(5)

    def node(state):
        running.add(state["n"])
        peaks.append(len(running))
        five.wait(PATIENCE)
        running.remove(state["n"])

    async def async_node(state):
        await asyncio.to_thread(node, state)

    app = chain(node=async_node if is_async else node).compile(saver, name="job")
    runs = [app.submit({"n": n}) for n in range(20)]
    with app.worker(concurrency=5):
        for run in runs:
            run.result(PATIENCE)
    assert (len(peaks), max(peaks)) == (20, 5)


def test_of_several_workers_one_runs_each_request_and_none_another_graphs(place, ledger):
    graph = chain(a=lambda state, ctx: ledger.add(ctx.thread_id))
    with place.open() as one, place.open() as two:
        app, same = (graph.compile(saver, name="job") for saver in (one, two))
        other = graph.compile(one, name="other").submit({})
        with app.worker(concurrency=3), same.worker(concurrency=3):
            runs = [app.submit({}) for _ in range(30)]
            for run in runs:
                run.result(PATIENCE)
        assert app.get_state(other.thread_id).status == "queued"
    assert ledger.counts() == {run.thread_id: 1 for run in runs}


def test_on_exit_it_waits_for_its_runs_and_takes_no_more():
    gate = Gate()
    app = chain(gate=gate, then=Logs("then")).compile(name="job")
    first, second = (app.submit({}, thread_id="t") for _ in range(2))
    with app.worker() as worker:
        assert gate.reached.wait(PATIENCE)
        threading.Timer(0.05, gate.opened.set).start()
    assert (log_of(first), app.get_state("t").status) == (["gate", "then"], "done")
    with pytest.raises(InvalidArgumentError, match="started before"):
        worker.run()
    with app.worker():
        assert log_of(second) == ["gate", "then"]


def test_after_its_grace_it_hands_over_and_a_sleep_does_not_delay_it(saver):
    has_started, first = threading.Event(), Logs("first")

    async def node(state, ctx):
        if state["naps"]:
            ctx.sleep(DAY)
        has_started.set()
        if ctx.deps == "hangs":
            await forever()

    app = chain(first=first, node=node).compile(saver, name="job")
    napping = app.submit({"naps": True})
    for _ in range(5):
        run = app.submit({"naps": False}, key="busy")
        with app.worker("hangs", grace=0):
            assert has_started.wait(PATIENCE)
            reaches(app, napping.thread_id, "waiting")
        has_started.clear()
        assert saver.get(run.thread_id)[1]["status"] == "abandoned"
    with app.worker("works"):
        assert (log_of(run), first.calls) == (["first"], 2)


def shop(saver, ledger, dies):
    def pay(state, ctx):
        ctx.once("pay", lambda: ledger.add("paid"))
        if dies:
            die()

    return chain(pay=pay, then=ledger.node("then")).compile(saver, name="shop")


def work(parent, place, ledger, dies):
    with place.open() as saver:
        shop(saver, ledger, dies).worker().run()
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_killed_workers_run_goes_on_in_one_that_ends_at_sigterm(place, spawn, ledger):
    with place.open() as saver:
        run = shop(saver, ledger, False).submit({})
        assert spawn(work, place, ledger, True).exit_code() == -signal.SIGKILL
        survivor = spawn(work, place, ledger, False)
        assert log_of(run) == ["then"]
    survivor.signal(signal.SIGTERM)
    assert (survivor.hear(), ledger.counts()) == (True, {"paid": 1, "then": 1})


def test_it_recovers_what_invoke_left_and_gives_up_what_gets_nowhere(saver):
    def node(state, ctx):
        if ctx.deps:
            raise GeneratorExit

    app = chain(node=node).compile(saver, name="job")
    with pytest.raises(GeneratorExit):
        app.invoke({}, thread_id="t", deps=True)
    with app.worker(False):
        reaches(app, "t", "done")


def test_it_leaves_the_place_on_the_agenda_of_another_graphs_abandoned_thread():
    def vanishes(state):
        raise GeneratorExit

    saver = MemorySaver()
    other = chain(a=vanishes).compile(saver, name="other")
    with pytest.raises(GeneratorExit):
        other.invoke({}, thread_id="t")
    other.submit({}, thread_id="t", delay=DAY)
    agenda = saver.storage.mailbox.lanes("other").block(None)
    app = chain(a=Logs("a")).compile(saver, name="job")
    with app.worker():
        assert log_of(app.submit({})) == ["a"]
    assert saver.storage.mailbox.lanes("other").block(None) == agenda != []


def test_a_thread_whose_node_is_gone_is_given_up_and_holds_up_no_other():
    saver = MemorySaver()
    chain(old=naps(DAY)).compile(saver, name="job").invoke({}, thread_id="t")
    app = chain(new=Logs("new")).compile(saver, name="job")
    with app.worker():
        until(lambda: let_pass(app, DAY) or app.get_state("t").status == "failed")
        assert log_of(app.submit({})) == ["new"]
    assert "waiting on node 'old'" in app.get_state("t").error


def test_one_without_deps_leaves_a_thread_that_had_them(caplog):
    app = chain(nap=naps(DAY), uses=lambda s, ctx: {"log": [ctx.deps]}).compile(name="job")
    app.invoke({}, thread_id="t", deps="first")
    let_pass(app, 2 * DAY)
    with app.worker():
        until(lambda: "started with deps" in caplog.text)
    let_pass(app, DAY)
    with app.worker("second"):
        assert reaches(app, "t", "done").state["log"] == ["awake", "second"]


@pytest.mark.parametrize(
    ("raised", "seen"), [(asyncio.CancelledError, RunCancelledError), (ValueError, RunFailedError)]
)
def test_it_outlasts_whatever_a_node_raises(raised, seen):
    async def node(state):
        if state["raises"]:
            raise raised

    app = chain(node=node).compile(name="job")
    with app.worker():
        first, second = (app.submit({"raises": raises}, thread_id="t") for raises in (True, False))
        with pytest.raises(seen):
            first.result(PATIENCE)
        assert second.result(PATIENCE).status == "done"


def test_a_node_that_exits_ends_it_with_the_run_handed_over():
    def node(state):
        raise SystemExit(3)

    app = chain(node=node).compile(name="job")
    run = app.submit({})
    with pytest.raises(SystemExit, match="3"):
        app.worker().run()
    assert app.get_state(run.thread_id).status == "abandoned"


def test_it_ends_when_its_saver_is_closed(place):
    saver = place.open()
    worker = chain(a=Logs("a")).compile(saver, name="job").worker()
    threading.Timer(0.05, saver.close).start()
    worker.run()
    with place.open() as other:
        assert other.threads() == []

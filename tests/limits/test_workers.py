"""Limits on submitted runs, and on the nodes that workers run."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.background.helpers import DAY, log_of, naps, reaches
from tests.graphs import Gate, noop
from tests.limits.helpers import ONE, TWO, Held, Meter, fan_out, limited, line, most_in_a_window
from tests.waiting import PATIENCE, until
from yaab.exceptions import InvalidArgumentError, RunCancelledError
from yaab.graph import END, START, Limit, MemorySaver


def lanes_of(app):
    return [lane for lane, _ in app.runtime.storage.mailbox.lanes("job").block(None)]


def test_runs_keep_to_their_limit(saver):
    meter = Meter()
    app = line(first=meter.anode, second=meter.node).compile(saver, name="job")
    runs = [app.submit({}, limit=TWO) for _ in range(20)]
    with app.worker(), app.worker():
        assert [log_of(run) for run in runs] == [["worked"] * 2] * 20
    assert meter.peak <= 2


def test_runs_keep_to_their_rate_and_their_first_task_reuses_the_start(slow_starts):
    meter, limit = Meter(), Limit("api", rate=3, per=0.05)
    app = limited(meter.anode, limit).compile(name="job")
    runs = [app.submit({}, limit=limit) for _ in range(12)]
    with app.worker():
        assert [log_of(run) for run in runs] == [["worked"]] * 12
    assert most_in_a_window(meter.starts, 0.05) <= 3


@pytest.mark.parametrize("on", ["run", "node", "sends", "subgraph"])
def test_a_full_limit_holds_up_no_other_work(saver, on):
    meter = Meter(0)
    held = {
        "run": line(work=meter.node),
        "node": limited(meter.node, ONE),
        "sends": fan_out(meter.anode, 3, ONE),
        "subgraph": fan_out(limited(meter.node, ONE), 3, None),
    }[on]
    graph = line(held=held).add_node("free", lambda state: {"log": ["free"]})
    graph.edges.pop(START)
    graph.add_conditional_edges(START, lambda state: state["to"]).add_edge("free", END)
    app = graph.compile(saver, name="job")
    with app.worker(concurrency=2):
        with Held(saver, ONE):
            runs = [app.submit({"to": "held"}, limit=ONE if on == "run" else None) for _ in "abcde"]
            assert log_of(app.submit({"to": "free"})) == ["free"]
            for run in runs:
                reaches(app, run.thread_id, "queued" if on == "run" else "waiting")
            assert not meter.starts
        assert [len(log_of(run)) for run in runs] == [1 if on in ("run", "node") else 3] * 5
    assert meter.peak == 1


def test_threads_behind_a_full_limit_cost_no_polls(monkeypatch):
    saver, calls = MemorySaver(), []
    app = line(work=noop).compile(saver, name="job")
    for part, name in (saver.storage.mailbox, "take"), (saver.storage.mailbox, "lanes"):
        real = getattr(part, name)
        monkeypatch.setattr(part, name, lambda *a, f=real: calls.append(f.__name__) or f(*a))
    with Held(saver, ONE):
        for _ in range(300):
            app.submit({}, limit=ONE)
        with app.worker():
            until(lambda: calls)
            time.sleep(0.1)
    assert set(calls) == {"lanes"}
    assert len(calls) < 10


def test_a_task_is_not_parked_while_a_sibling_is_at_work():
    saver, has_run = MemorySaver(), threading.Event()
    gate = Gate()
    graph = limited(lambda state: has_run.set(), ONE).add_node("slow", gate)
    app = graph.add_edge(START, "slow").add_edge("slow", END).compile(saver, name="job")
    with app.worker():
        with Held(saver, ONE):
            run = app.submit({}, max_concurrency=2)
            assert gate.reached.wait(PATIENCE)
            time.sleep(0.1)
        assert has_run.wait(PATIENCE)
        gate.opened.set()
        assert log_of(run) == ["gate"]


def test_sends_reuse_the_runs_share_one_at_a_time(saver):
    meter = Meter()
    app = fan_out(meter.anode, 10, TWO).compile(saver, name="job")
    runs = [app.submit({}, limit=TWO) for _ in range(4)]
    with app.worker():
        assert [len(log_of(run)) for run in runs] == [10] * 4
    assert meter.peak <= 2


def test_runs_that_need_each_others_limits_do_not_deadlock():
    other, meter = Limit("other", concurrency=1), Meter()
    graph = line(a=meter.anode, b=(meter.anode, {"limit": ONE}), c=(meter.anode, {"limit": other}))
    app = graph.compile(name="job")
    runs = [app.submit({}, limit=limit) for limit in [ONE, other] * 5]
    with app.worker():
        assert [len(log_of(run)) for run in runs] == [3] * 10


def test_a_sleep_gives_the_share_up_and_the_run_takes_one_again():
    saver = MemorySaver()
    app = line(nap=naps(DAY)).compile(saver, name="job")
    with app.worker():
        runs = [app.submit({}, limit=ONE) for _ in range(3)]
        for run in runs:
            reaches(app, run.thread_id, "waiting")
        until(lambda: lanes_of(app) == [""])
        with Held(saver, ONE):
            saver.advance_clock(DAY * 2)
            until(lambda: "" not in lanes_of(app))
            assert {app.get_state(run.thread_id).status for run in runs} == {"waiting"}
        assert [log_of(run) for run in runs] == [["awake"]] * 3


def test_a_caller_who_continues_the_run_needs_a_share_too(invoke):
    saver = MemorySaver()
    app = line(ask=lambda state, ctx: {"log": [ctx.interrupt("?")]}).compile(saver, name="job")
    with app.worker():
        assert app.submit({}, thread_id="t", limit=ONE).result(PATIENCE).status == "paused"
    with pytest.raises(InvalidArgumentError, match="keeps the limit"):
        app.submit(thread_id="t", resume=1, limit=TWO)
    with ThreadPoolExecutor(1) as pool:
        with Held(saver, ONE):
            call = pool.submit(invoke, app, thread_id="t", resume="yes")
            with pytest.raises(TimeoutError):
                call.result(0.05)
        assert call.result(PATIENCE).state["log"] == ["yes"]
    with Held(saver, ONE):  # The thread's next run has no limit.
        assert invoke(app, {}, thread_id="t").status == "paused"


def test_a_caller_can_continue_a_parked_run(invoke):
    saver = MemorySaver()
    app = fan_out(Meter(0).node, 3, ONE).compile(saver, name="job")
    with Held(saver, ONE), app.worker():
        app.submit({}, thread_id="t")
        reaches(app, "t", "waiting")
    assert invoke(app, thread_id="t").state["log"] == ["worked"] * 3


def test_higher_priorities_get_the_shares_first():
    order = []
    app = line(work=lambda state: order.append(state["n"])).compile(name="job")
    runs = [app.submit({"n": n % 2}, priority=n % 2, limit=ONE) for n in range(10)]
    with app.worker():
        assert {run.result(PATIENCE).status for run in runs} == {"done"}
    assert order == [1] * 5 + [0] * 5


def test_each_tenant_has_its_own_limit(saver):
    meters, everyone = [Meter(0) for _ in range(6)], threading.Barrier(6)

    def node(state):
        everyone.wait(PATIENCE)
        return meters[state["n"]].node(state)

    app = line(work=node).compile(saver, name="job")
    runs = [app.submit({"n": n % 6}, limit=Limit(f"é {n % 6}", concurrency=1)) for n in range(18)]
    with app.worker(concurrency=6):
        assert [log_of(run) for run in runs] == [["worked"]] * 18
    assert [meter.peak for meter in meters] == [1] * 6


def test_a_delayed_run_stays_out_of_its_limits_lane():
    app = line(work=noop).compile(name="job")
    app.submit({}, delay=DAY, limit=ONE)
    assert lanes_of(app) == [""]


def test_a_cancel_frees_a_thread_from_a_full_limit(saver):
    app = line(work=lambda state: {"log": [state["n"]]}).compile(saver, name="job")
    with Held(saver, ONE), app.worker():
        first = app.submit({"n": 1}, thread_id="t", limit=ONE)
        assert log_of(app.submit({"n": 2}, thread_id="t", if_busy="interrupt")) == [2]
        with pytest.raises(RunCancelledError):
            first.result(PATIENCE)

"""Limits on nodes, under `invoke` and `ainvoke`."""

import asyncio
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.graphs import noop
from tests.limits.helpers import ONE, TWO, Held, Meter, fan_out, limited, line, most_in_a_window
from tests.stores import Keeper
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import (
    GraphBuildError,
    InvalidArgumentError,
    NodeTimeoutError,
    RunCancelledError,
)
from yaab.graph import Limit, MemorySaver, RetryPolicy


def is_running(app):
    return any(app.runtime.storage.threads("running"))


def test_callers_on_many_os_threads_share_it(saver):
    meter = Meter()
    app = limited(meter.node, TWO).compile(saver)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: app.invoke({}, thread_id=str(n)), range(24)))
    assert [result.state["log"] for result in results] == [["worked"]] * 24
    assert meter.peak <= 2


@pytest.mark.parametrize("is_async", [False, True])
def test_sends_use_all_of_it_and_no_more(invoke, engine, is_async):
    meter, both = Meter(), threading.Barrier(2)

    def node(state):
        both.wait(PATIENCE)
        return meter.node(state)

    async def anode(state):
        return await asyncio.to_thread(node, state)

    app = fan_out(anode if is_async else node, 20, TWO).compile(engine=engine)
    assert len(invoke(app, {}, max_concurrency=None if is_async else 8).state["log"]) == 20
    assert meter.peak <= 2


def test_no_window_sees_more_starts_than_the_rate(saver, slow_starts):
    meter = Meter()
    app = fan_out(meter.anode, 16, Limit("api", rate=4, per=0.05)).compile(saver)
    app.invoke({})
    assert len(meter.starts) == 16
    assert most_in_a_window(meter.starts, 0.05) <= 4


def test_a_long_task_leaves_the_window_while_it_is_at_work():
    everyone = asyncio.Barrier(3)

    async def node(state):
        await soon(everyone.wait())

    assert fan_out(node, 3, Limit("api", rate=1, per=0.01)).compile().invoke({}).status == "done"


def test_a_window_follows_the_savers_clock_and_counts_each_attempt():
    saver, attempts = MemorySaver(), []

    def node(state, ctx):
        attempts.append(ctx.attempt)
        if ctx.attempt < 3:
            raise ConnectionError

    limit = Limit("api", rate=2, per=timedelta(hours=1))
    retry = RetryPolicy(max_attempts=3, backoff=0)
    app = limited(node, limit, retry=retry).compile(saver)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(app.invoke, {})
        until(lambda: attempts == [1, 2])
        with pytest.raises(TimeoutError):
            call.result(0.05)
        saver.advance_clock(timedelta(minutes=61))
        assert call.result(PATIENCE).status == "done"
    assert attempts == [1, 2, 3]


@pytest.mark.parametrize("limit", [ONE, TWO, Limit("both", concurrency=1, rate=1000)])
def test_tasks_take_turns_at_their_parents_share(invoke, limit):
    meter = Meter()
    app = limited(limited(fan_out(meter.anode, 20, limit), limit), limit).compile()
    assert len(invoke(app, {}).state["log"]) == 20
    assert meter.peak <= limit.concurrency


def test_the_first_task_reuses_its_parents_start(invoke):
    hourly = Limit("hourly", rate=1, per=3600)
    assert invoke(limited(limited(noop, hourly), hourly).compile(), {}).status == "done"


def test_a_graph_that_a_node_calls_reuses_the_nodes_share(invoke):
    meter = Meter()
    inner = fan_out(meter.anode, 5, ONE).compile()
    app = limited(lambda state: inner.invoke({}).state, ONE).compile()
    assert len(invoke(app, {}).state["log"]) == 5
    assert meter.peak == 1


def test_a_question_and_a_failure_give_the_share_up(invoke):
    app = limited(lambda state, ctx: {"log": [1 / ctx.interrupt("By?")]}, ONE).compile()
    assert [invoke(app, {}, thread_id=name).status for name in "ab"] == ["paused"] * 2
    with pytest.raises(ZeroDivisionError):
        invoke(app, thread_id="a", resume=0)
    assert invoke(app, thread_id="b", resume=1).state["log"] == [1]


@pytest.mark.parametrize("is_async", [False, True])
def test_cancel_ends_the_wait_for_a_share(invoke, is_async):
    saver, meter = MemorySaver(), Meter()
    app = limited(meter.anode if is_async else meter.node, ONE).compile(saver)
    with Held(saver, ONE), ThreadPoolExecutor(1) as pool:
        call = pool.submit(invoke, app, {}, thread_id="t")
        until(lambda: is_running(app))
        app.cancel("t")
        with pytest.raises(RunCancelledError):
            call.result(PATIENCE)
    assert not meter.starts
    assert invoke(app, {}, thread_id="u").status == "done"


def interrupted_while_waiting(parent):
    saver = MemorySaver()
    app = limited(noop, ONE).compile(saver)
    threading.Thread(target=lambda: (until(lambda: is_running(app)), parent.tell())).start()
    with Held(saver, ONE), pytest.raises(KeyboardInterrupt):
        app.invoke({}, thread_id="t")
    return app.get_state("t").status, app.invoke(thread_id="t").status


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_a_share(spawn):
    child = spawn(interrupted_while_waiting)
    child.hear()
    child.signal(signal.SIGINT)
    assert child.hear() == ("cancelled", "done")


def test_the_wait_counts_towards_outer_timeouts_and_not_the_nodes_own():
    saver, meter = MemorySaver(), Meter(0)
    inner = limited(meter.anode, ONE, timeout=0.05)
    app, outer = inner.compile(saver), line(sub=(inner, {"timeout": 0.03})).compile(saver)

    async def main():
        with Held(saver, ONE):
            patient = asyncio.ensure_future(app.ainvoke({}, thread_id="a"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(app.ainvoke({}, thread_id="b"), 0.03)
            with pytest.raises(NodeTimeoutError):
                await outer.ainvoke({}, thread_id="c")
        return await soon(patient)

    assert asyncio.run(main()).state["log"] == ["worked"]
    assert len(meter.starts) == 1


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a", {}, "needs concurrency=, rate= or both"),
        ("", {"rate": 1}, "name of a limit"),
        (7, {"rate": 1}, "name of a limit"),
        ("a\0", {"rate": 1}, "name of a limit"),
        ("a", {"concurrency": 0}, "concurrency of limit 'a'"),
        ("a", {"concurrency": True}, "concurrency of limit 'a'"),
        ("a", {"rate": 0.5}, "raise per="),
        ("a", {"rate": 1, "per": 0}, "per of limit 'a'"),
        ("a", {"rate": 1, "per": float("nan")}, "per of limit 'a'"),
    ],
)
def test_bad_limits_are_refused(name, options, words):
    with pytest.raises(InvalidArgumentError, match=words):
        Limit(name, **options)


def test_it_is_a_value():
    limit = Limit("a", rate=2, per=timedelta(minutes=1))
    assert pickle.loads(pickle.dumps(limit)) == limit == Limit("a", rate=2, per=60)


def test_only_a_limit_is_taken_and_only_on_a_saver():
    with pytest.raises(GraphBuildError, match="must be a Limit"):
        limited(noop, 5)
    with pytest.raises(InvalidArgumentError, match="limit is a Limit"):
        line(work=noop).compile(name="job").submit({}, limit="one")
    with pytest.raises(InvalidArgumentError, match="need one of the savers"):
        limited(noop, ONE).compile(Keeper()).invoke({})

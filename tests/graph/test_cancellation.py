import asyncio
import signal
import threading
import time
from unittest.mock import Mock

import pytest

from tests.graphs import AT_ONCE, Asks, Logs, as_async, chain, counter, noop, siblings
from tests.waiting import PATIENCE, forever, soon
from yaab.exceptions import ThreadBusyError
from yaab.graph import RetryPolicy


class Hangs:
    """An async node whose first call waits until it is cancelled."""

    def __init__(self):
        self.started = asyncio.Event()
        self.stopped = False

    async def __call__(self, state):
        if not self.started.is_set():
            self.started.set()
            try:
                await forever()
            finally:
                self.stopped = True
        return {"log": ["hangs"]}


async def cancel_at(event, call):
    run = asyncio.create_task(call)
    await soon(event.wait())
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await soon(run)


@pytest.mark.parametrize("shape", [chain, siblings])
def test_cancelling_stops_the_node_and_the_thread_continues(saver, engine, shape):
    finished, hangs = Logs("finished"), Hangs()
    app = shape(finished=finished, hangs=(hangs, AT_ONCE)).compile(saver, engine=engine)

    async def main():
        await cancel_at(hangs.started, app.ainvoke({}, thread_id="t"))
        assert (hangs.stopped, len(asyncio.all_tasks())) == (True, 1)
        return await app.ainvoke(thread_id="t")

    result = asyncio.run(main())
    assert (result.state["log"], result.retries, finished.calls) == (["finished", "hangs"], {}, 1)


def test_a_cancelled_thread_takes_new_inputs(saver):
    hangs = Hangs()
    app = chain(hangs=hangs).compile(saver)
    asyncio.run(cancel_at(hangs.started, app.ainvoke({"run": 1}, thread_id="t")))
    assert app.invoke({"run": 2}, thread_id="t").state == {"log": ["hangs"], "run": 2}


def test_cancelling_undoes_a_change_in_place(engine):
    hangs = Hangs()

    async def node(state):
        state["log"].append("in place")
        await hangs(state)

    app = chain(a=node).compile(engine=engine)
    asyncio.run(cancel_at(hangs.started, app.ainvoke({"log": []}, thread_id="t")))
    assert app.invoke(thread_id="t").state["log"] == ["in place"]


def test_cancelling_starts_no_sibling_that_was_still_waiting():
    hangs, waiting = Hangs(), Logs("waiting")
    app = siblings(hangs=hangs, waiting=as_async(waiting)).compile()
    asyncio.run(cancel_at(hangs.started, app.ainvoke({}, max_concurrency=1)))
    assert waiting.calls == 0


def test_a_node_that_turns_cancellation_into_an_error_is_not_retried():
    started, calls = asyncio.Event(), []

    async def client(state):
        calls.append(1)
        if len(calls) == 1:
            started.set()
            try:
                await forever()
            except asyncio.CancelledError:
                raise ConnectionError("request aborted") from None

    app = chain(client=(client, AT_ONCE)).compile()

    async def main():
        run = asyncio.create_task(app.ainvoke({}))
        await soon(started.wait())
        run.cancel()
        await soon(asyncio.wait([run]))
        assert run.cancelled() or run.exception() is not None

    asyncio.run(main())
    assert calls == [1]


def test_a_cancelled_runs_pooled_node_never_overlaps_its_own_repeat():
    started, release, running, overlaps = threading.Event(), threading.Event(), [], []

    def charge(state):
        overlaps.append(len(running))
        running.append(1)
        if not started.is_set():
            started.set()
            assert release.wait(PATIENCE)
        running.pop()

    app = siblings(charge=charge, other=noop).compile()

    async def main():
        run = asyncio.create_task(app.ainvoke({}, thread_id="t", max_concurrency=2))
        assert await asyncio.to_thread(started.wait, PATIENCE)
        run.cancel()
        await asyncio.wait([run], timeout=0.1)
        try:
            with pytest.raises(ThreadBusyError):
                await app.ainvoke(thread_id="t")
        finally:
            release.set()
        await soon(asyncio.wait([run]))

    asyncio.run(main())
    assert overlaps == [0]


def test_cancelling_at_any_turn_of_the_loop_leaves_a_thread_that_continues(saver):
    graph = siblings(a=as_async(Logs("a")), b=as_async(Logs("b")), then=as_async(Asks("?")))
    app = graph.compile(saver)

    async def cancel_after(turns, thread_id):
        run = asyncio.create_task(app.ainvoke({}, thread_id=thread_id))
        for _ in range(turns):
            await asyncio.sleep(0)
            time.sleep(0.0001)
        run.cancel()
        await soon(asyncio.wait([run]))
        assert (await app.ainvoke(thread_id=thread_id)).interrupted
        return await app.ainvoke(thread_id=thread_id, resume="yes")

    for turns in range(40):
        assert asyncio.run(cancel_after(turns, f"t{turns}")).state["log"] == ["a", "b", "yes"]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("shape", [chain, siblings])
def test_an_exit_raised_by_a_node_is_not_retried(invoke, shape, max_concurrency, stop):
    finished, node = Logs("finished"), Mock(side_effect=[stop, None])
    app = shape(finished=finished, stops=(node, AT_ONCE)).compile()
    with pytest.raises(stop):
        invoke(app, {}, thread_id="t", max_concurrency=max_concurrency)
    assert node.call_count == 1
    assert invoke(app, thread_id="t").state["log"] == ["finished"]
    assert finished.calls == 1


def interrupted_at(parent, place, where):
    def block(state):
        parent.tell()
        time.sleep(10 * PATIENCE)

    async def wait(state):
        parent.tell()
        await forever()

    def fail(state):
        parent.tell()
        raise ConnectionError

    async def from_a_loop():
        app.invoke({}, thread_id="t")

    nodes = {"sync node": block, "backoff": (fail, RetryPolicy(backoff=10 * PATIENCE))}
    with place.open() as saver:
        app = chain(a=Logs("a"), b=nodes.get(where, wait)).compile(saver)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            if where == "running loop":
                asyncio.new_event_loop().run_until_complete(from_a_loop())
            elif where == "ainvoke":
                asyncio.run(app.ainvoke({}, thread_id="t"))
            else:
                app.invoke({}, thread_id="t")


@pytest.mark.parametrize("where", ["sync node", "async node", "backoff", "running loop", "ainvoke"])
def test_ctrl_c_stops_a_run_and_leaves_it_cancelled(spawn, new_place, where):
    place = new_place("sqlite")
    child = spawn(interrupted_at, place, where)
    child.hear()
    child.signal(signal.SIGINT)
    child.hear()
    assert child.exit_code() == 0
    with place.open() as saver:
        assert saver.get("t")[1]["state"]["log"] == ["a"]
        app = chain(b=Logs("b")).compile(saver)
        assert app.get_state("t").status == "cancelled"
        assert app.invoke({"other": 1}, thread_id="t").state["log"] == ["b"]


def interrupted_again_and_again(parent, place, engine):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with place.open() as saver:
        app = counter(10**9, lambda s: {"log": [s["n"]]}).compile(saver, engine=engine)
        # Python cannot be interrupted safely while it starts a thread, so get the saver's going.
        counter(1).compile(saver).invoke({}, thread_id="warm-up")
        for attempt in range(60):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0003 + attempt * 0.00003)
                app.invoke(thread_id="t", max_supersteps=10**9)
            except KeyboardInterrupt:
                pass
        return counter(1).compile(saver).invoke(thread_id="t").state


def test_ctrl_c_at_any_moment_neither_loses_nor_repeats_a_step(spawn, new_place, engine):
    for kind in ("memory", "sqlite"):
        state = spawn(interrupted_again_and_again, new_place(kind), engine).hear()
        log = state["log"] or []
        assert log == list(range(len(log)))
        assert state["n"] - len(log) in (0, 1)

"""A run keeps its claim until its nodes have stopped, and leaves the status that fits the cause."""

import asyncio
import signal
import threading
from contextlib import suppress

import anyio
import pytest

from tests import entry_points
from tests.graphs import Boom, Gate, Logs, as_async, chain, noop, siblings
from tests.waiting import PATIENCE, forever, soon, until
from yaab._run.current import current_scope
from yaab.exceptions import ThreadBusyError
from yaab.graph import RetryPolicy, StateGraph


async def invoking(app, **options):
    await app.ainvoke({}, thread_id="t", **options)


async def streaming(app, **options):
    async for _ in app.astream({}, thread_id="t", **options):
        pass


both_calls = pytest.mark.parametrize("call", [invoking, streaming])


async def turns(count, each=lambda: None):
    for _ in range(count):
        each()
        await asyncio.sleep(0)


@both_calls
@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("shape", [chain, siblings])
def test_no_number_of_cancellations_frees_a_thread_whose_node_runs(
    saver, call, shape, max_concurrency
):
    gate, later = Gate(), Logs("later")
    graph = shape(first=as_async(noop), gate=gate)
    app = graph.add_node("later", later).add_edge("gate", "later").compile(saver)

    async def main():
        run = asyncio.create_task(call(app, max_concurrency=max_concurrency))
        assert await asyncio.to_thread(gate.reached.wait, PATIENCE)
        await turns(20, run.cancel)
        assert (run.done(), app.get_state("t").status) == (False, "running")
        gate.opened.set()
        while not run.done():  # Also during the last write.
            await turns(1, run.cancel)
        assert run.cancelled()

    asyncio.run(main())
    assert (app.get_state("t").status, later.calls) == ("cancelled", 0)
    gate.reached.clear()
    assert app.invoke(thread_id="t").state["log"] == ["gate", "later"]
    assert not gate.reached.is_set()


@both_calls
def test_anyio_waits_for_a_sync_node_without_spinning(saver, call):
    gate = Gate()
    app = chain(gate=gate, later=noop).compile(saver)

    async def main():
        async with anyio.create_task_group() as group:

            async def hang_up():
                await asyncio.to_thread(gate.reached.wait, PATIENCE)
                group.cancel_scope.cancel()
                await turns(50)
                found = host.cancelling(), app.get_state("t").status
                gate.opened.set()
                return found

            host, client = asyncio.current_task(), asyncio.create_task(hang_up())
            await call(app)
        return await client

    cancellations, status = anyio.run(main)
    assert (cancellations < 5, status, app.get_state("t").status) == (True, "running", "cancelled")


@both_calls
def test_a_siblings_slow_cleaning_up_is_seen_through(call):
    started, may_end, cleaned = asyncio.Event(), asyncio.Event(), []

    async def slow(state):
        try:
            started.set()
            await forever()
        finally:
            await may_end.wait()
            cleaned.append(app.get_state("t").status)

    app = siblings(a=slow, b=slow).compile()

    async def main():
        run = asyncio.create_task(call(app))
        await soon(started.wait())
        await turns(5)
        await turns(20, run.cancel)
        may_end.set()
        await soon(asyncio.wait([run]))

    asyncio.run(main())
    assert (cleaned, app.get_state("t").status) == (["running"] * 2, "cancelled")


def test_a_subgraphs_timeout_waits_for_its_sync_node(invoke):
    order = []

    def slow(state):
        threading.Event().wait(0.1)
        order.append("node")

    child = chain(slow=slow, hang=as_async(lambda s: order.append("next node")))
    graph = StateGraph().set_entry_point("child")
    graph.add_node("child", child, timeout=0.05, on_error=lambda s, e: order.append("handler"))
    invoke(graph.compile(), {})
    assert order in (["node", "handler"], ["handler"])


def test_cancelling_at_any_turn_around_aonce_never_repeats_its_effect(saver):
    effects = []

    async def pay(state, ctx):
        await ctx.aonce("pay", lambda: effects.append(ctx.thread_id))

    app = chain(pay=pay).compile(saver)

    async def cancel_after(count):
        run = asyncio.create_task(app.ainvoke({}, thread_id=count))
        while str(count) not in effects:
            await turns(1)
        await turns(count)
        while not run.done():
            await turns(1, run.cancel)
        assert app.get_state(count).status in ("cancelled", "done")
        await app.ainvoke(thread_id=count)

    for count in range(6):
        asyncio.run(cancel_after(count))
    assert effects == list("012345")


@both_calls
@pytest.mark.parametrize("shape", [chain, siblings])
@pytest.mark.parametrize(("is_cancelled", "status"), [(False, "abandoned"), (True, "cancelled")])
def test_a_run_that_asyncio_run_clears_away_is_handed_over(
    saver, call, shape, is_cancelled, status
):
    started, seen = asyncio.Event(), []

    async def hang(state):
        started.set()
        await forever()

    app = shape(a=hang, b=hang).compile(saver)

    async def caller():
        try:
            await call(app)
        except BaseException as error:
            seen.append(type(error))
            raise

    async def main():
        run = asyncio.create_task(caller())
        await soon(started.wait())
        if is_cancelled:
            run.cancel()
            await asyncio.wait([run])

    asyncio.run(main())
    assert (seen, app.get_state("t").status) == ([asyncio.CancelledError], status)


def interrupted_twice(parent, is_async):
    gate, main = Gate(), threading.main_thread().ident
    app = siblings(gate=gate, other=as_async(noop) if is_async else noop).compile()
    has_left = threading.Event()

    def press():
        gate.reached.wait(PATIENCE)
        while not has_left.wait(0.1):
            signal.pthread_kill(main, signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    try:
        app.invoke({}, thread_id="t", max_concurrency=2)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        has_left.set()
    with pytest.raises(ThreadBusyError):
        app.invoke(thread_id="t")
    gate.opened.set()
    until(lambda: app.get_state("t").status != "running")
    return app.get_state("t").status, "gate" in app.get_state("t").next


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_a_second_ctrl_c_frees_the_caller_but_not_the_thread(spawn, is_async):
    assert spawn(interrupted_twice, is_async).hear() == ("cancelled", False)


def stop_soon(reason):
    threading.Thread(target=current_scope().run.stop, args=(reason,)).start()


@pytest.mark.parametrize("call", entry_points.ENTRY_POINTS)
@pytest.mark.parametrize("shape", [chain, siblings])
@pytest.mark.parametrize("waiting_in", ["node", "backoff", "nothing"])
def test_a_run_that_is_stopped_raises_the_reason(call, engine, shape, waiting_in):
    reason, later = Boom(), Logs("later")

    async def hang(state):
        stop_soon(reason)
        with suppress(asyncio.CancelledError):
            await forever()
        raise ConnectionError

    def fail(state):
        stop_soon(reason)
        raise ConnectionError

    def finish(state):
        current_scope().run.stop(reason)
        return {"log": ["finished"]}

    node = {"node": hang, "backoff": fail, "nothing": finish}[waiting_in]
    graph = shape(a=Logs("a"), b=(node, RetryPolicy(backoff=10 * PATIENCE)))
    app = graph.add_node("later", later).add_edge("b", "later").compile(engine=engine)
    with pytest.raises(Boom) as raised:
        call(app, {}, thread_id="t")
    assert (raised.value, later.calls) == (reason, 0)
    assert app.get_state("t").next == ["later" if node is finish else "b"]

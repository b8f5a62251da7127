"""No effect under `once` is skipped, and none that has begun is forgotten."""

import asyncio
import sqlite3
import threading

import pytest

from tests.graphs import AT_ONCE, Boom, chain
from tests.waiting import PATIENCE, forever, soon
from yaab.exceptions import InvalidArgumentError, NodeTimeoutError
from yaab.graph import SQLiteSaver, StateGraph, current_context


def test_a_name_that_is_used_twice_raises_and_is_not_retried(invoke):
    paid = []

    def refunds(state, ctx):
        for amount in 10, 20, 30:
            ctx.once("refund", lambda amount=amount: paid.append(amount))

    app = chain(refunds=(refunds, AT_ONCE)).compile()
    for inputs in {}, None:
        with pytest.raises(InvalidArgumentError, match="'refund' twice"):
            invoke(app, inputs, thread_id="t")
    assert (paid, app.checkpointer.get("t")[1]["retries"]) == ([10], {})


def test_a_name_that_is_under_way_cannot_be_used_either():
    async def node(state, ctx):
        await asyncio.gather(*(ctx.aonce("pay", lambda: asyncio.sleep(0)) for _ in range(2)))

    with pytest.raises(InvalidArgumentError, match="twice"):
        chain(node=node).compile().invoke({})


def test_a_name_whose_function_raised_may_be_tried_again():
    def node(state, ctx):
        with pytest.raises(ZeroDivisionError):
            ctx.once("pay", lambda: 1 / 0)
        return {"log": [ctx.once("pay", lambda: "paid")]}

    assert chain(node=node).compile().invoke({}).state["log"] == ["paid"]


async def by_gather(*coroutines):
    await asyncio.gather(*coroutines)


async def by_task_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


@pytest.mark.parametrize("together", [by_gather, by_task_group])
@pytest.mark.parametrize("is_async", [True, False])
def test_a_payment_under_way_is_kept_when_another_tool_asks(saver, invoke, together, is_async):
    charges, has_begun, has_asked = [], threading.Event(), threading.Event()

    def charge():
        charges.append(1)
        has_begun.set()
        assert has_asked.wait(PATIENCE)
        threading.Event().wait(0.01)

    async def node(state, ctx):
        async def ask():
            await asyncio.to_thread(has_begun.wait, PATIENCE)
            has_asked.set()
            ctx.interrupt("Delete?")

        if is_async:
            await together(ctx.aonce("charge", lambda: asyncio.to_thread(charge)), ask())
        else:
            await together(asyncio.to_thread(ctx.once, "charge", charge), ask())

    app = chain(node=node).compile(saver)
    assert invoke(app, {}, thread_id="t").interrupted
    assert invoke(app, thread_id="t", resume=True).status == "done"
    assert charges == [1]


def test_a_payment_under_way_is_kept_when_another_tool_fails():
    charges = []

    async def charge():
        charges.append(1)
        await asyncio.sleep(0.01)

    async def node(state, ctx):
        async def flaky():
            await asyncio.sleep(0)
            if ctx.attempt == 1:
                raise Boom

        await asyncio.gather(ctx.aonce("charge", charge), flaky())

    assert chain(node=(node, AT_ONCE)).compile().invoke({}).retries == {"node": 1}
    assert charges == [1]


def test_a_timeout_and_a_cancellation_still_stop_an_async_effect():
    has_begun, stopped = asyncio.Event(), []

    async def hangs():
        has_begun.set()
        try:
            await forever()
        finally:
            stopped.append(1)

    async def node(state, ctx):
        await ctx.aonce("slow", hangs)

    async def main():
        run = asyncio.create_task(chain(node=node).compile().ainvoke({}))
        await soon(has_begun.wait())
        run.cancel()
        await soon(asyncio.wait([run]))
        assert (run.cancelled(), stopped) == (True, [1])
        graph = StateGraph().add_node("node", node, timeout=0.01).set_entry_point("node")
        with pytest.raises(NodeTimeoutError):
            await soon(graph.compile().ainvoke({}))
        assert stopped == [1, 1]

    asyncio.run(main())


@pytest.mark.parametrize("comeback", ["retry", "async handler", "sync handler"])
def test_a_result_whose_write_outlived_its_attempt_is_stored_before_it_is_given_again(
    tmp_path, invoke, comeback
):
    path = tmp_path / "t.db"
    rival = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    unlocking = threading.Timer(0.05, rival.rollback)

    def pay_and_lock():
        rival.execute("BEGIN IMMEDIATE")
        return "the receipt"

    async def fail():
        raise Boom

    def check(receipt):
        return {"is_stored": receipt in repr(observer.get("t"))}

    async def ask_again(state, error):
        unlocking.start()
        return check(await current_context().aonce("pay", pay_and_lock))

    def ask_again_in_sync(state, error):
        unlocking.start()
        return check(current_context().once("pay", pay_and_lock))

    async def pay(state, ctx):
        if ctx.attempt == 1:
            await asyncio.gather(ctx.aonce("pay", pay_and_lock), fail())
        return await ask_again(state, None)

    options = {
        "retry": {"retry": AT_ONCE},
        "async handler": {"on_error": ask_again},
        "sync handler": {"on_error": ask_again_in_sync},
    }
    graph = StateGraph().add_node("pay", pay, **options[comeback]).set_entry_point("pay")
    with SQLiteSaver(path) as saver, SQLiteSaver(path) as observer:
        assert observer.threads() == []
        assert invoke(graph.compile(saver), {}, thread_id="t").state == {"is_stored": True}
    unlocking.join()
    rival.close()

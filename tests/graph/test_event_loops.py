import asyncio
from contextlib import closing
from contextvars import ContextVar

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, as_async, chain, counter, siblings
from tests.waiting import soon


def inside_a_loop(call):
    async def main():
        return call()

    return asyncio.run(main())


def test_invoke_runs_async_nodes_inside_a_running_loop(saver):
    graph = siblings(a=as_async(Logs("a")), b=(Logs("b", 1), AT_ONCE), then=as_async(Asks("?")))
    app = graph.compile(saver)
    assert inside_a_loop(lambda: app.invoke({}, thread_id="t")).interrupted
    done = inside_a_loop(lambda: app.invoke(thread_id="t", resume="yes"))
    assert done.state["log"] == ["a", "b", "yes"]


def test_an_error_comes_out_of_invoke_inside_a_running_loop():
    app = chain(a=as_async(Logs("a", failures=1))).compile()
    with pytest.raises(Boom):
        inside_a_loop(lambda: app.invoke({}))


def test_context_variables_reach_nodes_inside_a_running_loop():
    user = ContextVar("user")
    user.set("ada")
    app = chain({}, a=as_async(lambda s: {"user": user.get()})).compile()
    assert inside_a_loop(app.invoke).state == {"user": "ada"}


@pytest.mark.parametrize(
    "earlier",
    [lambda: Logs("a"), lambda: (Logs("a", failures=1), AT_ONCE)],
    ids=["no retry", "after a retry"],
)
def test_under_invoke_a_sync_graphs_node_may_run_a_loop_of_its_own(earlier):
    def blocking_client(state):
        with closing(asyncio.sleep(0, {"log": ["client"]})) as request:
            return asyncio.run(request)

    app = chain(a=earlier(), client=blocking_client).compile()
    assert app.invoke({}).state["log"] == ["a", "client"]


def test_all_async_nodes_of_a_call_share_one_loop(invoke):
    loops = set()
    node = as_async(lambda s: loops.add(asyncio.get_running_loop()))
    invoke(siblings(a=node, b=node, then=node).compile(), {})
    assert len(loops) == 1


def test_invoke_leaves_the_callers_loop_in_place():
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        chain(a=as_async(Logs("a"))).compile().invoke({})
        assert asyncio.get_event_loop() is loop


def test_a_long_run_of_sync_nodes_lets_other_tasks_in():
    stop = []
    app = counter(10**9, lambda s: {"n": 10**9} if stop else None).compile()

    async def main():
        run = asyncio.create_task(app.ainvoke({}, max_supersteps=10**6))
        await asyncio.sleep(0)
        stop.append(True)
        return await soon(run)

    assert asyncio.run(main()).state["n"] >= 10**9

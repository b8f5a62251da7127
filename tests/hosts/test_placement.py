"""Which OS thread and which event loop each function of the user's gets."""

import asyncio
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests import entry_points
from tests.graphs import AT_ONCE, Boom, Logs, as_async, chain, noop, siblings
from tests.waiting import PATIENCE, forever, soon
from yaab.exceptions import NodeTimeoutError
from yaab.graph import END, START, MemorySaver, SQLiteSaver, StateGraph

async_callers = pytest.mark.parametrize("call", [entry_points.ainvoke, entry_points.astream])
sync_callers = pytest.mark.parametrize("call", [entry_points.invoke, entry_points.stream])


def has_loop():
    return asyncio._get_running_loop() is not None


def everything_sync(seen, **options):
    """Notes for a node, its retry, its handler, its router and a subgraph if they find a loop."""

    def fail(state):
        seen.append(has_loop())
        raise Boom

    def note(*_):
        seen.append(has_loop())

    graph = StateGraph().add_node("first", as_async(noop)).add_edge(START, "first")
    graph.add_node("fail", fail, retry=AT_ONCE, on_error=note, **options).add_edge("first", "fail")
    graph.add_conditional_edges("fail", lambda state: note() or "child")
    return graph.add_node("child", siblings(a=as_async(noop), b=note, c=note), **options)


@pytest.mark.parametrize("call", entry_points.ENTRY_POINTS)
@pytest.mark.parametrize("max_concurrency", [None, 3])
def test_no_sync_function_finds_a_loop(call, engine, max_concurrency):
    seen = []
    call(everything_sync(seen).compile(engine=engine), {}, max_concurrency=max_concurrency)
    assert seen == [False] * 7


@async_callers
@pytest.mark.parametrize(
    ("of_node", "of_graph", "expected"),
    [(True, False, True), (None, True, True), (False, True, False)],
)
def test_inline_keeps_sync_functions_on_the_loop(call, engine, of_node, of_graph, expected):
    seen = []
    call(everything_sync(seen, inline=of_node).compile(engine=engine, inline=of_graph), {})
    assert seen == [expected] * 7


def test_an_inline_node_is_back_on_the_loop_after_one_that_was_not(engine):
    graph = chain(a=lambda s: {"log": [has_loop()]})
    graph.add_node("b", lambda s: {"log": [has_loop()]}, inline=True).add_edge("a", "b")
    app = graph.compile(engine=engine)
    assert [entry_points.ainvoke(app, {}).state["log"] for _ in "12"] == [[False, True]] * 2


@sync_callers
def test_a_sync_caller_inside_a_loop_hides_it_even_from_inline_nodes(call):
    seen = []
    app = everything_sync(seen).compile(inline=True)
    own_loop = chain(a=lambda s: asyncio.run(asyncio.sleep(0, {"log": ["own"]}))).compile()

    async def main():
        task = asyncio.current_task()
        call(app, {})
        assert call(own_loop, {}).state["log"] == ["own"]
        assert asyncio.current_task() is task

    asyncio.run(main())
    assert seen == [False] * 7


def test_under_invoke_sync_siblings_of_async_ones_stay_on_the_callers_thread():
    def where(state):
        return {"log": [threading.get_ident()]}

    app = siblings(a=as_async(noop), b=where, c=where).compile()
    assert app.invoke({}).state["log"] == [threading.get_ident()] * 2


def test_more_sync_nodes_than_any_small_pool_has_threads_run_at_once():
    everyone = threading.Barrier(100, timeout=PATIENCE)
    app = chain(wait=lambda s: {"log": [everyone.wait()]}).compile()

    async def main():
        return await asyncio.gather(*(app.ainvoke({}, thread_id=n) for n in range(100)))

    assert sorted(result.state["log"][0] for result in asyncio.run(main())) == list(range(100))


@pytest.mark.parametrize("call", entry_points.ENTRY_POINTS)
def test_sync_siblings_keep_their_order_among_async_ones(call):
    order, alone = [], threading.Lock()

    def sync(number):
        def node(state):
            assert alone.acquire(blocking=False)
            os.sched_yield()
            order.append(number)
            alone.release()

        return node

    nodes = {f"n{n}": sync(n) if n % 3 else as_async(noop) for n in range(30)}
    call(siblings(**nodes).compile(), {})
    assert order == [n for n in range(30) if n % 3]


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_what_a_sync_node_returns_is_awaited_on_the_callers_loop(max_concurrency):
    async def main():
        ready = asyncio.get_running_loop().create_future()
        asyncio.get_running_loop().call_later(0.01, ready.set_result, {"log": ["ready"]})

        async def fetch():
            return await ready

        app = siblings(a=lambda s: fetch(), b=lambda s: ready).compile()
        return await soon(app.ainvoke({}, max_concurrency=max_concurrency))

    assert asyncio.run(main()).state["log"] == ["ready"] * 2


async def which_loop(state):
    return {"log": [id(asyncio.get_running_loop())]}


def test_sync_callers_on_any_os_thread_share_one_loop():
    app = siblings(a=which_loop, b=lambda s: which_loop(s), then=which_loop).compile()
    calls = [entry_points.invoke, entry_points.stream] * 8
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: calls[n](app, {}, max_concurrency=n % 3 + 1), range(16))
        assert len({loop for result in results for loop in result.state["log"]}) == 1


@sync_callers
@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_nodes_can_invoke_graphs_at_any_depth(call, max_concurrency):
    def calling(inner):
        def node(state):
            return call(inner, {}, max_concurrency=max_concurrency).state

        return siblings(a=as_async(node), b=node).compile()

    app = calling(calling(calling(chain(a=as_async(Logs("leaf"))).compile())))
    assert app.invoke({}).state["log"] == ["leaf"] * 8


@pytest.mark.slow
def test_an_async_node_can_block_on_a_thread_that_invokes():
    inner = chain(a=as_async(Logs("leaf"))).compile()

    async def node(state):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inner.invoke, {}).result(PATIENCE).state

    assert chain(a=node).compile().invoke({}).state["log"] == ["leaf"]


def test_the_shared_loop_outlives_a_node_that_stops_it():
    async def stop_it(state):
        asyncio.get_running_loop().call_soon(asyncio.get_running_loop().stop)

    assert chain(a=stop_it, b=as_async(Logs("b"))).compile().invoke({}).state["log"] == ["b"]


def across_a_fork(parent):
    app = chain(a=as_async(Logs("a")), b=Logs("b")).compile()

    def logs():
        return [call(app, {}).state["log"] for call in entry_points.ENTRY_POINTS]

    logs()
    if not (pid := os.fork()):
        os._exit(logs() != [["a", "b"]] * 4)
    return os.waitpid(pid, 0)[1], logs()


@pytest.mark.slow
def test_a_forked_child_gets_a_loop_and_threads_of_its_own(spawn):
    assert spawn(across_a_fork).hear() == (0, [["a", "b"]] * 4)


class TiedToItsThread:
    def __init__(self, connection):
        self._connection, self._saver = connection, MemorySaver()

    def put(self, *arguments):
        self._connection.execute("SELECT 1")
        self._saver.put(*arguments)

    def get(self, thread_id):
        self._connection.execute("SELECT 1")
        return self._saver.get(thread_id)

    def history(self, thread_id):
        return self._saver.history(thread_id)


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_a_checkpointer_of_ones_own_is_used_only_on_the_callers_thread(invoke, max_concurrency):
    def pay(state, ctx):
        return {"log": [ctx.once("pay", lambda: "sync")]}

    async def apay(state, ctx):
        return {"log": [await ctx.aonce("pay", lambda: "async"), ctx.once("tip", lambda: "tip")]}

    graph = chain(a=pay, b=apay, c=siblings(x=apay, y=pay), d=(Logs("d", 1), AT_ONCE))
    graph.add_node("e", Logs("e", 9), on_error=lambda s, error: None).add_edge("d", "e")
    graph.add_conditional_edges("e", lambda s: str(END))
    with closing(sqlite3.connect(":memory:")) as connection:
        app = graph.compile(TiedToItsThread(connection))
        log = invoke(app, {}, thread_id="t", max_concurrency=max_concurrency).state["log"]
    assert log == ["sync", "async", "tip", "async", "tip", "sync", "d"]


def test_a_sync_once_does_not_hold_the_loop_up_for_a_store_that_is_stuck(tmp_path, invoke):
    rival = sqlite3.connect(tmp_path / "t.db", isolation_level=None, check_same_thread=False)

    async def pay(state, ctx):
        ctx.once("pay", lambda: rival.execute("BEGIN IMMEDIATE") and None)
        await asyncio.sleep(0)
        rival.rollback()
        return {"log": [ctx.once("tip", lambda: "tipped")]}

    with closing(rival), SQLiteSaver(tmp_path / "t.db") as saver:
        assert invoke(chain(pay=pay).compile(saver), {}).state["log"] == ["tipped"]


def test_an_async_handler_gets_a_timeout_of_its_own(invoke):
    async def hang(state, *error):
        await forever()

    async def handle(state, error):
        await asyncio.sleep(0)
        return {"error": type(error).__name__}

    def app(on_error):
        graph = StateGraph().add_node("a", hang, timeout=0.05, on_error=on_error)
        return graph.set_entry_point("a").compile()

    assert invoke(app(handle), {}).state == {"error": "NodeTimeoutError"}
    with pytest.raises(NodeTimeoutError, match="on_error of node 'a' took more than"):
        invoke(app(hang), {})

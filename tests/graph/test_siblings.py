import asyncio
import threading
from unittest.mock import Mock

import pytest

from tests.graphs import Asks, Boom, Logs, as_async, noop, siblings, unwired
from tests.waiting import PATIENCE, soon
from yaab.graph import START, Channel

# How siblings can run: (what to make of a sync node, max_concurrency).
WAYS = {
    "inline": (lambda node: node, None),
    "pool": (lambda node: node, 3),
    "async": (as_async, None),
    "async one at a time": (as_async, 1),
}
every_way = pytest.mark.parametrize(("kind", "limit"), WAYS.values(), ids=WAYS)


@every_way
def test_every_sibling_sees_the_state_at_the_barrier(engine, invoke, kind, limit):
    def look(state):
        return {"n": 1, "log": [(state["n"], len(state["log"]), "new" in state)], "new": True}

    channels = {"n": Channel("add", 0), "log": Channel("append", [])}
    graph = siblings(channels, a=kind(look), b=kind(look), c=kind(look), then=look)
    result = invoke(graph.compile(engine=engine), {}, max_concurrency=limit)
    assert result.state["log"] == [(0, 0, False)] * 3 + [(3, 3, True)]
    assert result.steps == 2


def test_siblings_are_scheduled_in_the_order_of_their_edges(engine, invoke):
    graph = unwired(a=Logs("a"), b=Logs("b"), c=Logs("c"), x=Logs("x"), y=Logs("y"))
    graph.add_edge(START, "c").add_edge(START, "a").add_edge(START, "b")
    graph.add_edge("a", "x").add_edge("c", "y")
    assert invoke(graph.compile(engine=engine), {}).state["log"] == list("cabyx")


KEEPS_LAST = {"log": Channel("append"), "last": Channel("last_value")}


def test_async_siblings_overlap_and_fold_in_scheduled_order(engine, invoke):
    finished = [asyncio.Event() for _ in range(5)]

    def after_the_next(i):
        async def node(state):
            if i < 4:
                await soon(finished[i + 1].wait())
            finished[i].set()
            return {"log": [i], "last": i}

        return node

    app = siblings(KEEPS_LAST, **{f"n{i}": after_the_next(i) for i in range(5)}).compile(
        engine=engine
    )
    assert invoke(app, {}).state == {"log": [0, 1, 2, 3, 4], "last": 4}


def test_pooled_siblings_overlap_and_fold_in_scheduled_order(engine, invoke):
    finished = [threading.Event() for _ in range(50)]

    def after_the_next(i):
        def node(state):
            assert i == 49 or finished[i + 1].wait(PATIENCE)
            finished[i].set()
            return {"log": [i], "last": i}

        return node

    app = siblings(KEEPS_LAST, **{f"n{i}": after_the_next(i) for i in range(50)}).compile(
        engine=engine
    )
    assert invoke(app, {}, max_concurrency=50).state == {"log": list(range(50)), "last": 49}


@pytest.mark.parametrize("limit", [None, 1])
def test_sync_siblings_run_in_order_and_off_an_async_callers_thread(invoke, limit):
    ran = []
    nodes = {name: lambda s, name=name: ran.append((name, threading.get_ident())) for name in "cab"}
    invoke(siblings(**nodes).compile(), {}, max_concurrency=limit)
    names, threads = zip(*ran, strict=True)
    assert names == tuple("cab")
    assert {thread == threading.get_ident() for thread in threads} == {invoke.__name__ == "invoke"}


@pytest.mark.parametrize("limit", [1, 3])
def test_async_siblings_use_all_of_the_limit_and_no_more(invoke, limit):
    batch, running, counts = asyncio.Barrier(limit), [], []

    async def node(state):
        running.append(1)
        counts.append(len(running))
        await soon(batch.wait())
        await asyncio.sleep(0)
        running.pop()

    invoke(siblings(**{f"n{i}": node for i in range(12)}).compile(), {}, max_concurrency=limit)
    assert (len(counts), max(counts)) == (12, limit)


def test_pooled_siblings_use_all_of_the_limit_and_no_more(invoke):
    batch, running, counts = threading.Barrier(3), [], []

    def node(state):
        running.append(1)
        counts.append(len(running))
        batch.wait(PATIENCE)
        running.pop()

    invoke(siblings(**{f"n{i}": node for i in range(12)}).compile(), {}, max_concurrency=3)
    assert (len(counts), max(counts)) == (12, 3)


def test_a_pooled_sibling_does_not_hold_up_an_async_one(invoke):
    released = threading.Event()
    graph = siblings(
        blocks=lambda s: {"log": [released.wait(PATIENCE)]},
        releases=as_async(lambda s: released.set()),
    )
    assert invoke(graph.compile(), {}, max_concurrency=2).state["log"] == [True]


@every_way
def test_a_failed_superstep_changes_no_state_and_repeats_only_what_did_not_finish(
    engine, invoke, kind, limit
):
    first, culprit, last, then = Logs("a"), Logs("b", failures=1), Logs("c"), Logs("then")
    app = siblings(a=kind(first), b=kind(culprit), c=kind(last), then=then).compile(engine=engine)
    with pytest.raises(Boom):
        invoke(app, {"log": []}, thread_id="t", max_concurrency=limit)
    assert app.checkpointer.get("t")[1]["state"] == {"log": []}
    assert then.calls == 0

    result = invoke(app, thread_id="t", max_concurrency=limit)
    assert (result.state["log"], result.steps) == (["a", "b", "c", "then"], 2)
    assert (first.calls, culprit.calls, last.calls) == (1, 2, 1)


@every_way
def test_a_sibling_that_returned_nothing_counts_as_finished(invoke, kind, limit):
    quiet = Mock(return_value=None)
    app = siblings(a=kind(quiet), b=kind(Logs("b", failures=1))).compile()
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t", max_concurrency=limit)
    invoke(app, thread_id="t", max_concurrency=limit)
    assert quiet.call_count == 1


@every_way
def test_of_several_failures_one_is_raised_as_itself(invoke, kind, limit):
    app = siblings(a=kind(Logs("a", failures=1)), b=kind(Logs("b", failures=1))).compile()
    with pytest.raises(Boom):
        invoke(app, {}, max_concurrency=limit)


def test_no_sibling_outlives_a_failed_call():
    running = []

    async def slow(state):
        running.append(1)
        try:
            for _ in range(50):
                await asyncio.sleep(0)
        finally:
            running.pop()

    async def fail():
        with pytest.raises(Boom):
            await siblings(slow=slow, b=as_async(Logs("b", failures=1))).compile().ainvoke({})
        return list(running), len(asyncio.all_tasks())

    assert asyncio.run(fail()) == ([], 1)


@every_way
def test_a_failure_beside_a_question_loses_neither(invoke, kind, limit):
    app = siblings(ask=kind(Asks("?")), b=kind(Logs("b", failures=1))).compile()
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t", max_concurrency=limit)
    assert invoke(app, thread_id="t", max_concurrency=limit).interrupt_value == "?"
    assert invoke(app, thread_id="t", resume="yes").state["log"] == ["yes", "b"]


def test_a_node_that_several_edges_reach_runs_once(engine, invoke):
    app = siblings(a=noop, b=noop, c=noop, then=Logs("then")).compile(engine=engine)
    assert invoke(app, {}).state["log"] == ["then"]


def test_a_node_reached_in_two_supersteps_runs_twice(engine):
    graph = siblings(short=noop, then=Logs("then")).add_node("long", noop).add_node("er", noop)
    graph.add_edge(START, "long").add_edge("long", "er").add_edge("er", "then")
    assert graph.compile(engine=engine).invoke({}).state["log"] == ["then", "then"]


@every_way
def test_siblings_in_a_loop_run_again_on_each_round(engine, invoke, kind, limit):
    graph = siblings(a=kind(Logs("a")), b=kind(Logs("b")), then=noop)
    graph.add_conditional_edges("then", lambda s: ["a", "b"] if len(s["log"]) < 6 else [])
    result = invoke(graph.compile(engine=engine), {}, max_concurrency=limit)
    assert result.state["log"] == list("ababab")

"""What a worker keeps to, what it leaves, and when it gives up."""

import asyncio
from functools import partial

import pytest

from tests.graphs import Asks, Logs, chain, counter, siblings, unwired
from yaab._thread.lifecycle import MAX_RECOVERIES
from yaab.exceptions import InvalidArgumentError, StepLimitError, ThreadStateError
from yaab.graph import START, MemorySaver, Send

pytestmark = pytest.mark.usefixtures("vanishing")


def agent(seen, crashes_at):
    def also(state):
        seen.append(state["n"])
        if seen.count(state["n"]) == 1 and state["n"] in crashes_at:
            raise GeneratorExit

    return counter(10**6, also)


def crash(call, *arguments, **options):
    with pytest.raises(GeneratorExit):
        call(*arguments, **options)


@pytest.mark.parametrize("shape", [lambda graph: graph, lambda graph: chain(inner=graph)])
def test_a_worker_gets_what_is_left_of_the_callers_steps(saver, engine, shape):
    seen = []
    graph = shape(agent(seen, {10, 20, 30}))
    crash(graph.compile(saver, engine=engine).invoke, {}, thread_id="t", max_supersteps=25)
    app = graph.compile(saver, engine=engine, max_supersteps=1000)
    crash(app.recover_abandoned)
    assert (type(app.recover_abandoned()["t"]), max(seen)) == (StepLimitError, 24)
    crash(app.invoke, thread_id="t", max_supersteps=15)
    assert (type(app.recover_abandoned()["t"]), max(seen)) == (StepLimitError, 39)


def test_a_recovered_run_charges_no_subgraph_with_the_steps_of_one_that_had_ended(saver):
    crashes = [SystemExit]

    def sibling(state):
        if crashes:
            raise crashes.pop()

    graph = siblings(first=chain(a=Logs("a"), b=Logs("b")), sibling=sibling)
    app = graph.add_node("next", chain(c=Logs("c"))).add_edge("first", "next").compile(saver)
    with pytest.raises(SystemExit):
        app.invoke({}, thread_id="t", max_supersteps=2)
    assert app.recover_abandoned()["t"].state["log"] == ["a", "b", "c"]


def test_a_caller_who_continues_a_crashed_run_gets_a_fresh_allowance_of_its_size():
    seen = []
    app = agent(seen, {10}).compile()
    crash(app.invoke, {}, thread_id="t", max_supersteps=25)
    with pytest.raises(StepLimitError, match="=25"):
        app.invoke(thread_id="t")
    assert max(seen) == 34


def test_compile_gives_the_limits_of_calls_that_have_none():
    seen = []
    app = agent(seen, ()).compile(max_supersteps=5)
    for options, reached in ({}, 4), ({}, 9), ({"max_supersteps": 2}, 11):
        with pytest.raises(StepLimitError):
            app.invoke(thread_id="t", **options)
        assert max(seen) == reached
    with pytest.raises(StepLimitError, match=r"subgraph 'inner'.*=5"):
        chain(inner=app).compile().invoke({})
    for option in "max_supersteps", "max_concurrency":
        with pytest.raises(InvalidArgumentError, match=option):
            counter(1).compile(**{option: 0})


@pytest.mark.parametrize(("workers", "expected"), [(None, 5), (50, 5), (2, 2)])
@pytest.mark.parametrize("by_compile", [False, True])
def test_the_concurrency_of_a_run_holds_after_a_recovery(workers, expected, by_compile):
    running, peaks, saver = set(), [], MemorySaver()

    async def work(n):
        running.add(n)
        peaks.append(len(running))
        await asyncio.sleep(0)
        running.remove(n)

    def start(state, ctx):
        if ctx.deps:
            raise GeneratorExit

    graph = unwired(start=start, work=work).add_edge(START, "start")
    graph.add_conditional_edges("start", lambda state: [Send("work", n) for n in range(40)])
    limit = {"max_concurrency": 5}
    app = graph.compile(saver, **limit if by_compile else {})
    crash(app.invoke, {}, thread_id="t", deps=True, **{} if by_compile else limit)
    graph.compile(saver).recover_abandoned(max_concurrency=workers)
    assert max(peaks) == expected


def test_a_stored_once_result_counts_as_progress(place):
    sent = []

    def send_all(state, ctx):
        before = len(sent)
        for number in range(20):
            ctx.once(f"mail {number}", partial(sent.append, number))
            if len(sent) == before + 2:
                raise GeneratorExit

    with place.open() as saver:
        app = chain(send_all=send_all).compile(saver)
        crash(app.invoke, {}, thread_id="t")
        for _ in range(9):
            crash(app.recover_abandoned)
        assert app.recover_abandoned()["t"].status == "done"
    assert sent == list(range(20))


@pytest.mark.parametrize("stop", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_a_worker_that_stops_hands_over_and_that_is_not_held_against_the_thread(saver, stop):
    def node(state, ctx):
        if ctx.deps:
            raise ctx.deps

    app = chain(node=node).compile(saver)
    crash(app.invoke, {}, thread_id="t", deps=GeneratorExit)
    for _ in range(2 * MAX_RECOVERIES):
        with pytest.raises(stop):
            app.recover_abandoned(stop)
        assert saver.get("t")[1]["status"] == "abandoned"
    for _ in range(MAX_RECOVERIES):
        crash(app.recover_abandoned, GeneratorExit)
    assert (app.recover_abandoned(), app.get_state("t").status) == ({}, "failed")


def vanishes(state):
    raise GeneratorExit


def test_a_thread_that_cannot_be_claimed_is_given_up_and_can_still_be_continued(saver):
    crash(chain(old=vanishes).compile(saver, name="job").invoke, {}, thread_id="t")
    app = chain(new=Logs("new")).compile(saver, name="job")
    for _ in range(MAX_RECOVERIES):
        assert app.get_state("t").status == "abandoned"
        assert type(app.recover_abandoned()["t"]) is ThreadStateError
    given_up = app.get_state("t")
    assert (app.recover_abandoned(), given_up.status) == ({}, "failed")
    assert "waiting on node 'old'" in given_up.error
    assert chain(old=Logs("old")).compile(saver).invoke(thread_id="t").state["log"] == ["old"]


class TestAnUnnamedGraph:
    def refund(self, state, ctx):
        if ctx.deps:
            raise GeneratorExit

    def chat(self, state):
        raise AssertionError("another graph's node ran")

    @pytest.mark.parametrize(
        "shape",
        [
            lambda fn: chain(agent=fn),
            lambda fn: chain(agent=partial(fn)),
            lambda fn: chain(agent=chain(first=Logs("a"), agent=fn)),
            lambda fn: siblings(ask=Asks("?"), agent=fn),
        ],
    )
    def test_it_leaves_a_thread_whose_pending_functions_differ(self, saver, shape, caplog):
        crash(shape(self.refund).compile(saver).invoke, {}, thread_id="t", deps=True)
        for _ in range(2 * MAX_RECOVERIES):
            assert shape(self.chat).compile(saver).recover_abandoned() == {}
        assert "leaving thread 't'" in caplog.text
        assert "compile(name=)" in caplog.text
        assert list(shape(self.refund).compile(saver).recover_abandoned()) == ["t"]

    def test_it_tells_lambdas_apart_and_leaves_nodes_that_it_lacks(self):
        saver = MemorySaver()
        crash(chain(agent=lambda s: vanishes(s)).compile(saver).invoke, {}, thread_id="t")
        assert chain(agent=lambda s: {"ran": "other"}).compile(saver).recover_abandoned() == {}
        assert chain(other=lambda s: vanishes(s)).compile(saver).recover_abandoned() == {}
        crash(chain(agent=lambda s: vanishes(s)).compile(saver).recover_abandoned)

    def test_nodes_that_are_not_pending_may_have_changed(self):
        saver = MemorySaver()
        graph = chain(a=Logs("a"), agent=self.refund, z=self.chat)
        crash(graph.compile(saver).invoke, {}, thread_id="t", deps=True)
        changed = chain(b=self.chat, agent=self.refund, y=Logs("y")).compile(saver)
        assert changed.recover_abandoned()["t"].state["log"] == ["a", "y"]

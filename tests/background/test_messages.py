"""Messages are kept in order, and taken exactly once."""

import asyncio

import pytest

from tests.background.helpers import DAY, let_pass, letters, log_of, reaches, receives
from tests.graphs import AT_ONCE, Asks, Boom, Gate, Logs, chain, counter, siblings, unwired
from tests.stores import Keeper
from tests.waiting import PATIENCE
from yaab._storage.mailbox import MAX_ENTRIES
from yaab.exceptions import (
    InvalidArgumentError,
    SerializationError,
    ThreadStateError,
    WaitTimeoutError,
)
from yaab.graph import END, START, GraphContext, Send


@pytest.mark.parametrize("shape", [lambda graph: graph, lambda graph: chain(inner=graph)])
def test_they_come_in_order_for_each_topic(saver, engine, invoke, shape):
    app = shape(chain(a=receives("x", "y", "x"), b=receives("x"))).compile(saver, engine=engine)
    assert invoke(app, {}, thread_id="t").status == "waiting"
    for topic, data in ("y", "y1"), ("x", None), ("x", {"n": (2,)}):
        app.send("t", topic, data)
    waiting = invoke(app, thread_id="t")
    assert (waiting.status, waiting.wake_at) == ("waiting", None)
    app.send("t", "x", "x3")
    assert invoke(app, thread_id="t").state["log"] == [None, "y1", {"n": (2,)}, "x3"]
    assert letters(app, "t") == []


def test_one_may_come_early_and_twice_and_wakes_a_worker(saver):
    app = chain(a=receives("paid"), b=receives("paid")).compile(saver, name="job")
    run = app.submit({})
    sent = [app.send(run.thread_id, "paid", n, key="webhook-1") for n in (1, 2)]
    with app.worker():
        reaches(app, run.thread_id, "waiting")
        assert asyncio.run(app.asend(run.thread_id, "paid", 3, key="webhook-2"))
        assert (log_of(run), sent) == ([1, 3], [True, False])
    assert not app.send(run.thread_id, "paid", 1, key="webhook-1")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_of_zero_steers_a_running_agent_without_stopping_it(saver, is_async):
    calls = []

    def step(state, steer):
        calls.append(steer)
        if len(calls) % 3 == 0:
            app.send("t", "steer", len(calls))
        return {"n": 1}

    def agent(state, ctx):
        return step(state, ctx.receive("steer", timeout=0, default=None))

    async def async_agent(state, ctx):
        return step(state, await ctx.areceive("steer", timeout=0, default=None))

    graph = unwired(counter(1).channels, agent=async_agent if is_async else agent)
    graph.set_entry_point("agent")
    graph.add_conditional_edges("agent", lambda s: END if s["n"] == 8 else "agent")
    app = graph.compile(saver)
    app.invoke({}, thread_id="t")
    assert calls == [None, None, None, 3, None, None, 6, None]


def test_every_outcome_replays(saver):
    seen = []

    def node(state, ctx):
        seen.append([ctx.receive("x", timeout=0, default="none") for _ in range(2)])
        if len(seen) == 1:
            app.send("t", "x", "late")
            raise GeneratorExit
        if len(seen) == 2:
            raise Boom

    app = chain(ask=Asks("?"), node=(node, AT_ONCE), last=receives("x")).compile(saver)
    app.invoke({}, thread_id="t")
    app.send("t", "x", "early")
    with pytest.raises(GeneratorExit):
        app.invoke(thread_id="t", resume=1)
    log = app.invoke(thread_id="t").state["log"]
    if type(saver).__name__ != "MemorySaver":  # It keeps no progress for a crash.
        assert (seen, log) == ([["early", "none"]] * 3, [1, "late"])
    assert seen[-1] == seen[-2]


def test_siblings_on_one_topic_each_take_one(saver):
    graph = unwired(work=lambda n, ctx: {"log": [(n, ctx.receive("x"))]})
    graph.add_conditional_edges(START, lambda state: [Send("work", n) for n in range(3)])
    app = graph.compile(saver)
    app.invoke({}, thread_id="t")
    for data in "abcd":
        app.send("t", "x", data)
    assert app.invoke(thread_id="t").state["log"] == [(0, "a"), (1, "b"), (2, "c")]


def test_a_receive_times_out_and_leaves_a_later_message_for_the_next():
    def first(state, ctx):
        with pytest.raises(WaitTimeoutError, match="'x'"):
            ctx.receive("x", timeout=DAY)

    app = chain(a=first, b=receives("x", timeout=DAY, default="none")).compile()
    app.invoke({}, thread_id="t")
    let_pass(app, 2 * DAY)
    app.send("t", "x", "late")
    assert app.invoke(thread_id="t").state["log"] == ["late"]


def test_one_that_came_in_time_wins_however_late_the_worker_is():
    app = chain(a=receives("x", timeout=DAY, default="none")).compile()
    app.invoke({}, thread_id="t")
    app.send("t", "x", "in time")
    let_pass(app, 2 * DAY)
    assert app.invoke(thread_id="t").state["log"] == ["in time"]


def test_one_that_comes_while_another_process_runs_the_thread_is_not_missed(place):
    gate = Gate()
    graph = siblings(a=receives("x"), gate=gate)
    with place.open() as ours, place.open() as theirs:
        app, other = (graph.compile(saver, name="job") for saver in (ours, theirs))
        with other.worker():
            with gate.holding(app.invoke, {}, thread_id="t"):
                other.send("t", "x", 1)
            assert reaches(app, "t", "done").state["log"] == [1, "gate"]


def test_leftovers_never_reach_the_next_run(saver):
    app = chain(ask=Asks("?"), a=receives("x", timeout=0, default="none")).compile(saver)
    for thread in {"thread_id": "t"}, {}:
        logs = []
        for count in 2, 0:
            app.invoke({}, **thread)
            for n in range(count):
                app.send(thread.get("thread_id", "default"), "x", n)
            logs.append(app.invoke(resume=1, **thread).state["log"])
        assert logs == [[1, 0], [1, "none"]]


def test_a_thread_that_no_run_would_take_one_for_refuses_it(saver):
    app = chain(a=Logs("a")).compile(saver, name="job")
    app.invoke({}, thread_id="done")
    app.cancel(cancelled := app.submit({}).thread_id)
    for thread_id, reason in (
        ("nobody", "unknown"),
        ("done", "is done"),
        (cancelled, "is cancelled"),
    ):
        with pytest.raises(ThreadStateError, match=reason):
            app.send(thread_id, "x", 1)
        assert letters(app, thread_id) == []


def test_one_for_a_queued_run_on_a_done_thread_reaches_that_run(saver):
    app = chain(a=receives("x", timeout=0, default="none")).compile(saver, name="job")
    app.invoke({}, thread_id="t")
    first, second = (app.submit({}, thread_id="t") for _ in range(2))
    app.send("t", "x", 1)
    app.send("t", "x", 2)
    with app.worker():
        assert (log_of(first), log_of(second)) == ([1], ["none"])


def test_a_chat_keeps_them_between_turns_and_gets_back_those_of_dropped_tasks(saver, engine):
    def takes(state, ctx):
        taken = [ctx.receive("x", timeout=0, default=None) for _ in range(state["count"])]
        if ctx.deps:
            raise Boom
        return {"log": taken}

    app = chain(takes=takes).compile(saver, engine=engine, multi_turn=True)
    app.invoke({"count": 0}, thread_id="t")
    for n in range(5):
        app.send("t", "x", n)
    assert app.invoke({"count": 1}, thread_id="t").state["log"] == [0]
    for count in 3, 1:
        with pytest.raises(Boom):
            app.invoke({"count": count}, thread_id="t", deps=True)
    assert app.invoke({"count": 2}, thread_id="t").state["log"] == [0, 1, 2]
    assert app.invoke({"count": 3}, thread_id="t").state["log"] == [0, 1, 2, 3, 4, None]


def test_a_full_inbox_refuses_more_and_loses_none():
    def drains(state, ctx):
        app.send("t", "x", state["n"] + MAX_ENTRIES) if 100 <= state["n"] < 200 else None
        return {"n": 1, "log": [ctx.receive("x", timeout=0)]}

    graph = unwired(counter(1).channels, ask=Asks("?"), drains=drains)
    graph.set_entry_point("ask").add_edge("ask", "drains")
    graph.add_conditional_edges(
        "drains", lambda s: END if s["n"] == MAX_ENTRIES + 100 else "drains"
    )
    app = graph.compile()
    app.invoke({}, thread_id="t")
    for n in range(MAX_ENTRIES):
        app.send("t", "x", n)
    with pytest.raises(ThreadStateError, match="is full, with 1,000"):
        app.send("t", "x", "more")
    log = app.invoke(thread_id="t", resume=0).state["log"]
    assert log[1:] == [*range(MAX_ENTRIES), *range(MAX_ENTRIES + 100, MAX_ENTRIES + 200)]


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        (("x", bytes(2 << 20)), InvalidArgumentError, "more than 1 MiB"),
        (("x", object()), SerializationError, "message"),
        ((7, 1), InvalidArgumentError, "a topic is a str"),
        (("a\0b", 1), InvalidArgumentError, "a topic is a str"),
    ],
    ids=["large", "unsavable", "number", "NUL"],
)
def test_a_bad_message_is_refused(arguments, error, reason):
    app = chain(a=receives("x")).compile()
    app.invoke({}, thread_id="t")
    with pytest.raises(error, match=reason):
        app.send("t", *arguments)
    assert letters(app, "t") == []


def test_a_checkpointer_of_ones_own_has_no_inbox():
    app = chain(a=receives("x")).compile(Keeper(), name="job")
    for call in lambda: app.invoke({}, thread_id="t"), lambda: app.send("t", "x", 1), app.worker:
        with pytest.raises(InvalidArgumentError, match="need one of the savers"):
            call()


def test_a_context_made_by_hand_receives_its_answers():
    ctx = GraphContext(answers=["hello"])
    assert (ctx.receive("x"), asyncio.run(ctx.areceive("x", timeout=PATIENCE, default=0))) == (
        *("hello", 0),
    )

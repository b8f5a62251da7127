"""Streams whose readers have gone, for good or for a while."""

import asyncio
import gc
import threading
from itertools import count

import pytest

from tests.graphs import Gate, Logs, as_async, chain
from tests.waiting import PATIENCE, forever, soon, until
from yaab._run import streamed
from yaab.exceptions import ThreadBusyError


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(streamed, "UNREAD_SECONDS", 0.01)
    monkeypatch.setattr(streamed, "_WATCH_SECONDS", 0.01)


async def talk(state, ctx):
    ctx.emit("hello")
    if not state.get("is_brief"):
        await forever()


def emitting_at(gate):
    return lambda state, ctx: ctx.emit("hello") or gate(state)


def status_of(app):
    return app.get_state("t").status


@pytest.mark.parametrize("first", [Logs("a"), talk], ids=["parked", "in a node"])
def test_a_new_call_takes_over_and_the_reader_is_told(saver, invoke, first):
    app = chain(a=first, b=Logs("b")).compile(saver, multi_turn=True)
    events = app.stream({}, thread_id="t")
    next(events)
    assert invoke(app, {"is_brief": True}, thread_id="t").status == "done"
    with pytest.raises(ThreadBusyError):
        next(events)
    assert status_of(app) == "done"


def test_a_call_on_another_saver_of_the_process_takes_over(new_place):
    place, graph = new_place("sqlite"), chain(a=Logs("a"), b=Logs("b"))
    with place.open() as one, place.open() as other:
        events = graph.compile(one).stream({}, thread_id="t")
        next(events)
        assert graph.compile(other).invoke(thread_id="t").state["log"] == ["a", "b"]


@pytest.mark.parametrize("is_kept", [False, True])
def test_the_next_turn_or_an_edit_can_follow_a_break_out_of_astream(saver, is_kept):
    app, kept = chain(talk=talk).compile(saver, multi_turn=True), []

    async def leave(thread_id):
        kept.append(app.astream({}, thread_id=thread_id))
        async for _ in kept[-1] if is_kept else kept.pop():
            break

    async def main():
        await leave("t")
        assert (await soon(app.ainvoke({"is_brief": True}, thread_id="t"))).status == "done"
        await leave("u")
        assert (await soon(app.aupdate_state("u", {"log": ["edit"]}))).state["log"] == ["edit"]

    asyncio.run(main())


def test_a_sync_call_on_its_loop_takes_over_from_a_parked_astream():
    app = chain(a=as_async(Logs("a")), b=Logs("b")).compile()

    async def main():
        events = app.astream({}, thread_id="t")
        await anext(events)
        await asyncio.sleep(0)
        return app.invoke(thread_id="t")

    assert asyncio.run(main()).state["log"] == ["a", "b"]


def test_taking_over_waits_for_a_running_node_and_keeps_its_work():
    gate, results = Gate(), []
    app = chain(a=emitting_at(gate), b=Logs("b")).compile()
    events = app.stream({}, thread_id="t")
    next(events)
    assert gate.reached.wait(PATIENCE)
    gate.reached.clear()
    taker = threading.Thread(target=lambda: results.append(app.invoke(thread_id="t")))
    taker.start()
    taker.join(0.05)
    assert taker.is_alive()
    gate.opened.set()
    taker.join(PATIENCE)
    assert (results[0].state["log"], gate.reached.is_set()) == (["gate", "b"], False)


def test_a_stream_whose_reader_waits_is_left_alone(impatient):
    gate = Gate()
    app = chain(gate=gate, b=Logs("b")).compile()
    with gate.holding(list, app.stream({}, thread_id="t")) as events:
        threading.Event().wait(0.1)
        with pytest.raises(ThreadBusyError):
            app.invoke(thread_id="t")
    assert [event.step for event in events.result()] == [1, 2, 2]


@pytest.mark.parametrize("thread_id", ["t", None])
def test_an_unread_stream_lets_go_and_goes_on_when_its_reader_is_back(saver, impatient, thread_id):
    a = Logs("a")
    app = chain(a=a, b=Logs("b"), c=Logs("c")).compile(saver)
    events, nodes = app.stream({}, thread_id=thread_id), []
    for _ in range(2):
        nodes.append(next(events).node)
        until(lambda: app.get_state(thread_id or "default").status == "cancelled")
    update, result = events
    assert ([*nodes, update.node], result.data.state["log"], a.calls) == (list("abc"),) * 2 + (1,)


def test_a_reader_who_is_back_hears_of_the_node_that_ended_meanwhile(saver, impatient):
    gate = Gate()
    app = chain(a=emitting_at(gate), b=Logs("b")).compile(saver)

    async def main():
        events = app.astream({}, thread_id="t")
        await anext(events)
        await asyncio.to_thread(until, lambda: any(r.was_let_go for r in streamed.CLAIMED.values()))
        await asyncio.sleep(0.01)
        gate.opened.set()
        await asyncio.to_thread(until, lambda: status_of(app) == "cancelled")
        return [(event.kind, event.node) async for event in events]

    assert asyncio.run(main()) == [("update", "a"), ("update", "b"), ("result", None)]


@pytest.mark.parametrize("is_in_a_cycle", [False, True])
def test_a_finalizer_does_not_wait_for_the_node(saver, is_in_a_cycle):
    gate = Gate()
    app = chain(a=emitting_at(gate), b=Logs("b")).compile(saver)
    holder = [app.stream({}, thread_id="t")]
    next(holder[0])
    if is_in_a_cycle:
        holder.append(holder)
    del holder
    if is_in_a_cycle:
        gc.collect()
    assert status_of(app) == "running"
    gate.opened.set()
    until(lambda: status_of(app) == "cancelled")
    assert app.get_state("t").next == ["b"]


@pytest.mark.parametrize("first", [Logs("a"), talk], ids=["parked", "in a node"])
@pytest.mark.parametrize(("is_kept", "status"), [(False, "cancelled"), (True, "abandoned")])
def test_only_a_stream_that_outlives_asyncio_run_is_handed_over(saver, first, is_kept, status):
    app, kept = chain(a=first, b=Logs("b")).compile(saver), []

    async def main():
        kept.append(app.astream({}, thread_id="t"))
        async for _ in kept[0] if is_kept else kept.pop():
            break

    asyncio.run(main())
    until(lambda: status_of(app) != "running")
    assert status_of(app) == status


def test_closing_the_saver_hands_a_parked_stream_over(new_place):
    place, graph = new_place("sqlite"), chain(a=Logs("a"), b=Logs("b"))
    with place.open() as saver:
        events = graph.compile(saver).stream({}, thread_id="t")
        next(events)
    with place.open() as saver:
        assert saver.get("t")[1]["status"] == "abandoned"


def test_an_async_node_stays_near_a_reader_who_has_stalled():
    sent = [0]

    async def flood(state, ctx):
        for sent[0] in count():
            ctx.emit(sent[0])
            if sent[0] % 100 == 0:
                await asyncio.sleep(0)

    app = chain(flood=flood).compile()

    async def main():
        events = app.astream({})
        await anext(events)
        for _ in range(1000):
            await asyncio.sleep(0)
        stalled_at = sent[0]
        assert [(await anext(events)).data for _ in range(9000)] == list(range(1, 9001))
        await events.aclose()
        return stalled_at

    assert asyncio.run(main()) < 5000
    events = app.stream({})
    next(events)
    until(lambda: sent[0] in range(4000, 5000))
    # The node waits, and the loop that it shares with other calls does not.
    assert chain(a=as_async(Logs("a"))).compile().invoke({}).state["log"] == ["a"]
    assert sent[0] < 5000
    events.close()

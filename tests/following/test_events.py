import asyncio
import re
import threading
from datetime import date

import pytest

from tests.background.helpers import DAY, let_pass, reaches
from tests.following.helpers import brief, chunks, finished, page_of, says, stumbles, with_cursors
from tests.graphs import AT_ONCE, Asks, Boom, Gate, Logs, chain, counter, siblings, unwired
from tests.waiting import PATIENCE, soon
from yaab.exceptions import (
    InvalidArgumentError,
    RunCancelledError,
    RunFailedError,
    StorageError,
    ThreadStateError,
)
from yaab.graph import END, START, Channel, MemorySaver, Send


def nested():
    inner = chain(x=says("x1", {"on": date(2030, 1, 1)}), y=Logs("y"))
    return chain(a=says("a1", "\ud800", 3), sub=inner.compile(), b=Logs("b"), ask=Asks("ok?"))


def test_it_gives_what_stream_gives_and_goes_on_behind_any_cursor(saver):
    app = nested().compile(saver, name="job")
    streamed = list(app.stream({}, thread_id="streamed"))
    with app.worker():
        thread_id = app.submit({}).thread_id
        events = list(app.follow(thread_id))
    assert events[:-2] == streamed[:-2]
    assert [event[:3] for event in events[-2:]] == [event[:3] for event in streamed[-2:]]
    assert events[-1].data.interrupts == [events[-2].data] == app.get_state(thread_id).interrupts
    assert all(re.fullmatch(r"[\w-]{1,32}", event.cursor) for event in events)
    assert streamed[0].cursor is None
    assert with_cursors(app.follow(thread_id)) == with_cursors(events)
    for at, event in enumerate(events, 1):
        assert with_cursors(app.follow(thread_id, after=event.cursor)) == with_cursors(events[at:])


def test_tokens_arrive_while_their_node_runs_and_a_sibling_is_reported_as_it_ends(saver):
    async def main():
        heard = asyncio.Event()

        async def slow(state, ctx):
            ctx.emit("token")
            await heard.wait()

        app = siblings(slow=slow, quick=Logs("quick")).compile(saver, name="job")
        async with app.worker():
            events = app.afollow((await app.asubmit({})).thread_id)
            assert brief([await anext(events), await anext(events)]) == ["token", "update quick"]
            heard.set()
            assert brief([event async for event in events]) == ["update slow", "result"]

    asyncio.run(soon(main()))


def test_a_reset_voids_the_tokens_of_one_send_inside_a_subgraph():
    def talk(state, ctx):
        ctx.emit(f"{state['n']}.{ctx.attempt}")
        if state["n"] == 1 and ctx.attempt == 1:
            raise Boom("once")

    graph = unwired(sub=chain({"n": Channel()}, talk=(talk, AT_ONCE)).compile())
    graph.add_conditional_edges(START, lambda state: [Send("sub", {"n": n}) for n in range(3)])
    app = graph.add_edge("sub", END).compile(name="job")
    events = list(app.follow(finished(app)))
    assert sorted(page_of(events).values()) == [["0.1"], ["1.2"], ["2.1"]]
    retry, reset = (event for event in events if event.kind in ("retry", "reset"))
    assert (retry.data["attempt"], retry.data["error"]) == (1, "tests.graphs.Boom: once")
    assert (reset.node, reset.task) == ("sub/talk", retry.task)


def test_it_goes_on_through_waits_and_resets_only_the_task_that_begins_again(saver):
    def waits(token, wait):
        return lambda state, ctx: ctx.emit(token) or {"log": [wait(ctx)]}

    nap, mail = waits("z", lambda ctx: ctx.sleep(DAY)), waits("m", lambda ctx: ctx.receive("t"))
    app = siblings(nap=nap, mail=mail).compile(saver, name="job")
    with app.worker():
        events = app.follow(thread_id := app.submit({}).thread_id)
        assert brief([next(events), next(events)]) == ["z", "m"]
        reaches(app, thread_id, "waiting")
        app.send(thread_id, "t", 1)
        assert brief(next(events) for _ in range(3)) == ["reset mail", "m", "update mail"]
        reaches(app, thread_id, "waiting")
        let_pass(app, 2 * DAY)
        assert brief(events) == ["reset nap", "z", "update nap", "result"]
        assert len(list(app.follow(thread_id))) == 9


def test_right_after_an_answer_it_waits_for_what_follows(saver):
    app = chain(a=Logs("a"), ask=Asks("ok?"), b=says("b")).compile(saver, name="job")
    first = list(app.follow(thread_id := finished(app)))
    assert brief(first) == ["update a", "interrupt ask", "result"]
    app.submit(thread_id=thread_id, resume="yes")
    whole, rest = app.follow(thread_id), app.follow(thread_id, after=first[-1].cursor)
    assert brief([next(whole)]) == ["update a"]
    with app.worker():
        assert brief(rest) == brief(whole) == ["update ask", "b", "update b", "result"]


def test_right_after_a_submit_it_waits_for_the_new_turn_and_a_cursor_keeps_its_own(saver):
    def echo(state, ctx):
        ctx.emit(state["log"][-1])

    app = chain(echo=echo).compile(saver, name="chat", multi_turn=True)
    old = list(app.follow(thread_id := finished(app, {"log": ["one"]})))
    app.submit({"log": ["two"]}, thread_id=thread_id)
    events = app.follow(thread_id)
    threading.Timer(0.05, (worker := app.worker()).__enter__).start()
    try:
        assert brief(events) == ["two", "update echo", "result"]
    finally:
        worker.__exit__()
    assert list(app.follow(thread_id, after=old[0].cursor)) == old[1:]
    assert list(app.follow(thread_id, after=old[-1].cursor)) == []


def test_a_failure_is_raised_after_the_events_and_a_continued_run_goes_on(saver):
    failures = [Boom("no luck")]

    def flaky(state, ctx):
        ctx.emit("f")
        if failures:
            raise failures.pop()

    app = chain(a=Logs("a"), flaky=flaky).compile(saver, name="job")
    with app.worker():
        events = app.follow(thread_id := app.submit({}).thread_id)
        first, last = next(events), next(events)
        assert brief([first, last]) == ["update a", "f"]
        for ended in events, app.follow(thread_id, after=last.cursor):
            with pytest.raises(RunFailedError, match="no luck"):
                next(ended)
        app.submit(thread_id=thread_id)
        rest = brief(app.follow(thread_id, after=last.cursor))
    assert rest == ["reset flaky", "f", "update flaky", "result"]


@pytest.mark.parametrize("when", ["unborn", "next turn", "at rest", "running"])
@pytest.mark.parametrize("is_early", [False, True])
def test_a_cancel_is_raised(when, is_early):
    async def node(state, ctx):
        ctx.emit("token")
        if when == "running":
            await asyncio.Event().wait()
        if when == "at rest":
            ctx.sleep(DAY)

    app = chain(node=node).compile(name="job")
    has_started = when in ("at rest", "running")
    if when == "next turn":
        app.invoke({}, thread_id="t")
    with app.worker():
        app.submit({}, thread_id="t", delay=0 if has_started else DAY)
        events = app.follow("t")
        assert not has_started or next(events).data == "token"
        if when == "at rest":
            reaches(app, "t", "waiting")
        threading.Timer(0.05, app.cancel, ["t"]).start() if is_early else app.cancel("t")
        with pytest.raises(RunCancelledError):
            next(events)


def test_after_an_interrupting_submit_it_follows_the_new_run():
    gate = Gate()
    app = chain(node=lambda s: gate(s) if s["log"] == ["old"] else None).compile(name="job")
    with app.worker():
        app.submit({"log": ["old"]}, thread_id="t")
        assert gate.reached.wait(PATIENCE)
        app.submit({"log": ["new"]}, thread_id="t", if_busy="interrupt")
        threading.Timer(0.05, gate.opened.set).start()
        assert list(app.follow("t"))[-1].data.state == {"log": ["new"]}


def test_of_invokes_work_it_gives_only_the_end():
    gate = Gate()
    app = chain(gate=gate, ask=Asks("ok?"), b=says("b")).compile(name="job")
    with gate.holding(app.invoke, {}, thread_id="t"):
        threading.Timer(0.05, gate.opened.set).start()
        first = list(app.follow("t"))
    assert brief(first) == ["interrupt ask", "result"]
    with app.worker():
        app.submit(thread_id="t", resume=1)
        assert len(list(app.follow("t", after=first[-1].cursor))) == 4
    last = list(app.follow(thread_id := finished(app)))[-1]
    app.invoke(thread_id=thread_id, resume=1)
    assert [event.data.status for event in app.follow(thread_id, after=last.cursor)] == ["done"]


def test_deleting_a_thread_ends_its_followers_and_removes_its_events(saver):
    app = chain(a=says("a"), nap=lambda s, ctx: ctx.sleep(DAY)).compile(saver, name="job")
    with app.worker():
        events = app.follow(app.submit({}, thread_id="t").thread_id)
        cursor = [next(events), next(events)][0].cursor
        reaches(app, "t", "waiting")
    saver.delete_thread("t")
    app.runtime.storage.signals.wake_all()
    for each in events, app.follow("t"):
        with pytest.raises(ThreadStateError, match="deleted"):
            next(each)
    app.invoke({}, thread_id="t")
    assert chunks(app, "t") == app.runtime.storage.events.due(2**50, 10).block(None) == []
    with pytest.raises(InvalidArgumentError, match="unknown to thread 't'"):
        next(app.follow("t", after=cursor))


def test_bad_arguments_are_refused():
    app = chain(a=says("a")).compile(name="job")
    ours, theirs = finished(app), finished(app)
    cursor = next(app.follow(theirs)).cursor
    for bad in "", "nonsense", 7, cursor + "\n", cursor[:-1]:
        with pytest.raises(InvalidArgumentError, match="after is the cursor"):
            app.follow(theirs, after=bad)
    for thread_id, after in (ours, cursor), (theirs, cursor.replace("-1-", "-2-")):
        with pytest.raises(InvalidArgumentError, match="unknown to thread"):
            next(app.follow(thread_id, after=after))
    for kinds, message in (["values"], "get_state"), (["tokens"], "unknown kind"):
        with pytest.raises(InvalidArgumentError, match=message):
            app.follow(ours, kinds=kinds)
    with pytest.raises(InvalidArgumentError, match="name"):
        chain(a=says("a")).compile().follow("t")
    with pytest.raises(InvalidArgumentError, match="keep_events"):
        app.worker(keep_events=-1)
    assert brief(app.follow(ours, kinds="update")) == ["update a"]


@pytest.mark.parametrize(
    ("data", "message"),
    [("x" * (1 << 20), "1 MiB"), (threading.Lock(), "SerializationError")],
    ids=["large", "unsavable"],
)
def test_an_event_that_cannot_be_stored_fails_its_node(data, message):
    app = chain(a=says("fine", data)).compile(name="job")
    with app.worker():
        events = app.follow(app.submit({}).thread_id)
        assert next(events).data == "fine"
        with pytest.raises(RunFailedError, match=message):
            next(events)


def test_an_update_that_only_its_reducer_can_take_is_described():
    channels = {"n": Channel(lambda old, new: old + len(list(new)), 0), "m": Channel()}
    app = chain(channels, a=lambda state: {"n": iter("ab"), "m": 1}).compile(name="job")
    update, result = app.follow(finished(app))
    assert (update.data["m"], result.data.state["n"]) == (1, 2)
    assert update.data["n"].endswith("that cannot be saved>")


def test_a_log_that_refuses_a_chunk_fails_the_run_and_loses_nothing(monkeypatch):
    app = chain(a=says("a"), b=Logs("b")).compile(name="job")
    refuse = lambda chunks: [StorageError("permission denied")] * len(chunks)  # noqa: E731
    monkeypatch.setattr(app.runtime.storage.events, "append", refuse)
    with app.worker():
        events = app.follow(app.submit({}).thread_id)
        assert brief([next(events), next(events)]) == ["a", "update a"]
        with pytest.raises(RunFailedError, match="permission denied"):
            next(events)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_fast_emitter_is_held_back(is_async, monkeypatch):
    saver, sent, backlogs = MemorySaver(), [], []
    append = saver.storage.events.append

    def slowly(batch):
        threading.Event().wait(0.02)
        backlogs.append(len(sent))
        return append(batch)

    def emit(ctx, number):
        ctx.emit(f"{number:100000}")
        sent.append(number)

    def floods(state, ctx):
        for number in range(100):
            emit(ctx, number)

    async def afloods(state, ctx):
        for number in range(100):
            emit(ctx, number)
            await asyncio.sleep(0)

    monkeypatch.setattr(saver.storage.events, "append", slowly)
    app = chain(a=afloods if is_async else floods).compile(saver, name="job")
    assert [int(event.data) for event in app.follow(finished(app), kinds="custom")] == sent
    assert max(b - a for a, b in zip([0, *backlogs], backlogs, strict=False)) < 15


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_long_run_keeps_its_order_and_a_small_outbox(saver, durability):
    graph = chain({"n": Channel()}, sub=counter(150).compile(), again=(stumbles("s"), AT_ONCE))
    app = graph.compile(saver, name="job", durability=durability, max_supersteps=200)
    with app.worker():
        thread_id = app.submit({"n": 0}).thread_id
        events = brief(app.follow(thread_id))
    ending = ["update sub", "s1", "retry again", "reset again", "s2", "update again", "result"]
    assert events == ["update sub/count"] * 150 + ending
    assert len(saver.storage.load(thread_id).fields()["outbox"]["events"]) == 1

import asyncio
import threading
from contextvars import ContextVar
from itertools import count

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, as_async, chain, counter, siblings
from tests.waiting import PATIENCE, forever, soon
from tests.workflows.shapes import alone, echo, mapped, nested
from yaab.exceptions import InvalidArgumentError, ThreadStateError
from yaab.graph import Channel, Command, RemoveMessage, add_messages

sync_and_async = pytest.mark.parametrize(
    "wrap", [lambda node: node, as_async], ids=["sync", "async"]
)


def outline(events):
    return [(event.kind, event.step, event.node) for event in events]


def emitting(*items):
    def node(state, ctx):
        for item in items:
            ctx.emit(item)

    return node


@sync_and_async
def test_updates_come_in_order_and_the_result_last(wrap, checkpointer, engine, events_of):
    graph = siblings(a=wrap(Logs("a")), b=wrap(lambda s: None), then=lambda s: Command(echo("c")))
    *updates, last = events_of(graph.compile(checkpointer, engine=engine), {}, thread_id="t")
    assert updates == [
        ("update", 1, "a", {"log": ["a"]}),
        ("update", 1, "b", None),
        ("update", 2, "then", {"log": ["c"]}),
    ]
    assert last == ("result", 2, None, graph.compile().invoke({}))


def test_kinds_picks_events_and_can_add_values(engine, events_of):
    app = chain(a=Logs("a"), talk=emitting("hi"), b=Logs("b")).compile(engine=engine)
    assert events_of(app, {}, kinds=["values", "custom"]) == [
        ("values", 1, None, {"log": ["a"]}),
        ("custom", 2, "talk", "hi"),
        ("values", 2, None, {"log": ["a"]}),
        ("values", 3, None, {"log": ["a", "b"]}),
    ]


@pytest.mark.parametrize("method", ["stream", "astream"])
def test_bad_arguments_are_refused_at_the_call(method):
    with pytest.raises(InvalidArgumentError, match="'tokens'"):
        getattr(counter(1).compile(), method)({}, kinds=["tokens"])


def test_a_call_that_does_not_fit_the_thread_raises(events_of):
    with pytest.raises(ThreadStateError):
        events_of(counter(1).compile(), thread_id="t", resume="yes")


def test_questions_are_events_and_a_stream_can_answer_them(events_of):
    app = siblings(a=Asks("a?"), b=Asks("b?")).compile()
    a, b, result = events_of(app, {}, thread_id="t")
    assert [(a.kind, a.node), (b.kind, b.node)] == [("interrupt", "a"), ("interrupt", "b")]
    assert [a.data, b.data] == result.data.interrupts
    assert events_of(app, thread_id="t") == [a, b, result]
    events = events_of(app, thread_id="t", answers={a.data.id: 1, b.data.id: 2})
    assert [event.data for event in events[:-1]] == [{"log": [1]}, {"log": [2]}]


def test_a_breakpoint_does_not_repeat_its_nodes_update(events_of):
    app = chain(a=Logs("a")).compile(interrupt_after=["a"])
    assert [e.kind for e in events_of(app, {}, thread_id="t")] == ["update", "interrupt", "result"]
    assert [e.kind for e in events_of(app, thread_id="t", resume=None)] == ["result"]


@sync_and_async
def test_events_before_a_failure_arrive_before_it_is_raised(wrap, consume):
    app, events = chain(a=Logs("a"), b=(wrap(Logs("b", failures=9)), AT_ONCE)).compile(), []
    with pytest.raises(Boom):
        consume(app, events.append, {})
    assert outline(events) == [("update", 1, "a"), ("retry", 2, "b"), ("retry", 2, "b")]
    assert (events[2].data["attempt"], type(events[2].data["error"])) == (2, Boom)


def test_a_subgraphs_events_carry_its_path(engine, events_of):
    app = nested(chain(a=Logs("a"), talk=emitting("hi"), b=Logs("b")), 2).compile(engine=engine)
    assert [(event.node, event.data) for event in events_of(app, {"log": ["input"]})[:-1]] == [
        ("child/child/a", {"log": ["a"]}),
        ("child/child/talk", "hi"),
        ("child/child/talk", None),
        ("child/child/b", {"log": ["b"]}),
        ("child/child", {"log": ["a", "b"]}),
        ("child", {"log": ["a", "b"]}),
    ]


def test_a_subgraphs_update_shows_its_removals(events_of):
    channels = {"chat": Channel(add_messages)}
    child = chain(
        channels, say=lambda s: {"chat": [{"id": 2}]}, trim=lambda s: {"chat": [RemoveMessage(1)]}
    )
    events = events_of(chain(channels, child=child).compile(), {"chat": [{"id": 1}]})
    assert events[-2].data == {"chat": [{"id": 2}, RemoveMessage(1)]}


def test_a_subgraphs_writes_that_only_a_custom_reducer_could_merge_stay_apart(events_of):
    channels = {"words": Channel(lambda words, word: [*words, word], [])}
    child = chain(channels, a=lambda s: {"words": "one"}, b=lambda s: {"words": "two", "k": 1})
    events = events_of(chain(channels, child=child).compile(), {})
    updates = [event.data for event in events if event.node == "child"]
    assert updates == [{"words": "one"}, {"words": "two", "k": 1}]


@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("shape", [alone, lambda fn: nested(mapped(fn, "ab"), 1)])
def test_what_a_sync_node_emits_arrives_while_it_runs(shape, max_concurrency, consume):
    heard = threading.Event()

    def work(state, ctx):
        ctx.emit("hello")
        assert heard.wait(PATIENCE)

    app = shape(work).compile()
    options = {"kinds": ["custom"], "thread_id": "t", "max_concurrency": max_concurrency}
    consume(app, lambda event: heard.set(), {}, **options)
    assert app.get_state("t").status == "done"


def test_what_an_async_node_emits_arrives_while_it_runs_and_closing_cancels_it(consume):
    cancelled = []

    async def work(state, ctx):
        ctx.emit("hello")
        try:
            await soon(forever())
        except asyncio.CancelledError:
            cancelled.append(True)
            raise

    app = alone(work).compile()
    consume(app, lambda event: event.data == "hello", {}, thread_id="t")
    assert (cancelled, app.get_state("t").status) == ([True], "cancelled")


def test_a_siblings_update_does_not_wait_for_the_others(consume):
    async def hang(state):
        await soon(forever())

    app = siblings(slow=hang, quick=Logs("quick")).compile()
    consume(app, lambda event: event.node == "quick", {}, thread_id="t")
    assert app.get_state("t").next == ["slow"]


def test_neither_side_sees_what_the_other_does_to_an_event(engine, consume):
    seen = []

    def talk(state, ctx):
        tokens = ["a"]
        ctx.emit(tokens)
        tokens.append("b")
        return {"doc": {"tokens": tokens}}

    def meddle(event):
        seen.append(repr(event.data))
        event.data.clear()

    app = chain(talk=talk, look=lambda s: echo(s["doc"])).compile(engine=engine)
    consume(app, meddle, {}, thread_id="t", kinds=["custom", "update", "values"])
    assert seen[0] == "['a']"
    assert app.get_state("t").state["log"] == [{"tokens": ["a", "b"]}]


def test_anything_can_be_emitted(events_of):
    thing = object()
    assert events_of(alone(emitting(thing)).compile(), {})[0].data is thing


@pytest.mark.parametrize(
    "first", [Logs("a"), as_async(Logs("a")), emitting()], ids=["sync", "async", "context"]
)
def test_closing_stops_the_run_there_and_the_thread_continues(first, checkpointer, consume):
    b = Logs("b")
    app = chain(a=first, b=b).compile(checkpointer)
    consume(app, lambda event: True, {}, thread_id="t")
    stopped = app.get_state("t")
    assert (stopped.status, stopped.next, b.calls) == ("cancelled", ["b"], 0)
    assert app.invoke(thread_id="t").steps == 2


def test_closing_at_the_last_update_leaves_the_thread_done(consume):
    app = chain(a=Logs("a")).compile()
    consume(app, lambda event: True, {}, thread_id="t")
    assert app.get_state("t").status == "done"


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_closing_stops_a_looping_subgraph(max_concurrency, consume):
    app = siblings({}, child=counter(10**9), other=Logs("x")).compile()
    options = {"max_supersteps": 10**9, "max_concurrency": max_concurrency}
    consume(app, lambda event: event.node == "child/count", {}, thread_id="t", **options)
    assert app.get_state("t").status == "cancelled"


def test_a_stream_that_is_never_read_runs_nothing():
    app = counter(1).compile()
    app.stream({}, thread_id="t").close()
    assert app.checkpointer.get("t") is None


def test_a_node_that_emits_without_end_stays_near_its_consumer_and_stops_with_it(consume):
    emitted, leads = [0], []

    def work(state, ctx):
        for emitted[0] in count():
            ctx.emit(emitted[0])

    def listen(event):
        leads.append(emitted[0] - event.data)
        return event.data == 20_000

    app = alone(work).compile()
    consume(app, listen, {}, thread_id="t")
    assert max(leads) < 5000
    assert app.get_state("t").status == "cancelled"


def test_cancelling_the_consumer_cancels_the_run(saver):
    started = asyncio.Event()

    async def hang(state):
        started.set()
        await forever()

    app = chain(a=Logs("a"), hang=hang).compile(saver)

    async def read():
        return [event async for event in app.astream({}, thread_id="t")]

    async def cancel():
        reader = asyncio.create_task(read())
        await soon(started.wait())
        reader.cancel()
        await asyncio.wait([reader])
        return reader.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(cancel()) == (True, 1)
    assert app.get_state("t").next == ["hang"]


def test_a_sync_stream_of_async_nodes_works_inside_a_running_loop():
    async def main():
        return list(chain(a=Logs("a"), b=as_async(Logs("b"))).compile().stream({}))

    assert asyncio.run(main())[-1].data.state["log"] == ["a", "b"]


def test_nodes_see_the_consumers_context_variables(events_of):
    user = ContextVar("user")
    user.set("ada")
    assert events_of(alone(lambda s, ctx: ctx.emit(user.get())).compile(), {})[0].data == "ada"

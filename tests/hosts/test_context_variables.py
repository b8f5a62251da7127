import asyncio
import threading
from contextlib import suppress
from contextvars import ContextVar, copy_context

import pytest

from tests import entry_points
from tests.graphs import AT_ONCE, Boom, Logs, as_async, asked, chain, counter, siblings
from tests.waiting import PATIENCE
from yaab.exceptions import Interrupt, InvalidArgumentError
from yaab.graph import END, START, Send, StateGraph, current_context

every_call = pytest.mark.parametrize("call", entry_points.ENTRY_POINTS)
user = ContextVar("user")


def meddle(state, *error):
    found = user.get()
    user.set("somebody else")
    return {"log": [found]}


@every_call
@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_no_task_sees_what_another_sets(call, engine, max_concurrency):
    inner = siblings(a=as_async(meddle), b=meddle, c=as_async(meddle), d=meddle)
    graph = chain(a=meddle, b=meddle, c=as_async(meddle), child=inner)
    graph.add_node("fails", Logs("x", 9), on_error=meddle).add_edge("child", "fails")
    graph.add_conditional_edges("fails", lambda s: meddle(s) and "last").add_node("last", meddle)
    app = graph.compile(engine=engine)
    user.set("ada")
    for _ in range(2):
        assert call(app, {}, max_concurrency=max_concurrency).state["log"] == ["ada"] * 9
    assert user.get() == "ada"


@every_call
def test_an_async_node_keeps_its_variables_across_awaits(call):
    def node(name):
        async def run(state):
            token = user.set(name)
            await asyncio.sleep(0.001)
            found = user.get()
            user.reset(token)
            return {"log": [found]}

        return run

    assert call(siblings(a=node("a"), b=node("b")).compile(), {}).state["log"] == ["a", "b"]


@every_call
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_asks_and_pays_once_for_a_node_that_takes_no_context(call, saver, engine, is_async):
    payments = []

    def tool(state):
        if state["n"] == 3:
            current_context().once("pay", lambda: payments.append(current_context().thread_id))
            return {"log": [current_context().interrupt("Ship?")]}
        return None

    async def in_a_thread(state):
        return {"n": 1, **(await asyncio.to_thread(tool, state) or {})}

    graph = counter(6, tool)
    if is_async:
        graph.nodes["count"] = in_a_thread
    app = graph.compile(saver, engine=engine)
    assert asked(call(app, {}, thread_id="t")) == ["Ship?"]
    assert call(app, thread_id="t", resume="yes").state == {"n": 6, "log": ["yes"]}
    assert payments == ["t"]
    assert [snapshot.state["n"] for snapshot in app.history("t")] == [6, 5, 4, 3, 3, 2, 1, 0]


@pytest.mark.parametrize("shape", [chain, siblings])
@pytest.mark.parametrize("wrap", [lambda node: node, as_async])
def test_a_swallowed_question_still_pauses(engine, shape, wrap):
    def swallow(state):
        with suppress(Interrupt):
            current_context().interrupt("Sure?")

    app = shape(a=Logs("a"), b=wrap(swallow)).compile(engine=engine)
    assert [asked(app.invoke({}, thread_id=n)) for n in range(2)] == [["Sure?"]] * 2


def test_it_is_the_context_that_the_node_was_given():
    app = chain(a=lambda s, ctx: {"log": [ctx is current_context()]}).compile()
    assert app.invoke({}).state["log"] == [True]


def test_each_task_and_attempt_has_its_own(engine):
    seen = []

    def work(item, *error):
        context = current_context()
        seen.append((context.idempotency_key, context.attempt))
        if not error:
            raise Boom

    graph = StateGraph().add_node("work", work, retry=AT_ONCE, on_error=work)
    graph.add_conditional_edges(START, lambda s: [Send("work", n) for n in range(2)])
    graph.compile(engine=engine).invoke({})
    keys, attempts = zip(*seen, strict=True)
    assert (len(set(keys[:4])), len(set(keys)), attempts) == (1, 2, (1, 2, 3, 3) * 2)


def test_keys_are_those_of_a_node_that_takes_a_context(engine):
    keys = []

    def note(state):
        keys.append(current_context().idempotency_key)
        if len(keys) == 1:
            raise Boom

    app = counter(4, lambda s: note(s) if s["n"] == 2 else None).compile(engine=engine)
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    app.invoke(thread_id="t")
    assert keys == [keys[0]] * 2


def test_what_a_tool_emits_arrives_while_it_runs():
    heard = threading.Event()

    def tool(state):
        current_context().emit("hello")
        assert heard.wait(PATIENCE)

    events = chain(a=tool).compile().stream({})
    assert next(events)[1:] == (1, "a", "hello")
    heard.set()
    assert [event.kind for event in events] == ["update", "result"]


def test_code_that_a_task_left_behind_never_gets_a_later_tasks_context(engine):
    left = []

    def also(state):
        left.append(copy_context())
        if state["n"] > 1:
            with pytest.raises(asyncio.CancelledError):
                left[-2].run(current_context)

    assert counter(4, also).compile(engine=engine).invoke({}).state["n"] == 4


def test_outside_a_node_it_says_so(engine):
    graph = StateGraph().add_node("a", Logs("a")).set_entry_point("a")
    graph.add_conditional_edges("a", lambda state: current_context() and END)
    for outside in (current_context, graph.compile(engine=engine).invoke):
        with pytest.raises(InvalidArgumentError, match="outside a node"):
            outside()

import asyncio
import functools
from contextvars import ContextVar
from unittest.mock import AsyncMock, Mock

import pytest

from tests.graphs import Boom, Logs, as_async, chain, noop, siblings
from yaab.exceptions import InvalidUpdateError, SerializationError
from yaab.graph import GraphContext


def decorated(fn):
    @functools.wraps(fn)
    def wrapper(*arguments, **options):
        return fn(*arguments, **options)

    return wrapper


def echo(state, context):
    return {"got": context.deps}


async def async_echo(state, context):
    await asyncio.sleep(0)
    return echo(state, context)


class Service:
    def method(self, state, context):
        return echo(state, context)

    async def __call__(self, state, context):
        return await async_echo(state, context)


GIVEN_THE_CONTEXT = {
    "second required parameter": echo,
    "async": async_echo,
    "ctx with a default": lambda s, ctx=None: echo(s, ctx),
    "keyword-only ctx": lambda s, *, ctx: echo(s, ctx),
    "ctx after another default": lambda s, i=7, ctx=None: echo(s, ctx),
    "positional-only": lambda s, c, /: echo(s, c),
    "bound method": Service().method,
    "async callable object": Service(),
    "partial": functools.partial(lambda bound, s, c: echo(s, c), 1),
    "async partial": functools.partial(async_echo),
    "decorated": decorated(echo),
    "async behind a sync decorator": decorated(async_echo),
    "lambda that returns a coroutine": lambda s, c: async_echo(s, c),
}

LEFT_ALONE = {
    "default": lambda s, i=7: {"got": i},
    "keyword-only default": lambda s, *, i=7: {"got": i},
    "partial with a keyword": functools.partial(lambda s, i: {"got": i}, i=7),
    "star arguments": lambda *arguments: {"got": 6 + len(arguments)},
    "star options": lambda s, **options: {"got": 7 + len(options)},
    "mock": Mock(return_value={"got": 7}),
    "async mock": AsyncMock(return_value={"got": 7}),
}


@pytest.mark.parametrize("node", GIVEN_THE_CONTEXT.values(), ids=GIVEN_THE_CONTEXT)
@pytest.mark.parametrize("shape", [chain, siblings])
def test_a_node_that_asks_for_the_context_gets_it(invoke, shape, node):
    assert invoke(shape({}, a=node, b=noop).compile(), {}, deps="deps").state == {"got": "deps"}


@pytest.mark.parametrize("node", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_other_parameters_are_left_alone(node):
    assert chain({}, a=node).compile().invoke({}).state == {"got": 7}


def test_a_builtin_without_a_signature_can_be_a_node():
    assert chain({}, a=dict).compile().invoke({"x": 1}).state == {"x": 1}


def test_the_context_holds_the_thread_id_and_the_very_deps(invoke):
    seen, deps = [], object()
    app = chain(a=lambda s, ctx: seen.append(ctx)).compile()
    invoke(app, {}, thread_id="order-1", deps=deps)
    invoke(app, {})
    assert all(isinstance(ctx, GraphContext) for ctx in seen)
    assert [(ctx.thread_id, ctx.deps) for ctx in seen] == [("order-1", deps), ("default", None)]


@pytest.mark.parametrize("nothing", [None, {}])
def test_a_node_may_change_nothing(engine, invoke, nothing):
    result = invoke(chain({}, a=lambda s: nothing).compile(engine=engine), {"x": 1})
    assert (result.state, result.steps) == ({"x": 1}, 1)


@pytest.mark.parametrize("returned", ["text", "", 0, False, [], [("k", 1)]], ids=repr)
@pytest.mark.parametrize("shape", [chain, siblings])
def test_any_other_result_is_refused_and_names_the_node(engine, shape, returned):
    app = shape(fine=noop, culprit=lambda s: returned).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="culprit"):
        app.invoke({})


@pytest.mark.parametrize("shape", [chain, siblings])
def test_a_value_that_cannot_be_saved_names_its_node_and_the_thread_continues(engine, shape):
    values, fine = iter([object(), 1]), Logs("fine")
    app = shape(fine=fine, culprit=lambda s: {"k": next(values)}).compile(engine=engine)
    with pytest.raises(SerializationError, match="culprit"):
        app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t").state == {"log": ["fine"], "k": 1}
    assert fine.calls == 1


@pytest.mark.parametrize("kind", [lambda node: node, as_async], ids=["sync", "async"])
def test_a_nodes_own_exception_propagates_with_a_note(invoke, kind):
    error = Boom()
    app = chain(a=noop, b=noop, charge=kind(Mock(side_effect=error))).compile()
    with pytest.raises(Boom) as raised:
        invoke(app, {}, thread_id="order-x")
    assert raised.value is error
    [note] = error.__notes__
    assert all(part in note for part in ("charge", "step 3", "order-x"))


def test_stop_iteration_from_a_node_is_not_taken_for_a_result(invoke):
    app = chain(a=lambda s: next(iter([]))).compile()
    with pytest.raises((StopIteration, RuntimeError)):
        invoke(app, {}, thread_id="t")
    assert app.checkpointer.get("t")[1]["frontier"] == ["a"]


def test_an_exception_that_cannot_be_printed_still_propagates(invoke):
    class Unprintable(Exception):
        def __str__(self):
            raise Boom

    with pytest.raises(Unprintable):
        invoke(chain(a=Mock(side_effect=Unprintable)).compile(), {}, thread_id="t")


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_nodes_see_the_callers_context_variables(invoke, max_concurrency):
    user = ContextVar("user")
    user.set("ada")

    def read(state):
        return {"log": [user.get()]}

    app = siblings(a=read, b=read, c=as_async(read), then=read).compile()
    assert invoke(app, {}, max_concurrency=max_concurrency).state["log"] == ["ada"] * 4


def test_a_node_may_invoke_another_graph(invoke):
    inner = chain(a=as_async(Logs("inner"))).compile()
    app = chain(outer=lambda s: inner.invoke({}).state, after=Logs("after")).compile()
    assert invoke(app, {}).state["log"] == ["inner", "after"]

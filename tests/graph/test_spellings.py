"""The things that people give to `add_node` and `add_conditional_edges`."""

import asyncio
import sys
from functools import partial

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from pydantic import BaseModel

from tests.graphs import chain, noop, siblings, unwired
from tests.waiting import PATIENCE
from yaab.exceptions import GraphBuildError, NodeTimeoutError
from yaab.graph import START, Send, StateGraph


def greet(state, greeting="hello"):
    return {"log": [greeting]}


class Both:
    def invoke(self, state, config=None):
        return {"log": ["sync"]}

    async def ainvoke(self, state, config=None):
        return {"log": ["async"]}


class OnlySync:
    invoke = Both.invoke


class OnlyAsync:
    ainvoke = Both.ainvoke


class Hangs:
    async def __call__(self, state, seconds=PATIENCE):
        await asyncio.sleep(seconds)


@pytest.mark.parametrize(
    ("node", "name"),
    [
        (greet, "greet"),
        (partial(greet, greeting="hi"), "greet"),
        (Both(), "Both"),
        (RunnableLambda(greet), "greet"),
        (chain(a=greet).compile(name="inner"), "inner"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_node_alone_gives_its_name(node, name):
    app = StateGraph().add_node(node).set_entry_point(name).compile()
    assert len(app.invoke().state["log"]) == 1


@pytest.mark.parametrize("node", [lambda state: None, chain(a=noop), chain(a=noop).compile()])
def test_a_node_with_no_name_of_its_own_is_refused(node):
    with pytest.raises(GraphBuildError, match=r"add_node\(name, fn\)"):
        StateGraph().add_node(node)


def test_a_name_alone_is_refused():
    with pytest.raises(GraphBuildError, match="'a' must be callable"):
        StateGraph().add_node("a")


@pytest.mark.parametrize("wrap", [lambda node: node, lambda node: chain(inner=chain(leaf=node))])
def test_an_object_is_called_in_the_form_of_the_call_if_it_has_that(engine, wrap):
    app = chain(a=wrap(Both()), b=wrap(OnlySync()), c=wrap(OnlyAsync())).compile(engine=engine)

    async def streamed():
        return [event async for event in app.astream()][-1].data

    assert app.invoke().state["log"] == ["sync", "sync", "async"]
    assert list(app.stream())[-1].data.state["log"] == ["sync", "sync", "async"]
    assert asyncio.run(app.ainvoke()).state["log"] == ["async", "sync", "async"]
    assert asyncio.run(streamed()).state["log"] == ["async", "sync", "async"]


def test_a_thread_that_one_form_paused_is_resumed_by_the_other():
    app = chain(a=Both(), b=Both()).compile(interrupt_before=iter(["b"]))
    assert asyncio.run(app.ainvoke({}, thread_id="t")).interrupted
    assert app.invoke(thread_id="t", resume=True).state["log"] == ["async", "sync"]


def test_a_callable_with_a_method_named_invoke_is_just_called():
    class Handler(OnlySync):
        def __call__(self, state):
            return {"log": ["called"]}

    assert chain(a=Handler()).compile().invoke().state["log"] == ["called"]


def test_an_object_may_take_the_context():
    class Asking:
        def invoke(self, state, ctx):
            return {"log": [ctx.deps]}

    assert chain(a=Asking()).compile().invoke(deps="deps").state["log"] == ["deps"]


def test_langchains_runnables_are_nodes_and_routers(invoke):
    async def only_async(state):
        return {"log": ["awaited"]}

    @tool
    async def double(n: int) -> dict:
        """Doubles."""
        return {"log": [2 * n]}

    model = FakeListChatModel(responses=["Paris"])
    ask = ChatPromptTemplate([("user", "{question}")]) | model | (lambda m: {"log": [m.content]})
    graph = unwired(ask=ask, wait=RunnableLambda(only_async), double=double, bound=ask.invoke)
    graph.add_edge(START, "ask").add_edge("ask", "wait").add_edge("double", "bound")
    graph.add_conditional_edges("wait", RunnableLambda(lambda state: Send("double", {"n": 2})))
    result = invoke(graph.compile(), {"question": "Where?"})
    assert result.state["log"] == ["Paris", "awaited", 4, "Paris"]


def test_a_runnable_gets_an_instance_of_the_schema(invoke):
    class State(BaseModel):
        n: int

    graph = StateGraph(State).add_node("a", RunnablePassthrough() | (lambda s: {"n": s.n + 1}))
    assert invoke(graph.set_entry_point("a").compile(), {"n": 1}).state == {"n": 2}


def test_runnables_overlap_under_ainvoke():
    barrier = asyncio.Barrier(2)

    async def meet(state):
        await asyncio.wait_for(barrier.wait(), PATIENCE)
        return {"log": ["met"]}

    node = RunnableLambda(noop, afunc=meet)
    assert asyncio.run(siblings(a=node, b=node).compile().ainvoke()).state["log"] == ["met"] * 2


@pytest.mark.parametrize(
    "node",
    [RunnableLambda(noop, afunc=Hangs()), partial(Hangs(), seconds=PATIENCE)],
    ids=["runnable", "partial of an async object"],
)
def test_what_has_an_async_form_can_time_out(invoke, node):
    app = StateGraph().add_node("a", node, timeout=0.01).set_entry_point("a").compile()
    with pytest.raises(NodeTimeoutError):
        invoke(app)


def with_runtime(state, runtime: "Runtime[dict]"): ...  # noqa: F821
def with_store(state, *, store: "BaseStore | None" = None): ...  # noqa: F821


@pytest.mark.parametrize(
    ("fn", "fix"),
    [
        (lambda state, config: None, "ctx.thread_id"),
        (lambda state, config=None: None, "ctx.thread_id"),
        (lambda state, *, config: None, "ctx.thread_id"),
        (lambda state, ctx, config: None, "ctx.thread_id"),
        (lambda state, writer: None, "ctx.emit"),
        (with_runtime, "ctx.deps"),
        (with_store, "ctx.deps"),
    ],
)
def test_a_parameter_that_langgraph_would_fill_in_is_refused_with_the_fix(fn, fix):
    with pytest.raises(GraphBuildError, match=rf"node 'a' takes .*\(state, ctx\).*{fix}"):
        chain(a=fn).compile()
    graph = unwired(a=noop).set_entry_point("a")
    with pytest.raises(GraphBuildError, match=r"router of 'a' must take only \(state\).*Command"):
        graph.add_conditional_edges("a", fn).compile()


@pytest.mark.parametrize(
    "node",
    [
        lambda state, config=7: {"got": config},
        lambda state, store=None: {"got": store or 7},
        lambda state, runtime: {"got": runtime.deps},
        lambda config: {"got": 7},
        partial(lambda state, config: {"got": config or 7}, config=None),
    ],
)
def test_a_parameter_of_such_a_name_that_has_its_value_is_left_alone(node):
    assert chain({}, a=node).compile().invoke(deps=7).state == {"got": 7}


def test_annotations_are_not_evaluated():
    # Before 3.14, only quotes make an annotation lazy.
    missing = "Missing" if sys.version_info >= (3, 14) else "'Missing'"
    names = {}
    exec(
        f"def node(state: {missing}, ctx: {missing} = None) -> {missing}: return {{'log': [1]}}\n"
        f"class Agent:\n def route(self, state: {missing}): return '__end__'",
        names,
    )
    graph = unwired(a=partial(names["node"])).set_entry_point("a")
    graph.add_conditional_edges("a", names["Agent"]().route)
    assert graph.compile().invoke().state["log"] == [1]

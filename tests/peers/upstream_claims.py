"""What docs/from-upstream.md says, as programs. With `advised`, each gives upstream's result."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import count, pairwise
from tempfile import TemporaryDirectory
from threading import get_ident

from tests.peers.claims import Claims
from yaab.graph import END, START, Channel, GraphContext, RetryPolicy, SQLiteSaver, StateGraph

claim = Claims()


def logs(entry):
    return lambda state: {"log": entry}


def asks(state, ctx):
    return {"log": ctx.interrupt("go?")}


def graph_of(*names, schema=None, **nodes):
    """With no edges. Each of `names` is a node that logs its name."""
    graph = StateGraph(schema, channels={"log": Channel("append", [])})
    for name, node in ({name: logs(name) for name in names} | nodes).items():
        graph.add_node(name, node)
    return graph


def chain(*names, schema=None, **nodes):
    graph = graph_of(*names, schema=schema, **nodes)
    for source, target in pairwise([START, *names, *nodes]):
        graph.add_edge(source, target)
    return graph


def siblings(*names, **nodes):
    graph = graph_of(*names, **nodes).add_node("fork", lambda state: None).set_entry_point("fork")
    for name in [*names, *nodes]:
        graph.add_edge("fork", name)
    return graph


def state_of(graph, inputs=None, **options):
    return graph.compile().invoke(inputs or {}, **options).state


def paused(graph):
    app = graph.compile()
    app.invoke({"x": 1}, thread_id="t")
    return app


def failing_once(also=lambda state: None):
    attempts = count()

    def node(state):
        also(state)
        if next(attempts) == 0:
            raise ValueError

    return node


# The result changes, and nothing raises


@claim("Siblings see", ours=["a", 0], theirs=["a", 1])
def _(advised=False):
    shape = chain if advised else siblings
    return state_of(shape("a", b=lambda state: {"log": len(state["log"])}))["log"]


@claim("A router sees", ours="saw", theirs="blind")
def _():
    graph = siblings("a", "b").add_node("saw", logs("saw")).add_node("blind", logs("blind"))
    graph.add_conditional_edges("a", lambda state: "saw" if "b" in state["log"] else "blind", {})
    return state_of(graph)["log"][-1]


@claim("Async siblings", ours=["a", "b", "a", "b"], theirs=["a", "a", "b", "b"])
def _(advised=False):
    order = []

    def node(name):
        async def run(state):
            order.append(name)
            await asyncio.sleep(0)
            order.append(name)

        return run

    state_of(siblings(a=node("a"), b=node("b")), **({"max_concurrency": 1} if advised else {}))
    return order


@claim("Under `ainvoke`", ours=False, theirs=True)
def _(advised=False):
    graph = chain(a=lambda state: {"x": get_ident()})
    app = graph.compile(**({"inline": True} if advised else {}))
    return asyncio.run(app.ainvoke({})).state["x"] == get_ident()


@claim("A change in place is undone", ours=[1], theirs=[1, 1])
def _():
    node = failing_once(lambda state: state["x"].append(1))
    graph = StateGraph().add_node("a", node, retry=RetryPolicy(backoff=0)).set_entry_point("a")
    return state_of(graph, {"x": []})["x"]


@claim("Inputs and channel defaults", ours=[], theirs=[1])
def _():
    mine = []
    state_of(chain(a=lambda state: state["x"].append(1)), {"x": mine})
    return mine


@claim("A node that several", ours=1, theirs=2)
def _():
    graph = siblings("a", b=asks).add_node("c", logs("c")).add_edge("a", "c").add_edge("b", "c")
    return paused(graph).invoke(thread_id="t", resume="yes").state["log"].count("c")


@claim("All edges", ours=["a", "b"], theirs=["b"])
def _():
    return state_of(graph_of("a", "b").add_edge(START, "a").set_entry_point("b"))["log"]


@claim("`lambda state, i=7`", ours="int", theirs="GraphContext")
def _():
    return state_of(chain(a=lambda state, i=7: {"x": type(i).__name__}))["x"]


@claim("A call with no inputs", ours=1, theirs=2)
def _(advised=False):
    calls = []
    app = chain(a=lambda state: calls.append(1)).compile()
    app.invoke({}, thread_id="t")
    app.invoke({} if advised else None, thread_id="t")
    return len(calls)


@claim("The same inputs", ours=1, theirs=2)
def _(advised=False):
    calls = []
    app = chain(a=lambda state: calls.append(1), b=failing_once()).compile()
    with suppress(ValueError):
        app.invoke({"x": 1}, thread_id="t")
    app.invoke({"x": 1}, thread_id="t", **({"restart": True} if advised else {}))
    return len(calls)


@claim("An answer goes", ours=[], theirs=[1000])
def _(advised=False):
    amounts = iter([100, 1000])

    def pay(state, ctx):
        amount = next(amounts)
        return {"log": ctx.interrupt(amount, **({"key": "pay"} if advised else {})) and amount}

    return paused(chain(a=pay)).invoke(thread_id="t", resume=True).state["log"]


@claim("A node may ask", ours=False, theirs=True)
def _():
    app = paused(chain(a=lambda state, ctx: {"log": [ctx.interrupt(1), ctx.interrupt(2)]}))
    return [app.invoke(thread_id="t", resume=True) for _ in range(2)][-1].interrupted


@claim("A node that swallows", ours=True, theirs=False)
def _():
    def careless(state, ctx):
        with suppress(Exception):
            ctx.interrupt("go?")

    return chain(a=careless).compile().invoke({}).interrupted


@claim("Step numbers", ours=[0, 1, 2, 3], theirs=[1])
def _():
    with TemporaryDirectory() as folder:
        app = chain("a").compile(SQLiteSaver(f"{folder}/threads.db"))
        for _ in range(2):
            app.invoke({}, thread_id="t")
        steps = [step for step, _ in app.checkpointer.history("t")]
        getattr(app.checkpointer, "close", lambda: None)()
    return steps


@claim("Values keep", ours=[(1, 2), {1: 2}], theirs=[[1, 2], {"1": 2}])
def _():
    app = paused(chain(a=lambda state: {"x": [(1, 2), {1: 2}]}, b=asks))
    return app.invoke(thread_id="t", resume=True).state["x"]


# It raises


@claim("Siblings write", ours="InvalidUpdateError", theirs=2)
def _(advised=False):
    graph = siblings(a=lambda state: {"x": 1}, b=lambda state: {"x": 2})
    return state_of(graph.add_channel("x", Channel("last_value")) if advised else graph)["x"]


@claim("A node changes", ours="InvalidUpdateError", theirs=2)
def _(advised=False):
    node = (lambda state: {"x": 2}) if advised else lambda state: state.update(x=2)
    return state_of(siblings("a", b=node))["x"]


@claim("A graph has", ours="GraphBuildError", theirs=["a", "c"])
def _():
    graph = chain("a", "b").add_node("c", logs("c"))
    return state_of(graph.add_conditional_edges("a", lambda state: "c", {}))["log"]


@claim("A node's second parameter", ours="GraphBuildError", theirs="default")
def _():
    return state_of(chain(a=lambda state, config: {"x": config.thread_id}))["x"]


@claim("`RetryPolicy`", ours="ValidationError", theirs=3)
def _():
    return RetryPolicy(attempts=5).max_attempts


@claim("A run reaches", ours="StepLimitError", theirs=3)
def _():
    return len(state_of(chain("a").add_edge("a", "a"), max_supersteps=3)["log"])


@claim('`"add"`', ours="InvalidUpdateError", theirs=1)
def _():
    graph = chain(a=lambda state: {"x": "text"}).add_channel("x", Channel("add", 1))
    return state_of(graph)["x"]


@claim("`state_schema`", ours="TypeError", theirs=2)
def _(advised=False):
    @dataclass
    class State:
        x: int

    graph = chain(schema=None if advised else State, a=lambda state: {"x": state["x"] + 1})
    return state_of(graph, {"x": 1})["x"]


@claim("Other inputs come", ours="ThreadStateError", theirs=2)
def _(advised=False):
    options = {"restart": True} if advised else {}
    return paused(chain(a=asks)).invoke({"x": 2}, thread_id="t", **options).state["x"]


@claim("A call with no `thread_id`", ours="ThreadStateError", theirs=[True, True])
def _(advised=False):
    app = chain(a=asks).compile()
    calls = [{"thread_id": name} if advised else {} for name in "ab"]
    return [app.invoke({}, **options).interrupted for options in calls]


@claim("An answer comes for", ours="ThreadStateError", theirs=["yes"])
def _():
    return state_of(chain(a=asks), thread_id="t", resume="yes")["log"]


@claim("An answer comes with", ours="ThreadStateError", theirs=1)
def _(advised=False):
    inputs = {"x": 1 if advised else 2}
    return paused(chain(a=asks)).invoke(inputs, thread_id="t", resume=True).state["x"]


@claim("`resume=`", ours="ThreadStateError", theirs=["yes"])
def _():
    return paused(siblings(a=asks, b=asks)).invoke(thread_id="t", resume="yes").state["log"]


@claim("A second call", ours="ThreadBusyError", theirs=["a"])
def _():
    async def call_again(state):
        if state["x"]:
            await app.ainvoke({"x": False}, thread_id="t")

    app = chain("a", b=call_again).add_edge("b", END).compile()
    return app.invoke({"x": True}, thread_id="t").state["log"]


@claim("A test makes", ours="TypeError", theirs={"log": "yes"})
def _(advised=False):
    answer = {"answers": ["yes"]} if advised else {"resume": "yes"}
    return asks({}, GraphContext("t", None, **answer))


@claim("Code reads", ours="AttributeError", theirs={})
def _():
    return StateGraph().node_retry


@claim("Code imports", ours="ModuleNotFoundError", theirs="yaab.extensions")
def _():
    return import_module("yaab.extensions").__name__

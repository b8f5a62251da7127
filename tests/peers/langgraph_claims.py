"""What docs/from-langgraph.md says, as programs. With `advised`, each gives LangGraph's result."""

import operator
from contextlib import suppress
from itertools import count, pairwise
from threading import Barrier, BrokenBarrierError
from typing import Annotated, TypedDict

from pydantic import BaseModel

from tests.peers.claims import Claims
from tests.peers.either import (
    END,
    IS_OURS,
    START,
    Command,
    Overwrite,
    Send,
    StateGraph,
    Thread,
    add_messages,
    asking,
    retrying,
)

claim = Claims()


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: object


def logs(entry):
    return lambda state: {"log": [entry]}


def graph_of(*names, schema=State, **nodes):
    """With no edges. Each of `names` is a node that logs its name."""
    graph = StateGraph(schema)
    for name, node in ({name: logs(name) for name in names} | nodes).items():
        graph.add_node(name, node)
    return graph


def chain(*names, schema=State, **nodes):
    graph = graph_of(*names, schema=schema, **nodes)
    for source, target in pairwise([START, *names, *nodes]):
        graph.add_edge(source, target)
    return graph


def starting(graph, *names):
    for name in names:
        graph.add_edge(START, name)
    return graph


def log_of(graph, *log):
    return Thread(graph).invoke({"log": list(log)})["log"]


def failing_once(error=ValueError):
    attempts = count()

    def node(state):
        if next(attempts) == 0:
            raise error
        return {"log": ["recovered"]}

    return node


# Order and routing


@claim("Siblings' updates are folded", ours=["b", "a"], theirs=["a", "b"])
def _(advised=False):
    return log_of(starting(graph_of("a", "b"), *("ab" if advised else "ba")))


@claim("A router runs once", ours=[1, 2, "even"], theirs=[1, 2, "even", "odd"])
def _(advised=False):
    def parity(state):
        return "odd" if state["log"][-1] % 2 else "even"

    def work(n):
        return Command(update={"log": [n]}, goto=parity({"log": [n]})) if advised else {"log": [n]}

    graph = graph_of("even", "odd", work=work)
    graph.add_conditional_edges(START, lambda state: [Send("work", 1), Send("work", 2)])
    log = log_of(graph if advised else graph.add_conditional_edges("work", parity))
    return log[:2] + sorted(log[2:])


@claim("A router sees", ours="saw", theirs="blind")
def _(advised=False):
    def choose(state):
        return "saw" if "b" in state["log"] else "blind"

    nodes = {"a": lambda state: Command(goto=choose(state))} if advised else {}
    graph = starting(graph_of("a", "b", "saw", "blind", **nodes), "a", "b")
    return log_of(graph if advised else graph.add_conditional_edges("a", choose))[-1]


@claim("An `Overwrite`", ours=["new", "b"], theirs=["new"])
def _(advised=False):
    graph = graph_of("b", a=lambda state: {"log": Overwrite(["new"])})
    return log_of(starting(graph, *("ba" if advised else "ab")), "old")


@claim("Sync siblings run", ours=["alone"] * 2, theirs=["together"] * 2)
def _(advised=False):
    barrier = Barrier(2, timeout=0.01 if IS_OURS and not advised else 60)

    def meet(state):
        with suppress(BrokenBarrierError):
            barrier.wait()
        return {"log": ["alone" if barrier.broken else "together"]}

    options = {"max_concurrency": 2} if advised else {}
    return Thread(starting(graph_of(a=meet, b=meet), "a", "b"), **options).invoke({"log": []})[
        "log"
    ]


@claim("`RetryPolicy` retries", ours=["recovered"], theirs="ValueError")
def _(advised=False):
    options = retrying(retry_on=ConnectionError) if advised else retrying()
    return log_of(starting(StateGraph(State).add_node("a", failing_once(), **options), "a"))


# State


@claim("A new run starts", ours=["a"], theirs=["a", "a"])
def _(advised=False):
    thread = Thread(chain("a"), **({"multi_turn": True} if advised else {}))
    return [thread.invoke({"log": []}) for _ in range(2)][-1]["log"]


def keep_two(current, update):
    return [*current, *update][-2:]


@claim("A first run's inputs", ours=[1, 2, 3], theirs=[2, 3])
def _(advised=False):
    class Window(TypedDict):
        log: Annotated[list, keep_two]

    log = keep_two([], [1, 2, 3]) if advised else [1, 2, 3]
    return log_of(chain(schema=Window, a=lambda state: None), *log)


@claim("A field's default", ours=11, theirs=1)
def _(advised=False):
    class Counter(BaseModel):
        x: int = 0
        total: Annotated[int, operator.add] = 0 if advised else 10

    return Thread(chain(schema=Counter, a=lambda state: {"total": 1})).invoke({"x": 0})["total"]


class Model(BaseModel):
    x: int = 0
    y: int = 7


@claim("A model's or a dataclass's values", ours={"x": 5, "y": 7}, theirs={"x": "5"})
def _():
    return Thread(chain(schema=Model, a=lambda state: {"x": "5"})).invoke({"x": 0})


@claim("A node that returns a model", ours=3, theirs=7)
def _(advised=False):
    def node(state):
        return Model(x=1, y=7) if advised else Model(x=1)

    return Thread(chain(schema=Model, a=node)).invoke({"y": 3})["y"]


@claim("A change in place is saved", ours="changed", theirs="given")
def _(advised=False):
    def node(state):
        (dict(state) if advised else state)["x"] = "changed"

    return Thread(chain(a=node)).invoke({"x": "given"})["x"]


@claim("Values are copied", ours=[], theirs=["added"])
def _():
    mine = []
    Thread(chain(a=lambda state: state["x"].append("added"))).invoke({"x": mine})
    return mine


@claim("A tuple", ours=(1, 2), theirs=[1, 2])
def _():
    thread = Thread(chain(a=asking(lambda state, ask: {"log": [ask("go?")]})))
    thread.invoke({"x": (1, 2)})
    return thread.resume("yes")["x"]


@claim("A node gets the whole state", ours=["log", "x"], theirs=["x"])
def _(advised=False):
    class Narrow(TypedDict):
        x: object

    def node(state: Narrow):
        return {"log": sorted(state)}

    narrowed = (lambda state: node({"x": state["x"]})) if advised else node
    return Thread(chain(a=narrowed)).invoke({"log": [], "x": 1})["log"]


class Chat(TypedDict):
    messages: Annotated[list, add_messages]


@claim("`add_messages` keeps", ours=("dict", False), theirs=("HumanMessage", True))
def _(advised=False):
    message = {"role": "user", "content": "hi"}
    if advised:
        from langchain_core.messages import HumanMessage

        message = HumanMessage("hi", id="1")
    graph = chain(schema=Chat, a=lambda state: {"messages": [message]})
    [kept] = Thread(graph).invoke({"messages": []})["messages"]
    return type(kept).__name__, bool(getattr(kept, "id", None))


# Pauses and threads


@claim("`interrupt_before` holds", ours=["b"], theirs=[])
def _(advised=False):
    graph = starting(graph_of("a", "b"), "a", "b")
    return Thread(graph, interrupt_before=["a", "b"] if advised else ["a"]).invoke({"log": []})[
        "log"
    ]


@claim("A breakpoint is a question", ours=[], theirs=["a"])
def _(advised=False):
    thread = Thread(chain("a"), interrupt_before=["a"])
    thread.invoke({"log": []})
    return (thread.resume(True) if advised else thread.invoke(None))["log"]


@claim("An answer goes", ours=([], ["Pay 1000?"]), theirs=([1000], []))
def _(advised=False):
    amounts = iter([100, 1000])

    def pay(state, ask):
        amount = next(amounts)
        return {
            "log": [amount] if ask(f"Pay {amount}?", **({"key": "pay"} if advised else {})) else []
        }

    thread = Thread(chain(a=asking(pay)))
    thread.invoke({"log": []})
    return thread.resume(True)["log"], thread.questions


@claim("A node that catches", ours=[], theirs=["went on"])
def _():
    def careless(state, ask):
        with suppress(Exception):
            ask("go?")
        return {"log": ["went on"]}

    return log_of(chain(a=asking(careless)))


@claim("`update_state` runs no", ours=["a", "b"], theirs=["a", "c"])
def _(advised=False):
    graph = starting(graph_of("a", "b", "c"), "a").add_conditional_edges("a", lambda s: s["x"])
    thread = Thread(
        graph, **({"interrupt_after": ["a"]} if advised else {"interrupt_before": ["b"]})
    )
    thread.invoke({"log": [], "x": "b"})
    thread.update_state({"x": "c"})
    return (thread.resume(True) if IS_OURS else thread.invoke(None))["log"]


@claim("The same inputs", ours=1, theirs=2)
def _(advised=False):
    calls = []
    thread = Thread(chain(a=lambda state: calls.append(1), b=failing_once()))
    with suppress(ValueError):
        thread.invoke({"x": 1})
    thread.invoke({"x": 1}, **({"restart": True} if advised else {}))
    return len(calls)


@claim("The inputs are one step", ours=[1, 0], theirs=[1, 0, -1])
def _():
    thread = Thread(chain("a"))
    thread.invoke({"log": []})
    return thread.history()


# Subgraphs


@claim("A subgraph returns", ours=["old", "a"], theirs=["old", "old", "a"])
def _():
    return log_of(chain(inner=chain("a").compile()), "old")


@claim("A hand-off keeps", ours=["a", "left", "b"], theirs=["left", "b"])
def _():
    def leave(state):
        return Command(update={"log": ["left"]}, goto="b", graph=Command.PARENT)

    return log_of(starting(graph_of("b", inner=chain("a", leave=leave).compile()), "inner"))


@claim("A subgraph starts afresh", ours=1, theirs=2)
def _(advised=False):
    class Inner(TypedDict):
        x: int
        turns: Annotated[int, operator.add]

    inner = chain(schema=Inner, a=lambda state: {"turns": 1, "x": state["turns"] + 1})
    graph = chain(
        schema=Inner if advised else State, inner=inner.compile(None if IS_OURS else True)
    )
    thread = Thread(graph, **({"multi_turn": True} if IS_OURS else {}))
    return [thread.invoke({"x": 0}) for _ in range(2)][-1]["x"]


@claim("`update_state` leaves", ours=["given"], theirs=["given", "edited"])
def _():
    seen = []
    ask = asking(lambda state, ask: {"log": [ask("go?")]})
    thread = Thread(chain(inner=chain(a=lambda state: seen.append(state["x"]), b=ask).compile()))
    thread.invoke({"x": "given"})
    thread.update_state({"x": "edited"})
    thread.resume(True)
    return seen


@claim("A stream has", ours=["inner/a", "inner"], theirs=["inner"])
def _(advised=False):
    nodes = Thread(chain(inner=chain("a").compile())).stream({"log": []})
    return [node for node in nodes if not advised or "/" not in node]


# What raises here


@claim("A router beside", ours="GraphBuildError", theirs=["a", "b", "c"])
def _(advised=False):
    graph = starting(graph_of("a", "b", "c"), "a")
    if advised:
        return log_of(graph.add_conditional_edges("a", lambda state: ["b", "c"]))
    return log_of(graph.add_edge("a", "b").add_conditional_edges("a", lambda state: "c"))


@claim("A parameter", ours="GraphBuildError", theirs=["t"])
def _(advised=False):
    if advised:
        return log_of(chain(a=lambda state, ctx: {"log": [ctx.thread_id]}))
    return log_of(chain(a=lambda state, config: {"log": [config["configurable"]["thread_id"]]}))


@claim("A key that", ours="InvalidUpdateError", theirs=[])
def _():
    return log_of(chain(a=lambda state: {"typo": 1}))


@claim("A `goto`", ours="InvalidUpdateError", theirs=[])
def _():
    return log_of(chain(a=lambda state: Command(goto="typo")))


@claim("A change in place beside", ours="InvalidUpdateError", theirs=["b"])
def _():
    graph = starting(graph_of("b", a=lambda state: state["x"].append(1)), "a", "b")
    return Thread(graph).invoke({"log": [], "x": []})["log"]


@claim("A run that ends", ours="ThreadStateError", theirs=["a"])
def _():
    return log_of(starting(graph_of("a", "b", "c"), "a").add_edge(["a", "b"], "c"))


@claim("Other inputs", ours="ThreadStateError", theirs=[2])
def _(advised=False):
    thread = Thread(chain(a=asking(lambda state, ask: ask(state["x"]))))
    thread.invoke({"x": 1})
    thread.invoke({"x": 2}, **({"restart": True} if advised else {}))
    return thread.questions


@claim("A graph that a node invokes", ours="ThreadStateError", theirs=["go?"])
def _(advised=False):
    inner = chain(a=asking(lambda state, ask: ask("go?"))).compile()
    graph = chain(inner=inner if advised else lambda state: inner.invoke(state))
    thread = Thread(graph.add_edge("inner", END))
    thread.invoke({"log": []})
    return thread.questions

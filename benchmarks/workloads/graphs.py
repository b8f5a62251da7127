"""The graphs that many workloads share."""

from collections.abc import Callable
from itertools import pairwise

from benchmarks import payloads
from benchmarks.libraries import END, START, App, Builder, Channels, Library, Node, Router, State
from benchmarks.trial import Trial, new_threads

WINDOW = 50


def increment(state: State) -> State:
    return {"step": state["step"] + 1}


def add_sequence(graph: Builder, nodes: dict[str, Node]) -> Builder:
    for name, node in nodes.items():
        graph.add_node(name, node)
    for src, dst in pairwise([START, *nodes, END]):
        graph.add_edge(src, dst)
    return graph


def sequence(library: Library, nodes: dict[str, Node], channels: Channels) -> App:
    return library.compile(add_sequence(library.graph(channels), nodes))


def loop(library: Library, node: Node, steps: int, channels: Channels) -> App:
    """A graph whose router repeats `node` until that has counted "step" up to `steps`."""

    graph = library.graph({"step": "last_value", **channels})
    return library.compile(add_loop(graph, node, library.router(until(steps))))


def until(steps: int) -> Router:
    return lambda state: "again" if state["step"] < steps else "stop"


def add_loop(graph: Builder, node: Node, router: object, then: str = END) -> Builder:
    graph.add_node("work", node)
    graph.add_edge(START, "work")
    graph.add_conditional_edges("work", router, {"again": "work", "stop": then})
    return graph


def replying(message_for: Callable[[int], object], key: str = "messages") -> Node:
    def reply(state: State) -> State:
        step = state["step"]
        return {key: [message_for(step)], "step": step + 1}

    return reply


def chat_graph(trial: Trial, message_for: Callable[[int], object]) -> App:
    trial.meter.payload_bytes = trial.size * payloads.MESSAGE_BYTES
    return growing_graph(trial.library, trial.size, message_for)


def growing_graph(
    library: Library, steps: int, message_for: Callable[[int], object] = payloads.message
) -> App:
    return loop(library, replying(message_for), steps, {"messages": "append"})


def sliding_graph(library: Library, steps: int) -> App:
    script = payloads.messages(steps)

    def reply(state: State) -> State:
        step = state["step"]
        return {"messages": [*state["messages"], script[step]][-WINDOW:], "step": step + 1}

    return loop(library, reply, steps, {"messages": "last_value"})


def time_loop(trial: Trial, app: App, inputs: State, expected: State, steps: int = 0) -> None:
    steps = steps or trial.size
    [thread] = new_threads(1)
    with trial.meter.timing(steps):
        state = app.invoke({**inputs, "step": 0}, thread)
    trial.verify(app, thread, state, {**expected, "step": steps}, steps)

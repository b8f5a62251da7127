"""The graphs that many workloads share."""

from itertools import pairwise

from benchmarks.libraries import END, START, App, Builder, Channels, Library, Node, State
from benchmarks.trial import Trial, new_threads


def increment(state: State) -> State:
    return {"step": state["step"] + 1}


async def async_increment(state: State) -> State:
    return increment(state)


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

    def route(state: State) -> str:
        return "again" if state["step"] < steps else "stop"

    graph = library.graph({"step": "last_value", **channels})
    return library.compile(add_loop(graph, node, library.router(route)))


def add_loop(graph: Builder, node: Node, router: object) -> Builder:
    graph.add_node("work", node)
    graph.add_edge(START, "work")
    graph.add_conditional_edges("work", router, {"again": "work", "stop": END})
    return graph


def time_loop(trial: Trial, app: App, inputs: State, expected: State) -> None:
    [thread] = new_threads(1)
    with trial.meter.timing(trial.size):
        state = app.invoke({**inputs, "step": 0}, thread)
    trial.verify(app, thread, state, {**expected, "step": trial.size}, trial.size)

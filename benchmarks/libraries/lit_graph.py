"""litGraph, whose Rust scheduler checkpoints every step in memory."""

from functools import partial

from litgraph.graph import Send, StateGraph

from benchmarks.libraries import START, STEP_LIMIT, App, Setup, State
from benchmarks.libraries.sketch import Sketch, SketchedLibrary


class LitGraphApp(App):
    def __init__(self, sketch: Sketch) -> None:
        # Python nodes share the GIL, so more tasks at a time would only contend for it.
        graph = StateGraph(max_parallel=1, recursion_limit=STEP_LIMIT)
        if scatter := sketch.scatter:
            graph.add_node("scatter", lambda state: {"__sends__": scatter(state)})
            graph.add_edge(START, "scatter")
        for name, node in sketch.nodes.items():
            graph.add_node(name, node)
        for src, targets in sketch.edges.items():
            for dst in targets:
                graph.add_edge(src, dst)
        for src in sketch.routers:
            graph.add_conditional_edges(src, partial(sketch.after, src))
        self._compiled = graph.compile()

    def invoke(self, inputs: State, thread: str) -> State:
        state: State = self._compiled.invoke(inputs, thread)
        return state

    def saved_state(self, thread: str) -> State:
        state: State = self._compiled.state_history(thread)[-1]["state"]
        return state

    def count_checkpoints(self, thread: str) -> int:
        return len(self._compiled.state_history(thread))


class LitGraph(SketchedLibrary):
    first_run = """
from litgraph.graph import END, START, StateGraph
graph = StateGraph()
graph.add_node("work", lambda state: {"step": state["step"] + 1})
graph.add_edge(START, "work")
graph.add_edge("work", END)
app = graph.compile()
step = app.invoke({"step": 0}, "first")["step"]
"""

    def __init__(self, setup: Setup) -> None:
        """Each compiled graph has a store of its own, so there is nothing to open."""

    def describe(self) -> str:
        return "its built-in memory checkpointer"

    def compile(self, graph: Sketch) -> App:
        return LitGraphApp(graph)

    def send(self, node: str, arg: State) -> object:
        return Send(node, arg)

"""pydantic-graph, keeping a snapshot of every step in memory."""

import asyncio
from dataclasses import dataclass
from typing import Any

from pydantic_graph import BaseNode, End
from pydantic_graph.graph import Graph
from pydantic_graph.persistence.in_mem import FullStatePersistence

from benchmarks.libraries import END, START, App, Setup, State
from benchmarks.libraries.sketch import Sketch, SketchedLibrary


@dataclass
class _Step(BaseNode[State, Sketch, None]):
    name: str

    async def run(self, ctx: Any) -> "_Step | End[None]":
        sketch, state = ctx.deps, ctx.state
        sketch.fold(state, sketch.nodes[self.name](state))
        following = sketch.after(self.name, state)
        return End(None) if following == END else _Step(following)


class PydanticGraphApp(App):
    def __init__(self, sketch: Sketch, loop: asyncio.Runner) -> None:
        self._sketch, self._loop = sketch, loop
        self._graph = Graph(nodes=[_Step], name="benchmark", auto_instrument=False)
        self._threads: dict[str, Any] = {}

    def invoke(self, inputs: State, thread: str) -> State:
        return self._loop.get_loop().run_until_complete(self.ainvoke(inputs, thread))

    async def ainvoke(self, inputs: State, thread: str) -> State:
        persistence = self._threads[thread] = FullStatePersistence()
        first = _Step(self._sketch.after(START, inputs))
        run = self._graph.run(first, state=inputs, deps=self._sketch, persistence=persistence)
        state: State = (await run).state
        return state

    def saved_state(self, thread: str) -> State:
        state: State = self._threads[thread].history[-1].state
        return state

    def count_checkpoints(self, thread: str) -> int:
        return len(self._threads[thread].history)


class PydanticGraph(SketchedLibrary):
    def __init__(self, setup: Setup) -> None:
        self._loop = setup.loop or setup.cleanup.enter_context(asyncio.Runner())

    def describe(self) -> str:
        return "FullStatePersistence, no instrumentation"

    def compile(self, graph: Sketch) -> App:
        return PydanticGraphApp(graph, self._loop)

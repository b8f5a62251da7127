"""yaab.graph, with async nodes and default settings but for a worker's `concurrency`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from benchmarks.background.side import Program, Side
from yaab.graph import START, GraphContext, RunHandle, StateGraph, open_saver

State = dict[str, Any]
#: As many as stream at once.
_CONCURRENCY = 200
GRAPH = "background"
#: Each time that a sleep has ended in this process: on which thread, and when.
WAKINGS: list[tuple[str, float]] = []


async def add_one(state: State) -> State:
    return {"value": state["value"] + 1}


async def stamp(state: State) -> State:
    return {"value": time.monotonic()}


async def listen(state: State, ctx: GraphContext) -> State:
    await ctx.areceive("go")
    return {"value": time.monotonic()}


async def speak(state: State, ctx: GraphContext) -> None:
    count, pause = state["value"]
    for number in range(count):
        await asyncio.sleep(pause)
        ctx.emit([number, time.monotonic()])


async def nap(state: State, ctx: GraphContext) -> None:
    ctx.sleep(state["value"])
    WAKINGS.append((ctx.thread_id, time.time()))


def graph_of(program: Program) -> StateGraph:
    nodes: dict[str, list[Callable[..., Any]]] = {
        "count": [add_one] * 3,
        "stamp": [stamp],
        "listen": [listen],
        "speak": [speak],
        "nap": [nap],
    }
    graph, last = StateGraph(), START
    for number, node in enumerate(nodes[program]):
        graph.add_node(name := f"step {number}", node).add_edge(last, name)
        last = name
    return graph


class Yaab(Side):
    @asynccontextmanager
    async def opened(self, *, works: bool) -> AsyncIterator[None]:
        async with open_saver(self.address) as self.saver:
            self.app = graph_of(self.program).compile(self.saver, name=GRAPH)
            async with self.app.worker(concurrency=_CONCURRENCY) if works else nullcontext():
                yield

    async def submit(self, argument: Any = None) -> RunHandle:
        return await self.app.asubmit({"value": argument})

    async def result(self, handle: RunHandle) -> Any:
        return (await handle.aresult()).state["value"]

    async def send(self, handle: RunHandle) -> None:
        await self.app.asend(handle.thread_id, "go", None)

    async def follow(self, handle: RunHandle) -> AsyncIterator[Any]:
        async for event in self.app.afollow(handle.thread_id, kinds=["custom"]):
            yield event.data

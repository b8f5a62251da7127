"""NeoGraph's C++ engine, with Python nodes and a checkpoint store."""

from dataclasses import dataclass
from typing import Any

import neograph_engine as neograph

from benchmarks.libraries import START, STEP_LIMIT, App, Node, Router, Setup, State
from benchmarks.libraries.sketch import Sketch, SketchedLibrary
from benchmarks.stores import StoreKind


class _View:
    """Converts only the channels that a node reads, as one written for NeoGraph would."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def __getitem__(self, key: str) -> Any:
        return self._state.get(key)


@dataclass(frozen=True)
class _Question:
    text: str
    key: str

    def __call__(self, answer: object) -> State:
        if answer is None:
            raise neograph.NodeInterrupt(self.text)
        return {self.key: answer}


class _PythonNode(neograph.GraphNode):  # type: ignore[misc]
    def __init__(self, name: str, body: Node) -> None:
        super().__init__()
        self._name, self._body, self._asks = name, body, isinstance(body, _Question)

    def get_name(self) -> str:
        return self._name

    def run(self, given: Any) -> list[object]:
        update = self._body(given.ctx.resume_value if self._asks else _View(given.state)) or {}
        if isinstance(update, list):
            return update  # sends
        return [neograph.ChannelWrite(key, value) for key, value in update.items()]


class NeoGraphApp(App):
    def __init__(self, engine: Any, store: Any) -> None:
        self._engine, self._store = engine, store

    def invoke(self, inputs: State, thread: str) -> State:
        return _values(self._engine.run(_config(inputs, thread)).output)

    async def ainvoke(self, inputs: State, thread: str) -> State:
        return _values((await self._engine.run_async(_config(inputs, thread))).output)

    def resume(self, answer: object, thread: str) -> State:
        return _values(self._engine.resume(thread, answer).output)

    def saved_state(self, thread: str) -> State:
        return _values(self._engine.get_state(thread))

    def count_checkpoints(self, thread: str) -> int:
        return len(self._engine.get_state_history(thread, STEP_LIMIT))

    def bookmark(self, thread: str, step: int) -> object:
        later_steps = self.saved_state(thread)["step"] - step
        return self._engine.get_state_history(thread, later_steps + 1)[-1].id

    def state_at(self, thread: str, bookmark: Any) -> State:
        return _values(self._store.load_by_id(bookmark).channel_values)

    def history(self, thread: str, limit: int) -> list[State]:
        steps = self._engine.get_state_history(thread, limit)
        return [_values(step.channel_values) for step in steps]

    def update_state(self, thread: str, values: State) -> None:
        self._engine.update_state(thread, values)

    def fork(self, thread: str, bookmark: Any, to: str) -> str:
        self._engine.fork(thread, to, bookmark)
        return to


class NeoGraph(SketchedLibrary):
    first_run = """
import neograph_engine as neograph
neograph.node("work")(lambda state: [neograph.ChannelWrite("step", state.get("step") + 1)])
definition = {
    "schema_version": neograph.TOPOLOGY_SCHEMA_VERSION,
    "channels": {"step": {"reducer": "overwrite"}},
    "nodes": {"work": {"type": "work"}},
    "edges": [{"from": "__start__", "to": "work"}, {"from": "work", "to": "__end__"}],
}
store = neograph.InMemoryCheckpointStore()
engine = neograph.GraphEngine.compile(definition, neograph.NodeContext(), store)
step = engine.run(neograph.RunConfig("first", {"step": 0})).output["channels"]["step"]["value"]
"""

    def __init__(self, setup: Setup) -> None:
        # The stores have no close(), and let go of their connections when they are collected.
        match setup.store:
            case StoreKind.SQLITE:
                self._store = neograph.SqliteCheckpointStore(setup.address)
            case StoreKind.POSTGRES:
                self._store = neograph.PostgresCheckpointStore(setup.address)
            case _:
                self._store = neograph.InMemoryCheckpointStore()

    def describe(self) -> str:
        return "Python nodes and routers, a checkpoint store"

    def compile(self, graph: Sketch) -> App:
        if graph.scatter:
            graph.add_node("scatter", graph.scatter)
            graph.add_edge(START, "scatter")
            graph.channels = {**graph.channels, "item": "last_value"}
        registry = neograph.GraphRegistry()
        registry.register_type("python", lambda name, *_: _PythonNode(name, graph.nodes[name]))
        for src, (router, _) in graph.routers.items():
            registry.register_condition(src, _viewing(router))
        reducers = {"append": "append", "last_value": "overwrite"}
        definition = {
            "schema_version": neograph.TOPOLOGY_SCHEMA_VERSION,
            "channels": {key: {"reducer": reducers[kind]} for key, kind in graph.channels.items()},
            "nodes": {name: {"type": "python"} for name in graph.nodes},
            "edges": [{"from": src, "to": dst} for src in graph.edges for dst in graph.edges[src]],
            "conditional_edges": [
                {"from": src, "condition": src, "routes": mapping}
                for src, (_, mapping) in graph.routers.items()
            ],
        }
        context = neograph.NodeContext()
        engine = neograph.GraphEngine.compile(definition, context, self._store, registry)
        return NeoGraphApp(engine, self._store)

    def send(self, node: str, arg: State) -> object:
        return neograph.Send(node, arg)

    def asking_node(self, question: str, key: str) -> Node:
        return _Question(question, key)


def _config(inputs: State, thread: str) -> object:
    return neograph.RunConfig(thread_id=thread, input=inputs, max_steps=STEP_LIMIT)


def _viewing(router: Node) -> Router:
    return lambda state: router(_View(state))


def _values(snapshot: Any) -> State:
    values = {key: channel["value"] for key, channel in snapshot["channels"].items()}
    return {key: value for key, value in values.items() if value is not None}

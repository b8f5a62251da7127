"""Apache Burr, with a state persister and no tracker."""

from typing import Any
from urllib.parse import urlsplit

from burr.core import ApplicationBuilder, Condition, action, default
from burr.core import State as BurrState
from burr.core.graph import GraphBuilder
from burr.core.persistence import InMemoryPersister, SQLitePersister

from benchmarks.libraries import END, FULL_SYNC, START, App, Node, Setup, State
from benchmarks.libraries.sketch import Sketch, SketchedLibrary
from benchmarks.stores import StoreKind

_PARTITION = "benchmarks"


class BurrApp(App):
    def __init__(self, sketch: Sketch, persister: Any) -> None:
        self._sketch, self._persister = sketch, persister
        actions = {name: _action(sketch, node) for name, node in sketch.nodes.items()}
        self._graph = (
            GraphBuilder().with_actions(**actions).with_transitions(*_transitions(sketch)).build()
        )

    def invoke(self, inputs: State, thread: str) -> State:
        # In Burr, an application is one thread. It stops when no transition applies.
        application = (
            ApplicationBuilder()
            .with_graph(self._graph)
            .with_state(BurrState(inputs))
            .with_entrypoint(self._sketch.after(START, inputs))
            .with_identifiers(app_id=thread, partition_key=_PARTITION)
            .with_state_persister(self._persister)
            .build()
        )
        while application.step() is not None:
            pass
        return self._values(application.state)

    def saved_state(self, thread: str) -> State:
        return self._values(self._persister.load(_PARTITION, thread)["state"])

    def count_checkpoints(self, thread: str) -> int:
        return int(self._persister.load(_PARTITION, thread)["sequence_id"]) + 1

    def _values(self, state: Any) -> State:
        return {key: state[key] for key in self._sketch.channels}


class Burr(SketchedLibrary):
    def __init__(self, setup: Setup) -> None:
        self._persister = _open_persister(setup)
        if setup.store is not StoreKind.MEMORY:
            setup.cleanup.callback(self._persister.connection.close)
        self._persister.initialize()

    def describe(self) -> str:
        return "a state persister, no tracker"

    def compile(self, graph: Sketch) -> App:
        return BurrApp(graph, self._persister)


def _action(sketch: Sketch, node: Node) -> Any:
    def run(state: Any) -> Any:
        for key, value in node(state).items():
            apply = state.extend if sketch.channels[key] == "append" else state.update
            state = apply(**{key: value})
        return state

    keys = list(sketch.channels)
    return action(reads=keys, writes=keys)(run)


def _transitions(sketch: Sketch) -> list[tuple[str, str, object]]:
    def choosing(router: Node, choice: str) -> object:
        return Condition(["step"], lambda state: router(state) == choice, name=choice)

    plain = [(src, dst, default) for src in sketch.edges for dst in sketch.edges[src]]
    routed = [
        (src, dst, choosing(router, choice))
        for src, (router, mapping) in sketch.routers.items()
        for choice, dst in mapping.items()
    ]
    return [(src, dst, when) for src, dst, when in plain + routed if src != START and dst != END]


def _open_persister(setup: Setup) -> Any:
    match setup.store:
        case StoreKind.MEMORY:
            return InMemoryPersister()
        case StoreKind.SQLITE:
            persister = SQLitePersister(setup.address)
            persister.connection.execute(FULL_SYNC)
            return persister
        case StoreKind.POSTGRES:
            from burr.integrations.persisters.b_psycopg2 import PostgreSQLPersister

            server = urlsplit(setup.address)
            return PostgreSQLPersister.from_values(
                server.path[1:], server.username, "", server.hostname, server.port
            )
        case StoreKind.REDIS:
            from burr.integrations.persisters.b_redis import RedisBasePersister

            server = urlsplit(setup.address)
            return RedisBasePersister.from_values(server.hostname, server.port, 0)

"""DBOS, with a workflow that walks the graph and runs each node as a durable step."""

import sqlite3
from typing import Any

from dbos import DBOS, SetWorkflowID
from sqlalchemy import Engine, event

from benchmarks.libraries import END, FULL_SYNC, START, App, Setup, State
from benchmarks.libraries.sketch import Sketch, SketchedLibrary
from benchmarks.stores import StoreKind


class DbosApp(App):
    def __init__(self, sketch: Sketch) -> None:
        steps = {name: DBOS.step(name=name)(node) for name, node in sketch.nodes.items()}

        def walk(state: State) -> State:
            node = sketch.after(START, state)
            while node != END:
                sketch.fold(state, steps[node](state))
                node = sketch.after(node, state)
            return state

        self._workflow = DBOS.workflow(name="walk")(walk)
        DBOS.launch()

    def invoke(self, inputs: State, thread: str) -> State:
        with SetWorkflowID(thread):
            state: State = self._workflow(inputs)
        return state

    def saved_state(self, thread: str) -> State:
        state: State = DBOS.retrieve_workflow(thread).get_result()
        return state

    def count_checkpoints(self, thread: str) -> int:
        return len(DBOS.list_workflow_steps(thread))


class Dbos(SketchedLibrary):
    def __init__(self, setup: Setup) -> None:
        url = f"sqlite:///{setup.address}" if setup.store is StoreKind.SQLITE else setup.address
        DBOS(config=config_for(url))
        setup.cleanup.callback(DBOS.destroy, destroy_registry=True)

    def describe(self) -> str:
        return "one step per node, no tracing"

    def compile(self, graph: Sketch) -> App:
        return DbosApp(graph)


def config_for(url: str) -> dict[str, Any]:
    # This version has no admin server, and calls its Conductor service only when given a key.
    return {
        "name": "benchmarks",
        "system_database_url": url,
        "application_version": "1",
        "enable_otlp": False,
        "log_level": "ERROR",
    }


def _sync_fully(connection: Any, record: object) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.execute(FULL_SYNC)


event.listen(Engine, "connect", _sync_fully)

"""All that a run needs to know of a graph."""

import dataclasses
from collections.abc import Iterable
from copy import copy
from sys import intern
from typing import Any, get_origin

from pydantic import BaseModel

from .._values import register_annotations
from .callables import is_runnable
from .commands import START
from .definition import Definition
from .nodes import Node
from .roster import Roster
from .schema import Schema, SchemaViolation
from .states import State
from .topology import Topology


class Program:
    """A graph, checked as a whole. It does not change, so any number of runs can share it.

    `subgraphs` has the program of each node that is a graph.
    """

    def __init__(
        self,
        graph: Definition,
        subgraphs: dict[str, "Program"],
        *,
        engine: Any,
        name: str | None,
        multi_turn: bool,
        interrupt_before: Iterable[str],
        interrupt_after: Iterable[str],
        max_supersteps: int | None,
        max_concurrency: int | None,
    ) -> None:
        self.subgraphs = subgraphs
        #: The module that folds and encodes: the C extension, or its reference.
        self.engine = engine
        self.name = name
        self.multi_turn = multi_turn
        self.max_supersteps, self.max_concurrency = max_supersteps, max_concurrency
        routers = {START: graph.conditional[START].router} if START in graph.conditional else {}
        inner_rosters = {name: inner.roster for name, inner in subgraphs.items()}
        self.roster: Roster = Roster(routers | graph.nodes | inner_rosters)
        register_annotations(graph.state_schema)
        schema = self.schema = _schema_for(graph.state_schema, graph.channels)
        self.defaults = {key: channel.default for key, channel in graph.channels.items()}
        declared = {key: channel.reducer for key, channel in graph.channels.items()}
        #: The keys that have a channel, be it "last_value".
        self.declared = frozenset({*declared, *(schema.reducers if schema else ())})
        #: A key that is not here keeps its last value.
        self.reducers = {
            key: reducer if callable(reducer) else intern(str.__str__(reducer))
            for key, reducer in ((schema.reducers if schema else {}) | declared).items()
            if reducer != "last_value"
        }

        before, after = (
            [names] if isinstance(names, str) else list(names)
            for names in (interrupt_before, interrupt_after)
        )
        self._link(graph, before, after, is_awaited=False)
        #: The same program, but that it calls `ainvoke` on the objects that have both forms.
        self.for_async_callers: Program | None = None
        functions = [body for name, body in graph.nodes.items() if name not in subgraphs]
        functions += [branch.router for branch in graph.conditional.values()]
        if any(map(is_runnable, functions)) or any(p.for_async_callers for p in subgraphs.values()):
            twin = self.for_async_callers = copy(self)
            twin.subgraphs = {name: p.for_async_callers or p for name, p in subgraphs.items()}
            twin._link(graph, before, after, is_awaited=True)  # noqa: SLF001

    def _link(
        self, graph: Definition, before: list[str], after: list[str], *, is_awaited: bool
    ) -> None:
        adapt = self.schema.adapt if self.schema else lambda fn: fn
        nodes = {name: Node(name, options, adapt) for name, options in graph.options.items()}
        for node in nodes.values():
            if (inner := self.subgraphs.get(node.name)) is None:
                node.calling(graph.nodes[node.name], adapt, is_awaited)
            else:
                node.is_async = inner.topology.has_async_nodes
                node.takes_context = inner.topology.can_emit
        self.topology: Topology = Topology(graph, nodes, adapt, before, after, is_awaited)

    def has_key(self, key: object) -> bool:
        return self.schema is None or self.schema.has(key)

    def has_node(self, path: str) -> bool:
        """Whether `path` is a node here, or "subgraph/node" at any depth."""
        return path in self.topology.nodes or any(
            path.startswith(f"{name}/") and inner.has_node(path.removeprefix(f"{name}/"))
            for name, inner in self.subgraphs.items()
        )

    def initial_state(self, inputs: State, culprit: str) -> State:
        """The state of a new run. An error names `culprit` as the source of the inputs."""
        if self.schema is None:
            return self.defaults | inputs
        try:
            return self.schema.initial(inputs, self.defaults)
        except SchemaViolation as violation:
            raise violation.blaming(culprit) from violation.__cause__

    def add_new_keys(self, state: State) -> None:
        """Give a stored state the channels and fields that the graph has gained since."""
        missing = self.schema.missing(state) if self.schema else {}
        for key, default in (self.defaults | missing).items():
            if key not in state:
                state[key] = self.engine.copy_value(default)


def _schema_for(cls: Any, declared: Iterable[str]) -> Schema | None:
    """None for a schema that only documents, such as `dict`."""
    cls = get_origin(cls) or cls
    if not isinstance(cls, type):
        return None
    if issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls):
        # Here, because these load more of pydantic than other graphs need.
        from .instance_schemas import DataclassSchema, ModelSchema

        return (ModelSchema if issubclass(cls, BaseModel) else DataclassSchema)(cls, declared)
    return Schema(cls, declared) if hasattr(cls, "__required_keys__") else None

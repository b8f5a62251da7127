"""All that a run needs to know of a graph."""

from collections.abc import Iterable
from copy import copy
from typing import Any
from zlib import crc32

from .._values.catalog import Catalog
from .._values.owning import catalog_for
from .callables import is_runnable
from .channels import Channels
from .commands import START
from .definition import Definition
from .guests import Guest
from .nodes import Node
from .roster import Roster
from .topology import Topology
from .versions import FIRST_VERSION, Version


class Program(Channels):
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
        is_inline: bool,
        version: Version,
    ) -> None:
        super().__init__(graph, engine)
        self.subgraphs = subgraphs
        self.guests = {name: body for name, body in graph.nodes.items() if isinstance(body, Guest)}
        for node, guest in self.guests.items():
            guest.check(self, node)
        self.name = name
        self.multi_turn = multi_turn
        self.is_inline = is_inline
        self.version = version
        #: By path, the versions above 1 of this graph ("") and of those in it, or None.
        self.versions: dict[str, int] | None = None
        #: A checksum of all that is renamed at any depth, or None.
        self.renames: int | None = None
        if version is not FIRST_VERSION or subgraphs:
            self._sum_up_versions()
        self.max_supersteps, self.max_concurrency = max_supersteps, max_concurrency
        routers = {START: graph.conditional[START].router} if START in graph.conditional else {}
        inner_rosters = {name: inner.roster for name, inner in subgraphs.items()}
        self.roster: Roster = Roster(routers | graph.nodes | inner_rosters)

        before, after = (
            [names] if isinstance(names, str) else list(names)
            for names in (interrupt_before, interrupt_after)
        )
        self._link(graph, before, after, is_awaited=False)
        #: The same program, but that it calls `ainvoke` on the objects that have both forms.
        self.for_async_callers: Program | None = None
        functions = [body for name, body in graph.nodes.items() if name not in subgraphs]
        functions += [branch.router for branch in graph.conditional.values()]
        #: Says which class a stored name stands for.
        self.catalog: Catalog = catalog_for(
            (graph.input_schema, graph.output_schema, graph.state_schema),
            functions,
            [inner.catalog for inner in subgraphs.values()],
        )
        if any(map(is_runnable, functions)) or any(p.for_async_callers for p in subgraphs.values()):
            twin = self.for_async_callers = copy(self)
            twin.subgraphs = {name: p.for_async_callers or p for name, p in subgraphs.items()}
            twin._link(graph, before, after, is_awaited=True)  # noqa: SLF001

    def _sum_up_versions(self) -> None:
        versions = {"": self.version.number} if self.version.number > 1 else {}
        renames: list[Any] = sorted(self.version.renamed.items())
        for name, inner in self.subgraphs.items():
            for path, number in (inner.versions or {}).items():
                versions[f"{name}/{path}" if path else name] = number
            if inner.renames is not None:
                renames.append((name, inner.renames))
        self.versions = versions or None
        self.renames = crc32(ascii(renames).encode()) if renames else None

    def _link(
        self, graph: Definition, before: list[str], after: list[str], *, is_awaited: bool
    ) -> None:
        adapt = self.adapt
        nodes = {name: Node(name, options, adapt) for name, options in graph.options.items()}
        for node in nodes.values():
            if (inner := self.subgraphs.get(node.name)) is None:
                node.calling(graph.nodes[node.name], adapt, is_awaited)
            else:
                node.is_async = inner.topology.has_async_nodes
                node.takes_context = inner.topology.can_emit
        self.topology: Topology = Topology(graph, nodes, adapt, before, after, is_awaited)

    def has_node(self, path: str) -> bool:
        """Whether `path` is a node here, or "subgraph/node" at any depth."""
        return path in self.topology.nodes or any(
            path.startswith(f"{name}/") and inner.has_node(path.removeprefix(f"{name}/"))
            for name, inner in self.subgraphs.items()
        )

"""Which of a graph's nodes follow which."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Final

from ..exceptions import GraphBuildError, InvalidUpdateError
from .bytecode import only_compares, only_computes
from .callables import check_router, function_of, is_async
from .commands import END, START, Entry, Send, name_of
from .definition import NO_OPTIONS, Branch, Definition
from .nodes import Node
from .placement import placement_for
from .sends import Arguments, stored_once

# Routers that return lists can make exponentially many different frontiers.
_MAX_CACHED_FRONTIERS: Final = 1024


class Frontier:
    """The tasks of one superstep, in the order in which they were scheduled."""

    __slots__ = (
        "_arguments",
        "entries",
        "has_routers",
        "has_sends",
        "lone",
        "may_route_slowly",
        "nodes",
        "plain",
        "routes",
        "unrouted",
        "waits_after",
    )

    def __init__(self, entries: list[Entry], nodes: tuple[Node, ...], has_sends: bool) -> None:
        self.entries = entries
        self.nodes = nodes
        self.has_sends = has_sends
        self._arguments: Arguments | None = None
        distinct = dict.fromkeys(nodes)
        #: What a snapshot says between the fold of these tasks and their routers.
        self.unrouted: Any = {"frontier": [], "routing": [node.name for node in distinct]}
        routers = [node.branch.router for node in distinct if node.branch]
        self.has_routers = bool(routers)
        self.may_route_slowly = not all(map(only_compares, routers))
        self.waits_after = any(node.waits_after for node in distinct)
        #: The node, if it runs alone and on the state.
        self.lone = lone = nodes[0] if len(nodes) == 1 and not has_sends else None
        #: What comes next, worked out once where the graph allows. It is under None if no node
        #: has a router, and under each result of the router of a lone node.
        self.routes: dict[str | None, Frontier] = {}
        #: What the native loop needs to know. csrc/core/loop.c names the items.
        self.plain: tuple[Any, ...] = entries, *[None] * 9
        if lone is not None and not lone.waits_after:
            fn, router = lone.fn if lone.is_plain else None, lone.branch and lone.branch.router
            has_policy = lone.retry or lone.timeout or lone.on_error
            offered = self.unrouted if self.may_route_slowly else None
            self.plain = (
                *(entries, lone, fn, router, self.routes, offered, not has_policy),
                *(lone.placement, lone.router_placement, only_computes(fn)),
            )

    @property
    def arguments(self) -> Arguments:
        """For the Sends that share a value."""
        if self._arguments is None:
            self._arguments = Arguments(self.entries)
        return self._arguments


class Topology:
    def __init__(
        self,
        graph: Definition,
        nodes: dict[str, Node],
        adapt: Callable[[Any], Any],
        interrupt_before: Iterable[str],
        interrupt_after: Iterable[str],
        is_awaited: bool,
    ) -> None:
        self.nodes = nodes
        start = Node(START, NO_OPTIONS, adapt).calling(lambda state: None, adapt)
        self._sources = {START: start, **nodes}
        self._frontiers: dict[tuple[Any, ...], Frontier] = {}
        self._connect(graph, adapt, is_awaited)
        for node in self._listed("interrupt_before", interrupt_before):
            node.waits_before, node.is_plain = True, False
        for node in self._listed("interrupt_after", interrupt_after):
            node.waits_after = True

        self.has_async_nodes = any(node.is_async for node in nodes.values())
        self.can_emit = any(node.takes_context for node in nodes.values())
        #: Whether what comes next can depend on more than the nodes that just ran.
        self.holds_back = bool(graph.joins) or any(node.defer for node in nodes.values())
        self.start = self.frontier([START])
        #: The first superstep, unless it has to be worked out.
        self.entry = None if start.branch or self.holds_back else self.frontier(start.successors)

    def _connect(self, graph: Definition, adapt: Callable[[Any], Any], is_awaited: bool) -> None:
        if START not in graph.edges and START not in graph.conditional:
            raise GraphBuildError("the graph has no entry point; call set_entry_point(name)")
        for source, targets in graph.edges.items():
            self._source(source).successors = self._targets(source, targets)
        for join in dict.fromkeys(graph.joins):
            for source in join.sources:
                self._targets(source, [join.target])
                self._source(source).joins.append(join)
        for source, branch in graph.conditional.items():
            node = self._source(source)
            self._targets(source, branch.mapping.values())
            if node.successors:
                raise GraphBuildError(
                    f"{source!r} has both a router and an edge to {node.successors[0]!r}; "
                    "have the router return a list of both"
                )
            router = function_of(branch.router, prefer_async=is_awaited)
            check_router(source, router)
            node.branch = Branch(adapt(router), dict(branch.mapping))
            if not (is_async(router) or only_compares(router)):
                node.router_placement = placement_for(node.inline)

    def _source(self, name: str) -> Node:
        if name not in self._sources:
            raise GraphBuildError(f"an edge starts at {name!r}, which is not a node")
        return self._sources[name]

    def _targets(self, source: str, names: Iterable[str]) -> list[str]:
        targets = [name for name in names if name != END]
        for name in targets:
            if name not in self.nodes:
                raise GraphBuildError(
                    f"an edge from {source!r} leads to {name!r}, which is not a node"
                )
        return targets

    def _listed(self, option: str, names: Iterable[str]) -> list[Node]:
        try:
            return [self.nodes[name] for name in names]
        except KeyError as unknown:
            raise GraphBuildError(
                f"{option} names {unknown.args[0]!r}, which is not a node"
            ) from None

    def frontier(self, entries: list[Any]) -> Frontier:
        """A node runs once however often it is named. Raises KeyError for an unknown one."""
        if len(entries) == 1 and type(entries[0]) is str and (*entries,) in self._frontiers:
            return self._frontiers[*entries]
        unique = {entry if type(entry) is str else id(entry): entry for entry in entries}
        key = tuple(unique)
        if frontier := self._frontiers.get(key):
            return frontier
        tasks = list(unique.values())
        nodes = tuple(self._sources[name_of(entry)] for entry in tasks)
        frontier = Frontier(tasks, nodes, any(type(entry) is dict for entry in tasks))
        has_room = len(self._frontiers) < _MAX_CACHED_FRONTIERS + len(self.nodes)
        if has_room and not frontier.has_sends:
            self._frontiers[key] = frontier
        return frontier

    def remember(self, ran: Frontier, choice: Any, following: Frontier) -> None:
        """`following` is what edges and routers made of `ran`, whose last router gave `choice`."""
        if self.holds_back:
            return
        if not ran.has_routers:
            ran.routes[None] = following
        elif ran.lone is not None and type(choice) is str:
            ran.routes[choice] = following

    def entries(self, chooser: str, choice: Any, mapping: dict[Hashable, str]) -> list[Entry]:
        """The tasks that a router's result, or a Command's goto, stands for."""
        several = isinstance(choice, list | tuple) and not _has(mapping, choice)
        entries: list[Entry] = []
        for one in choice if several else [choice]:
            if is_send := isinstance(one, Send):
                name = one.node
            else:
                name = mapping[one] if _has(mapping, one) else one
            if isinstance(name, str) and name in self.nodes:
                name = self.nodes[name].name
                entries.append({"node": name, "arg": one.arg} if is_send else name)
            elif is_send:
                raise InvalidUpdateError(f"{chooser} sent to {name!r:.200}, which is not a node")
            elif not isinstance(name, str) or name != END:
                raise InvalidUpdateError(
                    f"{chooser} chose {one!r:.200}, which is not a node"
                    + (f" or one of {list(mapping)!r:.200}" if mapping else "")
                )
        return stored_once(entries) if several else entries

    def targets_of(self, name: str) -> list[str]:
        """Where a node is declared to lead."""
        node = self._sources[name]
        routed = node.branch.mapping.values() if node.branch else ()
        targets = [*node.successors, *routed, *(join.target for join in node.joins)]
        return [target for target in targets if target != END]


def _has(mapping: dict[Hashable, str], choice: Any) -> bool:
    try:
        return choice in mapping
    except TypeError:  # It is not hashable.
        return False

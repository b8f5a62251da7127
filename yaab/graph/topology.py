"""A compiled graph's nodes, and which of them follow which."""

from collections.abc import Callable, Hashable, Iterable
from inspect import Parameter, iscoroutinefunction, signature
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from yaab.exceptions import GraphBuildError, InvalidUpdateError
from yaab.graph.retry import RetryPolicy

if TYPE_CHECKING:
    from yaab.graph.builder import StateGraph

START: Final = "__start__"
END: Final = "__end__"

# Routers that return lists can make exponentially many different frontiers.
_MAX_CACHED_FRONTIERS = 1024


class Branch(NamedTuple):
    router: Callable[..., Any]
    mapping: dict[Hashable, str]


class Node:
    __slots__ = ("branch", "fn", "is_async", "name", "retry", "successors", "takes_context")

    def __init__(self, name: str, fn: Callable[..., Any], retry: RetryPolicy | None) -> None:
        self.name = name
        self.retry = retry
        self.is_async = iscoroutinefunction(fn) or iscoroutinefunction(type(fn).__call__)
        self.fn, self.takes_context = _adapt(name, fn)
        self.successors: list[Node] = []
        self.branch: Branch | None = None


def _adapt(name: str, fn: Callable[..., Any]) -> tuple[Callable[..., Any], bool]:
    """`fn` as a function of the state, or of the state and the context, and which of the two."""
    try:
        accepted = signature(fn)
    except (TypeError, ValueError):  # Some built-ins do not say.
        return fn, False
    others = list(accepted.parameters.values())[1:]
    positional = [p for p in others if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_position = bool(positional) and (
        positional[0].default is Parameter.empty or positional[0].name == "ctx"
    )
    by_name = not by_position and any(p.name == "ctx" for p in others)
    try:
        accepted.bind(*[None] * (1 + by_position), **({"ctx": None} if by_name else {}))
    except TypeError as error:
        raise GraphBuildError(f"node {name!r} must take (state) or (state, ctx): {error}") from None
    if by_name:
        return lambda state, ctx: fn(state, ctx=ctx), True
    return fn, by_position


class Frontier:
    """The nodes of one superstep, in the order in which they were scheduled."""

    __slots__ = ("following", "has_routers", "lone", "names", "nodes", "router", "routes")

    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.nodes = nodes
        self.names = [node.name for node in nodes]
        self.lone = nodes[0] if len(nodes) == 1 else None
        self.has_routers = any(node.branch for node in nodes)
        # What comes next is worked out once, where the graph allows: it is `following` if no node
        # has a router, or `routes[router(state)]` for a lone node that has one.
        self.following: Frontier | None = None
        self.router = self.lone.branch.router if self.lone and self.lone.branch else None
        self.routes: dict[str, Frontier] = {}


class Topology:
    def __init__(self, graph: "StateGraph") -> None:
        self.nodes = {
            name: Node(name, fn, graph.retries.get(name)) for name, fn in graph.nodes.items()
        }
        self._sources = {START: Node(START, lambda state: None, None), **self.nodes}
        self._frontiers: dict[tuple[Node, ...], Frontier] = {}
        if START not in graph.edges and START not in graph.conditional:
            raise GraphBuildError("the graph has no entry point; call set_entry_point(name)")
        for source, targets in graph.edges.items():
            self._source(source).successors = self._targets(source, targets)
        for source, branch in graph.conditional.items():
            node = self._source(source)
            self._targets(source, branch.mapping.values())
            if node.successors:
                raise GraphBuildError(
                    f"{source!r} has both a router and an edge to {node.successors[0].name!r}; "
                    "have the router return a list of both"
                )
            node.branch = Branch(branch.router, dict(branch.mapping))
        self.nothing = self.frontier(())
        self.start = self.named([START])
        #: The first superstep, unless a router decides it.
        self.entry = None if self.start.router else self.frontier(self._sources[START].successors)

    def _source(self, name: str) -> Node:
        if name not in self._sources:
            raise GraphBuildError(f"an edge starts at {name!r}, which is not a node")
        return self._sources[name]

    def _targets(self, source: str, names: Iterable[str]) -> list[Node]:
        try:
            return [self.nodes[name] for name in names if name != END]
        except KeyError as unknown:
            raise GraphBuildError(
                f"an edge from {source!r} leads to {unknown.args[0]!r}, which is not a node"
            ) from None

    def named(self, names: Iterable[str]) -> Frontier:
        """Raises KeyError for a name that the graph does not have."""
        return self.frontier(self._sources[name] for name in names)

    def frontier(self, nodes: Iterable[Node]) -> Frontier:
        unique = tuple(dict.fromkeys(nodes))
        frontier = self._frontiers.get(unique)
        if frontier is None:
            frontier = Frontier(unique)
            if len(self._frontiers) < _MAX_CACHED_FRONTIERS + len(self.nodes):
                self._frontiers[unique] = frontier
        return frontier

    def chosen(self, node: Node, choice: Any) -> list[Node]:
        """The nodes that the result of `node`'s router stands for."""
        mapping = node.branch.mapping if node.branch else {}
        several = isinstance(choice, list) or (
            isinstance(choice, tuple) and not _has(mapping, choice)
        )
        nodes = []
        for one in choice if several else [choice]:
            name = mapping[one] if _has(mapping, one) else one
            if not isinstance(name, str) or (name != END and name not in self.nodes):
                raise InvalidUpdateError(
                    f"the router of {node.name!r} returned {one!r:.200}, which is not a node"
                    + (f" or one of {list(mapping)!r:.200}" if mapping else "")
                )
            if name != END:
                nodes.append(self.nodes[name])
        return nodes


def _has(mapping: dict[Hashable, str], choice: Any) -> bool:
    try:
        return choice in mapping
    except TypeError:  # It is not hashable.
        return False

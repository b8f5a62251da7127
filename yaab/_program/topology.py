"""A compiled graph's nodes, and which of them follow which."""

import json
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from inspect import CO_VARARGS, CO_VARKEYWORDS, Parameter, iscoroutinefunction, signature
from types import FunctionType
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from ..exceptions import GraphBuildError, InvalidUpdateError
from .commands import Entry, Send, name_of

if TYPE_CHECKING:
    from ..graph.builder import StateGraph
    from ..graph.compiled import CompiledGraph
    from .retry import AnyRetryPolicy

START: Final = "__start__"
END: Final = "__end__"

# Routers that return lists can make exponentially many different frontiers.
_MAX_CACHED_FRONTIERS = 1024
_VARIADIC = CO_VARARGS | CO_VARKEYWORDS


class NodeOptions(NamedTuple):
    retry: "AnyRetryPolicy | None" = None
    timeout: float | None = None
    on_error: Callable[..., Any] | None = None
    defer: bool = False


class Branch(NamedTuple):
    router: Callable[..., Any]
    mapping: dict[Hashable, str]


class Join(NamedTuple):
    sources: tuple[str, ...]
    target: str

    @property
    def key(self) -> str:
        """Its name in a snapshot."""
        return json.dumps([self.sources, self.target])


class Node:
    __slots__ = (
        "bare_fn",
        "bare_on_error",
        "branch",
        "child",
        "defer",
        "fn",
        "is_async",
        "is_plain",
        "joins",
        "name",
        "on_error",
        "retry",
        "successors",
        "takes_context",
        "timeout",
        "waits_after",
        "waits_before",
    )

    def __init__(
        self,
        name: str,
        body: "Callable[..., Any] | CompiledGraph",
        options: NodeOptions,
        adapt: Callable[[Any], Any],
    ) -> None:
        self.name = name
        self.retry, self.timeout, self.bare_on_error, self.defer = options
        self.child: CompiledGraph | None = None
        self.bare_fn: Any = None
        if callable(body):
            self.is_async = is_async(body)
            self.bare_fn, self.takes_context = _with_known_arguments(name, body)
        else:
            self.child = body
            self.is_async = body._topology.has_async_nodes
            self.takes_context = body._topology.can_emit
        # The bare forms are for a Send, whose argument is not the state that the schema describes.
        self.fn: Any = None if self.bare_fn is None else adapt(self.bare_fn)
        self.on_error = None if self.bare_on_error is None else adapt(self.bare_on_error)
        #: Whether calling `fn` with the state is all that an attempt takes.
        self.is_plain = self.child is None and not self.takes_context
        self.waits_before = self.waits_after = False
        self.successors: list[str] = []
        self.joins: list[Join] = []
        self.branch: Branch | None = None


def is_async(fn: Any) -> bool:
    return iscoroutinefunction(fn) or iscoroutinefunction(type(fn).__call__)


def _with_known_arguments(name: str, fn: Callable[..., Any]) -> tuple[Callable[..., Any], bool]:
    """`fn` as a function of the state, or of the state and the context, and which of the two."""
    # Most nodes are this simple, and `signature` would take most of the time of compiling them.
    if type(fn) is FunctionType and not vars(fn):
        code = fn.__code__
        if code.co_argcount == 1 and not code.co_kwonlyargcount and not code.co_flags & _VARIADIC:
            return fn, False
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
    """The tasks of one superstep, in the order in which they were scheduled."""

    __slots__ = (
        "entries",
        "following",
        "has_routers",
        "has_sends",
        "lone",
        "nodes",
        "plain_fn",
        "router",
        "routes",
        "waits_after",
    )

    def __init__(self, entries: list[Entry], nodes: tuple[Node, ...], has_sends: bool) -> None:
        self.entries = entries
        self.nodes = nodes
        self.has_sends = has_sends
        self.lone = nodes[0] if len(nodes) == 1 and not has_sends else None
        #: The lone node's function, if a call with the state is all that an attempt takes.
        self.plain_fn: Any = self.lone.fn if self.lone and self.lone.is_plain else None
        self.has_routers = any(node.branch for node in nodes)
        self.waits_after = any(node.waits_after for node in nodes)
        # What comes next is worked out once, where the graph allows: it is `following` if no node
        # has a router, or `routes[router(state)]` for a lone node that has one.
        self.following: Frontier | None = None
        self.router = self.lone.branch.router if self.lone and self.lone.branch else None
        self.routes: dict[str, Frontier] = {}


class Topology:
    def __init__(
        self,
        graph: "StateGraph",
        adapt: Callable[[Any], Any],
        interrupt_before: Iterable[str],
        interrupt_after: Iterable[str],
    ) -> None:
        self.nodes = {
            name: Node(name, body, graph.options[name], adapt) for name, body in graph.nodes.items()
        }
        self._sources = {START: Node(START, lambda state: None, NodeOptions(), adapt), **self.nodes}
        self._frontiers: dict[tuple[Any, ...], Frontier] = {}
        self._connect(graph, adapt)
        for node in self._listed("interrupt_before", interrupt_before):
            node.waits_before, node.is_plain = True, False
        for node in self._listed("interrupt_after", interrupt_after):
            node.waits_after = True

        nodes = self.nodes.values()
        self.has_async_nodes: bool = any(node.is_async for node in nodes)
        self.can_emit: bool = any(node.takes_context for node in nodes)
        self.waits_after = any(node.waits_after for node in nodes)
        #: Whether what comes next can depend on more than the nodes that just ran.
        self.has_memory = bool(graph.joins) or any(node.defer for node in nodes)
        self.start = self.frontier([START])
        #: The first superstep, unless it has to be worked out.
        self.entry = None
        if not self.start.router and not self.has_memory:
            self.entry = self.frontier(self._sources[START].successors)

    def _connect(self, graph: "StateGraph", adapt: Callable[[Any], Any]) -> None:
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
            node.branch = Branch(adapt(branch.router), dict(branch.mapping))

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
            return [self.nodes[name] for name in ([names] if isinstance(names, str) else names)]
        except KeyError as unknown:
            raise GraphBuildError(
                f"{option} names {unknown.args[0]!r}, which is not a node"
            ) from None

    def frontier(self, entries: Iterable[Entry]) -> Frontier:
        """A node runs once however often it is named. Raises KeyError for an unknown one."""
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
        return entries

    def require(self, path: str) -> None:
        """Raises KeyError unless `path` is a node here, or "subgraph/node" at any depth."""
        if path in self.nodes:
            return None
        for name, node in self.nodes.items():
            if node.child is not None and path.startswith(f"{name}/"):
                with suppress(KeyError):
                    return node.child._topology.require(path.removeprefix(f"{name}/"))
        raise KeyError(path)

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

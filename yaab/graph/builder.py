"""Collects a graph's definition, and refuses what is wrong with any one part of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

from .._program.channel import Channel
from .._program.retry import AnyRetryPolicy, RemoteRetryPolicy
from .._program.topology import END, START, Branch, Join, NodeOptions, is_async
from .._storage.journal import Durability
from .._storage.saver import Checkpointer
from ..exceptions import GraphBuildError
from .compiled import CompiledGraph


class StateGraph:
    """Nodes, the edges between them, and the channels of their state. Methods return the graph."""

    def __init__(
        self, state_schema: Any = None, *, channels: Mapping[str, Channel] | None = None
    ) -> None:
        self.state_schema = state_schema
        self.channels: dict[str, Channel] = {}
        self.nodes: dict[str, Callable[..., Any] | CompiledGraph] = {}
        self.edges: dict[str, list[str]] = {}
        self.conditional: dict[str, Branch] = {}
        self.joins: list[Join] = []
        self.options: dict[str, NodeOptions] = {}
        for key, channel in (channels or {}).items():
            self.add_channel(key, channel)

    @property
    def entry(self) -> str | None:
        """The first node that START leads to."""
        return next(iter(self.edges.get(START, ())), None)

    def add_channel(self, key: str, channel: Channel) -> Self:
        if not isinstance(channel, Channel):
            raise GraphBuildError(f"channel {key!r} must be a Channel, such as Channel('append')")
        self.channels[key] = channel
        return self

    def add_node(
        self,
        name: str,
        fn: "Callable[..., Any] | StateGraph | CompiledGraph",
        *,
        retry: AnyRetryPolicy | None = None,
        timeout: float | None = None,
        on_error: Callable[..., Any] | None = None,
        defer: bool = False,
    ) -> Self:
        """`fn` takes the state, and perhaps a GraphContext, and returns an update or None.

        It can also be another graph. `timeout` limits each attempt of an async node. Once retries
        are spent, `on_error(state, error)` gives the update. With `defer`, the node waits until
        nothing else is left to run.
        """
        name = _node_name(name)
        if name in (START, END):
            raise GraphBuildError(f"{name!r} is a reserved node name")
        if name in self.nodes:
            raise GraphBuildError(f"the graph already has a node {name!r}")
        body = fn.compile() if isinstance(fn, StateGraph) else fn
        if not callable(body) and not isinstance(body, CompiledGraph):
            raise GraphBuildError(f"node {name!r} must be callable, not {type(fn).__name__}")
        if not isinstance(retry, AnyRetryPolicy | None):
            raise GraphBuildError(f"retry= of node {name!r} must be a retry policy")
        if on_error is not None and not callable(on_error):
            raise GraphBuildError(f"on_error= of node {name!r} must be callable")
        if timeout is not None:
            _check_timeout(name, body, timeout)
        elif isinstance(retry, RemoteRetryPolicy):
            timeout = retry.request_timeout
        self.nodes[name] = body
        self.options[name] = NodeOptions(retry, timeout, on_error, defer)
        return self

    def add_edge(self, src: str | list[str] | tuple[str, ...], dst: str) -> Self:
        """With several sources, `dst` waits for all of them."""
        sources = dict.fromkeys(map(_node_name, src if isinstance(src, list | tuple) else [src]))
        if len(sources) == 1:
            self.edges.setdefault(next(iter(sources)), []).append(_node_name(dst))
        elif sources:
            self.joins.append(Join(tuple(sorted(sources)), _node_name(dst)))
        else:
            raise GraphBuildError(f"the edge to {dst!r} has no source")
        return self

    def add_conditional_edges(
        self,
        src: str,
        router: Callable[..., Any],
        mapping: Mapping[Any, str] | Iterable[str] | None = None,
    ) -> Self:
        """After `src`, go where `router(state)` says: a key of `mapping`, a node, or a list."""
        src = _node_name(src)
        if not callable(router):
            raise GraphBuildError(f"the router of {src!r} must be callable")
        if src in self.conditional:
            raise GraphBuildError(f"{src!r} already has a router; one router may return a list")
        pairs = mapping.items() if isinstance(mapping, Mapping) else ((n, n) for n in mapping or ())
        targets: dict[Hashable, str] = {choice: _node_name(name) for choice, name in pairs}
        self.conditional[src] = Branch(router, targets)
        return self

    def set_entry_point(self, name: str) -> Self:
        return self.add_edge(START, name)

    def set_finish_point(self, name: str) -> Self:
        return self.add_edge(name, END)

    def compile(
        self,
        checkpointer: Checkpointer | None = None,
        *,
        engine: str = "auto",
        durability: Durability = "sync",
        multi_turn: bool = False,
        interrupt_before: Iterable[str] | None = None,
        interrupt_after: Iterable[str] | None = None,
        name: str | None = None,
        tracer: Any = None,
    ) -> CompiledGraph:
        """Check the graph as a whole and make it runnable. Later changes to it have no effect."""
        return CompiledGraph(
            self,
            checkpointer,
            engine=engine,
            durability=durability,
            multi_turn=multi_turn,
            interrupt_before=interrupt_before,
            interrupt_after=interrupt_after,
            name=name,
            tracer=tracer,
        )


def _check_timeout(name: str, body: Callable[..., Any] | CompiledGraph, timeout: float) -> None:
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise GraphBuildError(f"timeout= of node {name!r} is a positive number of seconds")
    if not (body._topology.has_async_nodes if isinstance(body, CompiledGraph) else is_async(body)):
        raise GraphBuildError(
            f"node {name!r} is sync, and a sync function cannot be stopped; make it async, or "
            "pass the timeout to the call that may hang"
        )


def _node_name(name: object) -> str:
    if not isinstance(name, str):
        raise GraphBuildError(f"a node's name is a str, not {type(name).__name__}")
    # The plain text of a str enum, or of any other subclass.
    return str.__str__(name)

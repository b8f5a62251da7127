"""Collects a graph's definition, and refuses what is wrong with any one part of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack, get_args, overload

from typing_extensions import TypeVar

from .._program.callables import function_of, is_async, is_runnable, own_name
from .._program.channel import Channel
from .._program.commands import END, START
from .._program.definition import Branch, Definition, Join, NodeOptions
from .._program.limit import Limit
from .._program.retry import AnyRetryPolicy, RemoteRetryPolicy
from .._program.versions import Migrations
from .._storage.backends.memory import MemorySaver
from .._storage.journal import Durability
from .._storage.saver import Checkpointer
from ..exceptions import GraphBuildError
from .compiled import CompiledGraph
from .submitting import Deps

if TYPE_CHECKING:
    from .signatures import Node, NodeKeywords, PlainNode, PlainRouter, Router, Targets

State = TypeVar("State", default=Any)
SaverT = TypeVar("SaverT", bound=Checkpointer, default=MemorySaver)


class StateGraph(Definition, Generic[State, Deps]):
    """Collects nodes, the edges between them, and the channels of their state.

        graph = StateGraph(channels={"log": Channel("append")})
        graph.add_node("work", lambda state: {"log": "worked"}).set_entry_point("work")
        app = graph.compile()

    `state_schema` is a TypedDict, a dataclass or a pydantic model, whose `Annotated` fields declare
    channels too. Every method but `compile` returns the graph, and raises GraphBuildError for a
    part that is invalid.

    A run starts with only the keys of `input_schema`, and its result shows only those of
    `output_schema`. For a subgraph, they are what it takes from its parent and gives back.

    Given `StateGraph[State, Deps](State)`, a type checker rejects a node that takes another state
    or other deps, or that returns no update.
    """

    def __init__(
        self,
        state_schema: type[State] | None = None,
        *,
        channels: Mapping[str, Channel] | None = None,
        input_schema: type[Any] | None = None,
        output_schema: type[Any] | None = None,
    ) -> None:
        super().__init__(state_schema, input_schema, output_schema)
        for key, channel in (channels or {}).items():
            self.add_channel(key, channel)

    @property
    def entry(self) -> str | None:
        """The first node that START leads to."""
        return next(iter(self.edges.get(START, ())), None)

    def add_channel(self, key: str, channel: Channel) -> Self:
        """Say how updates to `key` are combined. Without a channel, the last one wins.

            graph.add_channel("total", Channel("add", default=0))

        This replaces any channel that the key had.
        """
        if not isinstance(channel, Channel):
            raise GraphBuildError(f"channel {key!r} must be a Channel, such as Channel('append')")
        self.channels[key] = channel
        return self

    @overload
    def add_node(
        self,
        name: "str | Node[State, Deps]",
        fn: "Node[State, Deps] | None" = None,
        **options: "Unpack[NodeKeywords]",
    ) -> Self: ...
    @overload
    def add_node(
        self,
        name: "str | PlainNode[Deps]",
        fn: "PlainNode[Deps] | None" = None,
        **options: "Unpack[NodeKeywords]",
    ) -> Self: ...
    def add_node(
        self,
        name: Any,
        fn: Any = None,
        *,
        retry: AnyRetryPolicy | None = None,
        timeout: float | None = None,
        on_error: Callable[..., Any] | None = None,
        defer: bool = False,
        inline: bool | None = None,
        limit: Limit | None = None,
    ) -> Self:
        """Add a node. `fn` takes the state, and perhaps a GraphContext, and returns an update.

        `fn` may be sync or async, another graph, or an object with `invoke` or `ainvoke`, such as
        a LangChain Runnable. An update is a dict of the keys to write, a Command, or None.
        `add_node(fn)` takes the function's name.

        `retry` says which failures are tried again. `timeout` limits each attempt of an async node,
        in seconds. Once the attempts are spent, `on_error(state, error)` gives the update. With
        `defer`, the node waits until nothing else is left to run. Each attempt waits for a share
        of its `limit`.

        Under `ainvoke` a sync node runs off the event loop. `inline=True` keeps it on the loop,
        with its router and its `on_error`, and `inline=False` overrides `compile(inline=True)`.
        """
        if fn is None and not isinstance(name, str):
            name, fn = _name_for(name), name
        name = _node_name(name)
        if name in (START, END):
            raise GraphBuildError(f"{name!r} is a reserved node name")
        if name in self.nodes:
            raise GraphBuildError(f"the graph already has a node {name!r}")
        body = fn.compile() if isinstance(fn, StateGraph) else fn
        if not callable(body) and not is_runnable(body):
            raise GraphBuildError(
                f"node {name!r} must be callable, a graph, or an object with invoke or ainvoke, "
                f"not {type(fn).__name__}"
            )
        if retry is not None and not isinstance(retry, AnyRetryPolicy):
            raise GraphBuildError(f"retry= of node {name!r} must be a retry policy")
        if on_error is not None and not callable(on_error):
            raise GraphBuildError(f"on_error= of node {name!r} must be callable")
        if limit is not None and not isinstance(limit, Limit):
            raise GraphBuildError(f"limit= of node {name!r} must be a Limit, not {limit!r:.40}")
        if timeout is not None:
            _check_timeout(name, body, timeout)
        elif isinstance(retry, RemoteRetryPolicy):
            timeout = retry.request_timeout
        self.nodes[name] = body
        inline = None if inline is None else bool(inline)
        self.options[name] = NodeOptions(retry, timeout, on_error, defer, inline, limit)
        return self

    def add_edge(self, src: str | list[str] | tuple[str, ...], dst: str) -> Self:
        """Run `dst` in the superstep after `src`. With several sources, it waits for all of them.

        `src` may be START, and `dst` may be END.
        """
        sources = dict.fromkeys(map(_node_name, src if isinstance(src, list | tuple) else [src]))
        if len(sources) == 1:
            self.edges.setdefault(next(iter(sources)), []).append(_node_name(dst))
        elif sources:
            self.joins.append(Join(tuple(sorted(sources)), _node_name(dst)))
        else:
            raise GraphBuildError(f"the edge to {dst!r} has no source")
        return self

    @overload
    def add_conditional_edges(
        self, src: str, router: "Router[State]", mapping: "Targets" = None
    ) -> Self: ...
    @overload
    def add_conditional_edges(
        self, src: str, router: "PlainRouter", mapping: "Targets" = None
    ) -> Self: ...
    def add_conditional_edges(self, src: str, router: Any, mapping: "Targets" = None) -> Self:
        """After `src`, go where `router(state)` says. It sees the state with `src`'s update in it.

        It may return a key of `mapping`, a node's name, END, a Send, or a list of these. It may be
        async, and must not change the state. `mapping` may also just list the possible nodes.
        """
        src = _node_name(src)
        if not callable(router) and not is_runnable(router):
            raise GraphBuildError(f"the router of {src!r} must be callable, or have invoke")
        if src in self.conditional:
            raise GraphBuildError(f"{src!r} already has a router; one router may return a list")
        pairs = mapping.items() if isinstance(mapping, Mapping) else ((n, n) for n in mapping or ())
        targets: dict[Hashable, str] = {choice: _node_name(name) for choice, name in pairs}
        self.conditional[src] = Branch(router, targets)
        return self

    def set_entry_point(self, name: str) -> Self:
        """Make a run start at the node `name`. It is the same as `add_edge(START, name)`."""
        return self.add_edge(START, name)

    def set_finish_point(self, name: str) -> Self:
        """Mark the node `name` as a last one. It is the same as `add_edge(name, END)`."""
        return self.add_edge(name, END)

    def compile(
        self,
        checkpointer: SaverT | None = None,
        *,
        engine: str = "auto",
        durability: Durability = "sync",
        multi_turn: bool = False,
        interrupt_before: Iterable[str] | None = None,
        interrupt_after: Iterable[str] | None = None,
        name: str | None = None,
        tracer: Any = None,
        max_supersteps: int | None = None,
        max_concurrency: int | None = None,
        inline: bool = False,
        version: int = 1,
        migrations: Migrations | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> CompiledGraph[Deps, SaverT]:
        """Check the graph as a whole and make it runnable. Later changes to it have no effect.

        `checkpointer` keeps the threads, and is a MemorySaver by default. `durability` says when a
        step is stored: "sync" before the next starts, "async" in the background, or "exit" when the
        call ends. With `multi_turn`, a new run keeps the thread's last state, as a chat needs.

        The run pauses before the nodes in `interrupt_before`, and after those in `interrupt_after`.
        `name` marks the graph's threads, so that graphs can share a store. `engine` is "auto",
        "native" or "python". `tracer` is True or an OpenTelemetry tracer. `max_supersteps` and
        `max_concurrency` are for the calls that do not give their own. With `inline`, sync nodes,
        routers and handlers stay on an async caller's event loop, so they must never wait.

        Raise `version` when stored threads no longer fit the code. `migrations={1: fn}` has
        `fn(state)` turn a state of version 1 into one of version 2, when its thread is next
        claimed. `renamed={"old": "new"}` gives the new names of nodes.
        """
        if self.state_schema is None and hasattr(self, "__orig_class__"):
            # `StateGraph[State]()` would otherwise lose the schema's reducers in silence.
            self.state_schema = get_args(self.__orig_class__)[0]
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
            max_supersteps=max_supersteps,
            max_concurrency=max_concurrency,
            inline=inline,
            version=version,
            migrations=migrations,
            renamed=renamed,
        )


def _check_timeout(name: str, body: Any, timeout: float) -> None:
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise GraphBuildError(f"timeout= of node {name!r} is a positive number of seconds")
    inner = body.runtime.program if isinstance(body, CompiledGraph) else None
    if inner is None:
        can_be_stopped = is_async(function_of(body, prefer_async=True))
    else:
        can_be_stopped = inner.topology.has_async_nodes
    if not can_be_stopped:
        raise GraphBuildError(
            f"node {name!r} is sync, and a sync function cannot be stopped; make it async, or "
            "pass the timeout to the call that may hang"
        )


def _name_for(fn: object) -> str:
    name = getattr(fn, "name", None) if isinstance(fn, StateGraph | CompiledGraph) else own_name(fn)
    if name is None or name == "<lambda>":
        raise GraphBuildError(
            f"this {'lambda' if name else 'graph'} has no name to give its node; call "
            "add_node(name, fn)"
        )
    return name


def _node_name(name: object) -> str:
    if type(name) is str:
        return name
    if not isinstance(name, str):
        raise GraphBuildError(f"a node's name is a str, not {type(name).__name__}")
    # The plain text of a str enum, or of any other subclass.
    return str.__str__(name)

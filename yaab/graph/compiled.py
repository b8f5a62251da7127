"""A graph that can be run."""

from collections.abc import AsyncGenerator, Coroutine, Generator, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from sys import intern
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args

from .._core import choose_engine, plan_supersteps
from .._program.mermaid import to_mermaid
from .._program.schema import schema_for
from .._program.topology import Node, Topology
from .._run import streaming
from .._run.drivers import Lane, drive
from .._run.streaming import Event, Feed
from .._run.thread_run import ThreadRun
from .._storage.backends.memory import MemorySaver
from .._storage.foreign import storage_of
from .._storage.journal import Durability
from .._storage.loading import check_count, check_step, check_thread_id
from .._storage.saver import Checkpointer
from .._thread import editing
from .._thread.admission import DEFAULT_MAX_SUPERSTEPS, UNSET, Request, as_dict
from .._thread.result import GraphResult, StateSnapshot, view_of
from .._values import register_annotations
from .._worker import recovery
from ..exceptions import GraphBuildError

if TYPE_CHECKING:
    from .._run.subgraph import ChildRun
    from .builder import StateGraph


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `invoke`."""

    thread_id: str | None
    resume: Any
    answers: Mapping[str, Any] | None
    restart: bool
    deps: Any
    max_supersteps: int
    max_concurrency: int | None


class CompiledGraph:
    """Made by `StateGraph.compile`. Any number of OS threads and event loops can share one."""

    def __init__(
        self,
        graph: "StateGraph",
        checkpointer: Checkpointer | None = None,
        *,
        engine: str = "auto",
        durability: Durability = "sync",
        multi_turn: bool = False,
        interrupt_before: Iterable[str] | None = None,
        interrupt_after: Iterable[str] | None = None,
        name: str | None = None,
        tracer: Any = None,
    ) -> None:
        if durability not in get_args(Durability):
            raise GraphBuildError(
                f"unknown durability {durability!r}: use 'sync', 'async' or 'exit'"
            )
        if name is not None and type(name) is not str:
            raise GraphBuildError(f"a graph's name is a str, not {type(name).__name__}")
        self.graph = graph
        self.name = name
        self.durability = durability
        self.multi_turn = multi_turn
        self.engine, self._engine = choose_engine(engine)
        self._run_class, self._tracer = _tracing(tracer)
        self._own_saver = MemorySaver()
        self.checkpointer = self._own_saver if checkpointer is None else checkpointer

        register_annotations(graph.state_schema)
        schema = self._schema = schema_for(graph.state_schema, graph.channels)
        self._defaults = {key: channel.default for key, channel in graph.channels.items()}
        declared = {key: channel.reducer for key, channel in graph.channels.items()}
        self._reducers = {
            key: reducer if callable(reducer) else intern(str.__str__(reducer))
            for key, reducer in ((schema.reducers if schema else {}) | declared).items()
            if reducer != "last_value"
        }
        adapt = schema.adapt if schema else lambda fn: fn
        self._topology = Topology(graph, adapt, interrupt_before or (), interrupt_after or ())
        self._has_extras = schema is not None or self._topology.waits_after

    @property
    def checkpointer(self) -> Checkpointer:
        return self._checkpointer

    @checkpointer.setter
    def checkpointer(self, checkpointer: Checkpointer) -> None:
        if isinstance(checkpointer, type) or not isinstance(checkpointer, Checkpointer):
            raise GraphBuildError(
                "a checkpointer is an object with put, get and history, such as SQLiteSaver(path); "
                f"got a {type(checkpointer).__name__}"
            )
        self._checkpointer = checkpointer
        self._storage = storage_of(checkpointer)

    @cached_property
    def supersteps(self) -> list[list[str]]:
        """The layers of the plain edges. Routers decide at run time, so they are left out."""
        nodes = self._topology.nodes
        edges = [
            (name, target)
            for name, node in nodes.items()
            for target in (*node.successors, *(join.target for join in node.joins))
        ]
        return plan_supersteps(nodes, edges)

    def invoke(
        self,
        inputs: Any = None,
        *,
        thread_id: str | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        restart: bool = False,
        deps: Any = None,
        max_supersteps: int = DEFAULT_MAX_SUPERSTEPS,
        max_concurrency: int | None = None,
    ) -> GraphResult:
        """Run the thread until it ends or pauses.

        With `inputs`, start a new run. With `resume` or `answers`, go on from a pause. With
        neither, continue a thread that failed or crashed, or report on one that did not.
        """
        request = Request(
            inputs, thread_id, resume, answers, restart, deps, max_supersteps, max_concurrency
        )
        return drive(self._run(request, Lane(True), None))

    async def ainvoke(self, inputs: Any = None, **options: Unpack[RunOptions]) -> GraphResult:
        """`invoke`, without blocking the event loop on the store."""
        return await self._run(Request(inputs, **options), Lane(False), None)

    def stream(
        self,
        inputs: Any = None,
        *,
        kinds: Iterable[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> Generator[Event, None, None]:
        """`invoke`, giving events as they happen. Closing the iterator cancels the run."""
        request, chosen = Request(inputs, **options), streaming.check_kinds(kinds)
        needs_thread = (request.max_concurrency or 1) > 1 or (
            "custom" in chosen and self._topology.can_emit
        )
        return streaming.stream(partial(self._run, request), chosen, needs_thread)

    def astream(
        self,
        inputs: Any = None,
        *,
        kinds: Iterable[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Event, None]:
        request = Request(inputs, **options)
        return streaming.astream(partial(self._run, request), streaming.check_kinds(kinds))

    def get_state(self, thread_id: str, step: int | None = None) -> StateSnapshot:
        """The thread as it is now, or as it was at `step`."""
        step = None if step is None else check_step(step)
        return view_of(self, editing.find(self, check_thread_id(thread_id), step))

    def history(
        self, thread_id: str, limit: int | None = None, before: int | None = None
    ) -> Iterator[StateSnapshot]:
        """The steps below `before`, newest first. Each is loaded when it is asked for."""
        if limit is not None:
            check_count("limit", limit, least=0)
        last = None if before is None else check_step(before) - 1
        checkpoints = self._storage.backwards(check_thread_id(thread_id), last)
        return map(partial(view_of, self), islice(checkpoints, limit))

    def update_state(self, thread_id: str, values: Mapping[str, Any]) -> StateSnapshot:
        """Fold `values` into the state as a new step. Open questions and answers are kept."""
        return editing.update_state(self, check_thread_id(thread_id), as_dict("values", values))

    def fork(self, thread_id: str, step: int | None = None, to: str | None = None) -> StateSnapshot:
        """Start the new thread `to` as a copy of one step of another, which is left as it is."""
        step = None if step is None else check_step(step)
        return editing.fork(self, check_thread_id(thread_id), step, check_thread_id(to))

    def recover_abandoned(
        self, deps: Any = None, *, max_concurrency: int | None = None
    ) -> dict[str, GraphResult | Exception]:
        """Continue this graph's threads whose runners are gone. Returns how each one ended."""
        outcomes: dict[str, GraphResult | Exception] = {}
        for request in recovery.abandoned(self, deps, max_concurrency):
            try:
                outcomes[request.thread_id] = drive(self._run(request, Lane(True), None))
            except Exception as error:
                recovery.record_failure(outcomes, request.thread_id, error)
        return outcomes

    async def aget_state(self, thread_id: str, step: int | None = None) -> StateSnapshot:
        return await self._storage.off_loop(self.get_state, thread_id, step)

    async def ahistory(
        self, thread_id: str, limit: int | None = None, before: int | None = None
    ) -> AsyncGenerator[StateSnapshot, None]:
        steps = self.history(thread_id, limit, before)
        while snapshot := await self._storage.off_loop(next, steps, None):
            yield snapshot

    async def aupdate_state(self, thread_id: str, values: Mapping[str, Any]) -> StateSnapshot:
        return await self._storage.off_loop(self.update_state, thread_id, values)

    async def afork(
        self, thread_id: str, step: int | None = None, to: str | None = None
    ) -> StateSnapshot:
        return await self._storage.off_loop(self.fork, thread_id, step, to)

    async def arecover_abandoned(
        self, deps: Any = None, *, max_concurrency: int | None = None
    ) -> dict[str, GraphResult | Exception]:
        outcomes: dict[str, GraphResult | Exception] = {}
        requests = recovery.abandoned(self, deps, max_concurrency)
        while request := await self._storage.off_loop(next, requests, None):
            try:
                outcomes[request.thread_id] = await self._run(request, Lane(False), None)
            except Exception as error:
                recovery.record_failure(outcomes, request.thread_id, error)
        return outcomes

    def to_mermaid(self) -> str:
        return to_mermaid(self)

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.to_mermaid()}```"

    def _run(
        self, request: Request, lane: Lane, feed: Feed | None
    ) -> Coroutine[Any, Any, GraphResult]:
        if request.is_named or request.is_answer or self._storage is not self._own_saver.storage:
            journal = self._storage.journal(request.thread_id, self.durability, lane.blocking)
        else:
            journal = self._own_saver.storage.unnamed_journal(request.thread_id)
        return self._run_class(self, journal, lane, feed).execute(request)

    def _run_within(
        self, parent: Any, node: Node, index: int, lane: Lane
    ) -> Coroutine[Any, Any, Any]:
        run: ChildRun = (parent.root or parent).child_class(self, parent, node, index, lane)
        return run.execute()


def _tracing(tracer: Any) -> tuple[type[ThreadRun], Any]:
    if tracer is None or tracer is False:
        return ThreadRun, None
    if tracer is not True and not hasattr(tracer, "start_span"):
        raise GraphBuildError(f"tracer is True or an OpenTelemetry Tracer, not {tracer!r:.80}")
    try:
        from .._run.tracing import TracedRun, default_tracer
    except ModuleNotFoundError as error:
        raise GraphBuildError("tracing needs opentelemetry-api: install yaab-sdk[otel]") from error
    return TracedRun, default_tracer() if tracer is True else tracer

"""A graph that can be run. It checks its callers' arguments, and leaves the rest to others."""

from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypedDict, Unpack, cast, get_args

from typing_extensions import TypeVar

from .._core import choose_engine, plan_supersteps
from .._distribution import DISTRIBUTION
from .._program.definition import Definition
from .._program.mermaid import to_mermaid
from .._program.program import Program
from .._program.versions import Migrations, checked_version
from .._run import editing, streaming
from .._run.drivers import FOR_ASYNC_CALLERS, drive
from .._run.events import Event, check_kinds
from .._run.request import Request, as_dict
from .._run.runtime import Runtime
from .._storage.backends.memory import MemorySaver
from .._storage.foreign import storage_of
from .._storage.journal import Durability
from .._storage.loading import ThreadId, check_count, check_step, check_thread_id
from .._storage.saver import Checkpointer, Saver
from .._thread.views import GraphResult, StateSnapshot
from .._thread.waits import UNSET
from ..exceptions import GraphBuildError, InvalidArgumentError
from .submitting import BackgroundRuns, Deps
from .watching import Watching

SaverT = TypeVar("SaverT", bound=Checkpointer, covariant=True, default=Checkpointer)

# Testing for a protocol would take a quarter of the time of compiling a small graph.
_CHECKPOINTERS = (Saver, Checkpointer)


class RunOptions(TypedDict, Generic[Deps], total=False):
    """The keyword arguments of `invoke`."""

    thread_id: ThreadId | None
    resume: Any
    answers: Mapping[str, Any] | None
    restart: bool
    deps: Deps | None
    max_supersteps: int | None
    max_concurrency: int | None
    labels: Mapping[str, str] | None


class CompiledGraph(BackgroundRuns[Deps], Watching, Generic[Deps, SaverT]):
    """A graph that can be run, made by `StateGraph.compile`.

        app = graph.compile(SQLiteSaver("threads.db"))
        result = app.invoke({"amount": 100}, thread_id="invoice-7")

    The checkpointer keeps the threads, so any process that compiles the same graph on the same
    store can go on with them. Any number of OS threads and event loops can share one CompiledGraph.
    Each method that touches the store has an async form, whose name starts with `a`.
    To a type checker it is a `CompiledGraph[Deps, Saver]`.

    Attributes:
        engine: "native" or "python".
        name: The name that `compile` was given, or None.
        runtime: The interface that the rest of this package uses. It may change in any release.
    """

    def __init__(
        self,
        graph: Definition,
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
    ) -> None:
        if durability not in get_args(Durability):
            raise GraphBuildError(
                f"unknown durability {durability!r}: use 'sync', 'async' or 'exit'"
            )
        if name is not None and type(name) is not str:
            raise GraphBuildError(f"a graph's name is a str, not {type(name).__name__}")
        for option, limit in (
            ("max_supersteps", max_supersteps),
            ("max_concurrency", max_concurrency),
        ):
            if limit is not None:
                check_count(option, limit)
        self.graph = graph
        self.name = name
        self.engine, module = choose_engine(engine)
        program = Program(
            graph,
            {
                name: body.runtime.program
                for name, body in graph.nodes.items()
                if isinstance(body, CompiledGraph)
            },
            engine=module,
            name=name,
            multi_turn=multi_turn,
            interrupt_before=interrupt_before or (),
            interrupt_after=interrupt_after or (),
            max_supersteps=max_supersteps,
            max_concurrency=max_concurrency,
            is_inline=bool(inline),
            version=checked_version(version, migrations, renamed, graph.nodes),
        )
        default = MemorySaver()
        #: The package's own interface to this graph, for workers and the command line.
        self.runtime: Runtime = Runtime(
            program, default.storage, durability, _tracer_for(tracer), default.storage
        )
        self.checkpointer = default if checkpointer is None else checkpointer

    @property
    def checkpointer(self) -> SaverT:
        """Where the graph's threads are kept."""
        return cast("SaverT", self._checkpointer)

    @checkpointer.setter
    def checkpointer(self, checkpointer: Checkpointer) -> None:
        if isinstance(checkpointer, type) or not isinstance(checkpointer, _CHECKPOINTERS):
            raise GraphBuildError(
                "a checkpointer is an object with put, get and history, such as SQLiteSaver(path); "
                f"got a {type(checkpointer).__name__}"
            )
        self._checkpointer = checkpointer
        self.runtime.storage = storage_of(checkpointer)

    @cached_property
    def supersteps(self) -> list[list[str]]:
        """The layers of the plain edges. Routers decide at run time, so they are left out."""
        nodes = self.runtime.program.topology.nodes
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
        thread_id: ThreadId | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        restart: bool = False,
        deps: Deps | None = None,
        max_supersteps: int | None = None,
        max_concurrency: int | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> GraphResult:
        """Run the thread until it ends or pauses.

        With `inputs`, start a new run. With `resume`, or with `answers` by question id, go on from
        a pause. With neither, continue a run that stopped before its end, or report on one that is
        paused or done. The same inputs as the unfinished run's are a retry, and count as none.
        `restart` starts a new run whatever became of the last. Without `thread_id`, the thread
        "default" is started afresh, unless it has an open question.

        Nodes get `deps` as `ctx.deps`, and it is never saved. `max_concurrency` is how many
        siblings run at once. `max_supersteps` is 10,000 unless `compile` was given another.
        `labels` are added to the thread's, by which a saver finds and erases it. A label's value
        never changes.

        Raises ThreadStateError if the call does not fit the thread, ThreadBusyError if somebody
        else is running it, and StepLimitError after `max_supersteps`. A node's own exception
        propagates, and leaves the thread failed.
        """
        request = Request(
            inputs,
            thread_id,
            resume,
            answers,
            restart,
            deps,
            max_supersteps,
            max_concurrency,
            labels,
        )
        return drive(self.runtime.start(request))

    async def ainvoke(self, inputs: Any = None, **options: Unpack[RunOptions[Deps]]) -> GraphResult:
        """Run the thread until it ends or pauses, without blocking the event loop on the store.

        The arguments, the result and the errors are those of `invoke`. Cancelling the call leaves
        the thread cancelled, and it can be continued.
        """
        runtime = self.runtime.for_async_callers()
        return await FOR_ASYNC_CALLERS.finish(runtime.start(Request(inputs, **options)))

    def stream(
        self,
        inputs: Any = None,
        *,
        kinds: Iterable[str] | None = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> Generator[Event, None, None]:
        """`invoke`, giving events as they happen. The last one has the result.

        `kinds` picks among "update", "custom", "retry", "interrupt", "result" and "values". All but
        the last are given by default. The run waits after each superstep until its events have been
        taken. Closing the iterator cancels the run. One that is left unread gives its thread up to
        the next call, or after a few seconds, and goes on later if the thread has not moved.
        """
        request, chosen = Request(inputs, **options), check_kinds(kinds)
        return streaming.stream(self.runtime, request, chosen)

    def astream(
        self,
        inputs: Any = None,
        *,
        kinds: Iterable[str] | None = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> AsyncGenerator[Event, None]:
        """Run the thread, and give its events to `async for` as they happen.

        The arguments and the events are those of `stream`. To stop early, call the iterator's
        `aclose`, which cancels the run.
        """
        request, runtime = Request(inputs, **options), self.runtime.for_async_callers()
        return streaming.astream(runtime, request, check_kinds(kinds))

    def get_state(self, thread_id: ThreadId, step: int | None = None) -> StateSnapshot:
        """Return the thread as it is now, or as it was at `step`. Nothing is run or changed.

        Raises ThreadStateError if there is no such thread or step.
        """
        step = None if step is None else check_step(step)
        checkpoint = editing.find(self.runtime.storage, check_thread_id(thread_id), step)
        return editing.view(
            self.runtime.program, self.runtime.storage, checkpoint, is_newest=step is None
        )

    def history(
        self, thread_id: ThreadId, limit: int | None = None, before: int | None = None
    ) -> Iterator[StateSnapshot]:
        """Give the thread's steps, newest first. Each is loaded when it is asked for.

        `limit` is the most steps to give. With `before`, only steps with a lower number are given,
        so the last step of one page is the `before` of the next. An unknown thread has no steps.
        """
        if limit is not None:
            check_count("limit", limit, least=0)
        last = None if before is None else check_step(before) - 1
        runtime, thread_id = self.runtime, check_thread_id(thread_id)
        return islice(editing.history(runtime.program, runtime.storage, thread_id, last), limit)

    def update_state(self, thread_id: ThreadId, values: Mapping[str, Any]) -> StateSnapshot:
        """Fold `values` into the state through the reducers, as a new step.

        Open questions and answers are kept. The edit reaches paused subgraphs, and wins over what
        finished siblings wrote to the same key. Raises ThreadBusyError if the thread is running.
        """
        runtime, thread_id = self.runtime, check_thread_id(thread_id)
        edit = runtime.program.update_from(values, None) or as_dict("values", values)
        return editing.update_state(runtime.program, runtime.storage, thread_id, edit)

    def fork(
        self, thread_id: ThreadId, step: int | None = None, to: ThreadId | None = None
    ) -> StateSnapshot:
        """Start a new thread as a copy of one step of another, and return the copy's snapshot.

            app.fork("order", step=3, to="what-if")

        `to` is the new thread's id, and is required. `step` is the newest by default. The original
        is left as it is, and the steps before `step` are not copied. The copy has all its labels.
        A fork from the middle of a run continues when it is called with no inputs.

        Raises ThreadStateError if there is no such thread or step, or if `to` exists already.
        """
        if to is None:
            raise InvalidArgumentError("fork needs to=, the id of the new thread")
        step = None if step is None else check_step(step)
        runtime, thread_id = self.runtime, check_thread_id(thread_id)
        return editing.fork(runtime.program, runtime.storage, thread_id, step, check_thread_id(to))

    def recover_abandoned(
        self, deps: Deps | None = None, *, max_concurrency: int | None = None
    ) -> dict[str, GraphResult | Exception]:
        """Continue this graph's threads whose runners are gone, one after another.

        Returns each one's result or exception, by thread id. Any number of workers may call this
        at once, and each thread goes to one of them.
        """
        from .._worker.recovery import Recovery

        return drive(Recovery(self.runtime, deps, max_concurrency).recover_all())

    async def aget_state(self, thread_id: ThreadId, step: int | None = None) -> StateSnapshot:
        """Return the thread's snapshot as `get_state` does, without blocking the event loop."""
        return await self.runtime.storage.off_loop(self.get_state, thread_id, step)

    async def ahistory(
        self, thread_id: ThreadId, limit: int | None = None, before: int | None = None
    ) -> AsyncGenerator[StateSnapshot, None]:
        """Give the steps that `history` gives to `async for`, without blocking the event loop."""
        steps = self.history(thread_id, limit, before)
        while snapshot := await self.runtime.storage.off_loop(next, steps, None):
            yield snapshot

    async def aupdate_state(self, thread_id: ThreadId, values: Mapping[str, Any]) -> StateSnapshot:
        """Edit the state as `update_state` does, without blocking the event loop."""
        await editing.make_way(self.runtime.storage, check_thread_id(thread_id))
        return await self.runtime.storage.off_loop(self.update_state, thread_id, values)

    async def afork(
        self, thread_id: ThreadId, step: int | None = None, to: ThreadId | None = None
    ) -> StateSnapshot:
        """Copy a step to a new thread as `fork` does, without blocking the event loop."""
        return await self.runtime.storage.off_loop(self.fork, thread_id, step, to)

    async def arecover_abandoned(
        self, deps: Deps | None = None, *, max_concurrency: int | None = None
    ) -> dict[str, GraphResult | Exception]:
        """Continue abandoned threads as `recover_abandoned` does, on the running event loop."""
        from .._worker.recovery import Recovery

        recovery = Recovery(self.runtime.for_async_callers(), deps, max_concurrency)
        return await FOR_ASYNC_CALLERS.finish(recovery.recover_all())

    def to_mermaid(self) -> str:
        """The graph and its subgraphs as a Mermaid flowchart. Notebooks show it inline."""
        return to_mermaid(self.runtime.program)

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.to_mermaid()}```"


def _tracer_for(tracer: Any) -> Any:
    if tracer is None or tracer is False:
        return None
    if tracer is not True and not hasattr(tracer, "start_span"):
        raise GraphBuildError(f"tracer is True or an OpenTelemetry Tracer, not {tracer!r:.80}")
    try:
        from .._run.tracing import default_tracer
    except ModuleNotFoundError as error:
        raise GraphBuildError(
            f"tracing needs opentelemetry-api: install {DISTRIBUTION}[otel]"
        ) from error
    return default_tracer() if tracer is True else tracer

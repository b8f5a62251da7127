"""A graph that can be run."""

from collections.abc import Coroutine, Mapping
from functools import cached_property
from sys import intern
from typing import TYPE_CHECKING, Any, Final, get_args

from yaab._core import choose_engine, plan_supersteps
from yaab._values import register_annotations
from yaab.exceptions import GraphBuildError, InvalidArgumentError
from yaab.graph.admission import UNSET, Request
from yaab.graph.drivers import drive
from yaab.graph.result import GraphResult
from yaab.graph.run import Run
from yaab.graph.savers.base import Checkpointer
from yaab.graph.savers.foreign import as_saver
from yaab.graph.savers.journal import Durability
from yaab.graph.savers.loading import check_thread_id
from yaab.graph.savers.memory import MemorySaver, ScratchJournal
from yaab.graph.topology import Topology

if TYPE_CHECKING:
    from yaab.graph.builder import StateGraph

DEFAULT_THREAD: Final = "default"
DEFAULT_MAX_SUPERSTEPS: Final = 10_000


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
    ) -> None:
        if durability not in get_args(Durability):
            raise GraphBuildError(
                f"unknown durability {durability!r}: use 'sync', 'async' or 'exit'"
            )
        self.graph = graph
        self.durability = durability
        self.multi_turn = multi_turn
        self.engine, self._engine = choose_engine(engine)
        self._own_saver = MemorySaver()
        self.checkpointer = self._own_saver if checkpointer is None else checkpointer
        self._topology = Topology(graph)
        self._defaults = {key: channel.default for key, channel in graph.channels.items()}
        self._reducers = {
            key: channel.reducer
            if callable(channel.reducer)
            else intern(str.__str__(channel.reducer))
            for key, channel in graph.channels.items()
            if channel.reducer != "last_value"
        }
        register_annotations(graph.state_schema)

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
        self._saver = as_saver(checkpointer)

    @cached_property
    def supersteps(self) -> list[list[str]]:
        """The layers of the plain edges. Routers decide at run time, so they are left out."""
        nodes = self._topology.nodes
        edges = [(name, to.name) for name, node in nodes.items() for to in node.successors]
        return plan_supersteps(nodes, edges)

    def invoke(
        self,
        inputs: Mapping[str, Any] | None = None,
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
        request = _request(inputs, thread_id, resume, answers, restart)
        return drive(self._run(request, deps, max_supersteps, max_concurrency, False))

    async def ainvoke(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        thread_id: str | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        restart: bool = False,
        deps: Any = None,
        max_supersteps: int = DEFAULT_MAX_SUPERSTEPS,
        max_concurrency: int | None = None,
    ) -> GraphResult:
        """`invoke`, without blocking the event loop on the store."""
        request = _request(inputs, thread_id, resume, answers, restart)
        return await self._run(request, deps, max_supersteps, max_concurrency, True)

    def _run(
        self,
        request: Request,
        deps: Any,
        max_supersteps: int,
        max_concurrency: int | None,
        on_loop: bool,
    ) -> Coroutine[Any, Any, GraphResult]:
        if max_supersteps is not DEFAULT_MAX_SUPERSTEPS:
            _check_count("max_supersteps", max_supersteps)
        if max_concurrency is not None:
            _check_count("max_concurrency", max_concurrency)
        if request.is_named or request.is_answer or self._saver is not self._own_saver:
            journal = self._saver._journal(request.thread_id, self.durability, not on_loop)
        else:
            journal = ScratchJournal(self._own_saver, request.thread_id)
        return Run(self, journal, deps, max_supersteps, max_concurrency, on_loop).execute(request)


def _request(
    inputs: Any, thread_id: str | None, resume: Any, answers: Any, restart: bool
) -> Request:
    if inputs is not None and type(inputs) is not dict:
        inputs = _as_dict("inputs", inputs)
    if answers is not None:
        answers = _as_dict("answers", answers)
    if thread_id is None:
        return Request(DEFAULT_THREAD, False, inputs, resume, answers, restart)
    return Request(check_thread_id(thread_id), True, inputs, resume, answers, restart)


def _as_dict(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidArgumentError(f"{name} must be a dict, not {type(value).__name__}")
    return dict(value)


def _check_count(name: str, count: int) -> None:
    if not isinstance(count, int) or count < 1:
        raise InvalidArgumentError(f"{name} is an int of at least 1, not {count!r}")

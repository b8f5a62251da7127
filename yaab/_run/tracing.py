"""OpenTelemetry spans for runs, nodes and saves. Imported only for a graph that is traced.

Spans name their parents outright, and are current only around a node's own code. A sync run may
move to an event loop halfway, and a span made current before that could not be ended after.
"""

from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from inspect import isawaitable
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer

from .. import __version__
from .._program.commands import Update
from .._program.topology import Node
from .._storage.journal import Journal
from .._thread.admission import Request
from .._thread.result import GraphResult
from .drivers import Lane
from .run import Run
from .subgraph import ChildRun
from .tasks import PAUSED, Attempt, Settled
from .thread_run import ThreadRun


def default_tracer() -> Tracer:
    return trace.get_tracer("yaab.graph", __version__)


@contextmanager
def _ending(span: Span) -> Iterator[None]:
    """An error's message may quote the state, so only its type is recorded."""
    try:
        yield
    except BaseException as error:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR)
        raise
    finally:
        span.end()


def _current(span: Span) -> AbstractContextManager[Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


class _TracedNodes(Run):
    __slots__ = ()

    is_traced = True

    tracer: Tracer
    span: Span
    node_spans: dict[int, Span]

    def start_span(self, name: str, attributes: dict[str, Any]) -> Span:
        attributes["yaab.thread_id"] = self.thread_id
        parent = trace.set_span_in_context(self.span)
        return self.tracer.start_span(name, parent, attributes=attributes)

    def attempt(self, node: Node, index: int, number: int = 1) -> Update | Attempt:
        if number == 1:
            name = self.scope + node.name
            attributes = {"yaab.node": name, "yaab.step": self.ledger.step + 1}
            self.node_spans[index] = self.start_span(f"yaab.node {name}", attributes)
        span = self.node_spans[index]
        span.set_attribute("yaab.attempts", number)
        with _current(span):
            outcome = super().attempt(node, index, number)
        if number == 1 and not isinstance(outcome, Attempt):
            self.node_spans.pop(index).end()
        return outcome

    async def settle(self, attempt: Attempt, lane: Lane) -> Settled:
        span = self.node_spans[attempt.index]
        try:
            with _ending(span):
                outcome = await super().settle(attempt, lane)
                span.set_attribute("yaab.paused", outcome is PAUSED)
                return outcome
        finally:
            del self.node_spans[attempt.index]

    async def _wait_for(self, attempt: Attempt, lane: Lane) -> Any:
        if not isawaitable(attempt.result):
            return await super()._wait_for(attempt, lane)
        await lane.enter_loop(attempt.result)
        with _current(self.node_spans[attempt.index]):
            return await super()._wait_for(attempt, lane)


class _TracedChild(_TracedNodes, ChildRun):
    async def execute(self) -> Any:
        outer: Any = self.parent
        self.tracer, self.span, self.node_spans = outer.tracer, outer.node_spans[self._index], {}
        return await super().execute()


class TracedRun(_TracedNodes, ThreadRun):
    child_class = _TracedChild

    async def execute(self, request: Request) -> GraphResult:
        self.tracer, self.node_spans = self.app._tracer, {}
        attributes = {"yaab.thread_id": self.thread_id, "yaab.graph": self.app.name or ""}
        self.span = self.tracer.start_span("yaab.run", attributes=attributes)
        traced: Any = _TracedSaves(self, self.journal)
        self.journal = traced
        with _ending(self.span):
            result = await super().execute(request)
            self.span.set_attributes(
                {"yaab.steps": result.steps, "yaab.paused": result.interrupted}
            )
            return result


class _TracedSaves:
    def __init__(self, run: _TracedNodes, journal: Journal) -> None:
        self._run = run
        self._journal = journal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._journal, name)

    def save(self, step: int, status: str) -> Awaitable[None] | None:
        span = self._run.start_span("yaab.save", {"yaab.step": step, "yaab.status": status})
        with ExitStack() as ending:
            ending.enter_context(_ending(span))
            waiting = self._journal.save(step, status)
            return waiting and _finish(waiting, ending.pop_all())


async def _finish(waiting: Awaitable[None], ending: ExitStack) -> None:
    with ending:
        await waiting

"""OpenTelemetry spans for runs, nodes and saves. Imported only for a graph that is traced.

Spans name their parents outright, and are current only around a node's own code. A sync run may
move to an event loop halfway, and a span made current before that could not be ended after.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from inspect import isawaitable
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer

from .._distribution import __version__
from .._needs import Need, Waiter, Work
from .._thread.views import GraphResult
from .scope import Save, Scope
from .tasks import PAUSED


def default_tracer() -> Tracer:
    return trace.get_tracer("yaab.graph", __version__)


class Spans:
    """Those of one call."""

    def __init__(self, tracer: Tracer, thread_id: str) -> None:
        self._tracer = tracer
        self._thread_id = thread_id
        #: By task key. The run's own is under "".
        self._open: dict[str, Span] = {}

    def run(self, graph: str | None, work: Work[GraphResult]) -> Work[GraphResult]:
        attributes = {"yaab.thread_id": self._thread_id, "yaab.graph": graph or ""}
        span = self._open[""] = self._tracer.start_span("yaab.run", attributes=attributes)
        with _ending(span):
            result = yield from work
            span.set_attributes({"yaab.steps": result.steps, "yaab.paused": result.interrupted})
            return result

    def task(
        self, scope: Scope, key: str, name: str, work: Work[Any], attempts: Callable[[], int]
    ) -> Work[Any]:
        attributes = {"yaab.node": name, "yaab.step": scope.thread_step + 1}
        span = self._open[key] = self._start(f"yaab.node {name}", scope.key, attributes)
        with _ending(span):
            try:
                result = yield from work
            finally:
                span.set_attribute("yaab.attempts", attempts())
                del self._open[key]
            span.set_attribute("yaab.paused", result is PAUSED)
            return result

    def attempt(self, key: str, fn: Callable[..., Any]) -> Callable[..., Any]:
        span = self._open[key]

        def call(*arguments: Any) -> Any:
            with _current(span):
                result = fn(*arguments)
            return finish(result) if isawaitable(result) else result

        async def finish(awaitable: Awaitable[Any]) -> Any:
            with _current(span):
                return await awaitable

        return call

    def saving(self, save: Save) -> Save:
        def traced(step: int, status: str) -> Need | None:
            span = self._start("yaab.save", "", {"yaab.step": step, "yaab.status": status})
            with ExitStack() as ending:
                ending.enter_context(_ending(span))
                need = save(step, status)
                return need and _Spanned(need, ending.pop_all())

        return traced

    def _start(self, name: str, parent: str, attributes: dict[str, Any]) -> Span:
        attributes["yaab.thread_id"] = self._thread_id
        context = trace.set_span_in_context(self._open[parent])
        return self._tracer.start_span(name, context, attributes=attributes)


class _Spanned(Need):
    """A commit, after which a span ends."""

    def __init__(self, need: Need, ending: ExitStack) -> None:
        self._need = need
        self._ending = ending

    def block(self, driver: Waiter) -> None:
        with self._ending:
            self._need.block(driver)

    async def suspend(self, driver: Waiter) -> None:
        with self._ending:
            await self._need.suspend(driver)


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

import asyncio

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.graphs import chain, siblings
from tests.processes import run_python
from yaab.exceptions import GraphBuildError
from yaab.graph import START, RetryPolicy, StateGraph


class Recorder:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = provider.get_tracer("test")

    def named(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def parents(self):
        spans = self._exporter.get_finished_spans()
        names = {span.context.span_id: span.name for span in spans}
        return {span.name: span.parent and names[span.parent.span_id] for span in spans}


@pytest.fixture
def spans():
    return Recorder()


def test_nodes_and_saves_are_spans_of_their_run(spans, saver, invoke):
    app = chain(a=lambda s: {"n": 1}, b=lambda s: None).compile(saver, tracer=spans.tracer)
    assert invoke(app, {}, thread_id="t").state["n"] == 1
    assert spans.parents() == {
        "yaab.run": None,
        "yaab.node a": "yaab.run",
        "yaab.node b": "yaab.run",
        "yaab.save": "yaab.run",
    }
    assert [span.attributes["yaab.step"] for span in spans.named("yaab.save")] == [0, 1, 2]
    assert spans.named("yaab.run")[0].attributes["yaab.thread_id"] == "t"


@pytest.mark.parametrize("max_concurrency", [None, 3])
def test_what_a_node_traces_is_inside_its_own_span(spans, invoke, max_concurrency):
    def plain(state):
        spans.tracer.start_span("from plain").end()

    async def waits(state):
        await asyncio.sleep(0)
        spans.tracer.start_span("from waits").end()

    graph = siblings(plain=plain, waits=waits, child=chain(inner=lambda s: None))
    with spans.tracer.start_as_current_span("request") as request:
        invoke(graph.compile(tracer=spans.tracer), {}, max_concurrency=max_concurrency)
        assert trace.get_current_span() is request
    parents = spans.parents()
    assert parents["from plain"] == "yaab.node plain"
    assert parents["from waits"] == "yaab.node waits"
    assert parents["yaab.node child/inner"] == "yaab.node child"
    assert parents["yaab.run"] == "request"


def test_a_failure_is_recorded_by_its_type_alone(spans, invoke):
    def fail(state):
        raise ValueError("card 4111")

    graph = StateGraph().add_node("a", fail, retry=RetryPolicy(backoff=0)).add_edge(START, "a")
    with pytest.raises(ValueError, match="card"):
        invoke(graph.compile(tracer=spans.tracer), {})
    [node], [run] = spans.named("yaab.node a"), spans.named("yaab.run")
    assert (node.attributes["yaab.attempts"], node.attributes["error.type"]) == (3, "ValueError")
    assert not node.status.is_ok
    assert not run.status.is_ok
    assert "card" not in node.to_json() + run.to_json()


def test_a_pause_is_not_an_error(spans, invoke):
    invoke(chain(ask=lambda s, ctx: ctx.interrupt("ok?")).compile(tracer=spans.tracer), {})
    [node] = spans.named("yaab.node ask")
    assert node.status.is_ok
    assert node.attributes["yaab.paused"]


def test_true_means_the_global_tracer():
    assert chain(a=lambda s: {"n": 1}).compile(tracer=True).invoke({}).state["n"] == 1
    with pytest.raises(GraphBuildError, match="Tracer"):
        chain(a=lambda s: None).compile(tracer="yes")


def test_a_graph_that_is_not_traced_never_imports_opentelemetry():
    code = """
import sys
from yaab.graph import StateGraph
StateGraph().add_node("a", lambda s: None).set_entry_point("a").compile().invoke({})
print("opentelemetry" in sys.modules)
"""
    assert run_python(code) == "False\n"

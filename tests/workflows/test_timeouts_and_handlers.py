"""`timeout=` and `on_error=`."""

import asyncio

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, asked, chain, noop, siblings
from tests.waiting import PATIENCE, forever
from tests.workflows.shapes import alone, echo, mapped, nested
from yaab.exceptions import GraphBuildError, NodeTimeoutError
from yaab.graph import Command

BRIEF = 0.01


async def hang(state):
    await forever()


def name_the_error(state, error):
    return echo(type(error).__name__)


def test_a_timeout_names_its_node_and_fails_the_thread(invoke):
    app = alone(hang, timeout=BRIEF).compile()
    with pytest.raises(NodeTimeoutError, match="'work'"):
        invoke(app, {}, thread_id="t")
    assert app.get_state("t").status == "failed"


def test_each_attempt_has_the_timeout_anew(invoke):
    async def work(state, ctx):
        return await forever() if ctx.attempt < 3 else echo(ctx.timeout)

    result = invoke(alone(work, timeout=BRIEF, retry=AT_ONCE).compile(), {})
    assert (result.state["log"], result.retries) == ([BRIEF], {"work": 2})


def test_a_nodes_own_timeout_error_is_left_as_it_is(invoke):
    async def work(state):
        raise TimeoutError

    app = alone(work, timeout=PATIENCE, on_error=name_the_error).compile()
    assert invoke(app, {}).state["log"] == ["TimeoutError"]


def test_a_timeout_stops_a_whole_subgraph(invoke):
    child = siblings(a=hang, b=hang)
    app = alone(child, timeout=BRIEF, on_error=name_the_error).compile()
    assert invoke(app, {}).state["log"] == ["NodeTimeoutError"]


@pytest.mark.parametrize(
    ("node", "timeout"), [(noop, 1), (chain(a=noop), 1), (hang, 0), (hang, "1"), (hang, -1)]
)
def test_a_timeout_that_cannot_work_is_refused(node, timeout):
    with pytest.raises(GraphBuildError, match="'work'"):
        alone(node, timeout=timeout)


def test_the_handler_runs_once_retries_are_spent_on_an_unspoilt_state(engine, invoke):
    def work(state):
        state["log"].append("spoilt")
        raise Boom("why")

    graph = alone(work, retry=AT_ONCE, on_error=lambda s, error: echo((len(s["log"]), str(error))))
    result = invoke(graph.compile(engine=engine), {"log": []})
    assert (result.state["log"], result.retries) == ([(0, "why")], {"work": 2})


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_each_send_item_is_handled_by_itself(engine, invoke, max_concurrency):
    async def handle(n, error):
        await asyncio.sleep(0)
        return echo(f"not {n}")

    app = mapped(lambda n: echo(6 // n), [1, 0, 2], on_error=handle).compile(engine=engine)
    assert invoke(app, {}, max_concurrency=max_concurrency).state["log"] == [6, "not 0", 3]


def test_a_handler_may_route():
    graph = alone(Logs("x", failures=1), on_error=lambda s, error: Command(goto="fallback"))
    app = graph.add_node("fallback", Logs("fallback")).compile()
    assert app.invoke({}).state["log"] == ["fallback"]


def test_a_handler_that_raises_keeps_the_nodes_error_and_the_thread_continues():
    app = alone(Logs("x", failures=1), on_error=lambda s, error: 1 / 0).compile()
    with pytest.raises(ZeroDivisionError) as caught:
        app.invoke({}, thread_id="t")
    assert isinstance(caught.value.__context__, Boom)
    assert "on_error of node 'work'" in caught.value.__notes__[0]
    assert app.invoke(thread_id="t").state["log"] == ["x"]


def test_a_question_is_not_an_error():
    assert asked(alone(Asks("?"), on_error=name_the_error).compile().invoke({})) == ["?"]


@pytest.mark.parametrize("depth", [0, 1])
def test_a_handled_subgraph_leaves_no_writes_and_no_questions(depth, engine):
    graph = alone(
        siblings(a=Logs("a"), ask=Asks("stale?"), b=Logs("b", failures=1)), on_error=name_the_error
    )
    graph.add_node("then", Asks("fresh?")).add_edge("work", "then")
    app = nested(graph, depth).compile(engine=engine)
    assert asked(app.invoke({}, thread_id="t")) == ["fresh?"]
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["Boom", "yes"]

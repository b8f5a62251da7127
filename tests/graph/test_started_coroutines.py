"""The native loop starts an async node itself, and leaves it to the driver once it has to wait."""

import asyncio
from contextvars import ContextVar

import pytest

from yaab.graph import END, START, MemorySaver, StateGraph, current_context

pytestmark = pytest.mark.parametrize("engine", ["native", "python"])
mark = ContextVar("mark", default=None)


def chain(engine, *nodes):
    graph, last = StateGraph(), START
    for index, node in enumerate(nodes):
        graph.add_node(f"n{index}", node).add_edge(last, last := f"n{index}")
    return graph.add_edge(last, END).compile(MemorySaver(), engine=engine)


async def count(state):
    return {"count": state["count"] + 1}


def test_a_node_keeps_its_task_and_its_variables_across_a_wait(engine):
    async def wait(state):
        before, task = mark.get(), asyncio.current_task()
        mark.set(state["count"])
        async with asyncio.timeout(60):
            await asyncio.sleep(0.001)
        assert asyncio.current_task() is task
        return {"seen": [*state["seen"], (before, mark.get())]}

    app = chain(engine, count, wait, count, wait)
    result = asyncio.run(app.ainvoke({"count": 0, "seen": []}, thread_id="t"))
    assert result.state == {"count": 2, "seen": [(None, 1), (None, 2)]}


@pytest.mark.parametrize("waits", [False, True])
def test_a_question_before_any_wait_pauses_at_its_own_step(engine, waits):
    async def ask(state):
        context = current_context()
        if waits:
            await asyncio.sleep(0)
        return {"answer": context.interrupt("Go on?")}

    app = chain(engine, count, count, ask, count)
    assert asyncio.run(app.ainvoke({"count": 0}, thread_id="t")).steps == 2
    assert app.get_state("t").next == ["n2"]
    result = asyncio.run(app.ainvoke(resume="yes", thread_id="t"))
    assert result.state == {"count": 3, "answer": "yes"}


@pytest.mark.parametrize(
    ("error", "status"), [(KeyError, "failed"), (asyncio.CancelledError, "cancelled")]
)
def test_an_error_before_any_wait_keeps_the_earlier_steps(engine, error, status):
    async def fail(state):
        raise error

    app = chain(engine, count, count, fail)
    with pytest.raises(error):
        asyncio.run(app.ainvoke({"count": 0}, thread_id="t"))
    stored = app.get_state("t")
    assert (stored.status, stored.state, stored.next) == (status, {"count": 2}, ["n2"])

"""The life of a thread in which much goes wrong, for a process to repeat."""

import asyncio

import pytest

from tests.graphs import Boom, unwired
from tests.values.samples import Message, Task
from yaab.exceptions import InvalidUpdateError, SerializationError, ThreadStateError
from yaab.graph import END, Channel

STEPS_PER_THREAD = 100
TEXT = "a text that every step writes"
MISHAPS = {10: Boom, 30: SerializationError, 50: InvalidUpdateError}


def step(state, ctx):
    n = state["n"]
    state["draft"].data = [n, TEXT]
    mishap = ctx.deps.pop(n, None)
    if mishap is Boom:
        raise Boom(TEXT)
    if mishap is SerializationError:
        return {"log": [TEXT, Task(1j)]}
    if mishap is InvalidUpdateError:
        return {"n": TEXT}
    entry = ctx.interrupt(TEXT) if n == 70 else Task(n, {TEXT: (n, 2**70)})
    return {"n": 1, "log": [entry]}


def compile_on(saver, durability, at_each_step):
    def node(state, ctx):
        at_each_step()
        return step(state, ctx)

    graph = unwired({"n": Channel("add", 0), "log": Channel("append")}, step=node)
    graph.add_conditional_edges("step", lambda s: END if s["n"] == STEPS_PER_THREAD else "step")
    return graph.set_entry_point("step").compile(saver, durability=durability)


def live_and_die(app, is_async):
    """One thread, from its first step to its deletion."""
    mishaps, inputs = dict(MISHAPS), {"draft": Message(title=TEXT)}

    def invoke(*inputs, **options):
        options |= {"thread_id": "t", "deps": mishaps, "max_supersteps": STEPS_PER_THREAD}
        if is_async:
            return asyncio.run(app.ainvoke(*inputs, **options))
        return app.invoke(*inputs, **options)

    for mishap in MISHAPS.values():
        with pytest.raises(mishap):
            invoke(inputs)
        inputs = None
    assert invoke().interrupts
    assert invoke(resume=TEXT).state["n"] == STEPS_PER_THREAD
    with pytest.raises(ThreadStateError):
        invoke(resume=TEXT)
    assert len(app.checkpointer.threads()) == 1
    app.checkpointer.prune("t", keep_last=1)
    app.checkpointer.delete_thread("t")

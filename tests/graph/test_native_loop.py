"""The native loop and the plain step cannot be told apart."""

import asyncio
from contextlib import suppress

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, chain, counter, siblings
from yaab.exceptions import InvalidUpdateError, SerializationError, StepLimitError, ThreadStateError
from yaab.graph import Channel, Command


async def awaits(state):
    await asyncio.sleep(0)
    return {"log": ["awaited"]}


def fails_at_three(state):
    if state["n"] == 3:
        raise Boom


GRAPHS = {
    "loop": lambda: counter(6),
    "step limit": lambda: counter(100),
    "failure": lambda: counter(6, fails_at_three),
    "refused update": lambda: counter(6, lambda state: {"n": "x"} if state["n"] == 3 else None),
    "unsavable": lambda: counter(6, lambda state: {"x": object()} if state["n"] == 3 else None),
    "in place": lambda: counter(6, lambda state: state.update(seen=state["n"])),
    "async": lambda: chain(a=Logs("a"), b=awaits, c=awaits, d=Logs("d")),
    "retry": lambda: chain(a=Logs("a"), b=(Logs("b", failures=1), AT_ONCE), c=Logs("c")),
    "question": lambda: chain(a=Logs("a"), b=Asks("?"), c=Logs("c")),
    "once": lambda: chain(a=lambda state, ctx: ctx.once("x", dict), b=Logs("b")),
    "command": lambda: chain(a=Logs("a"), b=lambda state: Command({"log": ["b"]}), c=Logs("c")),
    "siblings": lambda: siblings(a=Logs("a"), b=Logs("b"), then=Logs("then")),
    "subgraph": lambda: chain({"n": Channel("add", 0)}, child=counter(6), after=Logs("after")),
}


def history_of(graph, saver, engine):
    """Of two runs, since the native loop only follows routes that the plain step has worked out."""
    app = graph.compile(saver, engine=engine)
    for _ in range(2):
        with suppress(Boom, InvalidUpdateError, SerializationError, StepLimitError):
            if app.invoke({}, thread_id=engine, max_supersteps=10).interrupted:
                app.invoke(thread_id=engine, resume="yes")
    return [
        (step.step, step.state, step.next, step.status, (step.error or "").replace(engine, ""))
        for step in app.history(engine)
    ]


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
@pytest.mark.parametrize("name", GRAPHS)
def test_both_write_the_same_history(name, kind, new_place):
    with new_place(kind).open() as saver:
        native = history_of(GRAPHS[name](), saver, "native")
        assert len(native) > 4
        assert native == history_of(GRAPHS[name](), saver, "python")


def test_a_context_that_outlived_its_step_is_refused_in_every_run(engine):
    contexts = []

    def misuses(state):
        with pytest.raises(ThreadStateError, match="outlived its step"):
            print(contexts[-1].idempotency_key)

    app = chain(keeps=lambda state, ctx: contexts.append(ctx), b=misuses).compile(engine=engine)
    assert [app.invoke({}).steps for _ in range(2)] == [2, 2]

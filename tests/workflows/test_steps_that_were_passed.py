"""A step that the run got past holds none of the next step's work, however much that was."""

import pytest

from tests.graphs import chain, counter, unwired
from yaab.graph import START, Channel, Send


@pytest.mark.parametrize(("kind", "steps"), [("memory", 3000), ("sqlite", 100)])
def test_a_fork_from_before_a_long_subgraph_runs_all_of_it(kind, steps, new_place):
    seen = []
    child = counter(steps, lambda state: seen.append(state["n"]))
    with new_place(kind).open() as saver:
        app = chain({"n": Channel("add", 0)}, child=child).compile(saver)
        app.invoke({}, thread_id="t")
        seen.clear()
        app.fork("t", 0, to="fork")
        app.invoke(thread_id="fork")
    assert seen == list(range(steps))


def test_the_step_before_many_sends_has_them_all_to_come(new_place):
    charged = []

    def pay(number, ctx):
        ctx.once("charge", lambda: charged.append(number))
        for name in "abcd":
            ctx.once(name, int)

    graph = unwired(pay=pay)
    graph.add_conditional_edges(START, lambda state: [Send("pay", n) for n in range(50)])
    with new_place("sqlite").open() as saver:
        app = graph.compile(saver)
        app.invoke({}, thread_id="t")
        assert [len(snapshot.next) for snapshot in app.history("t")] == [0, 50]
        app.fork("t", 0, to="fork")
        app.invoke(thread_id="fork")
    assert charged == 2 * list(range(50))

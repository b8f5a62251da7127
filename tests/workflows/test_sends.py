import asyncio
from collections import Counter

import pytest

from tests.graphs import AT_ONCE, Boom, Logs, asked, unwired
from tests.waiting import soon
from tests.workflows.shapes import echo, in_turn, mapped
from yaab.exceptions import InvalidUpdateError, SerializationError
from yaab.graph import END, Send


def planned(router, plan=None):
    graph = unwired(plan=plan or Logs("plan"), work=echo, other=Logs("other"))
    return graph.set_entry_point("plan").add_conditional_edges("plan", router)


@pytest.mark.parametrize("max_concurrency", [None, 4])
def test_each_send_is_a_task_and_the_next_node_runs_once(engine, invoke, max_concurrency):
    graph = mapped(echo, [1, 1, None, {"a": 2}]).add_node("after", Logs("after"))
    app = graph.add_edge("work", "after").compile(engine=engine)
    result = invoke(app, {}, max_concurrency=max_concurrency)
    assert (result.state["log"], result.steps) == ([1, 1, None, {"a": 2}, "after"], 2)


@pytest.mark.parametrize(
    ("choice", "log"),
    [
        ([], []),
        (Send("work", 1), [1]),
        ([Send("work", 1), "other", END, Send("work", 2), "other"], [1, "other", 2]),
    ],
)
def test_a_router_may_mix_sends_and_names(choice, log, engine):
    app = planned(lambda s: choice).compile(engine=engine)
    assert app.invoke({}).state["log"] == ["plan", *log]


def test_a_node_can_send_to_itself_again(engine):
    graph = mapped(echo, [0]).add_conditional_edges(
        "work", lambda s: [Send("work", len(s["log"]))] * 2 if len(s["log"]) < 4 else END
    )
    assert graph.compile(engine=engine).invoke({}).state["log"] == [0, 1, 1, 3, 3]


def test_results_fold_in_order_whatever_order_they_finish_in(engine, invoke):
    turns = [asyncio.Event() for _ in range(4)]
    turns[-1].set()

    async def work(n):
        await soon(turns[n].wait())
        turns[n - 1].set()
        return echo(n)

    assert invoke(mapped(work, range(4)).compile(engine=engine), {}).state["log"] == [0, 1, 2, 3]


def test_no_more_items_run_at_once_than_allowed(invoke):
    running = Counter()

    async def work(n):
        running["now"] += 1
        running["most"] = max(running["most"], running["now"])
        await asyncio.sleep(0)
        running["now"] -= 1

    invoke(mapped(work, range(20)).compile(), {}, max_concurrency=3)
    assert running["most"] == 3


def test_every_attempt_gets_its_own_copy_of_the_argument(engine):
    shared = []

    def work(arg, ctx):
        arg.append(ctx.attempt)
        assert ctx.attempt == 2
        return echo(arg)

    result = mapped(work, [shared, shared], retry=AT_ONCE).compile(engine=engine).invoke({})
    assert (result.state["log"], result.retries, shared) == ([[2], [2]], {"work": 2}, [])


def test_each_item_has_its_own_question(checkpointer, engine, invoke):
    app = mapped(lambda n, ctx: echo((n, ctx.interrupt(n))), range(3))
    app = app.compile(checkpointer, engine=engine)
    first, second, third = invoke(app, {}, thread_id="t").interrupts
    assert asked(invoke(app, thread_id="t", answers={second.id: "b"})) == [0, 2]
    result = invoke(app, thread_id="t", answers={third.id: "c", first.id: "a"})
    assert result.state["log"] == [(0, "a"), (1, "b"), (2, "c")]


def test_after_a_failure_only_unfinished_items_run(checkpointer, engine, invoke):
    items = [Logs(n, failures=n == 2) for n in range(4)]
    app = mapped(lambda n: items[n](n), range(4)).compile(checkpointer, engine=engine)
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t")
    assert app.get_state("t").next == ["work", "work"]
    assert invoke(app, thread_id="t").state["log"] == [0, 1, 2, 3]
    assert [item.calls for item in items] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("send", "error", "words"),
    [
        (Send("nowhere", 1), InvalidUpdateError, "'plan'.*'nowhere'"),
        (Send(END, 1), InvalidUpdateError, f"'plan'.*{END}"),
        (Send("work", {"lock": object()}), SerializationError, "'plan'.*'lock'"),
    ],
)
def test_a_bad_send_is_named_and_only_the_router_runs_again(
    send, error, words, checkpointer, engine
):
    plan = Logs("plan")
    app = planned(in_turn([send], [Send("work", 1)]), plan).compile(checkpointer, engine=engine)
    with pytest.raises(error, match=words):
        app.invoke({}, thread_id="t")
    assert app.get_state("t").state == {"log": ["plan"]}
    assert app.invoke(thread_id="t").state == {"log": ["plan", 1]}
    assert plan.calls == 1

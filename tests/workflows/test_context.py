"""`ctx.once`, and what a node is told about its task."""

import asyncio
import signal
from itertools import count

import pytest

from tests.graphs import AT_ONCE, Boom, chain
from tests.processes import die
from tests.workflows.shapes import alone, echo, in_turn, mapped, nested
from yaab.exceptions import InvalidArgumentError, SerializationError
from yaab.graph import GraphContext


def with_once(effect, then):
    return lambda state, ctx: then(ctx.once("effect", effect), ctx)


def with_aonce(effect, then):
    async def later():
        await asyncio.sleep(0)
        return effect()

    async def node(state, ctx):
        return then(await ctx.aonce("effect", later), ctx)

    return node


both_forms = pytest.mark.parametrize("guarded", [with_once, with_aonce])


@both_forms
@pytest.mark.parametrize("depth", [0, 2])
def test_an_effect_happens_once_across_retries_pauses_and_failures(
    guarded, depth, checkpointer, engine
):
    effects, calls = count(), count()

    def then(result, ctx):
        result.append("changed by an attempt")
        answer = ctx.interrupt("?")
        if next(calls) < 4:
            raise Boom
        return echo((*result, answer))

    graph = alone(guarded(lambda: [next(effects)], then), retry=AT_ONCE)
    app = nested(graph, depth).compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    with pytest.raises(Boom):
        app.invoke(thread_id="t", resume="yes")
    assert app.invoke(thread_id="t").state["log"] == [(0, "changed by an attempt", "yes")]


def paying(guarded, ledger, then):
    return nested(alone(guarded(lambda: ledger.add("paid"), then)), 1)


def die_after_paying(parent, place, guarded, ledger):
    paying(guarded, ledger, lambda *_: die()).compile(place.open()).invoke({}, thread_id="t")


@both_forms
def test_an_effect_is_stored_before_the_node_goes_on(guarded, spawn, place, ledger):
    assert spawn(die_after_paying, place, guarded, ledger).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = paying(guarded, ledger, lambda result, ctx: echo(result)).compile(saver)
        assert app.invoke(thread_id="t").state["log"] == [None]
    assert ledger.counts() == {"paid": 1}


@both_forms
@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_every_task_has_its_own_effect(guarded, checkpointer, invoke, max_concurrency):
    graph = mapped(guarded(count().__next__, lambda n, ctx: echo(n)), "ab")
    graph.add_conditional_edges("work", lambda s: "work" if len(s["log"]) < 4 else [])
    result = invoke(graph.compile(checkpointer), {}, max_concurrency=max_concurrency)
    assert sorted(result.state["log"]) == [0, 1, 2, 3]


def test_an_effect_that_raises_is_tried_again():
    divisors = iter([0, 1])
    node = with_once(lambda: 1 // next(divisors), lambda n, ctx: echo((n, ctx.attempt)))
    assert alone(node, retry=AT_ONCE).compile().invoke({}).state["log"] == [(1, 2)]


@both_forms
def test_an_effect_whose_result_cannot_be_saved_is_not_retried(guarded):
    effects = count()
    app = alone(guarded(lambda: (next(effects), object()), None), retry=AT_ONCE).compile()
    with pytest.raises(SerializationError, match=r"'work'.*once effect"):
        app.invoke({})
    assert next(effects) == 1


def test_a_swallowed_question_lets_no_effect_through():
    effects = []

    def work(state, ctx):
        try:
            ctx.interrupt("?")
        finally:
            ctx.once("pay", lambda: effects.append("paid"))

    assert alone(work).compile().invoke({}).interrupted
    assert effects == []


@pytest.mark.parametrize(("name", "fn"), [("a", lambda: asyncio.sleep(0)), (7, int)])
def test_once_refuses_an_async_function_and_a_name_that_is_no_text(name, fn):
    with pytest.raises(InvalidArgumentError):
        alone(lambda s, ctx: ctx.once(name, fn)).compile().invoke({})


def test_a_context_is_of_no_use_after_its_step():
    kept = []
    graph = chain(a=lambda s, ctx: kept.append(ctx), b=lambda s: kept[0].once("late", int))
    with pytest.raises(asyncio.CancelledError, match="'a' has ended"):
        graph.compile().invoke({})


def test_a_context_made_by_hand_lets_a_node_be_tested():
    ctx = GraphContext()
    ctx.emit("ignored")
    assert (ctx.once("a", int), asyncio.run(ctx.aonce("a", str))) == (0, "")
    assert (ctx.attempt, ctx.timeout) == (1, None)


@pytest.mark.parametrize("depth", [0, 1])
def test_the_idempotency_key_outlasts_retries_pauses_and_edits(depth, checkpointer):
    keys = []

    def work(state, ctx):
        keys.append(ctx.idempotency_key)
        assert ctx.attempt == 2
        ctx.interrupt("?")

    app = nested(alone(work, retry=AT_ONCE), depth).compile(checkpointer)
    app.invoke({}, thread_id="t")
    app.update_state("t", {"edited": True})
    app.invoke(thread_id="t", resume="yes")
    assert keys == keys[:1] * 4


def test_no_two_tasks_share_an_idempotency_key():
    child = mapped(lambda arg, ctx: echo(ctx.idempotency_key), "aa")
    graph = mapped(child, [{}, {}]).add_conditional_edges("work", in_turn(*["work", []] * 3))
    app = graph.compile()
    keys = [key for name in "ttu" for key in app.invoke({}, thread_id=name).state["log"]]
    assert len(set(keys)) == len(keys) == 18

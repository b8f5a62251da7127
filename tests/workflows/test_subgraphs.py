import asyncio
import operator
from itertools import count
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from tests.graphs import (
    AT_ONCE,
    Asks,
    Boom,
    Logs,
    as_async,
    asked,
    chain,
    counter,
    ids_by_node,
    siblings,
    unwired,
)
from tests.waiting import soon
from tests.workflows.shapes import alone, echo, in_turn, mapped, nested, typed
from yaab.exceptions import (
    InvalidUpdateError,
    SerializationError,
    StepLimitError,
    ThreadStateError,
)
from yaab.graph import START, Channel, Overwrite

at_any_depth = pytest.mark.parametrize("depth", [1, 3])


class Shared(TypedDict):
    log: Annotated[list, operator.add]


class WithDraft(BaseModel):
    log: Annotated[list[str], operator.add] = []
    draft: str = "none"


@at_any_depth
def test_the_parent_gains_only_what_the_child_added(depth, engine, invoke):
    child = chain(a=Logs("a"), b=as_async(lambda s: {"log": len(s["log"]), "last": "b"}))
    result = invoke(nested(child, depth).compile(engine=engine), {"log": ["input"], "kept": 1})
    assert (result.state, result.steps) == ({"log": ["input", "a", 2], "kept": 1, "last": "b"}, 1)


@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_sibling_subgraphs_see_and_undo_nothing_of_each_other(engine, invoke, max_concurrency):
    first = chain(a=lambda s: {"log": "a", "key": "new"}).compile()
    second = chain(b=Logs("b"), look=lambda s: echo((s["key"], *s["log"])))
    app = siblings(first=first, second=second).compile(engine=engine)
    state = invoke(app, {"key": "old"}, max_concurrency=max_concurrency).state
    assert state == {"log": ["a", "b", ("old", "b")], "key": "new"}


def test_async_nodes_of_sibling_subgraphs_run_together(invoke):
    barrier = asyncio.Barrier(2)

    async def meet(state):
        await soon(barrier.wait())
        return echo("met")

    child = nested(chain(meet=meet), 1)
    assert invoke(siblings(a=child, b=child).compile(), {}).state["log"] == ["met", "met"]


def test_a_childs_own_keys_stay_inside_it_across_a_pause(checkpointer, engine):
    child = typed(
        WithDraft,
        write=lambda s: {"draft": "text"},
        ask=lambda s, ctx: {"log": [ctx.interrupt("?"), s.draft]},
    )
    app = typed(Shared, child=child).compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state == {"log": ["yes", "text"]}


def test_a_typed_child_starts_an_unwritten_channel_at_its_own_default():
    app = chain(child=typed(WithDraft, a=Logs("a"))).compile()
    assert app.invoke({"other": 1}).state == {"log": ["a"], "other": 1}


def test_a_key_that_only_the_child_reduces_arrives_as_its_last_value(engine):
    app = chain({}, child=counter(5)).compile(engine=engine)
    assert app.invoke({"n": 2}).state == {"n": 5}


def test_a_child_starts_afresh_each_time_it_is_reached(engine):
    graph = alone(chain(a=Logs("a"), ask=Asks("?")))
    app = graph.add_conditional_edges("work", in_turn("work", [])).compile(engine=engine)
    first = app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume=1).interrupts[0].id != first.interrupts[0].id
    assert app.invoke(thread_id="t", resume=2).state["log"] == ["a", 1, "a", 2]


@at_any_depth
def test_a_child_resumes_where_it_paused(depth, checkpointer, engine, invoke):
    before = Logs("before")
    graph = nested(chain(before=before, ask=Asks("1?", "2?"), after=Logs("after")), depth)
    app = graph.compile(checkpointer, engine=engine)
    [question] = invoke(app, {}, thread_id="t").interrupts
    assert question.node == "child/" * depth + "ask"
    invoke(app, thread_id="t", resume=1)
    assert asked(invoke(app, thread_id="t")) == ["2?"]
    assert invoke(app, thread_id="t", resume=2).state["log"] == ["before", 1, 2, "after"]
    assert before.calls == 1


def test_a_bare_resume_is_refused_with_both_of_a_childs_ids(checkpointer, engine):
    b = Asks("b?")
    app = chain(child=siblings(a=Asks("a?"), b=b)).compile(checkpointer, engine=engine)
    ids = ids_by_node(app.invoke({}, thread_id="t"))
    with pytest.raises(ThreadStateError, match=f"{ids['child/a']}.*{ids['child/b']}"):
        app.invoke(thread_id="t", resume="yes")
    assert asked(app.invoke(thread_id="t", answers={ids["child/a"]: "a"})) == ["b?"]
    assert app.invoke(thread_id="t", resume="b").state["log"] == ["a", "b"]
    assert b.calls == 2


@at_any_depth
def test_a_failed_child_continues_where_it_stopped(depth, checkpointer, engine, invoke):
    a, b = Logs("a"), Logs("b")
    graph = nested(chain(a=a, child=siblings(b=b, c=Logs("c", failures=1))), depth - 1)
    app = graph.compile(checkpointer, engine=engine)
    with pytest.raises(Boom) as caught:
        invoke(app, {}, thread_id="t")
    assert f"'{'child/' * depth}c'" in caught.value.__notes__[0]
    assert invoke(app, thread_id="t").state["log"] == ["a", "b", "c"]
    assert (a.calls, b.calls) == (1, 1)


def test_retries_are_counted_inside_and_around_a_child(engine):
    a = Logs("a")
    child = chain(a=a, b=(Logs("b", failures=4), AT_ONCE))
    result = alone(child, retry=AT_ONCE).compile(engine=engine).invoke({})
    assert (result.state["log"], a.calls) == (["a", "b"], 1)
    assert result.retries == {"work/b": 3, "work": 1}


def test_each_send_runs_the_child_on_its_own_argument(checkpointer, engine, invoke):
    child = typed(WithDraft, ask=lambda s, ctx: echo(s.draft + ctx.interrupt(s.draft)))
    app = mapped(child, [{"draft": "a"}, {"draft": "b"}]).compile(checkpointer, engine=engine)
    a, b = invoke(app, {"log": ["input"]}, thread_id="t").interrupts
    invoke(app, thread_id="t", answers={b.id: "2"})
    assert invoke(app, thread_id="t", answers={a.id: "1"}).state == {"log": ["input", "a1", "b2"]}


@pytest.mark.parametrize(("arg", "words"), [(7, "'work' takes a dict"), ({"x": 1}, "'work'.*'x'")])
def test_a_send_that_does_not_fit_the_child_is_named(arg, words):
    with pytest.raises(InvalidUpdateError, match=words):
        mapped(typed(WithDraft, a=Logs("a")), [arg]).compile().invoke({})


@at_any_depth
def test_a_childs_change_in_place_reaches_the_parent_across_a_pause(depth, engine):
    child = chain(change=lambda s: s["log"].append("changed"), ask=Asks("?"))
    app = nested(child, depth).compile(engine=engine)
    app.invoke({"log": ["input"]}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["input", "changed", "yes"]


@pytest.mark.parametrize("depth", [0, 2])
def test_a_childs_change_in_place_that_would_undo_a_sibling_is_refused(depth, engine):
    child = nested(chain(change=lambda s: s["log"].append("changed")), depth)
    with pytest.raises(InvalidUpdateError, match="change' changed 'log' in place"):
        siblings(a=Logs("a"), child=child).compile(engine=engine).invoke({"log": []})


@pytest.mark.parametrize(
    ("update", "error"),
    [({"n": "text"}, InvalidUpdateError), ({"n": Overwrite(object())}, SerializationError)],
)
def test_a_bad_write_in_a_child_names_node_and_key(update, error, checkpointer, engine):
    a = Logs("a")
    child = chain({"n": Channel("add")}, a=a, bad=in_turn(update, {"n": 1}))
    app = nested(child, 2).compile(checkpointer, engine=engine)
    with pytest.raises(error, match=r"'child/child/bad'.*'n'"):
        app.invoke({}, thread_id="t")
    assert (app.invoke(thread_id="t").state, a.calls) == ({"log": ["a"], "n": 1}, 1)


def test_a_child_whose_write_the_parent_refuses_runs_again_with_its_answers(checkpointer, engine):
    child = chain(ask=Asks("?"), write=in_turn({"n": "text"}, {"n": 1}))
    graph = siblings({"n": Channel("add"), "log": Channel("append")}, child=child, other=Asks("?"))
    app = graph.compile(checkpointer, engine=engine)
    app.invoke(thread_id="t", answers={ids_by_node(app.invoke({}, thread_id="t"))["child/ask"]: 1})
    with pytest.raises(InvalidUpdateError, match=r"'child'.*'n'"):
        app.invoke(thread_id="t", resume=2)
    assert app.invoke(thread_id="t").state == {"n": 1, "log": [1, 2]}


def test_a_child_that_hits_the_step_limit_can_be_continued(engine):
    app = chain({}, child=counter(8)).compile(engine=engine)
    with pytest.raises(StepLimitError, match="subgraph 'child'"):
        app.invoke({}, thread_id="t", max_supersteps=5)
    assert app.invoke(thread_id="t", max_supersteps=5).state == {"n": 8}


def test_a_childs_step_limit_is_neither_retried_nor_handled():
    graph = unwired({}).add_node("child", counter(8), retry=AT_ONCE, on_error=lambda s, e: {"n": 0})
    app = graph.add_edge(START, "child").compile()
    with pytest.raises(StepLimitError):
        app.invoke({}, thread_id="t", max_supersteps=5)
    assert app.invoke(thread_id="t").state == {"n": 8}


def test_a_child_with_nothing_to_run_writes_nothing():
    child = unwired(a=Logs("a")).add_conditional_edges(START, lambda s: [])
    assert chain(child=child, b=Logs("b")).compile().invoke({}).state == {"log": ["b"]}


def test_a_thread_waiting_on_a_node_that_the_child_lost_says_so(saver):
    chain(child=chain(old=Asks("?"))).compile(saver).invoke({}, thread_id="t")
    with pytest.raises(ThreadStateError, match="'child/old'"):
        chain(child=chain(new=Asks("?"))).compile(saver).invoke(thread_id="t", resume="yes")


@pytest.mark.parametrize("wrap", [lambda node: node, as_async], ids=["sync", "async"])
def test_cancelling_the_caller_stops_a_looping_child_and_the_thread_continues(
    wrap, checkpointer, engine
):
    started, calls, stop = asyncio.Event(), count(), []

    def turn(state):
        if next(calls) == 3:
            started.set()
        return echo(len(state["log"]))

    child = alone(wrap(turn)).add_conditional_edges("work", lambda s: [] if stop else "work")
    app = nested(child, 2).compile(checkpointer, engine=engine)

    async def cancel():
        run = asyncio.create_task(app.ainvoke({"log": []}, thread_id="t", max_supersteps=10**9))
        await soon(started.wait())
        run.cancel()
        await asyncio.wait([run])
        return run.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(cancel()) == (True, 1)
    assert app.get_state("t").status == "cancelled"
    stop.append(True)
    log = app.invoke(thread_id="t").state["log"]
    assert log == list(range(next(calls)))

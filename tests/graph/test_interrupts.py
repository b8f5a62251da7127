import asyncio
from contextlib import suppress
from unittest.mock import Mock

import pytest

from tests.graphs import (
    AT_ONCE,
    Asks,
    Boom,
    Logs,
    as_async,
    asked,
    chain,
    ids_by_node,
    noop,
    siblings,
)
from yaab.exceptions import Interrupt, SerializationError, ThreadStateError
from yaab.graph import START, interrupt


@pytest.mark.parametrize("kind", [lambda node: node, as_async], ids=["sync", "async"])
def test_a_run_pauses_and_the_node_runs_again_with_the_answer(engine, invoke, kind):
    before, ask, after = Logs("before"), Asks({"amount": 5}), Logs("after")
    app = chain(before=before, ask=kind(ask), after=after).compile(engine=engine)
    paused = invoke(app, {}, thread_id="t")
    assert (paused.interrupted, paused.interrupt_value) == (True, {"amount": 5})
    assert [(q.node, q.value) for q in paused.interrupts] == [("ask", {"amount": 5})]
    assert (paused.state, paused.steps, after.calls) == ({"log": ["before"]}, 1, 0)

    done = invoke(app, thread_id="t", resume="yes")
    assert (done.interrupted, done.interrupt_value, done.interrupts) == (False, None, [])
    assert (done.state, done.steps) == ({"log": ["before", "yes", "after"]}, 3)
    assert (before.calls, ask.calls, after.calls) == (1, 2, 1)


def test_the_interrupt_function_is_the_contexts_method():
    app = chain({}, ask=lambda s, ctx: {"got": interrupt(ctx, "?")}).compile()
    assert app.invoke({}).interrupt_value == "?"
    assert app.invoke(resume=1).state == {"got": 1}


@pytest.mark.parametrize("value", [None, False, 0, "", {}, [], (), {"a": None}, [[]]], ids=repr)
@pytest.mark.parametrize("by_id", [False, True])
def test_any_value_is_a_question_and_an_answer(engine, value, by_id):
    app = chain(ask=Asks(value, "next")).compile(engine=engine)
    app.invoke({}, thread_id="t")
    [question] = app.invoke(thread_id="t").interrupts
    assert repr(question.value) == repr(value)
    app.invoke(thread_id="t", **{"answers": {question.id: value}} if by_id else {"resume": value})
    assert repr(app.invoke(thread_id="t", resume=1).state["log"]) == repr([value, 1])


def test_a_second_question_stays_open_until_it_is_answered(saver, engine, invoke):
    app = chain(ask=Asks("one", "two")).compile(saver, engine=engine)
    first = invoke(app, {}, thread_id="t")
    second = invoke(app, thread_id="t", resume=1)
    assert (asked(first), asked(second)) == (["one"], ["two"])
    assert invoke(app, thread_id="t") == second
    assert invoke(app, thread_id="t", resume=2).state["log"] == [1, 2]


def test_a_node_may_ask_in_a_loop(engine, invoke):
    def insist(state, ctx):
        while (age := ctx.interrupt("age?")) < 0:
            pass
        return {"age": age}

    app = chain({}, ask=insist).compile(engine=engine)
    results = [invoke(app, {}), *(invoke(app, resume=-n) for n in range(1, 13))]
    assert len({result.interrupts[0].id for result in results}) == 13
    assert invoke(app, resume=30).state == {"age": 30}


def test_an_answer_does_not_reach_the_next_visit_or_the_next_node(engine, invoke):
    graph = chain(a=Asks("a"), b=Asks("b"))
    app = graph.add_conditional_edges("b", lambda s: "a" if len(s["log"]) < 4 else [])
    app = app.compile(engine=engine)
    results = [invoke(app, {}), *(invoke(app, resume=n) for n in range(4))]
    assert [asked(result) for result in results] == [["a"], ["b"], ["a"], ["b"], []]
    assert results[-1].state["log"] == [0, 1, 2, 3]


@pytest.mark.parametrize("shape", [chain, siblings])
def test_an_answer_survives_retries_and_a_failure_unchanged(engine, invoke, shape):
    outcomes = Mock(side_effect=[Boom] * 4 + [None])

    def node(state, ctx):
        answer = ctx.interrupt("?")
        answer.append("used")
        outcomes()
        return {"got": answer}

    app = shape({}, ask=(node, AT_ONCE), other=noop).compile(engine=engine)
    invoke(app, {}, thread_id="t")
    given = ["yes"]
    with pytest.raises(Boom):
        invoke(app, thread_id="t", resume=given)
    assert invoke(app, thread_id="t").state == {"got": ["yes", "used"]}
    assert given == ["yes"]


def test_a_question_holds_what_was_asked_even_if_the_change_is_undone(engine):
    def node(state, ctx):
        state["draft"].append("proposal")
        ctx.interrupt(state["draft"])

    app = chain({}, ask=node).compile(engine=engine)
    for result in (app.invoke({"draft": []}, thread_id="t"), app.invoke(thread_id="t")):
        assert (result.interrupt_value, result.state) == (["proposal"], {"draft": []})


def test_raising_interrupt_pauses_until_the_node_stops_raising(engine, invoke):
    node = Mock(side_effect=[Interrupt("wait"), Interrupt("still"), {"log": ["went"]}])
    app = chain(a=node).compile(engine=engine)
    assert asked(invoke(app, {})) == ["wait"]
    assert asked(invoke(app, resume=None)) == ["still"]
    assert invoke(app, resume=None).state["log"] == ["went"]


def test_the_answer_to_a_raised_interrupt_does_not_answer_a_later_question():
    def node(state, ctx):
        if not ctx.deps:
            raise Interrupt("log in first")
        return {"log": [ctx.interrupt("pay?")]}

    app = chain(a=node).compile()
    app.invoke({})
    assert asked(app.invoke(resume="logged in", deps="token")) == ["pay?"]
    assert app.invoke(resume="no", deps="token").state["log"] == ["no"]


def carries_on(state, ctx):
    with suppress(Exception):
        return {"log": [ctx.interrupt("first")]}
    return {"log": ["unapproved"]}


def wraps_it(state, ctx):
    try:
        return {"log": [ctx.interrupt("first")]}
    except Exception as error:
        raise Boom from error


def asks_again(state, ctx):
    try:
        return {"log": [ctx.interrupt("first")]}
    except Exception:
        return {"log": [ctx.interrupt("second")]}


async def asks_in_a_task_group(state, ctx):
    async def ask():
        return ctx.interrupt("first")

    async with asyncio.TaskGroup() as group:
        answer = group.create_task(ask())
    return {"log": [answer.result()]}


@pytest.mark.parametrize("node", [carries_on, wraps_it, asks_in_a_task_group])
@pytest.mark.parametrize("shape", [chain, siblings])
def test_a_node_that_swallows_the_exception_still_pauses(invoke, shape, node):
    app = shape(a=(node, AT_ONCE), other=noop).compile()
    paused = invoke(app, {"log": []})
    assert (asked(paused), paused.state, paused.retries) == (["first"], {"log": []}, {})
    assert invoke(app, resume="yes").state["log"] == ["yes"]


def test_a_node_that_swallows_the_exception_and_asks_again_has_both_questions_listed(invoke):
    app = chain(a=asks_again).compile()
    paused = invoke(app, {})
    assert asked(paused) == ["first", "second"]
    answers = {question.id: question.value.upper() for question in paused.interrupts}
    assert invoke(app, answers=answers).state["log"] == ["FIRST"]


@pytest.mark.parametrize("shape", [chain, siblings])
def test_a_question_that_cannot_be_saved_names_its_node(engine, shape):
    app = shape(other=noop, culprit=lambda s, ctx: ctx.interrupt(ctx.deps)).compile(engine=engine)
    with pytest.raises(SerializationError, match="culprit"):
        app.invoke({}, thread_id="t", deps=object())
    assert asked(app.invoke(thread_id="t", deps="fixed")) == ["fixed"]


def test_an_answer_that_cannot_be_saved_leaves_the_question_open(saver, engine):
    ask = Asks("?")
    app = chain(ask=ask).compile(saver, engine=engine)
    paused = app.invoke({}, thread_id="t")
    with pytest.raises(SerializationError):
        app.invoke(thread_id="t", resume=object())
    assert app.invoke(thread_id="t") == paused
    assert ask.calls == 1


@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("order", [("legal", "finance"), ("finance", "legal")], ids="-".join)
def test_two_approvals_answered_in_turn_pay_once(saver, engine, invoke, order, max_concurrency):
    nodes = {"legal": Asks("legal?"), "finance": Asks("finance?"), "then": Logs("pay")}
    app = siblings(**nodes).compile(saver, engine=engine)
    options = {"thread_id": "t", "max_concurrency": max_concurrency}
    paused = invoke(app, {}, **options)
    assert (asked(paused), paused.interrupt_value) == (["legal?", "finance?"], "legal?")
    ids, (first, second) = ids_by_node(paused), order

    half = invoke(app, answers={ids[first]: first}, **options)
    assert ids_by_node(half) == ids_by_node(invoke(app, **options)) == {second: ids[second]}
    assert invoke(app, resume=second, **options).state["log"] == ["legal", "finance", "pay"]
    assert [node.calls for node in nodes.values()] == [2, 2, 1]


def test_all_questions_can_be_answered_at_once(engine, invoke):
    app = siblings(**{f"n{i}": Asks(i) for i in range(12)}).compile(engine=engine)
    invoke(app, {}, thread_id="t")
    paused = invoke(app, thread_id="t")
    assert asked(paused) == list(range(12))
    answers = {question.id: -question.value for question in reversed(paused.interrupts)}
    assert invoke(app, thread_id="t", answers=answers).state["log"] == [-i for i in range(12)]


def test_questions_stay_in_scheduled_order_when_a_node_asks_again(engine):
    app = siblings(a=Asks("a1", "a2"), b=Asks("b1")).compile(engine=engine)
    ids = ids_by_node(app.invoke({}, thread_id="t"))
    assert asked(app.invoke(thread_id="t", answers={ids["a"]: 1})) == ["a2", "b1"]
    assert asked(app.invoke(thread_id="t")) == ["a2", "b1"]


def test_a_finished_sibling_is_previewed_and_folded_once(saver, engine, invoke):
    finished, then = Logs("finished"), Logs("then")
    app = siblings(ask=Asks("?"), finished=finished, then=then).compile(saver, engine=engine)
    paused = invoke(app, {"log": []}, thread_id="t")
    assert (paused.state, paused.steps) == ({"log": ["finished"]}, 0)
    assert saver.get("t")[1]["state"] == {"log": []}
    assert invoke(app, thread_id="t") == paused
    assert invoke(app, thread_id="t", resume="yes").state["log"] == ["yes", "finished", "then"]
    assert (finished.calls, then.calls) == (1, 1)


def test_a_resumed_node_still_sees_the_barrier(engine):
    graph = siblings(b=Logs("b"), ask=lambda s, ctx: {"saw": [*s["log"], ctx.interrupt("?")]})
    app = graph.compile(engine=engine)
    app.invoke({"log": []})
    assert app.invoke(resume="yes").state["saw"] == ["yes"]


def test_resume_is_refused_with_every_id_when_several_questions_are_open(invoke):
    app = siblings(a=Asks("a"), b=Asks("b")).compile()
    paused = invoke(app, {}, thread_id="t")
    with pytest.raises(ThreadStateError) as raised:
        invoke(app, thread_id="t", resume="yes")
    assert all(question.id in str(raised.value) for question in paused.interrupts)
    assert invoke(app, thread_id="t") == paused


def test_one_unknown_id_refuses_the_whole_call(invoke):
    app = siblings(a=Asks("a"), b=Asks("b")).compile()
    paused = invoke(app, {}, thread_id="t")
    ids = ids_by_node(paused)
    with pytest.raises(ThreadStateError, match=ids["b"]):
        invoke(app, thread_id="t", answers={ids["a"]: 1, "no such id": 2})
    assert invoke(app, thread_id="t") == paused


def test_no_answers_at_all_leave_the_questions_open():
    app = chain(ask=Asks("?")).compile()
    assert app.invoke({}, thread_id="t") == app.invoke(thread_id="t", answers={})


MOVES_ON = {
    "the node's next question": lambda app: app.invoke(thread_id="t", resume=1),
    "the next visit": lambda app: [app.invoke(thread_id="t", resume=n) for n in (1, 2)],
    "a restarted run": lambda app: app.invoke({}, thread_id="t", restart=True),
    "a deleted and reused thread": lambda app: (
        app.checkpointer.delete_thread("t"),
        app.invoke({}, thread_id="t"),
    ),
}


@pytest.mark.parametrize("move_on", MOVES_ON.values(), ids=MOVES_ON)
def test_a_stale_id_does_not_answer(engine, move_on):
    app = chain(ask=Asks("pay?", "pay?")).add_edge("ask", "ask").compile(engine=engine)
    [stale] = app.invoke({}, thread_id="t").interrupts
    move_on(app)
    with pytest.raises(ThreadStateError):
        app.invoke(thread_id="t", answers={stale.id: "yes"})


def test_another_threads_id_does_not_answer():
    app = chain(ask=Asks("pay?")).compile()
    [question] = app.invoke({}, thread_id="mine").interrupts
    app.invoke({}, thread_id="yours")
    with pytest.raises(ThreadStateError):
        app.invoke(thread_id="yours", answers={question.id: "yes"})


def test_an_unnamed_calls_id_does_not_answer_the_next_unnamed_call():
    app = chain(ask=lambda s, ctx: {"approved": ctx.interrupt(s["amount"])}).compile()
    [small] = app.invoke({"amount": 5}).interrupts
    app.invoke({"amount": 5000}, restart=True)
    with pytest.raises(ThreadStateError):
        app.invoke(answers={small.id: "yes"})


def test_answers_find_their_nodes_after_the_graph_is_reordered_and_extended():
    old = siblings(a=Asks("a?"), b=Asks("b?")).compile()
    ids = ids_by_node(old.invoke({}, thread_id="t"))
    graph = siblings(
        b=lambda s, ctx: {"b": ctx.interrupt("b?")}, a=lambda s, ctx: {"a": ctx.interrupt("a?")}
    )
    new = graph.add_node("c", noop).add_edge(START, "c").compile(old.checkpointer)
    state = new.invoke(thread_id="t", answers={ids["a"]: "for a", ids["b"]: "for b"}).state
    assert (state["a"], state["b"]) == ("for a", "for b")

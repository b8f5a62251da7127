"""An answer belongs to the question that was shown."""

import asyncio
import json
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.graphs import AT_ONCE, Asks, Boom, Logs, asked, chain, siblings
from tests.stores import Keeper
from yaab.exceptions import (
    Interrupt,
    InvalidAnswerError,
    InvalidArgumentError,
    InvalidUpdateError,
    ThreadStateError,
)
from yaab.graph import GraphContext, StateGraph, interrupt, register_type


def pays(**options):
    """It asks about `ctx.deps`, and logs that with the answer."""
    return lambda state, ctx: {"log": [(ctx.deps, ctx.interrupt(ctx.deps, **options))]}


def within(graph):
    return chain(inner=graph)


@pytest.mark.parametrize("shape", [lambda graph: graph, within])
def test_a_question_that_has_changed_is_asked_anew(saver, engine, invoke, shape, caplog):
    app = shape(chain(pay=pays())).compile(saver, engine=engine)
    [first] = invoke(app, {}, thread_id="t", deps=100).interrupts
    [second] = invoke(app, thread_id="t", resume=True, deps=1000).interrupts
    assert (second.value, second.id != first.id) == (1000, True)
    assert "ctx.once" in caplog.text
    assert "key=" in caplog.text
    with pytest.raises(ThreadStateError, match="no open question"):
        invoke(app, thread_id="t", answers={first.id: True}, deps=1000)
    assert invoke(app, thread_id="t", resume=False, deps=1000).state["log"] == [(1000, False)]


def test_answers_follow_their_questions_when_the_order_changes(caplog):
    def tools(state, ctx):
        return {"log": [{tool: ctx.interrupt(tool) for tool in ctx.deps}]}

    app = chain(tools=tools).compile()
    app.invoke({}, deps=["read", "delete"])
    assert asked(app.invoke(resume=True, deps=["read", "delete"])) == ["delete"]
    assert not caplog.text
    assert app.invoke(resume=False, deps=["delete", "read"]).state["log"] == [
        {"read": True, "delete": False}
    ]


def test_equal_questions_get_their_answers_in_order():
    app = chain(ask=Asks("next?", "next?", "next?")).compile()
    app.invoke({})
    assert [app.invoke(resume=n) for n in range(3)][-1].state["log"] == [0, 1, 2]


@register_type
@dataclass
class Payment:
    id: int
    amount: int = field(compare=False)


@pytest.mark.parametrize(
    ("shown", "later", "is_same"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({0, 8, 16}, {16, 8, 0}, True),
        ({(1,): 1, (2,): 2}, {(2,): 2, (1,): 1}, True),
        ([float("nan")], [float("nan")], True),
        (100, 100.0, True),
        (Payment(1, 100), Payment(1, 100), True),
        (Payment(1, 100), Payment(1, 1000), False),
        ([1, 2], [2, 1], False),
        ("100", 100, False),
        ({"a": None}, {}, False),
    ],
    ids=str,
)
def test_questions_are_compared_by_all_that_is_stored_of_them(engine, shown, later, is_same):
    app = chain(pay=pays()).compile(engine=engine)
    app.invoke({}, deps=shown)
    assert app.invoke(resume=True, deps=later).interrupted is not is_same


def test_a_checkpointer_that_keeps_json_still_matches_a_question():
    class Json(Keeper):
        def put(self, thread_id, step, state):
            super().put(thread_id, step, json.loads(json.dumps(state)))

    app = chain(ask=Asks(("pay", 100))).compile(Json())
    app.invoke({"a": 1}, thread_id="t", max_concurrency=2)
    assert app.invoke({"a": 1}, thread_id="t", resume=True).state["log"] == [True]


def test_a_key_identifies_a_question_whose_value_varies():
    clock = count()

    def node(state, ctx):
        return {"log": [interrupt(ctx, next(clock), key=key) for key in ctx.deps]}

    app = chain(node=node).compile()
    app.invoke({}, deps="aab")
    app.invoke(resume="first a", deps="aab")
    app.invoke(resume="second a", deps="aab")
    assert app.invoke(resume="b", deps="baa").state["log"] == ["b", "first a", "second a"]


def test_questions_with_other_keys_do_not_share_an_answer():
    app = chain(pay=lambda s, ctx: {"ok": ctx.interrupt("Sure?", key=ctx.deps)}).compile()
    app.invoke({}, deps="read")
    assert app.invoke(resume=True, deps="delete").interrupted


class TestAfterAnEdit:
    def test_the_only_open_question_takes_its_answer_in_new_words(self, saver):
        app = chain(pay=pays()).compile(saver)
        app.invoke({}, thread_id="t", deps=100)
        app.update_state("t", {"note": 1})
        assert app.invoke(thread_id="t", resume=True, deps=80).state["log"] == [(80, True)]

    def test_the_answer_is_then_for_those_words_alone(self):
        def pay(state, ctx):
            return {"log": [ctx.interrupt(ctx.deps), ctx.interrupt("Really?")]}

        app = chain(pay=pay).compile()
        app.invoke({}, thread_id="t", deps=100)
        app.update_state("t", {"note": 1})
        app.invoke(thread_id="t", resume=True, deps=80)
        assert asked(app.invoke(thread_id="t", resume=True, deps=1000)) == [1000]

    def test_an_edit_that_follows_the_answer_is_not_approved_by_it(self, saver):
        def pay(state, ctx):
            if ctx.deps == "outage":
                raise Boom
            return {"log": [(state["amount"], ctx.interrupt(state["amount"]))]}

        app = chain(pay=pay).compile(saver)
        app.invoke({"amount": 100}, thread_id="t")
        app.update_state("t", {"amount": 80})
        with pytest.raises(Boom):
            app.invoke(thread_id="t", resume=True, deps="outage")
        app.update_state("t", {"amount": 1000})
        assert asked(app.invoke(thread_id="t")) == [1000]

    def test_a_bad_answer_does_not_slip_into_a_question_that_expects_nothing(self):
        def pay(state, ctx):
            if state["amount"] > 100:
                ctx.interrupt("Really?")
            return {"ok": ctx.interrupt("Pay?", expects=bool)}

        app = chain(pay=pay).compile()
        app.invoke({"amount": 100}, thread_id="t")
        app.update_state("t", {"amount": 1000})
        assert asked(app.invoke(thread_id="t", resume="perhaps")) == ["Really?"]

    def test_an_earlier_question_does_not_take_it(self):
        def pay(state, ctx):
            return {"log": [ctx.interrupt(state["amount"]), ctx.interrupt("Notify?")]}

        app = chain(pay=pay).compile()
        app.invoke({"amount": 100}, thread_id="t")
        app.invoke(thread_id="t", resume=False)
        app.update_state("t", {"amount": 1000})
        assert asked(app.invoke(thread_id="t", resume=True)) == [1000]
        assert app.invoke(thread_id="t", resume=False).state["log"] == [False, True]


def tools_side_by_side(done, **options):
    async def node(state, ctx):
        async def tool(name):
            answer = ctx.interrupt(name, **options)
            done.append(name)
            return answer

        return {"log": await asyncio.gather(*map(tool, "abc"))}

    return node


class TestSideBySide:
    def test_all_are_listed_and_the_task_goes_on_once_all_are_answered(self, saver, invoke):
        done = []
        app = chain(tools=tools_side_by_side(done)).compile(saver)
        a, b, c = invoke(app, {}, thread_id="t").interrupts
        with pytest.raises(ThreadStateError, match="3 open questions"):
            invoke(app, thread_id="t", resume=True)
        assert invoke(app, thread_id="t", answers={b.id: "B"}).interrupts == [a, c]
        assert invoke(app, thread_id="t", answers={c.id: "C", a.id: "A"}).state["log"] == [*"ABC"]
        assert done == [*"abc"]

    def test_whoever_gives_a_bad_answer_hears_of_it_and_no_tool_runs_early(self, invoke):
        done = []
        app = chain(tools=tools_side_by_side(done, expects=bool)).compile()
        a, b, c = invoke(app, {}).interrupts
        with pytest.raises(InvalidAnswerError, match=b.id):
            invoke(app, answers={a.id: True, b.id: "perhaps"})
        assert app.get_state("default").interrupts == [b, c]
        assert invoke(app, answers={b.id: False}).interrupts == [c]
        assert invoke(app, resume=True).state["log"] == [True, False, True]
        assert done == [*"abc"]

    def test_an_edit_lets_none_of_them_change_its_words(self):
        async def node(state, ctx):
            async def tool(name):
                return ctx.interrupt([name, state["amount"]])

            return {"log": await asyncio.gather(*map(tool, "ab"))}

        app = chain(node=node).compile()
        questions = app.invoke({"amount": 1}).interrupts
        app.update_state("default", {"amount": 1000})
        result = app.invoke(answers={question.id: True for question in questions})
        assert asked(result) == [["a", 1000], ["b", 1000]]

    @pytest.mark.parametrize("call", ["interrupt", "once", "aonce"])
    def test_a_coroutine_that_was_left_behind_is_cancelled(self, call):
        effects, left, has_ended = [], [], asyncio.Event()

        async def late(ctx):
            await has_ended.wait()
            if call == "interrupt":
                ctx.interrupt("too late")
            elif call == "once":
                ctx.once("pay", lambda: effects.append(1))
            else:
                await ctx.aonce("pay", lambda: effects.append(1))

        async def node(state, ctx):
            left.append(asyncio.create_task(late(ctx)))
            ctx.interrupt("first")

        async def main():
            app = chain(node=node).compile()
            await app.ainvoke({})
            has_ended.set()
            await asyncio.wait(left)
            return app.get_state("default")

        assert asked(asyncio.run(main())) == ["first"]
        assert (left[0].cancelled(), effects) == (True, [])


class Decision(BaseModel):
    verdict: Literal["approve", "reject"]
    amount: Annotated[int, Field(gt=0)] = 1


class TestExpects:
    def test_a_bad_answer_leaves_the_same_question_open(self, saver, engine, invoke):
        def review(state, ctx):
            return {"log": [ctx.interrupt("Refund?", expects=Decision).amount]}

        graph = chain(review=(review, AT_ONCE))
        app = within(graph).compile(saver, engine=engine)
        questions = invoke(app, {}, thread_id="t").interrupts
        for bad in "approve", {"verdict": "approve", "amount": -5}:
            with pytest.raises(
                InvalidAnswerError, match=f"not a valid Decision.*{questions[0].id}"
            ):
                invoke(app, thread_id="t", resume=bad)
            now = app.get_state("t")
            assert (now.status, now.interrupts) == ("paused", questions)
        result = invoke(app, thread_id="t", resume={"verdict": "approve", "amount": "7"})
        assert (result.state["log"], result.retries) == ([7], {})

    def test_neither_the_node_nor_its_handler_can_go_on_without_the_answer(self):
        def swallows(state, ctx):
            try:
                ctx.interrupt("Pay?", expects=bool)
            except Exception:
                return {"paid": True}

        graph = StateGraph().add_node("a", swallows, on_error=lambda state, error: {"paid": True})
        app = graph.set_entry_point("a").compile()
        app.invoke({})
        with pytest.raises(InvalidAnswerError):
            app.invoke(resume="perhaps")
        assert app.get_state("default").state == {}

    @pytest.mark.parametrize("options", [{"expects": Keeper}, {"key": 1}], ids=str)
    def test_a_mistake_in_the_question_fails_the_node_before_anybody_is_asked(self, options):
        app = chain(pay=pays(**options)).compile()
        with pytest.raises(InvalidArgumentError, match=next(iter(options))):
            app.invoke({})
        assert app.get_state("default").interrupts == []


class Approval(BaseModel):
    ok: bool = False


def asks_then(act=lambda ctx: None):
    def node(state, ctx):
        answer = ctx.interrupt("Refund?")
        act(ctx)
        return {"ok": answer}

    return node


def answered_badly(graph, saver=None):
    app = graph.compile(saver)
    [question] = app.invoke({}, thread_id="t").interrupts
    with pytest.raises(InvalidUpdateError):
        app.invoke(thread_id="t", resume="approve")
    return app, question.id


def approval(node):
    return StateGraph(Approval).add_node("ask", node).set_entry_point("ask")


class TestCorrecting:
    @pytest.mark.parametrize("shape", [lambda node: node, lambda node: chain({}, a=node)])
    def test_an_answer_that_made_its_task_fail_is_corrected_by_id(self, saver, invoke, shape):
        app, question = answered_badly(approval(shape(asks_then())), saver)
        with pytest.raises(InvalidUpdateError):
            invoke(app, thread_id="t", answers={question: "worse"})
        assert invoke(app, thread_id="t", answers={question: True}).state == {"ok": True}

    @pytest.mark.parametrize(
        "node",
        [
            asks_then(lambda ctx: ctx.once("pay", dict)),
            asks_then(lambda ctx: ctx.idempotency_key),
            lambda state, ctx: {"ok": ctx.idempotency_key and ctx.interrupt("Refund?")},
            chain({}, ask=asks_then(), pay=lambda state, ctx: ctx.once("pay", dict)),
        ],
    )
    def test_not_once_an_effect_may_have_happened(self, saver, node):
        app, question = answered_badly(approval(node), saver)
        before = saver.history("t")
        with pytest.raises(ThreadStateError, match="an effect may have happened"):
            app.invoke(thread_id="t", answers={question: True})
        assert saver.history("t") == before

    def test_an_effect_before_the_question_is_no_obstacle(self):
        def node(state, ctx):
            return {"ok": ctx.interrupt(ctx.once("quote", lambda: 100))}

        app, question = answered_badly(approval(node))
        assert app.invoke(thread_id="t", answers={question: False}).state == {"ok": False}

    def test_not_after_a_crash_that_may_have_hidden_an_effect(self, saver):
        def act(ctx):
            raise ctx.deps

        app = approval(asks_then(act)).compile(saver)
        [question] = app.invoke({}, thread_id="t").interrupts
        with pytest.raises(GeneratorExit):
            app.invoke(thread_id="t", resume=True, deps=GeneratorExit())
        for _ in "abandoned", "failed":
            with pytest.raises(ThreadStateError, match="an effect may have happened"):
                app.invoke(thread_id="t", answers={question.id: False})
            with pytest.raises(Boom):
                app.invoke(thread_id="t", deps=Boom())

    def test_not_that_of_a_sibling_which_has_finished(self):
        def fails(state, ctx):
            raise Boom(ctx.interrupt("b"))

        app = siblings(a=Asks("a"), b=fails).compile()
        a, b = app.invoke({}).interrupts
        with pytest.raises(Boom):
            app.invoke(answers={a.id: 1, b.id: 1})
        with pytest.raises(ThreadStateError, match="has finished"):
            app.invoke(answers={a.id: 2, b.id: 2})

    def test_the_same_answer_again_is_a_retry(self):
        effects = count()

        def node(state, ctx):
            ctx.interrupt("Pay?")
            return {"receipt": ctx.once("pay", lambda: next(effects))}

        app = chain(a=lambda s, ctx: node(s, ctx) | {"x": 1 / ctx.deps}).compile()
        [question] = app.invoke({}).interrupts
        with pytest.raises(ZeroDivisionError):
            app.invoke(answers={question.id: True}, deps=0)
        assert app.invoke(answers={question.id: True}, deps=1).state["receipt"] == 0


def test_a_failed_threads_open_question_is_answered_by_id_alone():
    app = siblings(ask=Asks("?"), flaky=Logs("flaky", failures=1)).compile()
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    with pytest.raises(ThreadStateError, match="answers="):
        app.invoke(thread_id="t", resume=True)
    [question] = app.get_state("t").interrupts
    assert app.invoke(thread_id="t", answers={question.id: 1}).state["log"] == [1, "flaky"]


def test_a_dict_of_ids_is_not_taken_for_a_yes():
    app = chain(ask=Asks("first", "second")).compile()
    [first] = app.invoke({}).interrupts
    [second] = app.invoke(resume={"ordinary": "dict"}).interrupts
    for resume in {second.id: False}, {first.id: False}, {second.id: False, "note": "no"}:
        with pytest.raises(ThreadStateError, match=f"answers=.*{second.id}"):
            app.invoke(resume=resume)
    assert app.get_state("default").interrupts == [second]


def test_a_context_made_by_hand_gives_its_answers_in_order():
    ctx = GraphContext("t", None, answers=["yes", "1", "x"])
    assert [ctx.interrupt("a"), ctx.interrupt("b", expects=int)] == ["yes", 1]
    with pytest.raises(InvalidAnswerError):
        ctx.interrupt("c", expects=int)
    with pytest.raises(Interrupt, match="d"):
        ctx.interrupt("d")

"""LangGraph's interrupts are the thread's questions."""

import operator
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, TypedDict

import pytest

from tests.entry_points import ENTRY_POINTS
from tests.waiting import PATIENCE
from yaab.exceptions import (
    GraphBuildError,
    InvalidAnswerError,
    InvalidArgumentError,
    ThreadStateError,
    WaitTimeoutError,
)
from yaab.graph import START, RetryPolicy, Send, StateGraph, current_context

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    item: str


def asking(kit, value):
    return lambda state: {"log": [kit.interrupt(value)]}


def values(result):
    return [question.value for question in result.interrupts]


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_an_agent_pays_once_it_is_approved(kit, call, saver):
    paid, model = [], kit.Model()
    app = kit.around(kit.agent(paid.append, model=model, asks="batched")).compile(saver)
    [question] = call(app, kit.saying("pay 5"), thread_id="t").interrupts
    assert (question.node, question.value["action_requests"][0]["args"]) == ("agent", {"amount": 5})
    assert (call(app, thread_id="t").interrupts, paid) == ([question], [])
    [inside] = app.get_state("t").subgraphs
    assert kit.texts(inside.state) == ["pay 5", "On it."]

    state = call(app, thread_id="t", answers={question.id: kit.APPROVE}).state
    assert kit.texts(state) == ["pay 5", "On it.", "paid 5", "So: paid 5"]
    assert (paid, model.calls) == ([5], ["pay 5", "paid 5"])


@pytest.mark.parametrize("answer", [None, False, {}, {"0" * 32: 1}])
def test_any_value_is_an_answer(kit, answer):
    app = kit.around(kit.chain(Log, asking(kit, "?")), Log).compile()
    [question] = app.invoke({}, thread_id="t").interrupts
    assert app.invoke(thread_id="t", answers={question.id: answer}).state["log"] == [answer]


def test_an_answer_does_not_reach_a_question_that_has_changed(kit, caplog):
    price = [100]
    inner = kit.chain(Log, lambda state: {"log": [kit.interrupt(price[0]) and price[0]]})
    app = kit.around(inner, Log).compile()
    app.invoke({}, thread_id="t")
    price[0] = 1000
    assert values(app.invoke(thread_id="t", resume=True)) == [1000]
    assert "asks a new question" in caplog.text
    assert app.invoke(thread_id="t", resume=True).state["log"] == [1000]


def test_an_earlier_answer_of_the_same_node_is_compared_again(kit):
    price = [100]

    def node(state):
        return {"log": [kit.interrupt(price[0]), kit.interrupt("sure?")]}

    app = kit.around(kit.chain(Log, node), Log).compile()
    app.invoke({}, thread_id="t")
    assert values(app.invoke(thread_id="t", resume="cheap")) == ["sure?"]
    price[0] = 1000
    assert values(app.invoke(thread_id="t", resume="yes")) == [1000]
    assert app.invoke(thread_id="t", resume="dear").state["log"] == ["dear", "yes"]


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("ask", ["theirs", "ours"])
def test_an_equal_question_of_a_later_step_needs_its_own_answer(kit, ask, is_nested):
    def node(state):
        return {
            "log": [(kit.interrupt if ask == "theirs" else current_context().interrupt)("Pay?")]
        }

    inner = kit.chain(Log, node, node, node)
    app = kit.around(kit.chain(Log, inner) if is_nested else inner, Log).compile()
    result = app.invoke({}, thread_id="t")
    for answer in "abc":
        assert values(result) == ["Pay?"]
        result = app.invoke(thread_id="t", resume=answer)
    assert result.state["log"] == [*"abc"]


@pytest.mark.parametrize("call", ENTRY_POINTS[:2])
def test_parallel_questions_are_answered_one_by_one(kit, call):
    paid = []
    app = kit.around(kit.agent(paid.append, asks="per_call")).compile()
    questions = call(app, kit.saying("pay 5 5 7"), thread_id="t").interrupts
    assert [q.value["args"]["amount"] for q in questions] == [5, 5, 7]
    result = call(app, thread_id="t", answers={questions[2].id: {"type": "approve"}})
    assert (result.interrupts, paid) == (questions[:2], [7])
    answers = {questions[0].id: {"type": "reject"}, questions[1].id: {"type": "approve"}}
    results = call(app, thread_id="t", answers=answers).state["messages"][2:5]
    assert ([m.status for m in results], paid) == (["error", "success", "success"], [7, 5])


@pytest.mark.parametrize("call", ENTRY_POINTS[:2])
def test_tools_whose_answers_langgraph_would_mix_up_are_refused(kit, call):
    from langchain_core.tools import StructuredTool
    from langgraph.prebuilt import ToolNode

    def app_that_asks_with(ask, calls):
        have_begun = threading.Barrier(calls)

        def pay(amount: int) -> str:
            """Pay an amount."""
            have_begun.wait(PATIENCE)
            return f"{ask(amount)} to {amount}"

        async def apay(amount: int) -> str:
            return f"{ask(amount)} to {amount}"

        def model(state):
            return {"messages": kit.Model().invoke(state["messages"])}

        tools = ToolNode([StructuredTool.from_function(pay, apay)])
        return kit.around(kit.chain(kit.MessagesState, model, tools)).compile()

    assert values(call(app_that_asks_with(kit.interrupt, 1), kit.saying("pay 5"))) == [5]
    with pytest.raises(GraphBuildError, match="two tool calls of one LangGraph task"):
        call(app_that_asks_with(kit.interrupt, 2), kit.saying("pay 5 7000"))

    app = app_that_asks_with(lambda amount: current_context().interrupt(amount), 2)
    questions = call(app, kit.saying("pay 5 7000")).interrupts
    state = call(app, answers={q.id: "yes" if q.value == 5 else "no" for q in questions}).state
    assert kit.texts(state)[2:] == ["yes to 5", "no to 7000"]


def test_each_send_has_its_own_questions_and_one_that_waits_is_not_run(kit):
    ran = []

    def node(state):
        ran.append(state["item"])
        return {"log": [state["item"] + kit.interrupt("?")]}

    graph = StateGraph(Log).add_node("each", kit.as_node(kit.chain(Log, node)))
    graph.add_conditional_edges(START, lambda _: [Send("each", {"item": item}) for item in "ab"])
    app = graph.compile()
    first, second = app.invoke({}, thread_id="t").interrupts
    app.invoke(thread_id="t", answers={second.id: "2"})
    assert ran.count("a") == 1
    assert app.invoke(thread_id="t", answers={first.id: "1"}).state["log"] == ["a1", "b2"]


@pytest.mark.parametrize(
    ("mode", "answer", "problem"),
    [
        ("batched", True, "one decision for each of the 1 action"),
        ("batched", {"decisions": []}, "one decision for each"),
        ("batched", {"decisions": ["approve"]}, 'decision 1 must be a dict whose "type"'),
        ("batched", {"decisions": [{"type": "edit", "edited_action": 5}]}, "edited_action"),
        ("batched", {"decisions": [{"type": "respond"}]}, 'needs a "message"'),
        ("per_call", {"type": "maybe"}, "'approve'"),
    ],
)
def test_a_malformed_decision_leaves_the_question_open(kit, mode, answer, problem):
    paid = []
    app = kit.around(kit.agent(paid.append, asks=mode)).compile()
    [question] = app.invoke(kit.saying("pay 5"), thread_id="t").interrupts
    with pytest.raises(InvalidAnswerError, match=problem):
        app.invoke(thread_id="t", resume=answer)
    assert ([q.id for q in app.get_state("t").interrupts], paid) == ([question.id], [])
    app.invoke(thread_id="t", resume=kit.APPROVE if mode == "batched" else {"type": "approve"})
    assert paid == [5]


def test_a_decision_may_edit_the_call(kit):
    paid = []
    app = kit.around(kit.agent(paid.append, asks="batched")).compile()
    app.invoke(kit.saying("pay 500"), thread_id="t")
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 5}}}
    assert app.invoke(thread_id="t", resume={"decisions": [edit]}).status == "done"
    assert paid == [5]


def test_expects_checks_every_answer(kit):
    app = kit.around(kit.chain(Log, asking(kit, "?")), Log, expects=Literal["yes"]).compile()
    app.invoke({}, thread_id="t")
    with pytest.raises(InvalidAnswerError):
        app.invoke(thread_id="t", resume="ja")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["yes"]


def test_an_answer_that_made_the_graph_fail_can_be_corrected(kit):
    inner = kit.chain(Log, lambda state: {"log": [kit.interrupt("?")["amount"]]})
    app = kit.around(inner, Log).compile()
    [question] = app.invoke({}, thread_id="t").interrupts
    with pytest.raises(KeyError):
        app.invoke(thread_id="t", resume={})
    assert app.invoke(thread_id="t", answers={question.id: {"amount": 5}}).state["log"] == [5]


@pytest.mark.parametrize("effect", ["its task finished", "once"])
def test_an_answer_that_was_acted_on_cannot_be_corrected(kit, effect):
    def pay(state):
        kit.interrupt("pay?")
        if effect == "once":
            current_context().once("pay", int)
            raise KeyError
        return {"log": ["paid"]}

    app = kit.around(kit.side_by_side(Log, pay, lambda _: kit.interrupt("?")[1]), Log).compile()
    first, second = app.invoke({}, thread_id="t").interrupts
    with suppress(KeyError):
        for question in first, second:
            app.invoke(thread_id="t", answers={question.id: {}})
    assert app.get_state("t").status == "failed"
    with pytest.raises(ThreadStateError, match="an effect may have happened"):
        app.invoke(thread_id="t", answers={first.id: False})


def test_a_retry_keeps_the_answer_and_the_finished_steps(kit):
    paid, model = [], kit.Model()

    def pay(amount):
        paid.append(amount)
        if len(paid) == 1:
            raise ConnectionError

    agent = kit.agent(pay, model=model, asks="per_call")
    app = kit.around(agent, node={"retry": RetryPolicy(max_attempts=2, backoff=0)}).compile()
    app.invoke(kit.saying("pay 5"), thread_id="t")
    assert app.invoke(thread_id="t", resume={"type": "approve"}).status == "done"
    assert (paid, model.calls) == ([5, 5], ["pay 5", "paid 5"])


def test_a_question_past_its_deadline_gets_the_default(kit):
    inner = kit.chain(Log, asking(kit, "a"), asking(kit, "b"))
    app = kit.around(inner, Log, answer_within=LONG_AGO, default_answer=str.upper).compile()
    assert app.invoke({}, thread_id="t").state["log"] == ["A", "B"]
    with pytest.raises(WaitTimeoutError):
        kit.around(inner, Log, answer_within=LONG_AGO).compile().invoke({}, thread_id="t")


def test_a_default_that_the_agent_would_refuse_is_an_error(kit):
    graph = kit.around(kit.agent(asks="batched"), answer_within=LONG_AGO, default_answer=False)
    with pytest.raises(InvalidArgumentError, match="default_answer of node 'agent' is not valid"):
        graph.compile().invoke(kit.saying("pay 5"), thread_id="t")


def test_a_breakpoint_before_a_node_holds_until_it_is_answered(kit):
    paid = []
    app = kit.around(kit.agent(paid.append, interrupt_before=["tools"])).compile()
    assert values(app.invoke(kit.saying("pay 5"), thread_id="t")) == [{"before": ["tools"]}]
    assert (app.invoke(thread_id="t").status, paid) == ("paused", [])
    assert (app.invoke(thread_id="t", resume=True).status, paid) == ("done", [5])


def test_other_breakpoints_are_refused(kit):
    with pytest.raises(GraphBuildError, match="has a breakpoint"):
        kit.as_node(kit.agent(interrupt_after=["model"]))
    inner = kit.agent(interrupt_before=["tools"])
    with pytest.raises(GraphBuildError, match="subgraph 'n0' has a breakpoint"):
        kit.as_node(kit.chain(kit.MessagesState, inner))
    hidden = kit.chain(kit.MessagesState, lambda state: [inner][0].invoke(state))
    with pytest.raises(GraphBuildError, match="has a breakpoint"):
        kit.around(hidden).compile().invoke(kit.saying("pay 5"))


def test_a_fork_of_a_paused_thread_goes_its_own_way(kit):
    app = kit.around(kit.chain(Log, asking(kit, "?")), Log).compile()
    app.invoke({"log": ["a"]}, thread_id="t")
    app.fork("t", to="u")
    assert app.invoke(thread_id="u", resume="u").state["log"] == ["a", "u"]
    assert app.invoke(thread_id="t", resume="t").state["log"] == ["a", "t"]

"""Events, failures, cancels, and the context that a LangGraph task gets."""

import asyncio
import operator
import threading
from typing import Annotated, TypedDict

import pytest

from tests.entry_points import ENTRY_POINTS
from tests.stores import Keeper
from tests.waiting import PATIENCE, forever, until
from yaab.exceptions import GraphBuildError, NodeTimeoutError, RunCancelledError, ThreadBusyError
from yaab.graph import RetryPolicy, SQLiteSaver, StateGraph, current_context

AGAIN = {"retry": RetryPolicy(max_attempts=2, backoff=0)}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


def emitted(events):
    return [event.data for event in events if event.kind == "custom"]


def test_tokens_are_events_while_the_graph_runs(kit):
    has_read = threading.Event()
    app = kit.around(kit.agent(lambda _: None if has_read.wait(PATIENCE) else "late")).compile()
    events = []
    for event in app.stream(kit.saying("pay 5")):
        events.append(event)
        has_read.set()
    assert emitted(events) == ["On ", "it.", "So:", " paid 5"]
    assert [(event.kind, event.node) for event in events[-3:-1]] == [
        ("custom", "agent"),
        ("update", "agent"),
    ]
    assert kit.texts(events[-2].data) == ["On it.", "paid 5", "So: paid 5"]


def test_emit_picks_the_events_and_langgraphs_writer_reaches_them(kit):
    from langgraph.config import get_stream_writer

    def tools_only(message, metadata):
        return message.text if metadata["langgraph_node"] == "tools" else None

    async def read(emit):
        agent = kit.agent(lambda amount: get_stream_writer()({"paying": amount}))
        app = kit.around(kit.chain(kit.MessagesState, agent), emit=emit).compile()
        return emitted([event async for event in app.astream(kit.saying("pay 5"))])

    assert asyncio.run(read(tools_only)) == [{"paying": 5}, "paid 5"]
    assert asyncio.run(read(None)) == [{"paying": 5}]


def test_a_retry_voids_only_the_tokens_of_the_task_that_failed(kit):
    tries = []

    def flaky(state):
        reply = kit.Model().invoke("second")
        tries.append(reply)
        if len(tries) == 1:
            raise ConnectionError
        return {"messages": reply}

    inner = kit.chain(kit.MessagesState, lambda _: {"messages": kit.Model().invoke("first")}, flaky)
    app = kit.around(inner, node=AGAIN).compile(name="chat")
    run, texts = app.submit(kit.saying("hi")), {}
    with app.worker():
        for event in app.follow(run.thread_id, kinds=["custom", "reset"]):
            if event.kind == "reset":
                del texts[event.task]
            else:
                texts[event.task] = texts.get(event.task, "") + event.data
    assert (list(texts.values()), len(tries)) == (["So: first", "So: second"], 2)


@pytest.mark.parametrize("call", ENTRY_POINTS[:2])
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_failed_run_goes_on_without_its_finished_tasks(kit, call, durability, tmp_path):
    paid, model = [], kit.Model()

    def pay(amount):
        if amount == 7 and kit.interrupt("?") and "failed" not in paid:
            paid.append("failed")
            raise ConnectionError
        paid.append(amount)

    with SQLiteSaver(tmp_path / "db") as saver:
        app = kit.around(kit.agent(pay, model=model)).compile(saver, durability=durability)
        call(app, kit.saying("pay 5 7"), thread_id="t")
        with pytest.raises(ConnectionError):
            call(app, thread_id="t", resume=True)
        assert kit.texts(call(app, thread_id="t").state)[2:4] == ["paid 5", "paid 7"]
    assert (paid, model.calls) == ([5, "failed", 7], ["pay 5 7", "paid 7"])


def test_the_next_turn_keeps_what_a_cancelled_one_did(kit):
    agent = kit.agent(lambda amount: amount == 7 and kit.interrupt("?"))
    app = kit.around(agent).compile(multi_turn=True, name="chat")
    app.invoke(kit.saying("pay 5 7"), thread_id="t")
    app.cancel("t")
    texts = kit.texts(app.invoke(kit.saying("well?"), thread_id="t").state)
    assert texts[:3] + texts[4:] == ["pay 5 7", "On it.", "paid 5", "well?", "So: well?"]
    assert "may or may not have taken effect" in texts[3]


def test_a_write_that_langgraph_refuses_does_not_wedge_a_chat(kit):
    def reply(state):
        is_bad = state["messages"][-1].text == "break"
        return {"messages": kit.RemoveMessage("unknown") if is_bad else kit.AIMessage("fine")}

    app = kit.around(kit.chain(kit.MessagesState, reply)).compile(multi_turn=True)
    with pytest.raises(ValueError, match="unknown"):
        app.invoke(kit.saying("break"), thread_id="t")
    assert [inner.next for inner in app.get_state("t").subgraphs] == [["n0"]]
    assert kit.texts(app.invoke(kit.saying("hi"), thread_id="t").state) == ["break", "hi", "fine"]


@pytest.mark.parametrize("call", ENTRY_POINTS[:2])
def test_a_runner_that_has_lost_its_thread_starts_no_further_step(kit, call, tmp_path):
    model = kit.Model()
    with SQLiteSaver(tmp_path / "db") as saver, SQLiteSaver(tmp_path / "db") as other:
        app = kit.around(kit.agent(lambda _: other.delete_thread("t"), model=model)).compile(saver)
        with pytest.raises(ThreadBusyError):
            call(app, kit.saying("pay 5"), thread_id="t")
        assert (model.calls, other.get("t")) == (["pay 5"], None)


def test_a_paused_graph_goes_on_after_a_deploy_has_renamed_its_node_and_shared_a_key(kit):
    class Newer(Log):
        notes: Annotated[list, operator.add]

    inner = kit.chain(Newer, lambda _: {"notes": ["a"]}, lambda _: {"notes": [kit.interrupt("?")]})
    old = kit.around(inner, Log).compile()
    old.invoke({}, thread_id="t")
    graph = StateGraph(Newer).add_node("helper", kit.as_node(inner)).set_entry_point("helper")
    new = graph.compile(old.checkpointer, renamed={"agent": "helper"})
    assert new.invoke(thread_id="t", resume="b").state["notes"] == ["a", "b"]


def test_on_error_and_timeout_are_the_nodes(kit):
    async def hang(state):
        await forever()

    def handle(state, error):
        return {"log": [isinstance(error, NodeTimeoutError)]}

    graph = kit.around(kit.chain(Log, hang), Log, node={"timeout": 0.05, "on_error": handle})
    assert graph.compile().invoke({}).state["log"] == [True]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_cancel_stops_a_graph_that_would_go_on_for_ever(kit, mode):
    steps = []
    inner = kit.StateGraph(Log).add_node("spin", lambda state: steps.append(1))
    inner.add_edge(kit.START, "spin").add_edge("spin", "spin")
    app = kit.around(inner, Log, mode=mode, config={"recursion_limit": 10**9}).compile(name="spin")
    run = app.submit({})
    with app.worker():
        until(lambda: steps)
        app.cancel(run.thread_id)
        with pytest.raises(RunCancelledError):
            run.result(PATIENCE)


def test_mode_runs_a_graph_in_the_form_that_its_parts_have(kit):
    from langchain.agents.middleware import wrap_model_call

    async def only_async(state):
        return {"log": ["ran"]}

    app = kit.around(kit.chain(Log, only_async), Log, mode="async").compile()
    assert app.invoke({}).state["log"] == ["ran"]
    only_sync = wrap_model_call(lambda request, handler: handler(request))
    app = kit.around(kit.agent(middleware=[only_sync]), mode="sync").compile()
    assert kit.texts(asyncio.run(app.ainvoke(kit.saying("hi"))).state) == ["hi", "So: hi"]


@pytest.mark.parametrize("call", ENTRY_POINTS[:2])
def test_each_tool_call_has_its_own_key_and_its_own_once(kit, call):
    keys, charged = [], []

    def pay(amount):
        ctx = current_context()
        keys.append(ctx.idempotency_key)
        ctx.once("charge", lambda: charged.append(amount))
        return ctx.interrupt(f"Mail a receipt for {amount}?")

    app = kit.around(kit.agent(pay)).compile()
    questions = call(app, kit.saying("pay 5 5"), thread_id="t").interrupts
    for question, answer in zip(questions, "ab", strict=True):
        result = call(app, thread_id="t", answers={question.id: answer})
    assert sorted(kit.texts(result.state)[2:4]) == ["a", "b"]
    assert (charged, len(keys), len(set(keys))) == ([5, 5], 4, 2)


@pytest.mark.filterwarnings("ignore:`durability` has no effect")
def test_a_once_holds_in_a_graph_that_keeps_no_checkpoints(kit):
    charged = []

    def node(state):
        current_context().once("charge", lambda: charged.append(1))
        return {"log": [current_context().interrupt("?")]}

    inner = kit.chain(Log, node, checkpointer=False)
    with pytest.raises(GraphBuildError, match="has checkpointer=False"):
        kit.around(kit.chain(Log, inner), Log).compile().invoke({})
    calling = kit.chain(Log, lambda state: inner.invoke(state, durability="async"))
    app = kit.around(calling, Log).compile()
    app.invoke({}, thread_id="t")
    assert (app.invoke(thread_id="t", resume="yes").state["log"], charged) == (["yes"], [1])


def test_a_tool_can_wait_for_a_message(kit):
    app = kit.around(kit.agent(lambda _: current_context().receive("bank"))).compile(name="pay")
    assert app.invoke(kit.saying("pay 5"), thread_id="t").status == "waiting"
    app.send("t", "bank", "cleared")
    assert kit.texts(app.invoke(thread_id="t").state)[-1] == "So: cleared"


def test_langgraphs_tasks_and_retries_work_inside_a_node(kit):
    from langgraph.func import task
    from langgraph.types import RetryPolicy as Theirs

    ran = []

    @task
    def fetch():
        ran.append("fetch")
        return "fetched"

    def node(state):
        fetched, answer = fetch().result(), kit.interrupt("?")
        current_context().once("pay", lambda: ran.append("pay"))
        if "failed" not in ran:
            ran.append("failed")
            raise ConnectionError
        return {"log": [fetched, answer]}

    inner = kit.StateGraph(Log).add_node("n", node, retry_policy=Theirs(0, jitter=False))
    app = kit.around(inner.add_edge(kit.START, "n"), Log).compile()
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["fetched", "yes"]
    assert (ran[0], ran.count("pay")) == ("fetch", 1)


def test_a_checkpointer_of_the_users_is_called_on_the_callers_os_thread(kit):
    class Tied(Keeper):
        def put(self, *arguments):
            callers.add(threading.current_thread())
            super().put(*arguments)

    callers = set()
    app = kit.around(kit.agent(asks="batched")).compile(Tied())
    app.invoke(kit.saying("pay 5"), thread_id="t")
    assert app.invoke(thread_id="t", resume=kit.APPROVE).status == "done"
    assert callers == {threading.current_thread()}


def test_the_graphs_checkpoints_are_encrypted_with_the_thread(kit, tmp_path):
    with SQLiteSaver(tmp_path / "db", keys=[bytes(32)]) as saver:
        app = kit.around(kit.agent(asks="batched")).compile(saver)
        app.invoke(kit.saying("pay 5"), thread_id="t")
        assert not any(b"On it." in file.read_bytes() for file in tmp_path.iterdir())
        assert app.invoke(thread_id="t", resume=kit.APPROVE).status == "done"

import asyncio
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, noop, siblings, states
from tests.waiting import PATIENCE, soon
from yaab.exceptions import (
    InvalidArgumentError,
    InvalidUpdateError,
    SerializationError,
    ThreadBusyError,
    ThreadStateError,
)
from yaab.graph import Channel, MemorySaver


def test_the_input_and_each_step_are_stored_before_the_next_node_runs(saver, engine, invoke):
    seen = []

    def look(state):
        step, snapshot = saver.get("t")
        seen.append((step, snapshot["state"], snapshot["frontier"], snapshot["retries"]))
        return {"log": [step]}

    invoke(chain(a=look, b=look).compile(saver, engine=engine), {"log": []}, thread_id="t")
    assert seen == [(0, {"log": []}, ["a"], {}), (1, {"log": [0]}, ["b"], {})]
    assert states(saver, "t") == [{"log": []}, {"log": [0]}, {"log": [0, 1]}]


def test_a_second_shorter_run_that_pauses_is_the_one_resumed(saver, engine, invoke):
    def step(state, ctx):
        return {"left": state["left"] - 1, "log": [ctx.interrupt("?")] if state["ask"] else []}

    graph = chain(step=step).add_conditional_edges("step", lambda s: "step" if s["left"] else [])
    app = graph.compile(saver, engine=engine)
    invoke(app, {"left": 12, "ask": False}, thread_id="t")
    first_run = saver.history("t")
    invoke(app, {"left": 1, "ask": True}, thread_id="t")
    result = invoke(app, thread_id="t", resume="yes")
    assert (result.state, result.steps) == ({"left": 0, "ask": True, "log": ["yes"]}, 1)
    assert saver.history("t")[: len(first_run)] == first_run


def test_a_new_run_forgets_the_failed_runs_finished_siblings(engine):
    graph = siblings(a=lambda s: {"log": [s["run"]]}, b=Logs("b", failures=1))
    app = graph.compile(engine=engine)
    with pytest.raises(Boom):
        app.invoke({"run": 1}, thread_id="t")
    assert app.invoke({"run": 2}, thread_id="t").state["log"] == [2, "b"]


def test_a_restart_forgets_the_answers_given(engine):
    app = chain(ask=Asks("one", "two")).compile(engine=engine)
    app.invoke({}, thread_id="t")
    app.invoke(thread_id="t", resume=1)
    assert app.invoke(thread_id="t", restart=True).interrupt_value == "one"


def test_a_node_cannot_run_its_own_thread(saver, invoke):
    app = chain(a=lambda s: app.invoke({}, thread_id="t")).compile(saver)
    with pytest.raises(ThreadBusyError):
        invoke(app, {}, thread_id="t")


@pytest.mark.parametrize(
    "bad",
    [
        {"inputs": [("a", 1)]},
        {"inputs": "text"},
        {"thread_id": 7.5},
        {"answers": ["yes"]},
        {"max_supersteps": 0},
        {"max_supersteps": 1.5},
        {"max_concurrency": 0},
        {"max_concurrency": "2"},
    ],
    ids=str,
)
def test_a_bad_argument_is_refused_before_anything_is_stored(invoke, bad):
    app = chain(a=noop).compile()
    with pytest.raises(InvalidArgumentError):
        invoke(app, **{"thread_id": "t"} | bad)
    assert app.checkpointer.get("t") is None


def test_inputs_that_cannot_be_saved_run_nothing_and_leave_the_thread(saver, engine, invoke):
    node = Logs("a")
    app = chain(a=node).compile(saver, engine=engine)
    done = invoke(app, {}, thread_id="t")
    with pytest.raises(SerializationError, match="client"):
        invoke(app, {"client": object()}, thread_id="t")
    assert invoke(app, thread_id="t") == done
    assert node.calls == 1


class TestMultiTurn:
    @pytest.fixture
    def chat(self, engine):
        def compile_chat(reply, saver=None):
            channels = {"log": Channel("append", ["system"]), "tokens": Channel("add", 100)}
            return chain(channels, reply=reply).compile(saver, engine=engine, multi_turn=True)

        return compile_chat

    def test_a_turn_carries_the_state_and_folds_its_inputs(self, chat, saver, invoke):
        app = chat(Logs("reply"), saver)
        invoke(app, {"log": ["hi"], "tokens": 1, "topic": "a", "user": "ada"}, thread_id="t")
        result = invoke(app, {"log": "bye", "tokens": 2, "topic": "b"}, thread_id="t")
        log = ["system", "hi", "reply", "bye", "reply"]
        assert result.state == {"log": log, "tokens": 103, "topic": "b", "user": "ada"}
        assert result.steps == 1
        assert [state["log"] for state in states(saver, "t")] == [log[:n] for n in (2, 3, 4, 5)]

    def test_a_bare_call_is_not_a_turn(self, chat):
        app = chat(Logs("reply"))
        assert app.invoke({"log": ["hi"]}, thread_id="t") == app.invoke(thread_id="t")

    def test_a_turn_after_a_failure_keeps_what_was_stored(self, chat):
        app = chat(Logs("reply", failures=1))
        with pytest.raises(Boom):
            app.invoke({"log": ["hi"]}, thread_id="t")
        result = app.invoke({"log": ["again"]}, thread_id="t")
        assert result.state["log"] == ["system", "hi", "again", "reply"]

    def test_a_paused_turn_needs_a_restart_which_keeps_the_state(self, chat):
        app = chat(Asks("?"))
        app.invoke({"log": ["hi"]}, thread_id="t")
        with pytest.raises(ThreadStateError):
            app.invoke({"log": ["never mind"]}, thread_id="t")
        result = app.invoke({"log": ["never mind"]}, thread_id="t", restart=True)
        assert result.state["log"] == ["system", "hi", "never mind"]

    def test_inputs_that_do_not_fold_change_nothing(self, chat):
        app = chat(Logs("reply"))
        done = app.invoke({}, thread_id="t")
        with pytest.raises(InvalidUpdateError, match="tokens"):
            app.invoke({"log": ["hi"], "tokens": "many"}, thread_id="t")
        assert app.invoke(thread_id="t") == done

    def test_unnamed_calls_never_share_a_conversation(self, chat, saver):
        app = chat(Logs("reply"), saver)
        app.invoke({"log": ["secret"]})
        assert app.invoke({"log": ["hi"]}).state["log"] == ["system", "hi", "reply"]


class TestUnnamedThread:
    @pytest.fixture(params=["no checkpointer", "a checkpointer"])
    def checkpointer(self, request):
        return MemorySaver() if request.param == "a checkpointer" else None

    @pytest.mark.parametrize("inputs", [None, {}], ids=str)
    def test_it_starts_afresh_after_a_failure_or_an_end(self, checkpointer, invoke, inputs):
        app = chain(a=Logs("a"), b=Logs("b", failures=1), ask=Asks("?")).compile(checkpointer)
        with pytest.raises(Boom):
            invoke(app, {"old": 1})
        assert invoke(app, inputs).state == {"log": ["a", "b"]}
        assert invoke(app, resume="yes").state == {"log": ["a", "b", "yes"]}
        assert invoke(app, inputs).interrupted

    def test_it_can_be_continued_by_its_name(self, checkpointer, invoke):
        first = Logs("a")
        app = chain(a=first, b=Logs("b", failures=1)).compile(checkpointer)
        with pytest.raises(Boom):
            invoke(app, {})
        assert invoke(app, thread_id="default").state["log"] == ["a", "b"]
        assert first.calls == 1

    def test_with_a_checkpointer_its_history_grows(self):
        app = counter(1).compile(MemorySaver())
        app.invoke({})
        app.invoke({})
        assert [state["n"] for state in states(app.checkpointer, "default")] == [0, 1, 0, 1]

    def test_with_a_checkpointer_it_has_one_runner(self):
        gate = Gate()
        app = chain(gate=gate).compile(MemorySaver())
        with gate.holding(app.invoke, {}), pytest.raises(ThreadBusyError):
            app.invoke({})

    def test_without_one_only_the_last_history_is_kept(self, engine):
        app = counter(3).compile(engine=engine)
        app.invoke({})
        app.invoke({"n": 2})
        assert [state["n"] for state in states(app.checkpointer, "default")] == [2, 3]

    def test_without_one_async_calls_overlap(self, engine):
        everyone = asyncio.Barrier(20)

        async def echo(state):
            await soon(everyone.wait())
            return {"log": [state["i"]]}

        app = chain(a=echo, b=echo).compile(engine=engine)

        async def serve():
            return await asyncio.gather(*(app.ainvoke({"i": i}) for i in range(20)))

        assert [r.state["log"] for r in asyncio.run(serve())] == [[i, i] for i in range(20)]
        assert len({state["i"] for state in states(app.checkpointer, "default")}) == 1

    def test_without_one_os_threads_overlap(self, engine):
        everyone = Barrier(8)

        def echo(state):
            everyone.wait(PATIENCE)
            return {"log": [state["i"]]}

        app = chain(a=echo, b=echo).compile(engine=engine)
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(app.invoke, [{"i": i} for i in range(8)]))
        assert [result.state["log"] for result in results] == [[i, i] for i in range(8)]

    @pytest.mark.slow
    def test_without_one_a_server_does_not_leak(self, engine):
        app = chain(a=Logs("a"), b=Logs("b")).compile(engine=engine)

        def held_after(calls):
            for i in range(calls):
                app.invoke({"body": str(i) * 1000})
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        try:
            warm, later = held_after(50), held_after(500)
        finally:
            tracemalloc.stop()
        assert later - warm < 20_000

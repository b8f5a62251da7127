"""Requests for the workers, and their results."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from tests.background.helpers import DAY, let_pass, letters, log_of, naps, reaches
from tests.graphs import Asks, Boom, Gate, Logs, asked, chain, siblings
from tests.waiting import PATIENCE, until
from yaab.exceptions import (
    InvalidAnswerError,
    InvalidArgumentError,
    InvalidUpdateError,
    RunCancelledError,
    RunFailedError,
    ThreadBusyError,
    ThreadStateError,
    WaitTimeoutError,
)
from yaab.graph import StateGraph


def echo(state):
    if state.get("fails"):
        raise Boom("no luck")
    return {"log": [state["n"]]}


def test_a_request_is_stored_for_any_worker(place, engine):
    with place.open() as web, place.open() as other:
        app, theirs = (chain(echo=echo).compile(s, name="job", engine=engine) for s in (web, other))
        run = app.submit({"n": 1})
        assert app.get_state(run.thread_id).status == "queued"
        assert [thread.thread_id for thread in web.threads("queued")] == [run.thread_id]
        with pytest.raises(WaitTimeoutError, match="needs a worker"):
            run.result(0)
        with pytest.raises(ThreadBusyError, match="queued for a worker"):
            app.invoke({"n": 2}, thread_id=run.thread_id)
        with theirs.worker():
            result = run.result(PATIENCE)
        assert (result.status, result.state, result.steps) == ("done", {"log": [1], "n": 1}, 1)
        assert [step.step for step in app.history(run.thread_id)] == [1, 0]
        assert letters(app, run.thread_id) == []


def test_all_of_it_works_on_an_event_loop(saver):
    async def node(state, ctx):
        return {"log": [ctx.deps is asyncio.get_running_loop(), ctx.interrupt()]}

    async def main():
        app = chain(node=node).compile(saver, name="job")
        async with app.worker(asyncio.get_running_loop()):
            run = await app.asubmit({})
            assert (await run.aresult(PATIENCE)).status == "paused"
            await app.asubmit(thread_id=run.thread_id, resume="yes")
            return (await run.aresult(PATIENCE)).state["log"]

    assert asyncio.run(main()) == [True, "yes"]


def test_a_threads_requests_run_in_order_and_each_keeps_its_result(saver):
    app = chain(echo=echo).compile(saver, name="job", multi_turn=True)
    runs = [app.submit({"n": n, "fails": n == 2}, thread_id="t") for n in range(5)]
    with app.worker():
        assert log_of(runs[-1]) == [0, 1, 3, 4]
    assert [log_of(runs[n]) for n in (0, 1, 3)] == [[0], [0, 1], [0, 1, 3]]
    with pytest.raises(RunFailedError, match="Boom: no luck"):
        runs[2].result()
    saver.prune(keep_last=1)
    with pytest.raises(ThreadStateError, match="pruned"):
        runs[0].result()


def test_only_a_key_makes_a_request_a_repeat(saver):
    ran = []
    app = chain(a=lambda state: ran.append(state["n"])).compile(saver, name="job")
    with ThreadPoolExecutor(4) as pool:
        keyed = list(pool.map(lambda n: app.submit({"n": 1}, key="order-7"), range(4)))
    plain = [app.submit({"n": 2}, thread_id="t") for _ in range(2)]
    with app.worker():
        for run in *keyed, *plain:
            run.result(PATIENCE)
        again = app.submit({"n": 3}, key="order-7", if_busy="reject")
        assert again.result(PATIENCE).state["n"] == 1
    assert ({run.thread_id for run in keyed}, sorted(ran)) == ({again.thread_id}, [1, 2, 2])


@pytest.mark.parametrize("by", ["invoke", "submit"])
def test_inputs_wait_behind_a_question_and_answers_go_ahead(saver, by):
    app = chain(ask=Asks("?"), echo=echo).compile(saver, name="job")
    with app.worker():
        first = app.submit({"n": 1}, thread_id="t")
        second = app.submit({"n": 2}, thread_id="t")
        assert asked(first.result(PATIENCE)) == ["?"]
        until(lambda: not app.runtime.storage.mailbox.lanes("job").block(None))
        getattr(app, by)(thread_id="t", resume="yes")
        assert (log_of(first), second.result(PATIENCE).state["n"]) == (["yes", 1], 2)


def test_inputs_wait_behind_a_call_and_behind_a_sleep(saver):
    gate = Gate()
    app = chain(gate=gate, nap=naps(DAY), echo=echo).compile(saver, name="job")
    with app.worker():
        with gate.holding(app.invoke, {"n": 1}, thread_id="t"):
            run = app.submit({"n": 2}, thread_id="t")
        assert reaches(app, "t", "waiting").state["n"] == 1
        let_pass(app, 2 * DAY)
        until(lambda: app.get_state("t").state["n"] == 2)
        reaches(app, "t", "waiting")
        let_pass(app, 2 * DAY)
        assert log_of(run) == ["gate", "awake", 2]


def test_a_busy_thread_can_reject_a_request(saver):
    app = chain(ask=Asks("?")).compile(saver, name="job")
    app.invoke({}, thread_id="paused")
    app.submit({}, thread_id="queued", if_busy="reject", key="first")
    for status in "paused", "queued":
        with pytest.raises(ThreadBusyError, match=f"is {status}"):
            app.submit({}, thread_id=status, if_busy="reject")
    assert app.submit({}, thread_id="queued", if_busy="reject", key="first").thread_id == "queued"
    assert (letters(app, "paused"), letters(app, "queued")) == ([], ["inputs"])


@pytest.mark.parametrize("busy_with", ["a node", "a question", "its queue"])
def test_a_request_can_interrupt_what_the_thread_is_busy_with(saver, busy_with):
    has_started = []

    async def node(state, ctx):
        has_started.append(state["n"])
        if state["n"] == 1:
            await asyncio.Event().wait() if busy_with == "a node" else ctx.interrupt()
        return echo(state)

    app = chain(node=node).compile(saver, name="job")
    first = app.submit({"n": 1}, thread_id="t", delay=DAY * (busy_with == "its queue"))
    second = app.submit({"n": 2}, thread_id="t")
    with app.worker():
        until(lambda: has_started or busy_with == "its queue")
        if busy_with == "a question":
            first.result(PATIENCE)
        runs = [app.submit({"n": 3}, thread_id="t", if_busy="interrupt", key="k") for _ in range(2)]
        assert [log_of(run) for run in runs] == [[3], [3]]
    for dropped in first, second:
        with pytest.raises(RunCancelledError):
            dropped.result(PATIENCE)
    assert has_started == [1, 3][busy_with == "its queue" :]


def test_a_delay_holds_the_start_back_and_a_priority_goes_first(saver):
    ran = []
    app = chain(a=lambda state: ran.append(state["n"])).compile(saver, name="job")
    late = app.submit({"n": "late"}, delay=DAY, priority=9)
    runs = [app.submit({"n": priority}, priority=priority) for priority in (0, -1, 5, 1)]
    with app.worker(concurrency=1):
        for run in runs:
            run.result(PATIENCE)
        let_pass(app, 2 * DAY)
        late.result(PATIENCE)
    assert ran == [5, 1, 0, -1, "late"]


class TestAnswers:
    def test_a_second_answer_is_refused_however_it_comes(self, saver):
        app = chain(ask=Asks("?")).compile(saver, name="job")
        [question] = app.invoke({}, thread_id="t").interrupts
        run = app.submit(thread_id="t", answers={question.id: "first"}, key="click")
        for call in app.submit, app.invoke:
            for answer in {"resume": "second"}, {"answers": {question.id: "second"}}:
                with pytest.raises(ThreadStateError, match="has an answer already"):
                    call(thread_id="t", **answer)
        with app.worker():
            assert log_of(run) == ["first"]
        assert log_of(app.submit(thread_id="t", answers={question.id: 2}, key="click")) == ["first"]

    def test_it_is_bound_to_the_question_that_was_open(self):
        app = chain(ask=Asks("first", "second")).compile(name="job")
        app.invoke({}, thread_id="t")
        run = app.submit(thread_id="t", resume=1)
        assert asked(app.invoke(thread_id="t")) == ["second"]
        with app.worker():
            assert asked(run.result(PATIENCE)) == ["second"]

    def test_two_people_answer_two_questions_of_a_thread_at_once(self, saver):
        gate = Gate()
        app = siblings(a=lambda s, ctx: ctx.interrupt() and gate(s), b=Asks("?"))
        app = app.compile(saver, name="job")
        a, b = app.invoke({}, thread_id="t").interrupts
        with gate.holding(app.invoke, thread_id="t", answers={a.id: True}):
            with pytest.raises(ThreadStateError, match="use answers="):
                app.submit(thread_id="t", resume=1)
            run = app.submit(thread_id="t", answers={b.id: "b"})
        with pytest.raises(ThreadStateError, match="has an answer already"):
            app.invoke(thread_id="t", answers={b.id: "other"})
        with app.worker():
            assert log_of(run) == ["gate", "b"]

    def test_a_bad_one_is_reported_by_its_handle_and_can_be_given_again(self, saver):
        app = chain(a=lambda s, ctx: {"log": [ctx.interrupt(expects=int)]}).compile(saver, name="j")
        [question] = app.invoke({}, thread_id="t").interrupts
        with app.worker():
            with pytest.raises(InvalidAnswerError, match="valid int"):
                app.submit(thread_id="t", resume="x").result(PATIENCE)
            assert log_of(app.submit(thread_id="t", answers={question.id: "7"})) == [7]

    def test_one_that_made_its_task_fail_can_be_corrected(self, saver):
        app = chain(a=lambda s, ctx: {"log": [1 / ctx.interrupt()]}).compile(saver, name="job")
        [question] = app.invoke({}, thread_id="t").interrupts
        with app.worker():
            with pytest.raises(RunFailedError, match="ZeroDivisionError"):
                app.submit(thread_id="t", resume=0).result(PATIENCE)
            assert log_of(app.submit(thread_id="t", answers={question.id: 2})) == [0.5]


def test_a_request_with_nothing_continues_a_failed_run(saver):
    app = chain(a=Logs("a"), b=Logs("b", failures=1)).compile(saver, name="job")
    with app.worker():
        first = app.submit({})
        with pytest.raises(RunFailedError):
            first.result(PATIENCE)
        assert log_of(app.submit(thread_id=first.thread_id)) == log_of(first) == ["a", "b"]
        assert log_of(app.submit(thread_id=first.thread_id)) == ["a", "b"]


class Order(BaseModel):
    n: int = 0


def test_invalid_inputs_are_refused_and_hold_nothing_up():
    graph = StateGraph(Order).add_node("a", lambda order: None).set_entry_point("a")
    with pytest.raises(InvalidUpdateError):
        graph.compile(name="job").submit({"n": "x"})
    app = graph.compile(name="job", multi_turn=True)
    first, bad, last = (app.submit({"n": n}, thread_id="t") for n in (1, "x", 3))
    with app.worker():
        assert [run.result(PATIENCE).state for run in (last, first)] == [{"n": 3}, {"n": 1}]
    with pytest.raises(RunFailedError, match="cannot update key 'n'"):
        bad.result()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"if_busy": "wait"}, "if_busy is one of"),
        ({"priority": 1.5}, "priority is an int"),
        ({"key": 7}, "key is a str"),
        ({"resume": True}, "needs the thread_id"),
        ({"thread_id": "t", "resume": True, "delay": 1}, "no delay"),
        ({"inputs": {"file": bytes(17 << 20)}}, "more than 16 MiB"),
    ],
    ids=lambda each: each if type(each) is str else "",
)
def test_a_bad_request_is_refused(options, reason):
    app = chain(echo=echo).compile(name="job")
    with pytest.raises(InvalidArgumentError, match=reason):
        app.submit(**options)
    assert app.checkpointer.threads() == []


def test_requests_and_workers_need_a_name():
    app = chain(echo=echo).compile()
    for call in app.submit, app.worker:
        with pytest.raises(InvalidArgumentError, match=r"compile\(name=\)"):
            call()

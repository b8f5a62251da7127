"""Sleeps and deadlines."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.background.helpers import DAY, let_pass, log_of, naps, reaches
from tests.graphs import AT_ONCE, Asks, Boom, Logs, asked, chain, siblings, unwired
from tests.stores import Keeper
from tests.waiting import PATIENCE, until
from yaab._worker.attending import Attendance
from yaab.exceptions import InvalidArgumentError, StepLimitError, ThreadStateError, WaitTimeoutError
from yaab.graph import START, GraphContext, MemorySaver, Send, StateGraph


def asks_within(timeout, **options):
    return lambda state, ctx: {"log": [ctx.interrupt("Refund?", timeout=timeout, **options)]}


@pytest.mark.parametrize("shape", [lambda graph: graph, lambda graph: chain(inner=graph)])
def test_a_call_with_no_inputs_continues_a_sleep_only_when_it_is_over(saver, engine, invoke, shape):
    app = shape(chain(a=Logs("a"), nap=naps(DAY))).compile(saver, engine=engine)
    before = datetime.now(UTC)
    waiting = invoke(app, {}, thread_id="t")
    assert (waiting.status, waiting.interrupted, waiting.interrupts) == ("waiting", False, [])
    assert before + DAY <= waiting.wake_at <= datetime.now(UTC) + DAY + timedelta(seconds=1)
    assert [thread.thread_id for thread in saver.threads("waiting")] == ["t"]
    let_pass(app, DAY / 2)
    history = saver.history("t")
    assert invoke(app, thread_id="t") == invoke(app, {}, thread_id="t") == waiting
    for call in {"resume": True}, {"inputs": {"other": 1}}:
        with pytest.raises(ThreadStateError, match="waiting for a timer"):
            invoke(app, thread_id="t", **call)
    assert (saver.history("t"), app.get_state("t").wake_at) == (history, waiting.wake_at)
    let_pass(app, DAY)
    result = invoke(app, thread_id="t")
    assert (result.status, result.wake_at, result.state["log"]) == ("done", None, ["a", "awake"])


def test_a_worker_wakes_what_invoke_left_and_sleeps_go_by_order(saver):
    def node(state, ctx):
        for days in 1, 2:
            ctx.sleep(days * DAY)
        return {"log": ["awake"]}

    app = chain(node=node).compile(saver, name="job")
    first = app.invoke({}, thread_id="t").wake_at
    with app.worker():
        let_pass(app, 1.5 * DAY)
        until(lambda: app.get_state("t").wake_at not in (first, None))
        assert abs(app.get_state("t").wake_at - first - 2.5 * DAY) < timedelta(seconds=PATIENCE)
        let_pass(app, 2.1 * DAY)
        assert reaches(app, "t", "done").state["log"] == ["awake"]


def test_a_short_sleep_is_never_cut_short(saver):
    times = []

    def node(state, ctx):
        times.append(datetime.now(UTC))
        ctx.sleep(0.05)

    app = chain(node=node).compile(saver, name="job")
    with app.worker():
        app.submit({}).result(PATIENCE)
    assert len(times) == 2
    assert times[1] - times[0] >= timedelta(seconds=0.05)


@pytest.mark.parametrize("over", [0, timedelta(0), datetime(2001, 1, 1, tzinfo=UTC)], ids=str)
def test_a_sleep_that_is_over_does_not_stop_the_call(invoke, over):
    assert invoke(chain(nap=naps(over)).compile(), {}).state["log"] == ["awake"]


def test_sends_sleep_by_themselves_and_successors_wait_for_all():
    def work(days, ctx):
        ctx.sleep(days * DAY)
        return {"log": [days]}

    graph = unwired(work=work, then=Logs("then")).add_edge("work", "then")
    graph.add_conditional_edges(START, lambda state: [Send("work", days) for days in (3, 1, 2)])
    saver = MemorySaver()
    app = graph.compile(saver)
    app.invoke({}, thread_id="t")
    logs = []
    for _ in range(3):
        saver.advance_clock(DAY * 1.01)
        logs.append(app.invoke(thread_id="t").state["log"])
    assert logs == [[1], [1, 2], [3, 1, 2, "then"]]


def test_a_paused_threads_timers_still_fire(saver):
    app = siblings(ask=Asks("?"), remind=naps(DAY)).compile(saver, name="job")
    paused = app.invoke({}, thread_id="t")
    assert (paused.status, paused.wake_at is not None) == ("paused", True)
    with app.worker():
        let_pass(app, 2 * DAY)
        until(lambda: app.get_state("t").next == ["ask"])
    assert reaches(app, "t", "paused").interrupts == paused.interrupts


def test_a_timer_beside_a_question_in_one_task_fires():
    reminded = []

    async def node(state, ctx):
        async def remind():
            ctx.sleep(DAY)
            ctx.once("remind", lambda: reminded.append(1))

        async def ask():
            return ctx.interrupt("?")

        return {"log": (await asyncio.gather(remind(), ask()))[1:]}

    app = chain(node=node).compile()
    questions = app.invoke({}, thread_id="t").interrupts
    let_pass(app, 2 * DAY)
    assert (app.invoke(thread_id="t").interrupts, reminded) == (questions, [1])
    assert (app.invoke(thread_id="t", resume=1).state["log"], reminded) == ([1], [1])


class TestDeadlines:
    def test_an_answer_in_time_is_taken(self, saver):
        app = chain(ask=asks_within(DAY, default=False)).compile(saver)
        app.invoke({}, thread_id="t")
        let_pass(app, DAY / 2)
        assert app.invoke(thread_id="t", resume=None).state["log"] == [None]

    def test_a_late_answer_is_refused_before_any_worker_has_noticed(self, saver):
        app = chain(ask=asks_within(DAY, default="rejected")).compile(saver, name="job")
        [question] = app.invoke({}, thread_id="t").interrupts
        let_pass(app, 2 * DAY)
        history = saver.history("t")
        for call in app.invoke, app.submit:
            for answer in {"resume": True}, {"answers": {question.id: True}}:
                with pytest.raises(ThreadStateError, match="past its deadline"):
                    call(thread_id="t", **answer)
        assert saver.history("t") == history
        assert app.invoke(thread_id="t").state["log"] == ["rejected"]

    def test_an_answer_submitted_in_time_wins_however_late_the_worker_is(self, saver):
        app = chain(ask=asks_within(DAY, default=False)).compile(saver, name="job")
        app.invoke({}, thread_id="t")
        run = app.submit(thread_id="t", resume=True)
        let_pass(app, 2 * DAY)
        with app.worker():
            assert log_of(run) == [True]

    def test_an_answer_in_time_wins_over_a_worker_that_has_taken_the_thread(
        self, place, monkeypatch
    ):
        def attend_after_the_answer(attendance, mail):
            if not runs:
                runs.append(early.submit(thread_id="t", resume=True))
            return attend(attendance, mail)

        graph, attend, runs = chain(ask=asks_within(DAY, default=False)), Attendance.attend, []
        monkeypatch.setattr(Attendance, "attend", attend_after_the_answer)
        with place.open() as ours, place.open() as theirs:
            early, late = graph.compile(ours, name="job"), graph.compile(theirs, name="job")
            early.invoke({}, thread_id="t")
            let_pass(late, 2 * DAY)
            with late.worker():
                assert reaches(early, "t", "done").state["log"] == log_of(runs[0]) == [True]

    def test_without_a_default_it_raises_in_the_node_each_time_that_runs(self):
        def node(state, ctx):
            with pytest.raises(WaitTimeoutError):
                ctx.interrupt("?", timeout=DAY)
            if ctx.attempt == 1:
                raise Boom
            return {"log": [ctx.interrupt("next")]}

        app = chain(node=(node, AT_ONCE)).compile()
        app.invoke({}, thread_id="t")
        let_pass(app, 2 * DAY)
        assert asked(app.invoke(thread_id="t")) == ["next"]
        assert app.invoke(thread_id="t", resume=1).state["log"] == [1]

    def test_a_reminder_keeps_the_id_of_a_keyed_question(self, saver):
        def node(state, ctx):
            for text in "Refund?", "Reminder: refund?":
                if (ok := ctx.interrupt(text, key="ok", timeout=DAY, default=None)) is not None:
                    return {"log": [ok, ctx.interrupt("Another?", key="ok")]}
            return None

        app = chain(node=node).compile(saver, name="job")
        [first] = app.invoke({}, thread_id="t").interrupts
        let_pass(app, 1.5 * DAY)
        [reminder] = app.invoke(thread_id="t").interrupts
        assert (reminder.id, reminder.value) == (first.id, "Reminder: refund?")
        with app.worker():
            [other] = (
                app.submit(thread_id="t", answers={first.id: True}).result(PATIENCE).interrupts
            )
        assert other.id != first.id

    @pytest.mark.parametrize(("second", "keeps"), [("order 1?", True), ("order 2?", False)])
    def test_another_task_keeps_the_id_only_for_the_same_question(self, second, keeps):
        def asks(text):
            return lambda s, ctx: {"log": [ctx.interrupt(text, key="ok", timeout=DAY, default=0)]}

        app = chain(a=asks("order 1?"), b=asks(second), c=asks(second)).compile()
        [first] = app.invoke({}, thread_id="t").interrupts
        let_pass(app, 2 * DAY)
        [again] = app.invoke(thread_id="t").interrupts
        assert (again.id == first.id) is keeps
        assert app.invoke(thread_id="t", resume=1).interrupts[0].id not in (first.id, again.id)

    def test_a_deadline_is_fixed_once(self):
        app = siblings(ask=asks_within(DAY), flaky=Logs("flaky", failures=1)).compile()
        with pytest.raises(Boom):
            app.invoke({}, thread_id="t")
        deadline = app.get_state("t").wake_at
        let_pass(app, DAY / 2)
        app.update_state("t", {"note": 1})
        assert app.invoke(thread_id="t").wake_at == deadline


def test_a_run_that_failed_and_was_continued_is_woken(saver):
    app = siblings(nap=naps(DAY), flaky=Logs("flaky", failures=1)).compile(saver, name="job")
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    with app.worker():
        let_pass(app, DAY / 2)
        app.invoke(thread_id="t")
        let_pass(app, DAY)
        reaches(app, "t", "done")


def test_a_fork_of_a_waiting_thread_wakes_too(saver):
    app = chain(nap=naps(DAY)).compile(saver, name="job")
    app.invoke({}, thread_id="t")
    app.fork("t", to="copy")
    with app.worker():
        let_pass(app, 2 * DAY)
        assert reaches(app, "copy", "done").state["log"] == ["awake"]


def test_a_cap_on_steps_holds_across_sleeps():
    graph = StateGraph().add_node("nap", naps(0.001)).set_entry_point("nap").add_edge("nap", "nap")
    app = graph.compile(name="job")
    app.invoke({}, thread_id="t", max_supersteps=3)
    with app.worker():
        assert StepLimitError.__name__ in reaches(app, "t", "failed").error


def test_a_checkpointer_of_ones_own_can_sleep():
    app = chain(nap=naps(DAY)).compile(Keeper(), name="job")
    assert app.invoke({}, thread_id="t").status == "waiting"
    let_pass(app, 2 * DAY)
    assert app.invoke(thread_id="t").status == "done"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (datetime(2999, 1, 1), "naive"),
        (-1, "negative"),
        (float("nan"), "negative"),
        (timedelta.max, "100 years"),
        (datetime.max.replace(tzinfo=UTC), "100 years"),
        ("3 days", "number of seconds"),
    ],
    ids=str,
)
def test_a_bad_time_is_refused(bad, reason):
    app = chain(a=Logs("a")).compile(name="job")
    for call in (
        lambda: chain(nap=naps(bad)).compile().invoke({}),
        lambda: chain(ask=asks_within(bad)).compile().invoke({}),
        lambda: app.submit({}, delay=bad),
        lambda: GraphContext().sleep(bad),
    ):
        with pytest.raises(InvalidArgumentError, match=reason):
            call()
    assert app.checkpointer.threads() == []

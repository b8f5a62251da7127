"""What each kind of call does to a thread in each status."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.graphs import Boom, Gate, Logs, asked, chain, noop
from yaab.exceptions import ThreadBusyError, ThreadStateError


def work(state, ctx):
    return ctx.deps(ctx) if ctx.deps else {"log": ["work"]}


def fail(ctx):
    raise Boom


@pytest.fixture
def thread(saver, status):
    """Thread "t" in `status`, with the graph that left it so."""
    first = Logs("first")
    app = chain(first=first, work=work).compile(saver)

    def start(deps=None):
        return app.invoke({"log": ["old"], "stale": True}, thread_id="t", deps=deps)

    with ExitStack() as stack:
        if status == "done":
            start()
        elif status == "failed":
            with pytest.raises(Boom):
                start(fail)
        elif status == "paused":
            start(lambda ctx: ctx.interrupt("ok?"))
        elif status == "crashed":
            # A runner that dies leaves behind what was stored while its node ran.
            left_behind = []
            start(lambda ctx: left_behind.extend(saver.history("t")))
            saver.delete_thread("t")
            for step, snapshot in left_behind:
                saver.put("t", step, snapshot)
        elif status == "live":
            gate = Gate()
            stack.enter_context(gate.holding(start, gate))
        first.calls = 0
        yield SimpleNamespace(app=app, first=first, history=saver.history("t"))


def assert_untouched(thread):
    assert thread.app.checkpointer.history("t") == thread.history
    assert thread.first.calls == 0


def assert_only_grew(thread):
    history = thread.app.checkpointer.history("t")
    assert history[: len(thread.history)] == thread.history
    assert [step for step, _ in history] == list(range(len(history)))


@pytest.mark.parametrize("status", ["unknown", "done", "failed"])
@pytest.mark.parametrize("inputs", [{}, {"new": 1}], ids=str)
def test_inputs_start_a_new_run_from_fresh_state(invoke, thread, inputs):
    result = invoke(thread.app, inputs, thread_id="t")
    assert (result.state, result.steps) == (inputs | {"log": ["first", "work"]}, 2)
    assert_only_grew(thread)


@pytest.mark.parametrize(("status", "hint"), [("crashed", "no inputs"), ("paused", "resume=")])
@pytest.mark.parametrize("inputs", [{}, {"new": 1}], ids=str)
def test_inputs_are_refused_by_an_unfinished_run(invoke, thread, inputs, hint):
    with pytest.raises(ThreadStateError, match="restart=True") as raised:
        invoke(thread.app, inputs, thread_id="t")
    assert hint in str(raised.value)
    assert_untouched(thread)


@pytest.mark.parametrize("status", ["unknown"])
def test_a_bare_call_starts_an_unknown_thread(invoke, thread):
    assert invoke(thread.app, thread_id="t").state == {"log": ["first", "work"]}


@pytest.mark.parametrize("status", ["done"])
def test_a_bare_call_gives_the_stored_result(invoke, thread):
    result = invoke(thread.app, thread_id="t", deps=fail)
    assert result.state == {"log": ["old", "first", "work"], "stale": True}
    assert (result.steps, result.interrupted) == (2, False)
    assert_untouched(thread)


@pytest.mark.parametrize("status", ["failed", "crashed"])
def test_a_bare_call_continues_a_broken_run(invoke, thread):
    result = invoke(thread.app, thread_id="t")
    assert (result.state["log"], result.steps) == (["old", "first", "work"], 2)
    assert thread.first.calls == 0
    assert_only_grew(thread)


@pytest.mark.parametrize("status", ["paused"])
def test_a_bare_call_reports_the_open_questions(invoke, thread):
    result = invoke(thread.app, thread_id="t", deps=fail)
    assert (result.interrupted, asked(result), result.steps) == (True, ["ok?"], 1)
    assert result.state["log"] == ["old", "first"]
    assert_untouched(thread)


@pytest.mark.parametrize("status", ["unknown", "done", "failed", "crashed"])
@pytest.mark.parametrize("answer", [{"resume": None}, {"answers": {"id": 1}}], ids=str)
def test_an_answer_is_refused_when_nothing_was_asked(invoke, thread, answer):
    with pytest.raises(ThreadStateError, match="inputs"):
        invoke(thread.app, thread_id="t", **answer)
    assert_untouched(thread)


@pytest.mark.parametrize("status", ["paused"])
@pytest.mark.parametrize("inputs", [None, {}], ids=str)
def test_an_answer_continues_a_paused_run(invoke, thread, inputs):
    result = invoke(thread.app, inputs, thread_id="t", resume="yes")
    assert (result.state["log"], result.steps) == (["old", "first", "work"], 2)
    assert thread.first.calls == 0
    assert_only_grew(thread)


@pytest.mark.parametrize("status", ["paused"])
@pytest.mark.parametrize(
    "also", [{"inputs": {"new": 1}}, {"restart": True}, {"answers": {}}], ids=str
)
def test_nothing_given_with_an_answer_is_dropped(invoke, thread, also):
    with pytest.raises(ThreadStateError):
        invoke(thread.app, thread_id="t", resume="yes", **also)
    assert_untouched(thread)


@pytest.mark.parametrize("status", ["live"])
def test_every_call_is_refused_while_the_thread_is_live_elsewhere(invoke, thread):
    for call in ({"inputs": {}}, {}, {"resume": 1}, {"answers": {"id": 1}}, {"restart": True}):
        with pytest.raises(ThreadBusyError):
            invoke(thread.app, thread_id="t", **call)
    assert_untouched(thread)
    assert invoke(thread.app, {}, thread_id="another").steps == 2


@pytest.mark.parametrize("status", ["unknown", "done", "failed", "crashed", "paused"])
def test_restart_starts_a_new_run(invoke, thread):
    result = invoke(thread.app, {"new": 1}, thread_id="t", restart=True)
    assert (result.state, result.steps) == ({"new": 1, "log": ["first", "work"]}, 2)
    assert_only_grew(thread)


@pytest.mark.parametrize(
    ("status", "call"), [("failed", {}), ("crashed", {}), ("paused", {"resume": 1})], ids=str
)
def test_a_thread_waiting_on_a_removed_node_names_it_and_can_restart(saver, thread, call):
    newer = chain(first=noop, other=Logs("other")).compile(saver)
    with pytest.raises(ThreadStateError, match="'work'"):
        newer.invoke(thread_id="t", **call)
    assert_untouched(thread)
    assert newer.invoke({}, thread_id="t", restart=True).state == {"log": ["other"]}

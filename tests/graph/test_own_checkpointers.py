"""A user's class with only put, get and history."""

import json
import threading

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, ids_by_node, siblings, states
from tests.stores import Keeper
from yaab.exceptions import StorageError, ThreadBusyError
from yaab.graph import Checkpointer, MemorySaver


class JsonKeeper(Keeper):
    def put(self, thread_id, step, state):
        super().put(thread_id, step, json.loads(json.dumps(state, sort_keys=True)))


class SizedKeeper(Keeper):
    """False while it is empty."""

    def __len__(self):
        return len(self.threads)


@pytest.fixture(params=[Keeper, JsonKeeper, SizedKeeper])
def keeper(request):
    return request.param()


def test_three_methods_make_a_checkpointer():
    assert isinstance(Keeper(), Checkpointer)
    assert not isinstance({}, Checkpointer)


def test_each_step_is_put_as_a_whole_snapshot_that_never_changes(keeper, engine, invoke):
    app = chain(a=Logs("a"), b=lambda s: s["log"].append("b")).compile(keeper, engine=engine)
    invoke(app, {"log": []}, thread_id="t").state["log"].append("meddled")
    assert app.checkpointer is keeper
    assert states(keeper, "t") == [{"log": []}, {"log": ["a"]}, {"log": ["a", "b"]}]
    assert all({"state", "frontier", "retries"} <= set(s) for _, s in keeper.history("t"))


def test_pauses_and_failures_are_continued_by_another_graph(keeper, engine, invoke):
    finished = Logs("c")
    graph = siblings(a=Asks("a"), b=Asks("b"), c=finished, then=Logs("then", failures=1))

    def call(*inputs, **options):
        return invoke(graph.compile(keeper, engine=engine), *inputs, thread_id="t", **options)

    call(answers={ids_by_node(call({}))["b"]: None})
    with pytest.raises(Boom):
        call(resume="yes")
    assert call().state["log"] == ["yes", None, "c", "then"]
    assert finished.calls == 1


def test_questions_keep_their_order_whatever_the_store_does_to_keys(keeper):
    app = siblings(**{f"n{i}": Asks(i) for i in range(12)}).compile(keeper)
    assert app.invoke({}, thread_id="t").interrupts == app.invoke(thread_id="t").interrupts


def test_a_reused_thread_resumes_its_latest_run(keeper):
    counter(5).compile(keeper).invoke({}, thread_id="t")
    app = chain(ask=Asks("?")).compile(keeper)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state == {"log": ["yes"]}


def test_a_thread_has_one_runner_within_the_process(keeper):
    gate = Gate()
    graph = chain(gate=gate)
    with (
        gate.holding(graph.compile(keeper).invoke, {}, thread_id="t"),
        pytest.raises(ThreadBusyError),
    ):
        graph.compile(keeper).invoke(thread_id="t")


def test_no_node_runs_past_a_failed_put_and_the_thread_continues(invoke):
    class Unreliable(Keeper):
        down = True

        def put(self, thread_id, step, state):
            if self.down and step == 1:
                raise OSError("disk full")
            super().put(thread_id, step, state)

    keeper, after = Unreliable(), Logs("b")
    app = chain(a=Logs("a"), b=after).compile(keeper)
    with pytest.raises((OSError, StorageError), match="disk full"):
        invoke(app, {}, thread_id="t")
    assert after.calls == 0
    keeper.down = False
    assert invoke(app, thread_id="t").state["log"] == ["a", "b"]


def test_a_checkpointer_bound_to_its_os_thread_is_only_called_there(invoke):
    callers = set()

    class Bound(Keeper):
        def put(self, thread_id, step, state):
            callers.add(threading.get_ident())
            super().put(thread_id, step, state)

    app = siblings(a=Logs("a"), b=Logs("b"), then=Asks("?")).compile(Bound())
    invoke(app, {}, thread_id="t", max_concurrency=2)
    assert callers == {threading.get_ident()}


def test_a_subclass_of_a_saver_sees_every_put(invoke):
    steps = []

    class Audited(MemorySaver):
        def put(self, thread_id, step, state):
            steps.append(step)
            super().put(thread_id, step, state)

    invoke(counter(3).compile(Audited()), {}, thread_id="t")
    assert sorted(set(steps)) == [0, 1, 2, 3]

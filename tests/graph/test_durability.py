import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, siblings, states
from yaab.exceptions import SerializationError, StepLimitError, ThreadBusyError

pytestmark = pytest.mark.parametrize("durability", ["async", "exit"])


def test_everything_is_stored_by_the_time_the_call_returns(saver, invoke, durability):
    app = counter(50, lambda s: {"log": [s["n"]]}).compile(saver, durability=durability)
    result = invoke(app, {"log": []}, thread_id="t")
    assert saver.get("t")[1]["state"] == result.state
    assert all(state["log"] == list(range(state["n"])) for state in states(saver, "t"))


def test_a_failure_a_limit_and_a_pause_are_each_flushed(saver, invoke, durability):
    first, sibling = Logs("a"), Logs("s")
    graph = siblings(s=sibling, b=Logs("b", failures=1), then=first)
    graph.add_node("ask", Asks("?")).add_edge("then", "ask")
    app = graph.compile(saver, durability=durability)
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t")
    with pytest.raises(StepLimitError):
        invoke(app, thread_id="t", max_supersteps=2)
    assert saver.get("t")[1]["state"]["log"] == ["s", "b", "a"]
    assert invoke(app, thread_id="t").interrupted
    assert invoke(app, thread_id="t", resume="yes").state["log"] == ["s", "b", "a", "yes"]
    assert (sibling.calls, first.calls) == (1, 1)


def test_the_thread_is_still_claimed_before_any_node_runs(saver, durability):
    gate = Gate()
    app = chain(gate=gate).compile(saver, durability=durability)
    with gate.holding(app.invoke, {"x": 1}, thread_id="t"):
        assert saver.get("t")[1]["state"]["x"] == 1
        with pytest.raises(ThreadBusyError):
            app.invoke({}, thread_id="t")


def test_a_value_that_cannot_be_saved_still_stops_the_run_at_its_node(saver, durability):
    after = Logs("after")
    graph = chain(a=Logs("a"), culprit=lambda s: {"k": object()}, after=after)
    with pytest.raises(SerializationError, match="culprit"):
        graph.compile(saver, durability=durability).invoke({}, thread_id="t")
    assert (saver.get("t")[1]["state"], after.calls) == ({"log": ["a"]}, 0)

import operator

import pytest

from tests.graphs import Asks, Logs, chain, siblings, states
from tests.workflows.shapes import in_turn
from yaab.exceptions import InvalidUpdateError
from yaab.graph import Channel, Overwrite


def extend_in_place(current, update):
    current.extend(update)
    return current


def test_a_function_folds_siblings_in_scheduled_order(engine, invoke):
    graph = siblings(
        {"path": Channel(lambda current, update: f"{current}/{update}", "root")},
        b=lambda s: {"path": "b"},
        a=lambda s: {"path": "a"},
    )
    assert invoke(graph.compile(engine=engine), {}).state == {"path": "root/b/a"}


def test_a_reducer_that_works_in_place_spoils_no_default_input_or_old_step(checkpointer, engine):
    channel, inputs = Channel(extend_in_place, []), {"log": ["input"]}
    app = chain({"log": channel}, a=Logs("a"), b=Logs("b")).compile(checkpointer, engine=engine)
    assert app.invoke({}, thread_id="default").state == {"log": ["a", "b"]}
    app.invoke(inputs, thread_id="t")
    assert (channel.default, inputs) == ([], {"log": ["input"]})
    assert [len(state["log"]) for state in states(checkpointer, "t")] == [1, 2, 3]


def test_previewing_a_pause_does_not_fold_twice(checkpointer, engine):
    graph = siblings({"log": Channel(extend_in_place, [])}, a=Logs("a"), b=Asks("?"))
    app = graph.compile(checkpointer, engine=engine)
    assert app.invoke({}, thread_id="t").state == app.get_state("t").state == {"log": ["a"]}
    assert app.invoke(thread_id="t", resume="b").state == {"log": ["a", "b"]}


@pytest.mark.parametrize("reducer", ["append", "add", "last_value", operator.add])
def test_overwrite_bypasses_any_reducer(engine, reducer):
    graph = chain({"key": Channel(reducer)}, a=lambda s: {"key": Overwrite("new")})
    assert graph.compile(engine=engine).invoke({"key": 1}).state == {"key": "new"}


def test_an_overwrite_keeps_its_place_among_siblings_across_a_pause(checkpointer, engine):
    graph = siblings(a=Logs("a"), reset=lambda s: {"log": Overwrite(["reset"])}, ask=Asks("?"))
    app = graph.compile(checkpointer, engine=engine)
    app.invoke({"log": ["input"]}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state == {"log": ["reset", "yes"]}


def test_a_reducer_that_raises_names_node_and_key_and_only_that_node_runs_again(
    checkpointer, engine, invoke
):
    good = Logs("good")
    graph = siblings(
        {"log": Channel(extend_in_place, [])}, good=good, bad=in_turn({"log": 7}, {"log": ["ok"]})
    )
    app = graph.compile(checkpointer, engine=engine)
    with pytest.raises(InvalidUpdateError, match=r"'bad'.*'log'") as caught:
        invoke(app, {}, thread_id="t")
    assert isinstance(caught.value.__cause__, TypeError)
    failed = app.get_state("t")
    assert (failed.status, failed.state, failed.next) == ("failed", {"log": []}, ["bad"])
    assert invoke(app, thread_id="t").state == {"log": ["good", "ok"]}
    assert good.calls == 1

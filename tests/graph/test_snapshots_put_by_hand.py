"""Snapshots that hold only a state, a frontier and retries."""

import pytest

from tests.graphs import Asks, Logs, asked, chain, siblings
from yaab.exceptions import ThreadStateError
from yaab.graph import END


@pytest.fixture
def app(saver, engine):
    return chain(a=Logs("a"), ask=Asks("?"), z=Logs("z")).compile(saver, engine=engine)


def put(app, frontier):
    snapshot = {"state": {"log": ["by hand"]}, "frontier": frontier, "retries": {"a": 2}}
    app.checkpointer.put("t", 7, snapshot)
    return snapshot


def test_it_can_be_resumed(app, invoke):
    snapshot = put(app, ["ask"])
    result = invoke(app, thread_id="t", resume="yes")
    assert (result.state["log"], result.retries) == (["by hand", "yes", "z"], {"a": 2})
    assert app.checkpointer.history("t")[0] == (7, snapshot)


def test_it_can_be_continued(app, invoke):
    put(app, ["a"])
    result = invoke(app, thread_id="t")
    assert (result.state["log"], asked(result)) == (["by hand", "a"], ["?"])


def test_it_can_be_restarted(app):
    put(app, ["z"])
    result = app.invoke({}, thread_id="t", restart=True)
    assert (result.state["log"], result.retries) == (["a"], {})
    assert app.checkpointer.get("t")[0] > 7


@pytest.mark.parametrize("frontier", [[], [END]], ids=str)
def test_with_nothing_left_to_run_it_is_done(app, frontier):
    put(app, frontier)
    assert app.invoke(thread_id="t").state == {"log": ["by hand"]}
    with pytest.raises(ThreadStateError):
        app.invoke(thread_id="t", resume="yes")
    assert app.invoke({}, thread_id="t").state == {"log": ["a"]}


def test_an_unknown_node_in_it_is_named(app):
    put(app, ["ghost"])
    with pytest.raises(ThreadStateError, match="ghost"):
        app.invoke(thread_id="t")


def test_a_dict_that_is_no_snapshot_is_refused(app):
    app.checkpointer.put("t", 0, {"anything": 1})
    with pytest.raises(ThreadStateError):
        app.invoke(thread_id="t")


def test_a_paused_snapshot_can_be_edited_and_put_back(app):
    [question] = app.invoke({}, thread_id="t").interrupts
    step, snapshot = app.checkpointer.get("t")
    snapshot["state"]["log"] = ["edited"]
    app.checkpointer.put("t", step, snapshot)
    result = app.invoke(thread_id="t", answers={question.id: "yes"})
    assert result.state["log"] == ["edited", "yes", "z"]


def test_a_paused_snapshot_can_be_cut_down_to_the_three_fields(app):
    app.invoke({}, thread_id="t")
    step, snapshot = app.checkpointer.get("t")
    app.checkpointer.put(
        "u", step, {key: snapshot[key] for key in ("state", "frontier", "retries")}
    )
    assert app.invoke(thread_id="u", resume="yes").state["log"] == ["a", "yes", "z"]


def test_one_answer_goes_to_one_of_its_nodes():
    app = siblings(a=Asks("a?"), b=Asks("b?")).compile()
    put(app, ["a", "b"])
    assert asked(app.invoke(thread_id="t", resume="yes")) == ["b?"]


def test_a_node_listed_twice_in_it_runs_once():
    app = chain(a=Logs("a")).compile()
    put(app, ["a", "a"])
    assert app.invoke(thread_id="t").state["log"] == ["by hand", "a"]

import asyncio

import pytest

from tests.graphs import Asks, Logs, chain, counter, siblings
from tests.workflows.shapes import alone, echo, nested
from yaab.exceptions import InvalidArgumentError, ThreadStateError


@pytest.mark.parametrize("depth", [0, 2])
def test_a_fork_of_a_pause_can_be_answered_differently(depth, checkpointer, engine):
    draft = Logs("draft")
    app = nested(chain(draft=draft, ask=Asks("?")), depth).compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    pause = app.get_state("t")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["draft", "yes"]
    history = list(app.history("t"))
    [question] = app.fork("t", pause.step, to="u").interrupts
    assert app.invoke(thread_id="u", answers={question.id: "no"}).state["log"] == ["draft", "no"]
    assert (list(app.history("t")), draft.calls) == (history, 1)


def test_after_a_fork_each_thread_holds_only_its_own_past(place, engine):
    graph = chain(reply=Logs("ok"))
    with place.open() as saver:
        app = graph.compile(saver, engine=engine, multi_turn=True)
        app.invoke({"log": "one"}, thread_id="t")
        first_turn = app.get_state("t").step
        app.invoke({"log": "two"}, thread_id="t")
        asyncio.run(app.afork("t", first_turn, to="u"))
        app.invoke({"log": "other"}, thread_id="u")
    with place.open() as saver:
        app = graph.compile(saver)
        assert app.get_state("t").state["log"] == ["one", "ok", "two", "ok"]
        saver.delete_thread("t")
        assert [snapshot.state["log"] for snapshot in app.history("u")] == [
            ["one", "ok", "other", "ok"],
            ["one", "ok", "other"],
            ["one", "ok"],
        ]


def test_a_fork_from_the_middle_of_a_run_waits_to_be_continued(checkpointer, engine):
    app = counter(4, lambda s: {"log": s["n"]}).compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    assert app.fork("t", 1, to="u").status == "paused"
    with pytest.raises(ThreadStateError, match="no open question"):
        app.invoke(thread_id="u", resume="yes")
    app.update_state("u", {"n": 2})
    assert app.invoke(thread_id="u").state == {"n": 4, "log": [0, 3]}


def test_a_fork_runs_all_that_came_after_its_step_again(saver):
    def look(state):
        return echo(state["key"])

    app = siblings(a=look, child=chain(b=look)).compile(saver)
    app.invoke({"key": "old"}, thread_id="t")
    app.fork("t", 0, to="u")
    app.update_state("u", {"key": "new"})
    assert app.recover_abandoned() == {}
    assert app.invoke(thread_id="u").state["log"] == ["new", "new"]


def test_a_fork_has_its_own_idempotency_keys():
    app = alone(lambda s, ctx: echo(ctx.idempotency_key)).compile()
    original = app.invoke({}, thread_id="t")
    app.fork("t", 0, to="u")
    assert app.invoke(thread_id="u").state != original.state


def test_a_fork_needs_a_step_that_exists_and_an_id_that_does_not(checkpointer):
    app = counter(2).compile(checkpointer)
    app.invoke({}, thread_id="t")
    app.invoke({"n": 5}, thread_id="taken")
    for source, step, to in [("t", 1, "taken"), ("t", 1, "t"), ("t", 9, "u"), ("other", 0, "u")]:
        with pytest.raises(ThreadStateError):
            app.fork(source, step, to=to)
    with pytest.raises(InvalidArgumentError):
        app.fork("t", 1)
    assert (app.get_state("taken").state["n"], checkpointer.get("u")) == (6, None)

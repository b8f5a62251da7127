"""`get_state` and `history`."""

import asyncio
from collections import OrderedDict
from datetime import UTC, datetime, timedelta

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, siblings
from yaab.exceptions import InvalidArgumentError, ThreadStateError


def steps_of(snapshots):
    return [snapshot.step for snapshot in snapshots]


def test_history_shows_each_step_newest_first(checkpointer, engine):
    app = chain(a=Logs("a"), ask=Asks("?"), b=Logs("b", failures=1))
    app = app.compile(checkpointer, engine=engine)
    paused = app.invoke({"log": []}, thread_id="t")
    with pytest.raises(Boom):
        app.invoke(thread_id="t", resume="yes")
    app.invoke(thread_id="t")
    history = list(app.history("t"))
    assert [(s.step, s.status, s.next, s.state["log"]) for s in history] == [
        (5, "done", [], ["a", "yes", "b"]),
        (4, "running", ["b"], ["a", "yes"]),
        (3, "failed", ["b"], ["a", "yes"]),
        (2, "running", ["ask"], ["a"]),
        (1, "paused", ["ask"], ["a"]),
        (0, "running", ["a"], []),
    ]
    assert [s.step for s in history if s.error and "Boom: b" in s.error] == [3]
    assert [s.interrupts for s in history if s.interrupts] == [paused.interrupts]
    assert [app.get_state("t", s.step) for s in history] == history
    assert app.get_state("t") == history[0]


def test_a_step_says_when_it_was_made(saver):
    app = counter(1).compile(saver)
    app.invoke({}, thread_id="t")
    assert abs(app.get_state("t").created_at - datetime.now(UTC)) < timedelta(minutes=5)


def test_limit_and_before_page_through_the_history(checkpointer):
    app = counter(5).compile(checkpointer)
    app.invoke({}, thread_id="t")
    assert steps_of(app.history("t", limit=2)) == [5, 4]
    assert steps_of(app.history("t", limit=2, before=4)) == [3, 2]
    assert steps_of(app.history("t", before=99)) == [5, 4, 3, 2, 1, 0]
    assert steps_of(app.history("t", before=0)) == steps_of(app.history("t", limit=0)) == []


def test_a_past_step_lists_all_the_siblings_that_followed_it(saver):
    app = siblings(a=Logs("a"), child=chain(b=Logs("b"))).compile(saver)
    app.invoke({}, thread_id="t")
    assert [snapshot.next for snapshot in app.history("t")] == [[], ["a", "child"]]


def test_a_running_thread_can_be_looked_at(checkpointer):
    gate = Gate()
    app = chain(a=Logs("a"), gate=gate).compile(checkpointer)
    with gate.holding(app.invoke, {}, thread_id="t"):
        now = app.get_state("t")
    assert (now.status, now.next, now.state) == ("running", ["gate"], {"log": ["a"]})


def test_changing_a_snapshot_changes_nothing_stored(checkpointer):
    app = chain(a=Logs("a")).compile(checkpointer)
    app.invoke({}, thread_id="t")
    app.get_state("t").state["log"].clear()
    assert next(app.history("t")).state == {"log": ["a"]}


def test_what_does_not_exist_is_named(checkpointer):
    app = counter(1).compile(checkpointer)
    app.invoke({}, thread_id="t")
    assert list(app.history("other")) == []
    with pytest.raises(ThreadStateError, match="'other' is unknown"):
        app.get_state("other")
    with pytest.raises(ThreadStateError, match="no step 7"):
        app.get_state("t", 7)


@pytest.mark.parametrize("arguments", [(7.5,), ("t", -1), ("t", None, "3")])
def test_bad_arguments_are_refused_at_the_call(arguments):
    with pytest.raises(InvalidArgumentError):
        counter(1).compile().history(*arguments)


def test_the_async_forms_give_the_same(checkpointer):
    app = counter(3).compile(checkpointer)
    app.invoke({}, thread_id="t")

    async def look():
        return await app.aget_state("t", 1), [s async for s in app.ahistory("t", 2, before=3)]

    assert asyncio.run(look()) == (app.get_state("t", 1), list(app.history("t", 2, before=3)))


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_the_steps_of_a_long_history_share_no_container(saver, kind):
    def entry(number):
        return kind(number=number, text="x" * 300)

    app = counter(100, lambda state: {"log": [entry(state["n"])]}).compile(saver)
    app.invoke({"log": []}, thread_id="t")
    for step, view in zip(range(100, -1, -1), app.history("t"), strict=True):
        assert view.state == {"n": step, "log": [entry(number) for number in range(step)]}
        for logged in view.state["log"]:
            assert type(logged) is kind
            logged.clear()

"""`update_state`."""

import asyncio
import signal
from typing import TypedDict

import pytest
from pydantic import BaseModel

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter, ids_by_node, noop, siblings
from tests.processes import die
from tests.savers.taps import Tap, once
from tests.workflows.shapes import echo, mapped, nested, typed
from yaab.exceptions import (
    InvalidUpdateError,
    SerializationError,
    ThreadBusyError,
    ThreadStateError,
)
from yaab.graph import Overwrite


def report(state, ctx):
    ctx.interrupt("?")
    return echo(state["key"])


def write(state):
    return {"key": "written"}


def test_an_edit_is_a_new_step_through_the_reducers(checkpointer, engine):
    app = counter(2).compile(checkpointer, engine=engine)
    before = app.invoke({"log": ["input"]}, thread_id="t")
    edited = app.update_state("t", {"n": 10, "log": "edit", "key": 1})
    assert edited.state == {"n": 12, "log": ["input", "edit"], "key": 1}
    assert (edited.step, edited.status) == (3, "done")
    assert asyncio.run(app.aupdate_state("t", {"log": Overwrite([])})).state["log"] == []
    assert app.get_state("t", 2).state == before.state
    assert app.invoke(thread_id="t").steps == before.steps


def test_an_answer_and_the_other_id_survive_an_edit(checkpointer, engine, invoke):
    a = Asks("a?")
    app = siblings(a=a, b=report).compile(checkpointer, engine=engine)
    ids = ids_by_node(invoke(app, {}, thread_id="t"))
    invoke(app, thread_id="t", answers={ids["a"]: "yes"})
    assert ids_by_node(app.update_state("t", {"key": "edited"})) == {"b": ids["b"]}
    assert invoke(app, thread_id="t", answers={ids["b"]: 1}).state["log"] == ["yes", "edited"]
    assert a.calls == 2


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("shape", [chain, siblings])
@pytest.mark.parametrize("writer", [write, chain(write=write)], ids=["node", "subgraph"])
def test_an_edit_reaches_a_paused_node_and_wins_over_finished_work(writer, shape, depth, engine):
    app = nested(shape(write=writer, report=report), depth).compile(engine=engine)
    app.invoke({}, thread_id="t")
    app.update_state("t", {"key": "edited"})
    assert app.invoke(thread_id="t", resume=1).state == {"log": ["edited"], "key": "edited"}


def test_an_addition_outlasts_a_childs_earlier_change_in_place(engine):
    child = chain(change=lambda s: s["log"].append("changed"), ask=Asks("?"))
    app = chain(child=child).compile(engine=engine)
    app.invoke({"log": []}, thread_id="t")
    app.update_state("t", {"log": "edit"})
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["changed", "edit", "yes"]


def test_an_edit_brings_back_a_key_that_a_child_deleted(engine):
    child = chain(drop=lambda s: s.__delitem__("key"), report=report)
    app = chain(child=child).compile(engine=engine)
    app.invoke({"key": "input"}, thread_id="t")
    app.update_state("t", {"key": "edited"})
    assert app.invoke(thread_id="t", resume=1).state["log"] == ["edited"]


class OnlyLog(TypedDict):
    log: list


@pytest.mark.parametrize(
    "around",
    [lambda child: mapped(child, [{}]), lambda child: chain(child=typed(OnlyLog, child=child))],
    ids=["send", "schema"],
)
def test_an_edit_leaves_alone_a_child_that_does_not_share_the_key(around, engine):
    app = around(chain(write=write, report=report)).compile(engine=engine)
    app.invoke({}, thread_id="t")
    app.update_state("t", {"key": "edited"})
    assert app.invoke(thread_id="t", resume=1).state["log"] == ["written"]


def test_an_edit_mends_a_failed_thread(checkpointer):
    a = Logs("a")
    app = siblings(a=a, divide=lambda s: echo(6 // s["by"])).compile(checkpointer)
    with pytest.raises(ZeroDivisionError):
        app.invoke({"by": 0}, thread_id="t")
    assert app.update_state("t", {"by": 2}).status == "failed"
    assert (app.invoke(thread_id="t").state["log"], a.calls) == (["a", 3], 1)


def crash(parent, place):
    chain(a=lambda s: die()).compile(place.open(), name="job").invoke({}, thread_id="t")


def test_an_edit_mends_a_crashed_thread(spawn, place):
    assert spawn(crash, place).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = chain(a=lambda s: echo(s["key"])).compile(saver, name="job")
        app.update_state("t", {"key": "edited"})
        assert app.recover_abandoned()["t"].state["log"] == ["edited"]


class Counted(BaseModel):
    n: int = 0


@pytest.mark.parametrize(
    ("graph", "values", "error"),
    [
        (counter(1), {"n": "text"}, InvalidUpdateError),
        (counter(1), {"thing": object()}, SerializationError),
        (typed(Counted, a=noop), {"n": "text"}, InvalidUpdateError),
        (typed(Counted, a=noop), {"typo": 1}, InvalidUpdateError),
    ],
)
def test_a_bad_edit_names_its_key_and_changes_nothing(graph, values, error, engine):
    app = graph.compile(engine=engine)
    app.invoke({}, thread_id="t")
    before = list(app.history("t"))
    with pytest.raises(error, match=repr(*values)):
        app.update_state("t", values)
    assert list(app.history("t")) == before


def test_an_unknown_or_running_thread_cannot_be_edited(checkpointer):
    gate = Gate()
    app = chain(gate=gate, fail=Logs("x", failures=1)).compile(checkpointer)
    with pytest.raises(ThreadStateError, match="unknown"):
        app.update_state("t", {"key": 1})
    with gate.holding(app.invoke, {}, thread_id="t") as run, pytest.raises(ThreadBusyError):
        app.update_state("t", {"key": 1})
    assert isinstance(run.exception(), Boom)


def test_an_edit_and_a_fork_return_what_they_stored(saver, engine):
    app = chain(ask=Asks("?")).compile(saver, engine=engine)
    app.invoke({}, thread_id="t")
    assert app.update_state("t", {"log": ["edit"]}) == app.get_state("t")
    assert app.fork("t", to="fork") == app.get_state("fork")


def test_an_edit_that_is_deleted_at_once_still_reports_its_success(place):
    with place.open() as saver, place.open() as other:
        app = chain(a=Logs("a")).compile(saver)
        app.invoke({}, thread_id="t")
        tap = Tap(saver, after=lambda: tap.commits and other.delete_thread("t"))
        assert app.update_state("t", {"log": ["edit"]}).state == {"log": ["a", "edit"]}


def test_two_identical_edits_in_one_microsecond_are_not_taken_for_one(place, monkeypatch):
    monkeypatch.setattr("yaab._run.editing.time_ns", lambda: 10**18)
    with place.open() as saver, place.open() as other:
        app, rival = (chain(a=Logs("a")).compile(each) for each in (saver, other))
        app.invoke({}, thread_id="t")
        Tap(saver, after=once(lambda: rival.update_state("t", {"log": ["edit"]})))
        with pytest.raises(ThreadBusyError):
            app.update_state("t", {"log": ["edit"]})

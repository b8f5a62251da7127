"""`put` edits a graph's thread where it stands, and never takes it back to where it has been."""

import copy
import json

import pytest

from tests.graphs import Asks, Boom, Gate, Logs, chain, counter
from tests.savers.taps import Tap, once
from yaab.exceptions import ThreadBusyError, ThreadStateError
from yaab.graph import MemorySaver


def approvals(saver, pay=None):
    app = chain(ask=Asks("pay?"), pay=pay or Logs("pay"), again=Asks("more?")).compile(saver)
    app.invoke({}, thread_id="t")
    return app


MOVES = {
    "answered": lambda app: app.invoke(thread_id="t", resume="yes"),
    "edited": lambda app: app.update_state("t", {"n": 1}),
    "restarted": lambda app: app.invoke({}, thread_id="t", restart=True),
    "made anew": lambda app: (app.checkpointer.delete_thread("t"), app.invoke({}, thread_id="t")),
    "put": lambda app: app.checkpointer.put("t", 1, app.checkpointer.get("t")[1]),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_snapshot_that_the_thread_has_moved_past_is_refused_at_any_step(saver, move):
    app = approvals(saver)
    step, snapshot = saver.get("t")
    MOVES[move](app)
    history = saver.history("t")
    for later in (0, 1, 99):
        with pytest.raises(ThreadStateError, match=r"moved past.*update_state.*fork"):
            saver.put("t", step + later, json.loads(json.dumps(snapshot)))
    assert saver.history("t") == history


def test_only_the_newest_step_of_a_history_can_be_put():
    saver = MemorySaver()
    app = approvals(saver)
    for _ in range(2):
        app.invoke(thread_id="t", resume="yes")
    *older, (step, newest) = saver.history("t")
    for _, snapshot in older:
        with pytest.raises(ThreadStateError):
            saver.put("t", step + 1, snapshot)
    with pytest.raises(ThreadStateError):
        saver.put("t", 1, {"state": {}, "frontier": ["pay"], "retries": {}})
    for later in (1, 2):
        saver.put("t", step + later, newest)
        assert saver.get("t") == (step + later, newest)


def test_an_answer_between_the_check_and_the_write_defeats_the_put(place):
    with place.open() as saver, place.open() as other:
        app = approvals(other)
        step, snapshot = saver.get("t")
        Tap(saver, after=once(lambda: app.invoke(thread_id="t", resume="yes")))
        with pytest.raises(ThreadStateError):
            saver.put("t", step + 1, snapshot)


def test_a_live_run_is_not_put_over(saver):
    gate = Gate()
    with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="t") as run:
        step, snapshot = saver.get("t")
        with pytest.raises(ThreadBusyError):
            saver.put("t", step + 1, snapshot)
    assert run.result().state["log"] == ["gate"]


def test_an_edit_at_a_later_step_keeps_the_idempotency_keys():
    keys, saver = [], MemorySaver()

    def pay(state, ctx):
        keys.append(ctx.idempotency_key)
        if "fixed" not in state:
            raise Boom

    app = chain(pay=pay).compile(saver)
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    step, snapshot = saver.get("t")
    snapshot["state"]["fixed"] = True
    saver.put("t", step + 1, snapshot)
    assert app.invoke(thread_id="t").status == "done"
    assert keys[0] == keys[1]


def test_a_crashed_thread_takes_an_edit_of_its_last_step_only(new_place):
    place = new_place("sqlite")
    source = MemorySaver()
    counter(5).compile(source).invoke({}, thread_id="t")
    *history, _ = source.history("t")
    with place.open() as saver:
        for step, snapshot in history:
            saver.put("t", step, snapshot)
    with place.open() as saver:
        for _, snapshot in copy.deepcopy(history):
            snapshot["state"]["edited"] = True
            if snapshot["state"]["n"] < 4:
                with pytest.raises(ThreadStateError):
                    saver.put("t", 5, snapshot)
        saver.put("t", 5, snapshot)
        state = counter(5).compile(saver).invoke(thread_id="t").state
        assert (state["n"], state["edited"]) == (5, True)


def test_a_history_can_be_copied_step_by_step(saver):
    source = MemorySaver()
    app = approvals(source)
    app.update_state("t", {"n": 1})
    for _ in range(2):
        app.invoke(thread_id="t", resume="yes")
    counter(3).compile(source).invoke({}, thread_id="t")
    for step, snapshot in source.history("t"):
        saver.put("t", step, snapshot)
    assert saver.history("t") == source.history("t")

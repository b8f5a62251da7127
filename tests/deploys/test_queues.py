"""Queued inputs carry their version, and workers leave what is not for their code."""

import pytest
from pydantic import BaseModel, Field

from tests.background.helpers import DAY, let_pass, letters, log_of, naps
from tests.deploys.shops import (
    SCHEMAS,
    SECOND,
    Cents,
    Dollars,
    all_of,
    around,
    graph_of,
    model,
    payment,
)
from tests.graphs import Boom, noop
from tests.waiting import PATIENCE, until
from yaab.graph import MemorySaver


def shop(schema, saver, first=noop, **options):
    return payment(schema, first).compile(saver, name="shop", **options)


def strict(state):
    return {"cents": state["amount"] * 100, "log": state["log"]}


STRICT = {"version": 2, "migrations": {1: strict}}


@pytest.mark.parametrize("kind", SCHEMAS)
def test_queued_inputs_are_migrated(saver, kind):
    old, new = SCHEMAS[kind]
    run = shop(old, saver).submit({"amount": 5})
    with shop(new, saver, **SECOND).worker():
        assert log_of(run) == ["paid 500"]


class Aliased(Dollars):
    amount: int = Field(3, alias="amountInDollars")


@pytest.mark.parametrize(
    ("inputs", "cents"),
    [({}, 300), ({"amountInDollars": "5"}, 500), (Aliased(amountInDollars=7), 700)],
)
def test_the_migration_gets_them_as_the_old_schema_made_them(inputs, cents):
    run = shop(Aliased, saver := MemorySaver()).submit(inputs)
    with shop(Cents, saver, **STRICT).worker():
        assert log_of(run) == [f"paid {cents}"]


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_chats_queued_turns_are_migrated_also_after_the_chat_itself(has_begun):
    old = shop(Dollars, saver := MemorySaver(), multi_turn=True)
    (old.invoke if has_begun else old.submit)({"amount": 5}, thread_id="t")
    turns = [{"log": ["hi"]}, {"amount": 7}, {"log": ["bye"]}]
    runs = [old.submit(inputs, thread_id="t") for inputs in turns]
    with shop(Cents, saver, multi_turn=True, **SECOND).worker():
        assert log_of(runs[-1])[1:] == ["hi", "paid 500", "paid 700", "bye", "paid 700"]


def test_a_schedules_inputs_are_migrated():
    shop(Dollars, saver := MemorySaver()).schedule("daily", "0 0 * * *", {"amount": 5})
    app = shop(Cents, saver, **SECOND)
    let_pass(app, DAY)
    with app.worker():
        until(lambda: saver.threads("done"))
    assert app.get_state(saver.threads()[0].thread_id).state["log"] == ["paid 500"]


def test_a_dropped_key_does_not_stop_queued_inputs():
    saver = MemorySaver()
    run = graph_of(model(a=0, old=0), noop).compile(saver, name="g").submit({"a": 1, "old": 1})
    with graph_of(model(a=0), noop).compile(saver, name="g").worker():
        assert run.result(PATIENCE).state == {"a": 1, "log": []}


def fails(state):
    raise Boom


class Required(BaseModel):
    cents: int


def left_by(app, caplog, reason):
    with app.worker():
        until(lambda: reason in caplog.text)
    assert "leaving thread 't' to others" in caplog.text


@pytest.mark.parametrize(
    ("schema", "options", "reason"),
    [
        (Cents, {}, "looks like a rename"),
        (Required, {}, "looks like a rename"),
        (Cents, {"version": 2, "migrations": {1: fails}}, "raised Boom"),
    ],
)
def test_inputs_that_cannot_be_migrated_are_kept(caplog, schema, options, reason):
    old = shop(Dollars, saver := MemorySaver())
    run, before = old.submit({"amount": 5}, thread_id="t"), all_of(old, "t")
    left_by(shop(schema, saver, **options), caplog, reason)
    assert (all_of(old, "t"), letters(old, "t")) == (before, ["inputs"])
    let_pass(old, DAY)
    with shop(Cents, saver, **SECOND).worker():
        assert log_of(run) == ["paid 500"]


@pytest.mark.parametrize("is_new_thread", [False, True])
def test_an_older_worker_leaves_newer_inputs(saver, caplog, is_new_thread):
    old, new = shop(Dollars, saver), shop(Cents, saver, **SECOND)
    if not is_new_thread:
        old.invoke({}, thread_id="t")
    run = new.submit({"cents": 500}, thread_id="t")
    left_by(old, caplog, "is at version 2")
    let_pass(new, DAY)
    with new.worker():
        assert log_of(run) == ["paid 500"]


def test_an_older_worker_leaves_a_newer_thread_that_is_due(caplog):
    new = shop(Cents, saver := MemorySaver(), naps(60), **SECOND)
    new.invoke({"cents": 500}, thread_id="t")
    before = all_of(new, "t")
    let_pass(new, DAY)
    left_by(shop(Dollars, saver, naps(60)), caplog, "is at version 2")
    assert all_of(new, "t") == before


def test_recovery_never_gives_up_a_thread_for_a_migration_that_raises(new_place):
    def exits(state):
        raise SystemExit

    with new_place("sqlite").open() as saver:
        with pytest.raises(SystemExit):
            shop(Dollars, saver, exits).invoke({"amount": 5}, thread_id="t")
        before, broken = saver.history("t"), shop(Cents, saver, version=2, migrations={1: fails})
        for _ in range(6):
            assert "raised Boom" in str(broken.recover_abandoned()["t"])
        assert saver.history("t") == before
        assert shop(Cents, saver, **SECOND).recover_abandoned()["t"].state["log"] == ["paid 500"]


def test_an_older_worker_leaves_inputs_for_a_newer_subgraph(caplog):
    saver = MemorySaver()
    old = around(None, payment(Dollars, noop).compile()).compile(saver, name="shop")
    new = around(None, payment(Cents, noop).compile(**SECOND)).compile(saver, name="shop")
    old.invoke({}, thread_id="t")
    run = new.submit({"cents": 500}, thread_id="t")
    left_by(old, caplog, "subgraph 'inner' of a request for thread 't' is at version 2")
    let_pass(new, DAY)
    with new.worker():
        assert log_of(run) == ["paid 500"]


@pytest.mark.parametrize("turns_before", [None, 0, 1])
def test_an_input_that_only_newer_code_knows_is_set_aside_for_it(turns_before):
    saver, options = MemorySaver(), {"name": "shop", "multi_turn": turns_before is not None}
    old = payment(model(amount=0)).compile(saver, **options)
    new = payment(model(amount=0, cents=0)).compile(saver, **options)
    if turns_before:
        new.invoke({"cents": 1}, thread_id="t")
        new.invoke(thread_id="t", resume=True)
    run = new.submit({"cents": 500}, thread_id="t")
    with old.worker():
        assert "cents" not in run.result(PATIENCE).state
    assert new.invoke(thread_id="t", resume=True).state["log"][-1] == "paid 500"

"""A thread is migrated when it is claimed, and older code leaves it alone from then on."""

import pytest
from pydantic import BaseModel, field_validator

from tests.deploys.shops import SCHEMAS, SECOND, Cents, Dollars, all_of, payment, to_cents
from tests.graphs import Boom, chain, noop
from yaab.exceptions import GraphBuildError, MigrationError, ThreadStateError
from yaab.graph import MemorySaver, StateGraph


def paused(saver, schema=Dollars, **options):
    app = payment(schema).compile(saver, **options)
    return app, app.invoke({"amount": 5}, thread_id="t")


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_paused_thread_is_migrated_by_the_claim_that_answers_it(saver, engine, kind):
    old, new = SCHEMAS[kind]
    _, asked = paused(saver, old)
    app, before = payment(new).compile(saver, engine=engine, **SECOND), saver.history("t")
    assert (app.get_state("t").version, app.get_state("t").state["amount"]) == (1, 5)

    result = app.invoke(thread_id="t", answers={asked.interrupts[0].id: True})
    assert result.state == {"cents": 500, "log": ["paid 500"]}
    steps = [*app.history("t")][::-1]
    assert saver.history("t")[: len(before)] == before
    assert (steps[len(before)].version, steps[len(before)].state["cents"]) == (2, 500)


def test_a_report_shows_the_new_state_and_writes_nothing(invoke):
    old, asked = paused(saver := MemorySaver())
    before = all_of(old, "t")
    report = invoke(payment(Cents).compile(saver, **SECOND), thread_id="t")
    assert (report.state["cents"], report.interrupts) == (500, asked.interrupts)
    assert all_of(old, "t") == before


def test_an_unfinished_task_keeps_its_key_and_its_effects(saver):
    keys, charges = [], []

    def charge(state, ctx):
        keys.append(ctx.idempotency_key)
        ctx.once("charge", lambda: charges.append(1))
        if len(keys) == 1:
            raise Boom

    with pytest.raises(Boom):
        payment(Dollars, charge).compile(saver).invoke({"amount": 5}, thread_id="t")
    app = payment(Cents, charge).compile(saver, **SECOND)
    assert app.invoke({"amount": 5}, thread_id="t").state["log"] == ["paid 500"]
    assert (len(keys), len(set(keys)), charges) == (2, 1, [1])


def test_a_retry_with_the_inputs_in_their_new_form_does_not_start_over():
    saver, charges = MemorySaver(), []

    def charge(state, ctx):
        ctx.once("charge", lambda: charges.append(1))
        raise Boom

    with pytest.raises(Boom):
        payment(Dollars, charge).compile(saver).invoke({"amount": 5}, thread_id="t")
    app = payment(Cents, charge).compile(saver, **SECOND)
    for _ in "before its migration", "after it":
        with pytest.raises(ThreadStateError, match="in their new form"):
            app.invoke({"cents": 500}, thread_id="t")
        with pytest.raises(Boom):
            app.invoke(thread_id="t")
    assert charges == [1]


def test_migrations_run_in_order_from_the_threads_version_and_only_once():
    def step(mark):
        return lambda state: state | {"log": [*(state["log"] or ()), mark]}

    graph, saver = (
        chain(a=lambda s, ctx: ctx.interrupt(1) and ctx.interrupt(2) and None),
        MemorySaver(),
    )
    graph.compile(saver, version=2).invoke({}, thread_id="t")
    app = graph.compile(saver, version=5, migrations={4: step(4), 1: step(1), 2: step(2)})
    app.invoke(thread_id="t", resume=True)
    assert app.invoke(thread_id="t", resume=True).state == {"log": [2, 4]}


def spoils_and_raises(state):
    state["log"].append("spoilt")
    raise Boom


@pytest.mark.parametrize(
    ("migration", "problem"),
    [
        (spoils_and_raises, "from version 1 raised Boom"),
        (lambda state: None, "must return the new state as a dict .* returned None"),
        (lambda state: {"cents": object()}, "made a value"),
        (lambda state: {"cents": "many"}, "does not fit version 2 at key 'cents'"),
    ],
)
def test_a_migration_that_fails_changes_nothing(saver, migration, problem):
    old, _ = paused(saver)
    before, app = (
        all_of(old, "t"),
        payment(Cents).compile(saver, version=2, migrations={1: migration}),
    )
    with pytest.raises(MigrationError, match=problem):
        app.invoke(thread_id="t", resume=True)
    with pytest.raises(MigrationError, match=problem):
        app.update_state("t", {"cents": 1})
    assert all_of(old, "t") == before
    assert old.invoke(thread_id="t", resume=True).status == "done"


def test_only_what_a_migration_changes_is_validated_again():
    class Marked(BaseModel):
        kept: str = ""
        made: str = ""
        cents: int = 0

        @field_validator("kept", "made")
        @classmethod
        def mark(cls, text):
            return f"<{text}>"

    saver, graph = MemorySaver(), StateGraph(Marked).add_node("a", noop).set_entry_point("a")
    graph.compile(saver, interrupt_before="a").invoke({"kept": "k"}, thread_id="t")
    migrations = {1: lambda state: state | {"made": "m", "cents": "7"}}
    app = graph.compile(saver, version=2, migrations=migrations)
    assert app.invoke(thread_id="t", resume=True).state == {
        "kept": "<k>",
        "made": "<m>",
        "cents": 7,
    }


def test_an_edit_migrates_the_thread_first(saver):
    _, asked = paused(saver)
    app = payment(Cents).compile(saver, **SECOND)
    edited = app.update_state("t", {"log": ["edited"]})
    assert (edited.version, edited.interrupts) == (2, asked.interrupts)
    assert app.invoke(thread_id="t", resume=True).state["log"] == ["edited", "paid 500"]


def test_a_chat_is_migrated_by_its_next_turn(saver, engine):
    old = payment(Dollars, noop).compile(saver, multi_turn=True)
    old.invoke({"amount": 5}, thread_id="t")
    app = payment(Cents, noop).compile(saver, multi_turn=True, engine=engine, **SECOND)
    for turn in "ab":
        app.invoke({"log": [turn]}, thread_id="t")
    assert app.get_state("t").state == {
        "cents": 500,
        "log": ["paid None", "a", "paid 500", "b", "paid 500"],
    }


def test_a_fork_of_an_old_step_is_migrated_in_its_turn():
    old, _ = paused(saver := MemorySaver())
    step, app = old.get_state("t").step, payment(Cents).compile(saver, **SECOND)
    app.invoke(thread_id="t", resume=True)
    app.fork("t", step, to="again")
    assert app.invoke(thread_id="again", resume=True).state["log"] == ["paid 500"]


@pytest.mark.parametrize(
    "call",
    [
        lambda app: app.invoke(thread_id="t", resume=True),
        lambda app: app.invoke(thread_id="t"),
        lambda app: app.invoke({"amount": 1}, thread_id="t", restart=True),
        lambda app: app.update_state("t", {"amount": 1}),
        lambda app: app.submit({"amount": 1}, thread_id="t"),
        lambda app: app.submit(thread_id="t", resume=True),
    ],
)
def test_older_code_refuses_a_newer_thread(call):
    app = payment(Cents).compile(saver := MemorySaver(), name="shop", **SECOND)
    app.invoke({"cents": 500}, thread_id="t")
    before = all_of(app, "t")
    with pytest.raises(MigrationError, match="is at version 2, and this code is only at version 1"):
        call(payment(Dollars).compile(saver, name="shop"))
    assert all_of(app, "t") == before


async def async_migration(state):
    return state


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"version": 0}, "version is an int of at least 1"),
        ({"version": "2"}, "version is an int of at least 1"),
        ({"migrations": {1: to_cents}}, "has the key 1, but version is 1"),
        ({"version": 2, "migrations": {2: to_cents}}, "the version that its function starts from"),
        ({"version": 2, "migrations": [to_cents]}, "migrations is a dict"),
        ({"version": 2, "migrations": {1: async_migration}}, "must be a sync function"),
        ({"renamed": {"pay": "approve"}}, "still has such a node"),
        ({"renamed": {"old": "nowhere"}}, "'nowhere', which is no node"),
        ({"renamed": {"a": "b", "b": "a"}}, "which is no node"),
    ],
)
def test_bad_options_are_refused(options, problem):
    with pytest.raises(GraphBuildError, match=problem):
        payment(Cents).compile(**options)

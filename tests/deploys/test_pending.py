"""What waits in a superstep, such as a sibling's update or a Send, follows the migration."""

from dataclasses import dataclass
from uuid import uuid4

import pytest

from tests.deploys.shops import (
    SCHEMAS,
    SECOND,
    Cents,
    Dollars,
    all_of,
    approve,
    around,
    never,
    pay,
    payment,
    to_cents,
)
from tests.graphs import Boom, Logs, chain, ids_by_node, siblings, unwired
from yaab.exceptions import MigrationError
from yaab.graph import START, Channel, Command, MemorySaver, Overwrite, Send, StateGraph


@pytest.mark.parametrize("kind", SCHEMAS)
@pytest.mark.parametrize("inputs", [{}, {"amount": 1}, {"amount": 7}])
def test_a_finished_siblings_update_is_migrated(saver, kind, inputs):
    old, new = SCHEMAS[kind]
    payment(old, price=lambda state: {"amount": 7}).compile(saver).invoke(inputs, thread_id="t")
    app = payment(new, price=never).compile(saver, **SECOND)
    assert app.invoke(thread_id="t", resume=True).state == {"cents": 700, "log": ["paid 700"]}


def migrated(old_channels, new_channels, state, update, migration):
    """The state after a sibling has written `update`, and `migration` has come in between."""
    saver = MemorySaver()
    old = siblings(old_channels, ask=approve, write=lambda state: update).compile(saver)
    old.invoke(state, thread_id="t")
    new = siblings(new_channels, ask=approve, write=never)
    before = all_of(old, "t")
    try:
        return (
            new.compile(saver, version=2, migrations={1: migration})
            .invoke(thread_id="t", resume=True)
            .state
        )
    except MigrationError as error:
        assert all_of(old, "t") == before
        assert old.invoke(thread_id="t", resume=True).status == "done"
        return str(error)


APPEND, ADD = Channel("append", []), Channel("add", 0)


@pytest.mark.parametrize(
    ("channels", "state", "update", "migration", "expected"),
    [
        (
            ({"a": APPEND}, {"b": APPEND}),
            {"a": [1]},
            {"a": [2]},
            lambda s: {"b": s["a"]},
            {"b": [1, 2]},
        ),
        (
            ({"a": APPEND}, {"b": APPEND}),
            {"a": [1]},
            {"a": 2},
            lambda s: {"b": s["a"]},
            {"b": [1, 2]},
        ),
        (({"a": APPEND},) * 2, {}, {"a": [2]}, lambda s: {"a": [*map(str, s["a"])]}, {"a": ["2"]}),
        (
            ({"a": APPEND},) * 2,
            {"a": [1]},
            {"a": 2},
            lambda s: {"a": [*map(str, s["a"])]},
            {"a": ["1", "2"]},
        ),
        (({"a": ADD}, {"b": ADD}), {"a": 1}, {"a": 1}, lambda s: {"b": s["a"] * 100}, {"b": 200}),
        (({"a": ADD},) * 2, {"a": 1}, {"a": Overwrite(5)}, lambda s: {"a": s["a"] + 1}, {"a": 6}),
        (({}, {}), {"a": 0}, {"a": 2}, lambda s: {"a": s["a"] * 100}, {"a": 200}),
        (({}, {}), {"a": 1, "b": 1}, {"a": 2, "b": 2}, lambda s: {"b": s["b"]}, {"b": 2}),
        (({}, {}), {"a": 1}, {"a": 2}, lambda s: s | {"new": 0}, {"a": 2, "new": 0}),
    ],
)
def test_an_update_comes_to_what_it_would_have_before_the_migration(
    channels, state, update, migration, expected
):
    assert migrated(*channels, state, update, migration) == expected


def test_a_migration_may_make_up_an_id():
    state = migrated({}, {}, {"a": 1}, {"a": 2}, lambda s: {"b": s["a"], "id": uuid4()})
    assert (state.keys(), state["b"]) == ({"b", "id"}, 2)


@pytest.mark.parametrize(
    ("channels", "state", "update", "migration"),
    [
        (({"a": ADD},) * 2, {"a": 1}, {"a": 2}, lambda s: {"a": s["a"] + 1}),
        (({"a": APPEND}, {}), {"a": [1]}, {"a": [2]}, lambda s: {"count": len(s["a"])}),
        (({"a": APPEND}, {}), {"a": [1]}, {"a": [2, 3]}, lambda s: {"count": len(s["a"])}),
        (({}, {}), {"a": 1}, {"a": 2}, lambda s: {"b": s["a"], "c": -s["a"]}),
        (({}, {}), {"a": 1, "b": 1}, {"a": 2, "b": 3}, lambda s: {"c": s["a"] + s["b"]}),
        (({}, {}), {"a": "1"}, {"a": "many"}, lambda s: {"a": int(s["a"])}),
    ],
)
def test_an_update_with_no_sure_new_form_is_refused_and_kept(channels, state, update, migration):
    assert "the update of node 'write'" in migrated(*channels, state, update, migration)


def test_a_restart_gets_a_chat_past_such_an_update(caplog):
    saver, channels = MemorySaver(), {"a": ADD}
    graph = siblings(channels, ask=approve, write=lambda state: {"a": 2})
    graph.compile(saver, multi_turn=True).invoke({"a": 1}, thread_id="t")
    migrations = {1: lambda state: {"a": state["a"] + 10}}
    app = graph.compile(saver, multi_turn=True, version=2, migrations=migrations)
    assert app.invoke({}, thread_id="t", restart=True).state == {"a": 13}
    assert "restarts without" in caplog.text


def test_a_chats_next_turn_gets_the_updates_of_a_failed_one():
    saver, nodes = MemorySaver(), {"price": lambda state: {"amount": 7}, "fails": Logs("x", 1)}
    with pytest.raises(Boom):
        siblings(**nodes).compile(saver, multi_turn=True).invoke({}, thread_id="t")
    app = chain(pay=pay).compile(saver, multi_turn=True, **SECOND)
    assert app.invoke({"log": []}, thread_id="t").state == {"cents": 700, "log": ["paid 700"]}


def fan_out(node, make_argument):
    graph = unwired(each=node)
    return graph.add_conditional_edges(
        START, lambda s: [Send("each", make_argument(n)) for n in (1, 2)]
    )


def asks_then_logs(argument, ctx):
    ctx.interrupt("pay?")
    return {"log": [argument]}


def answer_all(app):
    answers = {question.id: True for question in app.get_state("t").interrupts}
    return app.invoke(thread_id="t", answers=answers).state


@pytest.mark.parametrize(
    "migration", [to_cents, lambda s: {"cents": s["amount"] * 100, "log": s["log"]}]
)
def test_a_send_is_migrated_and_keeps_its_own_keys(saver, migration):
    graph = fan_out(asks_then_logs, lambda n: {"amount": n, "line": n})
    graph.compile(saver).invoke({"amount": 1}, thread_id="t")
    state = answer_all(graph.compile(saver, version=2, migrations={1: migration}))
    assert state["log"] == [{"line": 1, "cents": 100}, {"line": 2, "cents": 200}]


@dataclass
class Line:
    amount: int


@pytest.mark.parametrize("make", [str, lambda n: {"line": n}])
def test_a_send_with_no_such_key_stays_as_it_is(make):
    graph, saver = fan_out(asks_then_logs, make), MemorySaver()
    graph.compile(saver).invoke({"amount": 1}, thread_id="t")
    assert answer_all(graph.compile(saver, **SECOND))["log"] == [make(1), make(2)]


def test_a_send_of_an_instance_with_such_a_field_is_refused():
    graph, saver = fan_out(asks_then_logs, Line), MemorySaver()
    graph.compile(saver).invoke({}, thread_id="t")
    with pytest.raises(MigrationError, match="a Send to node 'each' has the key 'amount'"):
        answer_all(graph.compile(saver, **SECOND))


def test_a_send_that_a_finished_sibling_has_made_is_migrated():
    graph = siblings(ask=approve, sends=lambda state: Command(goto=Send("pay", {"amount": 3})))
    graph.add_node("pay", pay)
    graph.compile(saver := MemorySaver()).invoke({}, thread_id="t")
    assert answer_all(graph.compile(saver, **SECOND))["log"] == ["paid 300"]


def pricing(schema, price):
    graph = StateGraph(schema).add_node("price", price).add_node("approve", approve)
    graph.add_node("pay", pay).set_entry_point("price")
    return graph.add_edge("price", "approve").add_edge("approve", "pay")


@pytest.mark.parametrize("inner_options", [{}, {"version": 2}, SECOND])
@pytest.mark.parametrize("kind", ["model", "dict"])
@pytest.mark.parametrize("written", [None, {"amount": 7, "log": ["priced"]}])
def test_a_subgraphs_copy_and_its_writes_follow_its_parent(engine, kind, inner_options, written):
    (old, new), saver = SCHEMAS[kind], MemorySaver()
    app = around(old, pricing(old, lambda state: written).compile()).compile(saver)
    asked = app.invoke({"amount": 5}, thread_id="t")
    inner = pricing(new, never).compile(**inner_options)
    app = around(new, inner).compile(saver, engine=engine, **SECOND)
    state = app.invoke(thread_id="t", answers={ids_by_node(asked)["inner/approve"]: True}).state
    cents = 700 if written else 500
    assert state == {"cents": cents, "log": ["priced"] * bool(written) + [f"paid {cents}"] * 2}


def test_a_subgraph_that_still_has_the_old_field_is_refused():
    inner, saver = payment(Dollars).compile(), MemorySaver()
    around(Dollars, inner).compile(saver).invoke({"amount": 5}, thread_id="t")
    with pytest.raises(MigrationError, match=r"subgraph 'inner' of thread 't' .* key 'amount'"):
        answer_all(around(Cents, inner).compile(saver, **SECOND))


@pytest.mark.parametrize("has_started", [False, True])
def test_a_subgraph_has_a_version_of_its_own(saver, has_started):
    def outer(inner):
        pause = () if has_started else "each"
        return fan_out(inner, lambda n: {"amount": n}).compile(saver, interrupt_before=pause)

    (old := outer(payment(Dollars).compile())).invoke({}, thread_id="t")
    app = outer(payment(Cents).compile(**SECOND))
    app.update_state("t", {})
    with pytest.raises(MigrationError, match="subgraph 'each' of thread 't' is at version 2"):
        answer_all(old)
    while app.get_state("t").interrupts:
        state = answer_all(app)
    assert state["log"] == ["paid 100", "paid 200"]

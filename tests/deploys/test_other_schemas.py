"""With no migration, a key that is gone does not stop a thread, unless it seems to be renamed."""

import dataclasses
from operator import add
from typing import Annotated, TypedDict

import pytest

from tests.deploys.shops import Cents, Dollars, all_of, around, graph_of, model, never, payment
from tests.graphs import noop
from yaab.exceptions import InvalidUpdateError, MigrationError
from yaab.graph import MemorySaver

LOG = Annotated[list, add]


def dataclass(**fields):
    log = ("log", LOG, dataclasses.field(default_factory=list))
    return dataclasses.make_dataclass("State", [log, *((k, int, v) for k, v in fields.items())])


def typed_dict(**fields):
    return TypedDict("State", {"log": LOG} | dict.fromkeys(fields, Annotated[int, add]))


@pytest.fixture(params=[model, dataclass, typed_dict])
def schema(request):
    return request.param


def test_a_dropped_key_does_not_stop_the_thread(saver, schema):
    writes = graph_of(schema(a=0, old=0), write=lambda state: {"old": 2, "log": ["wrote"]})
    writes.compile(saver).invoke({"a": 1, "old": 1}, thread_id="t")
    app = graph_of(schema(a=0), write=never).compile(saver)
    assert app.invoke(thread_id="t", resume=True).state == {"a": 1, "log": ["wrote"]}


def test_code_that_has_the_key_gets_it_back_with_its_pending_write():
    def asks_twice(state, ctx):
        ctx.interrupt(1), ctx.interrupt(2)

    saver, nodes = MemorySaver(), {"write": lambda state: {"old": 2}}
    with_key = graph_of(typed_dict(old=0), asks_twice, **nodes).compile(saver)
    with_key.invoke({"old": 1}, thread_id="t")
    without = graph_of(typed_dict(), asks_twice, **nodes).compile(saver)
    assert without.invoke(thread_id="t", resume=True).state == {"log": []}
    assert with_key.invoke(thread_id="t", resume=True).state == {"log": [], "old": 3}


def test_a_chat_keeps_the_key_aside_until_its_version_is_raised(schema):
    def turn(schema, **options):
        app = graph_of(schema, noop).compile(saver, multi_turn=True, **options)
        return app.invoke({"log": []}, thread_id="t").state

    saver = MemorySaver()
    graph_of(schema(old=0), noop).compile(saver, multi_turn=True).invoke({"old": 5}, thread_id="t")
    assert [turn(schema()), turn(schema()), turn(schema(old=0))["old"]] == [{"log": []}] * 2 + [5]
    turn(schema())
    turn(schema(), version=2)
    assert turn(schema(old=0), version=2)["old"] == 0


def test_what_looks_like_a_rename_is_refused_until_the_version_is_raised(saver, schema):
    old = graph_of(schema(amount=0)).compile(saver)
    old.invoke({"amount": 100}, thread_id="t")
    before, graph = all_of(old, "t"), graph_of(schema(total=0))
    with pytest.raises(MigrationError, match=r"has 'amount', .* lacks 'total', .* version=2"):
        graph.compile(saver).invoke(thread_id="t", resume=True)
    assert all_of(old, "t") == before
    state = graph.compile(saver, version=2).invoke(thread_id="t", resume=True).state
    assert state == {"total": 0, "log": []}


def test_so_it_is_in_a_chats_next_turn():
    saver = MemorySaver()
    payment(Dollars, noop).compile(saver, multi_turn=True).invoke({"amount": 5}, thread_id="t")
    with pytest.raises(MigrationError, match="looks like a rename"):
        payment(Cents, noop).compile(saver, multi_turn=True).invoke({"log": []}, thread_id="t")


def test_so_it_is_in_a_subgraph():
    saver, outer = MemorySaver(), typed_dict()
    around(outer, payment(Dollars).compile()).compile(saver).invoke({}, thread_id="t")
    with pytest.raises(MigrationError, match="subgraph 'inner' of thread 't' has 'amount'"):
        around(outer, payment(Cents).compile()).compile(saver).invoke(thread_id="t", resume=True)


def test_a_key_that_the_state_never_had_is_still_a_nodes_mistake():
    saver, nodes = MemorySaver(), {"write": lambda state: {"typo": 1}}
    graph_of(typed_dict(old=0), **nodes).compile(saver).invoke({}, thread_id="t")
    with pytest.raises(InvalidUpdateError, match="node 'write' cannot update key 'typo'"):
        graph_of(typed_dict(), **nodes).compile(saver).invoke(thread_id="t", resume=True)

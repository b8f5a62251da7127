from decimal import Decimal
from fractions import Fraction

import pytest

from tests.graphs import chain, noop, siblings
from yaab import _core
from yaab.exceptions import InvalidUpdateError
from yaab.graph import Channel

FOLDS = [
    ("last_value", 1, 2, 2),
    ("last_value", [1], [2], [2]),
    ("last_value", 1, None, None),
    ("append", [1], [2, 3], [1, 2, 3]),
    ("append", [1], [], [1]),
    ("append", [1], [[2]], [1, [2]]),
    ("append", [1], (2, 3), [1, (2, 3)]),
    ("append", [1], "ab", [1, "ab"]),
    ("append", [1], {"a": 1}, [1, {"a": 1}]),
    ("append", [1], None, [1, None]),
    ("append", None, 1, [1]),
    ("append", None, [], []),
    ("append", "it", [2], ["it", 2]),
    ("append", 0, 1, [0, 1]),
    ("append", (1, 2), 3, [(1, 2), 3]),
    ("add", 1, 2, 3),
    ("add", None, 2, 2),
    ("add", None, 2.5, 2.5),
    ("add", 1, 1.0, 2.0),
    ("add", True, True, 2),
    ("add", 0.1, 0.2, 0.1 + 0.2),
    ("add", 2**53, 1, 2**53 + 1),
    ("add", 2**63 - 1, 1, 2**63),
    ("add", -(2**200), -1, -(2**200) - 1),
    ("add", Decimal("0.1"), Decimal("0.2"), Decimal("0.3")),
]


@pytest.mark.parametrize(("reducer", "current", "update", "expected"), FOLDS)
def test_an_update_is_folded_and_stored(engine, reducer, current, update, expected):
    app = chain({"k": Channel(reducer)}, a=lambda s: {"k": update}).compile(engine=engine)
    live = app.invoke({"k": current}, thread_id="t").state["k"]
    stored = app.checkpointer.get("t")[1]["state"]["k"]
    assert repr(live) == repr(stored) == repr(expected)


@pytest.mark.parametrize(
    ("reducer", "current", "update", "expected"),
    [*FOLDS, ("add", Fraction(1, 3), 1, Fraction(4, 3))],
)
def test_reduce_channel_folds_and_leaves_its_arguments(reducer, current, update, expected):
    before = repr((current, update))
    assert repr(_core.reduce_channel(reducer, current, update)) == repr(expected)
    assert repr((current, update)) == before


@pytest.mark.parametrize(
    ("current", "update"), [(1, "2"), ("1", 2), ("a", "b"), ([1], [2]), (1, None), (None, "x")]
)
def test_adding_a_non_number_names_the_key_and_saves_nothing(engine, current, update):
    graph = chain({"total": Channel("add")}, a=lambda s: {"other": 1, "total": update})
    app = graph.compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="total"):
        app.invoke({"total": current}, thread_id="t")
    assert app.checkpointer.get("t")[1]["state"] == {"total": current}


def test_a_thread_continues_once_the_sibling_with_a_bad_update_is_fixed(engine, invoke):
    updates = iter(["two", 2])
    graph = siblings(
        {"n": Channel("add", 0)}, good=lambda s: {"n": 1}, bad=lambda s: {"n": next(updates)}
    )
    app = graph.compile(engine=engine)
    with pytest.raises(InvalidUpdateError):
        invoke(app, {}, thread_id="t")
    assert invoke(app, thread_id="t").state == {"n": 3}


def test_undeclared_keys_keep_the_last_value(engine):
    app = chain({}, a=lambda s: {"k": [1]}, b=lambda s: {"k": [2]}).compile(engine=engine)
    assert app.invoke({"k": [0]}).state == {"k": [2]}


def test_defaults_fill_in_what_the_inputs_leave_out(engine):
    channels = {"n": Channel("add", 5), "log": Channel("append", ["first"]), "k": Channel()}
    app = chain(channels, a=lambda s: {"n": 1}).compile(engine=engine)
    assert app.invoke({}).state == {"n": 6, "log": ["first"], "k": None}


def test_inputs_bypass_the_reducers(engine):
    channels = {"n": Channel("add", 5), "log": Channel("append", ["first"])}
    app = chain(channels, a=noop).compile(engine=engine)
    assert app.invoke({"n": 1, "log": "bare"}).state == {"n": 1, "log": "bare"}


def test_keys_keep_the_order_in_which_they_first_appeared(engine):
    app = chain({"z": Channel()}, a=lambda s: {"b": 1, "y": 2, "a": 3}).compile(engine=engine)
    assert list(app.invoke({"y": 0}, thread_id="t").state) == ["z", "y", "b", "a"]
    assert list(app.invoke(thread_id="t").state) == ["z", "y", "b", "a"]


def test_appending_does_not_grow_another_key_that_holds_the_same_list(engine):
    app = chain(a=lambda s: {"before": s["log"]}, b=lambda s: {"log": ["b"]}).compile(engine=engine)
    assert app.invoke({"log": ["a"]}).state == {"log": ["a", "b"], "before": ["a"]}


def test_appending_the_list_itself_doubles_it(engine):
    app = siblings(a=lambda s: {"log": s["log"]}, b=lambda s: {"log": s["log"]})
    assert app.compile(engine=engine).invoke({"log": [1]}).state["log"] == [1, 1, 1]


def test_a_list_that_a_node_returns_each_time_is_never_appended_to(engine):
    constant = ["x"]
    app = chain(a=lambda s: {"log": constant}, b=lambda s: {"log": constant}).compile(engine=engine)
    assert app.invoke({}).state["log"] == ["x", "x"]
    assert constant == ["x"]

"""Model validators, `model_post_init`, `__post_init__` and private attributes."""

import dataclasses
import operator
from threading import Lock
from typing import Annotated
from uuid import uuid4

import pytest
from pydantic import BaseModel, PrivateAttr, model_validator

from tests.graphs import noop
from tests.workflows.shapes import typed
from yaab.exceptions import InvalidUpdateError, SerializationError


def ask(state, ctx):
    ctx.interrupt("?")


class Priced(BaseModel):
    qty: int = 1
    price: int = 10
    total: int = 0

    @model_validator(mode="after")
    def _derive(self):
        self.total = self.qty * self.price
        return self


@pytest.mark.parametrize(
    "write", [lambda s: {"qty": 5}, lambda s: setattr(s, "qty", 5), lambda s: Priced(qty=5)]
)
@pytest.mark.parametrize("parent", [Priced, None])
def test_what_an_after_validator_derives_is_kept(write, parent, engine):
    for graph in typed(Priced, a=write), typed(parent, child=typed(Priced, a=write)):
        assert graph.compile(engine=engine).invoke({"price": 3}).state["total"] == 15


def test_a_validator_that_changes_values_in_place_does_so_once_for_each(engine):
    class Line(BaseModel):
        text: str

    class State(BaseModel):
        lines: Annotated[list[Line], operator.add] = []
        tags: list[str] = []
        n: int = 0

        @model_validator(mode="after")
        def _shout(self):
            for line in self.lines:
                line.text += "!"
            self.tags.append("seen")
            return self

    graph = typed(State, a=lambda s: {"n": 1}, b=lambda s: {"lines": [{"text": "b"}]}, c=ask)
    app = graph.compile(engine=engine)
    app.invoke({"lines": [{"text": "a"}]}, thread_id="t")
    app.update_state("t", {"lines": [{"text": "c"}]})
    expected = State(lines=[{"text": text} for text in "abc"], n=1)
    assert app.invoke(thread_id="t", resume=True).state == dict(expected)


def test_a_validator_may_make_up_an_id_once_and_a_stamp_each_time():
    class State(BaseModel):
        id: str = ""
        stamp: str = ""
        n: int = 0

        @model_validator(mode="after")
        def _fill(self):
            self.id, self.stamp = self.id or uuid4().hex, uuid4().hex
            return self

    app = typed(State, a=lambda s: {"n": 1}, b=lambda s: {"n": 2}).compile()
    app.invoke({}, thread_id="t")
    states = [snapshot.state for snapshot in app.history("t")]
    assert (len({s["id"] for s in states}), len({s["stamp"] for s in states})) == (1, 3)


def test_a_before_validator_gets_each_update_beside_the_rest_of_the_state():
    class State(BaseModel):
        first: str = ""
        last: str = ""
        full: str = ""

        @model_validator(mode="before")
        @classmethod
        def _prepare(cls, data):
            last = data.get("surname") or data["last"]
            return data | {"last": last, "full": f"{data['first']} {last}"}

    app = typed(State, a=lambda s: {"surname": "C"}).compile()
    state = app.invoke({"first": "A", "surname": "B"}, thread_id="t").state
    assert state == {"first": "A", "last": "C", "full": "A C"}
    with pytest.raises(InvalidUpdateError, match="'typo'"):
        app.update_state("t", {"typo": 1})


def test_a_before_validator_that_cannot_take_its_own_output_gets_only_what_is_written():
    class State(BaseModel):
        tags: list[str] = []
        n: int = 0

        @model_validator(mode="before")
        @classmethod
        def _split(cls, data):
            return data | {"tags": data["tags"].split()}

    app = typed(State, a=lambda s: {"n": 1}, b=lambda s: {"tags": "c d"}).compile()
    assert app.invoke({"tags": "a b"}).state == {"tags": ["c", "d"], "n": 1}


def start(self, context=None):
    self.request_id = uuid4().hex
    self.messages.insert(0, "system")


class Started(BaseModel):
    request_id: str = ""
    messages: Annotated[list[str], operator.add] = []

    model_post_init = start


@dataclasses.dataclass
class StartedDataclass:
    request_id: str = ""
    messages: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)

    __post_init__ = start


@pytest.mark.parametrize("schema", [Started, StartedDataclass])
@pytest.mark.parametrize("as_instance", [False, True])
def test_what_post_init_makes_is_made_once(schema, as_instance, engine):
    ids = set()

    def reply(s):
        ids.add(s.request_id)
        return {"messages": ["reply"]}

    graph = typed(schema, a=reply, child=typed(schema, ask=ask, b=reply))
    app = graph.compile(engine=engine, multi_turn=True)
    for inputs in schema() if as_instance else {}, {"messages": ["again"]}:
        app.invoke(inputs, thread_id="t")
        state = app.invoke(thread_id="t", resume=True).state
    assert state["messages"] == ["system", "reply", "reply", "again", "reply", "reply"]
    assert ids == {state["request_id"]}


def test_post_init_of_a_dataclass_checks_and_derives_at_each_step():
    @dataclasses.dataclass
    class State:
        qty: int = 1
        total: int = dataclasses.field(init=False)

        def __post_init__(self):
            assert self.qty > 0, "nothing is ordered"
            self.total = self.qty * 10

    assert typed(State, a=lambda s: {"qty": 5}).compile().invoke({}).state["total"] == 50
    with pytest.raises(InvalidUpdateError, match=r"'a'.*nothing is ordered"):
        typed(State, a=lambda s: {"qty": 0}).compile().invoke({})


class Counting(BaseModel):
    got: int = 0
    _n: int = PrivateAttr(0)


def test_a_private_attribute_is_kept_but_not_shown(engine):
    def count(s):
        s._n += 1

    child = typed(Counting, count=count, ask=ask)
    untyped = typed(None, look=lambda s: {"got": len(s)})
    graph = typed(Counting, a=count, b=child, c=untyped, d=lambda s: {"got": s.got + 10 * s._n})
    app = graph.compile(engine=engine)
    assert app.invoke({}, thread_id="t").state == app.get_state("t").state == {"got": 0}
    assert app.get_state("t").subgraphs[0].state == {"got": 0}
    *_, values, result = app.stream(thread_id="t", resume=True, kinds=["values", "result"])
    assert values.data == result.data.state == {"got": 21}


def test_a_private_attribute_that_cannot_be_saved_is_refused_by_name():
    class State(BaseModel):
        _lock: object = PrivateAttr(default_factory=Lock)

    with pytest.raises(SerializationError, match="_lock"):
        typed(State, a=noop).compile().invoke({})


def test_a_paused_thread_gains_private_attributes_and_keeps_its_fields():
    class Grown(Started):
        _tool: str = PrivateAttr()

        def model_post_init(self, context):
            start(self)
            self._tool = "saw"

    app = typed(Started, ask=ask, use=noop).compile()
    app.invoke({}, thread_id="t")
    grown = typed(Grown, ask=ask, use=lambda s: {"messages": [s._tool]}).compile(app.checkpointer)
    assert grown.invoke(thread_id="t", resume=True).state["messages"] == ["system", "saw"]


def to_cents_and_total(order):
    order.price *= 100
    order.total = order.price * order.quantity
    return order


class InCents(BaseModel):
    price: int = 2
    quantity: int = 1
    total: int = 0
    note: str = ""

    convert = model_validator(mode="after")(to_cents_and_total)


@dataclasses.dataclass
class PlainInCents:
    price: int = 2
    quantity: int = 1
    total: int = 0
    note: str = ""

    __post_init__ = to_cents_and_total


@pytest.mark.parametrize("schema", [InCents, PlainInCents])
def test_nothing_is_derived_from_a_value_that_was_converted_twice(schema):
    def after(update):
        return typed(schema, write=lambda order: update).compile().invoke({}).state

    assert after({"note": "hi"}) == {"price": 200, "quantity": 1, "total": 200, "note": "hi"}
    assert after({"price": 3, "quantity": 2})["total"] == 600
    with pytest.raises(InvalidUpdateError, match="derives it from 'price'"):
        after({"quantity": 5})

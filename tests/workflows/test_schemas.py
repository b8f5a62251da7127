"""TypedDict, dataclass and pydantic state schemas."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Annotated, Any, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator, model_validator
from typing_extensions import ReadOnly, TypeAliasType

from tests.graphs import AT_ONCE, Asks, Logs, as_async, noop
from tests.workflows.shapes import in_turn, typed, wired
from yaab.exceptions import GraphBuildError, InvalidUpdateError
from yaab.graph import END, START, Channel, StateGraph

Log = Annotated[list[str], operator.add]


class Colour(Enum):
    RED = "red"


class Keys(TypedDict, total=False):
    log: Log
    n: int
    colour: Colour


@dataclass
class Dataclass:
    log: Log = field(default_factory=list)
    n: int = 0
    colour: Colour | None = None


@dataclass(slots=True)
class SlottedDataclass:
    log: Log
    n: int = 0
    colour: Colour | None = None


class Model(BaseModel):
    log: Log = []
    n: int = 0
    colour: Colour | None = None


class CheckedModel(Model):
    _scratch: list = PrivateAttr(default_factory=list)

    @field_validator("n")
    @classmethod
    def _is_small(cls, n):
        if n > 100:
            raise ValueError("too large")
        return n


CLASSES = [Dataclass, SlottedDataclass, Model, CheckedModel]
every_class = pytest.mark.parametrize("schema", CLASSES)
every_schema = pytest.mark.parametrize("schema", [Keys, *CLASSES])


@every_schema
def test_annotations_declare_channels_and_make_classes_savable(schema, engine, invoke):
    graph = typed(schema, a=lambda s: {"log": ["a"], "colour": Colour.RED}, b=Asks("?"))
    app = graph.compile(engine=engine)
    invoke(app, {"n": 1}, thread_id="t")
    state = invoke(app, thread_id="t", resume="b").state
    assert state == {"log": ["a", "b"], "n": 1, "colour": Colour.RED}
    assert invoke(app, {}).state["log"] == ["a"]


@pytest.mark.parametrize(
    ("annotation", "start"),
    [
        (Log, []),
        (NotRequired[Log], []),
        (ReadOnly[Log], []),
        (Annotated[NotRequired[list], operator.add], []),
        (Annotated[Sequence[str], "a remark", operator.add, Colour], []),
        (TypeAliasType("Alias", Log), []),
        (Annotated[list, Channel("append")], None),
    ],
)
def test_a_reducer_is_found_however_the_annotation_is_wrapped(annotation, start):
    seen = []
    schema = TypedDict("schema", {"log": annotation})  # noqa: UP013
    graph = typed(schema, look=lambda s: seen.append(s["log"]), a=Logs("a"), b=Logs("b"))
    assert graph.compile().invoke({}).state == {"log": ["a", "b"]}
    assert seen == [start]


def test_a_reducer_is_found_inside_an_optional():
    class State(TypedDict):
        log: Log | None

    app = typed(State, a=Logs("a")).compile()
    assert app.invoke({"log": ["input"]}).state == {"log": ["input", "a"]}


def test_min_and_max_start_from_the_first_update_and_not_from_zero(engine):
    class State(TypedDict):
        low: Annotated[int, min]
        high: Annotated[int, max]

    graph = typed(State, a=lambda s: {"low": 5, "high": -5}, b=lambda s: {"low": 7, "high": -7})
    assert graph.compile(engine=engine).invoke({}).state == {"low": 5, "high": -5}


def test_a_reducer_that_cannot_be_resolved_is_refused_at_compile():
    class State(TypedDict):
        log: "Annotated[list, nowhere]"  # noqa: F821

    with pytest.raises(GraphBuildError, match=r"State\.log"):
        typed(State, a=noop).compile()


@every_class
def test_nodes_routers_and_handlers_get_an_instance(schema, engine, invoke):
    seen = []

    def look(state, error=None):
        seen.append((type(state), state.n))

    graph = StateGraph(schema).add_node("sync", look).add_node("async", as_async(look))
    graph.add_node("fails", Logs("x", failures=1), on_error=look)
    wired(graph, f"{START} sync async fails").add_conditional_edges(
        "fails", lambda s: look(s) or END
    )
    invoke(graph.compile(engine=engine), schema(log=[], n=3))
    assert seen == [(schema, 3)] * 4


@every_class
def test_inputs_and_updates_are_converted(schema, engine):
    app = typed(schema, a=lambda s: {"colour": "red"}).compile(engine=engine)
    assert app.invoke({"n": "4"}).state == {"log": [], "n": 4, "colour": Colour.RED}


def test_a_typed_dict_leaves_its_values_alone():
    assert typed(Keys, a=lambda s: {"n": "text"}).compile().invoke({}).state["n"] == "text"


@every_schema
def test_an_unknown_input_is_refused_before_the_thread_exists(schema):
    app = typed(schema, a=noop).compile()
    with pytest.raises(InvalidUpdateError, match=r"inputs.*'typo'"):
        app.invoke({"typo": 1}, thread_id="t")
    assert app.checkpointer.get("t") is None


@pytest.mark.parametrize(
    ("schema", "key", "value"),
    [
        *((schema, "typo", 1) for schema in [Keys, *CLASSES]),
        *((schema, "n", "many") for schema in CLASSES),
        *((schema, "log", [None]) for schema in CLASSES),
        (CheckedModel, "n", 101),
    ],
)
def test_a_bad_write_names_node_and_key_and_the_thread_continues(schema, key, value, engine):
    good = Logs("good")
    graph = StateGraph(schema).add_node("good", good).add_node("first", Logs("first"))
    graph.add_node("bad", in_turn({key: value}, {"n": 2}))
    app = wired(graph, f"{START} first good", "first bad").compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match=f"'bad'.*'{key}'"):
        app.invoke({"n": 1}, thread_id="t")
    assert app.get_state("t").state["log"] == ["first"]
    state = app.invoke(thread_id="t").state
    assert (state["log"], state["n"]) == (["first", "good"], 2)
    assert good.calls == 1


def test_an_error_does_not_show_the_value():
    with pytest.raises(InvalidUpdateError) as caught:
        typed(Model, a=lambda s: {"n": "hunter2"}).compile().invoke({})
    assert "hunter2" not in str(caught.value)


@every_class
def test_changes_to_the_instance_are_saved_on_success_and_undone_on_a_retry(schema, engine):
    def change(state, ctx):
        state.n += 1
        state.log.append(f"try {ctx.attempt}")
        assert ctx.attempt > 1
        return state

    graph = StateGraph(schema).add_node("a", change, retry=AT_ONCE).set_entry_point("a")
    app = graph.compile(engine=engine)
    app.invoke({}, thread_id="t")
    assert app.get_state("t").state == {"log": ["try 2"], "n": 1, "colour": None}


@every_class
def test_an_invalid_assignment_is_refused(schema, engine):
    app = typed(schema, a=lambda s: setattr(s, "n", "many")).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match=r"'a'.*'n'"):
        app.invoke({})


@every_class
def test_an_assignment_beside_siblings_is_a_race(schema, engine):
    graph = StateGraph(schema).add_node("a", lambda s: setattr(s, "n", 1)).add_node("b", noop)
    with pytest.raises(InvalidUpdateError, match=r"'a' changed 'n'"):
        wired(graph, f"{START} a", f"{START} b").compile(engine=engine).invoke({})


@every_class
def test_a_returned_instance_writes_through_the_reducers(schema, engine):
    graph = StateGraph(schema).add_node("a", Logs("a"))
    graph.add_node("b", lambda s: schema(log=["b"], n=5))
    app = wired(graph, f"{START} a", f"{START} b").compile(engine=engine)
    state = app.invoke({"log": ["input"]}).state
    assert state == {"log": ["input", "a", "b"], "n": 5, "colour": None}


def test_a_model_validator_sees_the_whole_state():
    class Range(BaseModel):
        low: int = 0
        high: int = 10

        @model_validator(mode="after")
        def _is_ordered(self):
            assert self.low <= self.high, "low is above high"
            return self

    app = typed(Range, a=in_turn({"low": 20}, {"low": 20, "high": 30})).compile()
    with pytest.raises(InvalidUpdateError, match=r"'a'.*low is above high"):
        app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t").state == {"low": 20, "high": 30}


def test_a_model_keeps_its_aliases_constraints_properties_and_extras():
    class Order(BaseModel):
        model_config = ConfigDict(extra="allow")
        unit_price: int = Field(alias="unitPrice", gt=0)

        @cached_property
        def doubled(self):
            return 2 * self.unit_price

    app = typed(Order, a=lambda s: {"total": s.doubled}, b=lambda s: {"extra": s.model_extra})
    state = app.compile().invoke({"unitPrice": 2}).state
    assert state == {"unit_price": 2, "total": 4, "extra": {"total": 4}}
    with pytest.raises(InvalidUpdateError, match="unit_price"):
        typed(Order, a=lambda s: {"unit_price": 0}).compile().invoke({"unitPrice": 2})


@pytest.mark.parametrize("base", [BaseModel, object])
def test_a_missing_required_field_is_named(base):
    class State(base):
        customer: str

    with pytest.raises(InvalidUpdateError, match="customer"):
        typed(dataclass(State) if base is object else State, a=noop).compile().invoke({})


@pytest.mark.parametrize("base", [Dataclass, Model, CheckedModel])
def test_a_default_of_none_stays_valid_whatever_the_fields_type(base):
    class State(base):
        name: str = None

    graph = typed(dataclass(State) if base is Dataclass else State, a=lambda s: s.log.append("a"))
    app = graph.compile(multi_turn=True)
    app.invoke({}, thread_id="t")
    assert app.invoke({}, thread_id="t").state["log"] == ["a", "a"]


@pytest.mark.parametrize("base", [BaseModel, object])
def test_channels_given_beside_a_class_start_as_its_fields_would(base):
    class State(base):
        log: list[str]
        n: int = 10

    channels = {"log": Channel("append"), "n": Channel("add"), "more": Channel("add", 1)}
    schema = dataclass(State) if base is object else State
    graph = typed(schema, channels, a=lambda s: {"log": "a", "n": 1, "more": s.more})
    assert graph.compile().invoke({}).state == {"log": ["a"], "n": 11, "more": 2}


def test_a_dataclass_may_hold_a_type_that_pydantic_cannot_check():
    @dataclass
    class State:
        rows: list[Keys]
        anything: Any = None

    app = typed(State, a=lambda s: {"rows": [*s.rows, {"n": 2}]}).compile()
    assert app.invoke({"rows": [{"n": 1}]}).state["rows"] == [{"n": 1}, {"n": 2}]


def test_a_paused_thread_gains_the_default_of_a_new_field(checkpointer):
    class Grown(Model):
        region: str = "eu"

    typed(Model, a=Asks("?")).compile(checkpointer).invoke({}, thread_id="t")
    app = typed(Grown, a=lambda s, ctx: {"log": [ctx.interrupt("?"), s.region]})
    assert app.compile(checkpointer).invoke(thread_id="t", resume="a").state["log"] == ["a", "eu"]

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, NamedTuple, TypedDict

import pytest
from pydantic import BaseModel, Field, PrivateAttr, field_validator

from tests.values.samples import Message, Task, samples
from yaab import _native
from yaab._reference.frame import Kind, seal
from yaab._values.tags import Code, Tag
from yaab.exceptions import SerializationError
from yaab.graph import START, StateGraph, register_type


@pytest.fixture
def version(request):
    """Registers a class as the present version of the one class that this test stores."""
    return register_type(name=request.node.nodeid)


def test_classes_are_found_through_the_state_schema(engine):
    class Colour(Enum):
        RED = 1

    class Corner(NamedTuple):
        colour: Colour

    @dataclass
    class Shape:
        corners: tuple[Corner, ...]

    class Drawing(BaseModel):
        shape: Shape | None

    class State(TypedDict):
        drawings: Annotated[dict[str, list[Drawing]], "a remark"]

    update = {"drawings": {"a": [Drawing(shape=Shape((Corner(Colour.RED),)))]}}
    graph = StateGraph(State).add_node("draw", lambda state: update).add_edge(START, "draw")
    app = graph.compile(engine=engine)
    app.invoke({}, thread_id="t")
    assert app.checkpointer.get("t")[1]["state"] == update


def old_and_new_dataclass():
    @dataclass
    class Old:
        name: str

    @dataclass
    class New:
        name: str
        tags: list = field(default_factory=list)

    @dataclass
    class Strict:
        name: str
        tags: list

    return Old, New, Strict


def old_and_new_model():
    class Old(BaseModel):
        name: str

    class New(BaseModel):
        tags: list = Field(default_factory=list)
        name: str

    class Strict(BaseModel):
        name: str
        tags: list

    return Old, New, Strict


def old_and_new_named_tuple():
    class Old(NamedTuple):
        name: str

    class New(NamedTuple):
        name: str
        tags: list = []  # noqa: RUF012

    class Strict(NamedTuple):
        name: str
        tags: list

    return Old, New, Strict


each_kind = pytest.mark.parametrize(
    "versions", [old_and_new_dataclass, old_and_new_model, old_and_new_named_tuple]
)


@each_kind
def test_a_field_added_with_a_default_loads_from_old_data(codec, version, versions):
    old, new, _ = versions()
    frame = codec.encode_checkpoint(version(old)(name="a"))
    version(new)
    loaded = codec.decode_checkpoint(frame)
    assert type(loaded) is new
    assert loaded == new(name="a")


@each_kind
def test_a_field_added_without_a_default_is_named(codec, version, versions):
    old, _, strict = versions()
    frame = codec.encode_checkpoint(version(old)(name="a"))
    version(strict)
    with pytest.raises(SerializationError, match="no field 'tags'; give that field a default"):
        codec.decode_checkpoint(frame)


@each_kind
def test_a_change_in_place_to_an_added_field_is_saved(codec, version, versions):
    old, new, _ = versions()
    tracker = codec.Tracker("t")
    tracker.snapshot = {"state": {"item": version(old)(name="a")}}
    frames = [tracker.record(0)]
    version(new)
    head, _, _, raw, _, cost, _ = codec.replay("t", frames)
    tracker = codec.Tracker("t", head, raw, cost)
    frames.append(tracker.record(1))
    tracker.state["item"].tags.append("new")
    assert tracker.changed()
    frames.append(tracker.record(2))
    assert codec.materialize(codec.replay("t", frames)[3])["state"]["item"].tags == ["new"]
    assert new(name="a").tags == []


def test_an_added_private_attribute_gets_its_default(codec, version):
    old = old_and_new_model()[0]
    frame = codec.encode_checkpoint(version(old)(name="a"))

    @version
    class New(old):
        _cache: dict = PrivateAttr(default_factory=dict)

    assert codec.decode_checkpoint(frame)._cache == {}


@each_kind
def test_of_two_classes_with_one_name_each_comes_back_as_itself(codec, version, versions):
    first, second = version(versions()[0]), version(versions()[0])
    for cls in (first, second, first, first):
        assert type(codec.copy_value(cls(name="a"))) is cls


def test_registering_an_encoder_replaces_the_standard_form(codec, version):
    cls = version(old_and_new_dataclass()[0])
    codec.copy_value(cls("a"))
    register_type(cls, encode=lambda value: value.name.upper(), decode=cls)
    assert codec.copy_value(cls("a")) == cls("A")


def test_loading_runs_no_constructor_or_validator(codec):
    @register_type
    class Doubled(BaseModel):
        number: int
        _double = field_validator("number")(lambda number: 2 * number)

    @register_type
    @dataclass
    class Derived:
        number: int

        def __post_init__(self):
            self.number += 1
            self.square = self.number**2

    doubled, derived = codec.copy_value([Doubled(number=1), Derived(2)])
    assert (doubled.number, derived.number, derived.square) == (2, 3, 9)


def test_an_unknown_class_is_never_imported(codec):
    frame = seal(Kind.VALUE, 0, [Tag.of(Code.DATACLASS, "wave:Wave_read"), {}])
    with pytest.raises(SerializationError, match=r"'wave:Wave_read'.*register_type"):
        codec.decode_checkpoint(frame)
    assert "wave" not in sys.modules


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (type("Plain", (), {}), {}),
        (type("Half", (), {}), {"encode": str}),
        (dataclass(type("Queue", (list,), {})), {}),
        (dict, {"encode": list, "decode": dict}),
        ("not a class", {}),
    ],
)
def test_a_class_that_could_not_be_saved_cannot_be_registered(cls, options):
    with pytest.raises(SerializationError, match="register"):
        register_type(cls, **options)


def test_ordinary_models_and_dataclasses_take_no_python_call():
    @register_type
    class Reply(BaseModel):
        text: str
        name: str | None = None

    values = [Reply(text="a"), Reply(text="a", name="b"), Task("a", [1])]
    tracker = _native.Tracker("t")
    tracker.snapshot = {"state": {"values": values, "with an enum": Message(title="a")}}
    tracker.record(0)
    events = []
    previous = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        copies = _native.decode_checkpoint(_native.encode_checkpoint(values))
        changed = tracker.changed()
        tracker.state["values"] += values
        tracker.record(1)
    finally:
        sys.setprofile(previous)
    assert "call" not in events
    assert copies == values
    assert not changed


LOAD = """
import pickle, sys
from tests.values.exact import exact
from tests.values.samples import samples

with pickle.load(sys.stdin.buffer).open() as saver:
    assert exact(saver.get("t")[1]) == exact(samples())
"""


def test_every_value_loads_in_a_new_process(place, pytestconfig):
    with place.open() as saver:
        saver.put("t", 0, samples())
    child = subprocess.run(
        [sys.executable, "-c", LOAD],
        input=pickle.dumps(place),
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
    )
    assert child.returncode == 0, child.stderr.decode()

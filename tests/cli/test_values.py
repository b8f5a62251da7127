import json
from collections import Counter, OrderedDict, deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import NamedTuple
from uuid import UUID

import numpy
import pytest
from pydantic import BaseModel

from tests.cli import shop
from tests.cli.commands import at, finish, started
from yaab._layout import SET, SHARE, WITHIN
from yaab.cli.changes import apply_to_state
from yaab.graph import register_type


@register_type
class Colour(Enum):
    RED = 1
    BLUE = 2


@register_type
class Point(NamedTuple):
    x: int
    y: int


@register_type
class Customer(BaseModel):
    name: str = "Ada"
    tags: list[str] = []


@pytest.fixture
def put(file):
    def save(*values):
        with file.open() as saver:
            for step, value in enumerate(values):
                saver.put("t", step, {"v": value})
        return [*at(file), "t"]

    return save


@pytest.mark.parametrize(
    ("value", "text", "in_json"),
    [
        ("naïve 日本語", "'naïve 日本語'", "naïve 日本語"),
        (2**70, str(2**70), 2**70),
        (float("nan"), "nan", "nan"),
        (b"\0", r"b'\x00'", {"$type": "bytes", "base64": "AA=="}),
        ((1, None), "(1, None)", [1, None]),
        ({3}, "set([3])", [3]),
        (deque([1], 4), "deque([1])", [1]),
        ({1: "a"}, "{1: 'a'}", {"$type": "dict", "items": [[1, "a"]]}),
        (Counter(a=2), "Counter({'a': 2})", {"a": 2}),
        (Decimal("1.50"), "Decimal(1.50)", "1.50"),
        (UUID(int=1), f"UUID({UUID(int=1)})", str(UUID(int=1))),
        (timedelta(hours=1), "timedelta(1:00:00)", "1:00:00"),
        (numpy.array([0.5]), "array([0.5])", "array([0.5])"),
        (Colour.RED, "Colour.RED", "Colour.RED"),
        (Point(1, 2), "Point(x=1, y=2)", {"$type": "Point", "x": 1, "y": 2}),
        (
            Customer(),
            "Customer(name='Ada', tags=[])",
            {"$type": "Customer", "name": "Ada", "tags": []},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_as_text_and_as_json(yaab, put, value, text, in_json):
    thread = put(value)
    assert yaab("show", *thread).out.endswith(f"  v: {text}\n")
    assert yaab("show", *thread, "--json").json["state"] == {"v": in_json}


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ({"a b": 1, "c": 2}, {"a b": 3}, ["- v.c: 2", "~ v['a b']: 1 -> 3"]),
        ([1, 2, 3], [1, 2, 3, 4], ["+ v[3]: 4"]),
        ((1, 2), (1, 2, 3), ["+ v[2]: 3"]),
        (OrderedDict(a=1), OrderedDict(a=1, b=2), ["+ v.b: 2"]),
        (Point(1, 2), Point(1, 3), ["~ v.y: 2 -> 3"]),
        (Colour.RED, Colour.BLUE, ["~ v: Colour.RED -> Colour.BLUE"]),
        (Customer(), Customer(tags=["new"]), ["+ v.tags[0]: 'new'"]),
        (
            datetime(2027, 1, 1, tzinfo=UTC),
            datetime(2027, 2, 3, tzinfo=UTC),
            ["~ v: datetime(2027-01-01T00:00:00+00:00) -> datetime(2027-02-03T00:00:00+00:00)"],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_change_is_named_by_its_path(yaab, put, old, new, lines):
    thread = put(old, new)
    assert sorted(yaab("diff", *thread).out.splitlines()[1:]) == lines
    changes = yaab("diff", *thread, "--json").json["changes"]
    recorded = yaab("history", *thread, "--json").json[1]["changes"]
    assert sorted(recorded, key=str) == sorted(changes, key=str)


@pytest.mark.parametrize("kind", [str, str.encode, lambda text: bytearray(text.encode())])
def test_a_text_that_was_stored_as_a_splice_is_shown_whole(yaab, put, kind):
    thread = put(kind("a" * 500), kind("a" * 500 + "b"))
    old, new = (yaab("show", *thread, "--step", n, "--json").json["state"]["v"] for n in (0, 1))
    changes = [{"path": "v", "old": old, "new": new}]
    assert old != new
    assert yaab("diff", *thread, "--json").json["changes"] == changes
    assert yaab("history", *thread, "--json").json[1]["changes"] == changes


def test_a_subgraphs_operations_are_applied_and_only_the_state_is_described():
    snapshot = {"state": {"n": 1}, "tasks": {"state": {}}}
    operations = [
        [SHARE, "state", ["state"], None],
        [WITHIN, "tasks", "state", "graph", [[SET, "state", "n", 2]]],
        [WITHIN, [[SET, "state", "n", 3]]],
    ]
    assert apply_to_state(snapshot, operations, str) == [{"path": "n", "old": "1", "new": "3"}]
    assert snapshot == {"state": {"n": 3}, "tasks": {"state": {"graph": {"state": {"n": 2}}}}}


def test_json_gives_each_item_of_a_list_in_the_state_a_line(yaab, put):
    shown = yaab("show", *put([{"a": [1, {}]}, "é"]), "--json").out
    assert '\n    "v": [\n      {"a": [1, {}]},\n      "\\u00e9"\n    ]\n  }\n}\n' in shown
    assert '\n  "next": [],\n' in shown


def test_deep_and_huge_values_are_shown(yaab, put):
    deep = []
    for _ in range(480):
        deep = [deep]
    thread = put(10**5000, deep)
    assert hex(10**5000) in yaab("show", *thread, "--step", 0).out
    assert yaab("show", *thread).out.count("[") == 481
    assert yaab("show", *thread, "--json").out.count("]") > 481
    assert "changed v" in yaab("history", *thread).out


def test_a_process_without_the_classes_shows_their_names_and_fields(put):
    thread = put([shop.Parcel("post", Point(1, 2)), Colour.RED, Customer()])
    with started("show", *thread, "--json", env=None) as process:
        assert json.loads(finish(process).out)["state"]["v"] == [
            {"$type": "Parcel", "carrier": "post", "due": {"$type": "Point", "x": 1, "y": 2}},
            "Colour.RED",
            {"$type": "Customer", "name": "Ada", "tags": []},
        ]

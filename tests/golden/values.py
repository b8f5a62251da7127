"""The values in the stored data. Changing one makes it disagree with what was recorded."""

from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy
from pydantic import BaseModel, ConfigDict, TypeAdapter

from yaab.graph import Overwrite, RemoveMessage, register_type


@register_type
class Colour(Enum):
    RED = "r"


@register_type
class Access(Flag):
    READ = 1
    WRITE = 2


@register_type
class Span(NamedTuple):
    start: int
    end: int


@register_type(name="shop:Item")
@dataclass
class Item:
    name: str
    tags: list[str]


@dataclass
class Gift(Item):
    wrapped: bool


@register_type
@dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: int


@register_type
class Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: str
    role: str = "user"
    _seen: Any = None


class Money:
    def __init__(self, cents):
        self.cents = cents

    def __repr__(self):
        return f"Money({self.cents})"


register_type(Money, encode=lambda money: money.cents, decode=Money)


def every_type():
    paris = ZoneInfo("Europe/Paris")
    seen = Message(text="hello", role="tool", mood="calm")
    seen._seen = [1]
    return {
        "constants": [None, True, False],
        "ints": [0, 127, 128, -32, -33, 2**16, 2**32, -(2**63), 2**64 - 1, 2**64, -(10**30)],
        "floats": [0.0, -0.0, 0.1, 5e-324, float("inf"), float("nan")],
        "texts": ["", "a\0b", "é你🙂", "\ud800", "x" * 300],
        "bytes": [b"", b"\0\xff", bytearray(b"ab")],
        "sequences": [[], [[1]], (), (1, ("a",)), deque([1]), deque([1, 2], maxlen=3)],
        "sets": [set(), {"b", "a"}, {1, "a", None}, frozenset({(1, 2)})],
        "dicts": [{}, {"b": 1, "a": 2, 3: 3}, {None: 1, (1,): 2, 1.5: 3}],
        "mappings": [OrderedDict(b=1, a=2), Counter(a=2, b=-1)],
        "dates": [date(2024, 2, 29), timedelta(-1, 2, 3), time(1, 2), time(1, 2, 3, 4, UTC)],
        "datetimes": [
            datetime(2024, 1, 2, 3, 4, 5, 6),
            datetime(2024, 10, 27, 2, 30, tzinfo=paris, fold=1),
            datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3), "named")),
            TypeAdapter(datetime).validate_python("2024-01-01T00:00+02:00"),
        ],
        "decimals": [Decimal("1.10"), Decimal("-0"), Decimal("NaN")],
        "uuid": UUID("12345678-1234-5678-1234-567812345678"),
        "paths": [Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")],
        "numpy": [
            numpy.float32(0.5),
            numpy.array([[1, 2, 3], [4, 5, 6]], "<i2"),
            numpy.array([(1, "a")], [("n", ">i4"), ("s", "<U2")]),
        ],
        "enums": [Colour.RED, Access.READ | Access.WRITE],
        "named tuple": Span(1, 2),
        "dataclasses": [Item("pen", ["blue"]), Gift("cup", [], wrapped=True), Point(1, 2)],
        "models": [Message(text="hi"), seen],
        "custom": Money(250),
        "ours": [Overwrite([1]), RemoveMessage("id")],
    }


_PAD = "This is here so that a change is smaller than the whole. " * 4

#: Put one after another, these need each kind of operation, at the root and further in.
EDITS = [
    {"pad": _PAD, "n": 0, "list": [1, 2, 3, 4], "dict": {"a": 1}, "item": Item("pen", [])},
    {"pad": _PAD, "n": 1, "list": [1, 2, 3, 4, 5], "dict": {"a": 1}, "item": Item("pen", [])},
    {"pad": _PAD, "n": 1, "list": [3, 4, 5], "dict": {"b": (2,)}, "item": Item("pen", ["red"])},
    {"pad": _PAD, "list": [3, "four", 5], "dict": {"b": (3,)}, "item": Item("ink", ["red"])},
    # Enough steps for the chain to be cut by a full frame.
    *({"pad": _PAD, "n": n} for n in range(4, 30)),
]

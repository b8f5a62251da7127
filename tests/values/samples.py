"""Registered classes of every kind, and a value of every supported type."""

import struct
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag, IntEnum, StrEnum
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy
import pydantic.dataclasses
import pydantic_core
import pytz
from dateutil import tz
from pydantic import BaseModel, ConfigDict, PrivateAttr, RootModel, TypeAdapter

from yaab.graph import SavedException, register_type

T = TypeVar("T")


@register_type
class Role(StrEnum):
    USER = "user"
    TOOL = "tool"


@register_type
class Level(IntEnum):
    LOW = 1


@register_type
class Access(Flag):
    READ = 1
    WRITE = 2


class Order:
    @register_type
    class Status(Enum):
        OPEN = (1, "open")


@register_type
class Pair(NamedTuple):
    left: Any
    right: Any = None


@register_type
@dataclass
class Task:
    title: Any
    data: Any = field(default_factory=list)

    @cached_property
    def shouted(self):
        return str(self.title).upper()


@dataclass
class UrgentTask(Task):
    due: Any = None


@register_type
@dataclass(slots=True)
class Slotted:
    title: Any
    data: Any = None


@register_type
@dataclass(frozen=True)
class Point:
    x: Any
    y: Any = 0


@register_type
@pydantic.dataclasses.dataclass
class Checked:
    count: int


@register_type
class Message(BaseModel):
    title: Any
    data: Any = None
    role: Role = Role.USER

    @cached_property
    def shouted(self):
        return str(self.title).upper()


@register_type
class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")

    title: Any = None
    data: Any = None
    _secret: Any = PrivateAttr(default_factory=list)


@register_type
class Tags(RootModel[list[Any]]):
    pass


@register_type
class Page(BaseModel, Generic[T]):
    items: list[T]


@dataclass
class Unregistered:
    data: Any


class Box:
    """Its encoder makes a new container, around containers that the instance keeps."""

    def __init__(self, title, data=None):
        self.title = title
        self.data = data


register_type(Box, encode=lambda box: [box.title, box.data], decode=lambda saved: Box(*saved))

SIGNALLING_NAN = struct.unpack(">d", bytes.fromhex("7ff0000000000123"))[0]
PARIS = ZoneInfo("Europe/Paris")


def samples():
    """New values, by a name for the test's id."""
    loose = Loose(title="a", more=[1])
    loose._secret.append("kept")
    return {
        "constants": [None, True, False],
        "ints": [
            s * (2**n + d)
            for n in (0, 5, 7, 8, 15, 16, 30, 31, 32, 63, 64)
            for d in (-1, 0, 1)
            for s in (1, -1)
        ],
        "huge ints": [10**5000, -(10**5000)],
        "floats": [0.0, -0.0, 1.0, 5e-324, float("inf"), float("nan"), SIGNALLING_NAN],
        "texts": ["", "\0", "é", "你好", "🙂", "\ud800", "\ud83d\ude42", "a" * 300 + "é"],
        "texts of each length": [
            "abcdefg"[n % 7 :].ljust(n, "x")[:n] for n in (*range(40), 255, 256, 65535, 65536)
        ],
        "bytes": [b"", b"\0\xff", b"x" * 70_000, bytearray(b"ab"), bytearray()],
        "tuples": [(), (1,), ((), [()]), tuple(range(20))],
        "sets": [set(), {1, "a", None, 2.5, (1, 2)}, frozenset({frozenset({1}), frozenset()})],
        "key order": {"b": 1, "a": 2, 3: 3, -(2**70): 4, "\udc00": 5},
        "odd keys": {True: 1, None: 2, 1.5: 3, b"k": 4, (1, (2,)): 5, Role.TOOL: 6, Point(1): 7},
        "many odd keys": {(n,): n for n in range(20)},
        "deques": [deque(), deque([1, [2]], maxlen=3)],
        "OrderedDict": OrderedDict(b=1, a=[2]),
        "Counter": Counter({"a": 2, "b": 0, "c": -1}),
        "dates": [date.min, date(2024, 2, 29), timedelta.min, timedelta(1, 2, 3)],
        "times": [time(), time(1, 2, 3, 4, PARIS, fold=1)],
        "datetimes": [
            datetime.max,
            datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
            datetime(2024, 1, 1, tzinfo=UTC),
            datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3), "named")),
            TypeAdapter(datetime).validate_python("2024-01-01T00:00+02:00"),
        ],
        "Decimals": [Decimal("1.10"), Decimal("-0"), Decimal("1E+999"), Decimal("sNaN7")],
        "UUID": UUID(int=2**127 + 5),
        "paths": [Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")],
        "numpy scalars": [
            numpy.mean([1, 2]),
            numpy.float32(0.1),
            numpy.int8(-1),
            numpy.True_,
            numpy.datetime64("2024-01-01"),
            numpy.str_("a"),
        ],
        "numpy arrays": [
            numpy.arange(6).reshape(2, 3).T,
            numpy.zeros((0, 3), ">f4"),
            numpy.array(5),
            numpy.array([(1, "a")], [("n", "i2"), ("s", "U3")]),
        ],
        "enums": [Role.TOOL, Level.LOW, Order.Status.OPEN, Access.READ | Access.WRITE, Access(0)],
        "NamedTuple": Pair([1], Pair(2)),
        "dataclasses": [
            Task("a", [Task("b")]),
            Slotted("a", [1]),
            Point(1, (2,)),
            Checked(count=1),
        ],
        "subclass": UrgentTask("a", due=date(2024, 1, 1)),
        "models": [Message(title="a"), Message(title="a", data=[Message(title=1)], role="tool")],
        "odd models": [loose, Loose(), Tags([1, [2]]), Page[int](items=[1])],
        "unregistered": [Unregistered([1]), Page[list[Unregistered]](items=[[Unregistered(1)]])],
        "other mappings": [
            defaultdict(list, a=[1]),
            defaultdict(),
            defaultdict(Decimal),
            MappingProxyType({1: [2]}),
        ],
        "other zones": [
            *(tz.UTC, tz.gettz("Europe/Paris"), tz.tzoffset(None, -60), tz.tzstr("EST5EDT")),
            *(
                pytz.utc,
                pytz.FixedOffset(5),
                pytz.timezone("Asia/Tokyo").localize(datetime.min.replace(2024)),
            ),
        ],
        "URLs": [
            pydantic.AnyUrl("http://localhost"),
            pydantic.PostgresDsn("postgresql://one,two/db"),
            pydantic_core.Url("http://localhost"),
        ],
        "secrets": [pydantic.SecretStr("a"), pydantic.SecretBytes(b"b"), pydantic.Secret([1])],
        "exception": SavedException("ValueError", "no"),
        "custom": Box("a", {"b": Box(1)}),
        "lookalikes": [{"__type__": "tuple", "value": [1]}, [b"\x02", 1], {2: b""}, ["\x02", 1]],
    }

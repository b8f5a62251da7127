"""The values and edits that format 3 added. Changing one makes it disagree with the stored data."""

from collections import defaultdict
from datetime import datetime
from types import MappingProxyType
from typing import Generic, TypeVar

import numpy
import pydantic
import pydantic_core

from yaab.graph import SavedException

Held = TypeVar("Held")


class Crate(pydantic.BaseModel, Generic[Held]):
    held: Held


def later_types():
    import pandas
    import pytz
    from dateutil import tz
    from langchain_core.messages import AIMessage

    days = pandas.date_range("2024-03-30", periods=2, tz="Europe/Paris", unit="s")
    table = {"n": [1, 2], "kind": pandas.Categorical(["a", "b"]), "at": days, "any": [(1,), None]}
    return {
        "mappings": [MappingProxyType({"a": 1}), defaultdict(list, a=[1])],
        "zones": [
            datetime(2024, 1, 1, tzinfo=tz.tzoffset("named", 3600)),
            pytz.timezone("Europe/Paris").localize(datetime(2024, 7, 1)),
        ],
        "urls": [pydantic.HttpUrl("https://example.com/a"), pydantic_core.Url("ftp://example.com")],
        "secret": pydantic.SecretStr("hidden"),
        "exception": SavedException("ValueError", "no"),
        "parametrised": Crate[list[int]](held=[1]),
        "message": AIMessage("hi", id="1", tool_calls=[{"name": "pay", "args": {}, "id": "c"}]),
        "pandas": [
            pandas.Timestamp("2024-01-02").as_unit("s"),
            pandas.RangeIndex(3),
            pandas.Series([0.5, 1.5], name="s"),
            pandas.DataFrame(table),
        ],
    }


def _edited(number):
    array = numpy.zeros(300, "<i4")
    array[[0, -1]] = number
    return {
        "text": "é" * 200 + "and more " * number,
        "bytes": bytes(200) + bytes([number]) * number,
        "array": array,
        "set": set(range(100 + number)),
    }


#: Put one after another, these need the splices of text, bytes, arrays and sets.
LATER_EDITS = [_edited(number) for number in range(4)]

"""A reducer is used or the graph is refused, however the schema is written."""

import dataclasses
import operator
import sys
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypedDict

import attrs
import msgspec
import pydantic.v1
import pytest
from pydantic import BaseModel

from tests.graphs import noop
from tests.workflows.shapes import typed
from yaab.exceptions import GraphBuildError
from yaab.graph import Channel

if TYPE_CHECKING:
    from decimal import Decimal  # noqa: F401

    import pandas as pd  # noqa: F401

    from tests.typed import aliases  # noqa: F401
    from tests.typed.aliases import Colour, Log  # noqa: F401


def two_writes(schema, first=None, second=None, channels=None):
    nodes = {"a": lambda s: {"log": first or [1]}, "b": lambda s: {"log": second or [2]}}
    return typed(schema, channels, **nodes).compile().invoke({}).state["log"]


def with_log(annotation, is_dataclass):
    if is_dataclass:
        cls = dataclasses.make_dataclass("State", [("log", annotation, None)])
        cls.__module__ = __name__
        return cls
    return TypedDict("State", {"log": annotation})


either_kind = pytest.mark.parametrize("is_dataclass", [False, True])


@pytest.mark.parametrize("base", [dict, object, pydantic.v1.BaseModel, msgspec.Struct, attrs])
def test_a_reducer_on_a_class_of_another_kind_is_used(base):
    class State(object if base is attrs else base):
        log: Annotated[list, operator.add]

    assert two_writes(attrs.define(State) if base is attrs else State) == [1, 2]


def test_a_reducer_on_a_named_tuple_or_inside_a_union_is_used():
    class State(NamedTuple):
        log: Annotated[list, operator.add] | str

    assert two_writes(State) == [1, 2]


@either_kind
@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("Annotated[list[Decimal], operator.add]", [1, 2]),
        ("Annotated[list[pd.Series[int] | None], operator.add]", [1, 2]),
        ("Decimal | None", [2]),
        ("Colour", [2]),
        ("list[Log]", [2]),
    ],
)
def test_a_type_that_only_a_checker_imports_is_no_obstacle(annotation, expected, is_dataclass):
    assert two_writes(with_log(annotation, is_dataclass)) == expected


@either_kind
@pytest.mark.parametrize(
    "annotation",
    ["Log", "Log | None", "aliases.Log", "Local", "Annotated[list, nowhere.add]"],
)
def test_a_name_that_may_stand_for_a_reducer_is_refused_with_the_fix(annotation, is_dataclass):
    Local = Annotated[list, operator.add]  # noqa: F841
    schema = with_log(annotation, is_dataclass)
    with pytest.raises(GraphBuildError, match=r"State\.log.*channels="):
        typed(schema, a=noop).compile()
    assert two_writes(schema, channels={"log": Channel("append")}) == [1, 2]


def test_annotations_are_read_as_lazily_as_this_python_has_them():
    quote = "" if sys.version_info >= (3, 14) else "'"
    source = f"class State(TypedDict):\n log: {quote}Annotated[list[Decimal], operator.add]{quote}"
    exec(source, names := dict(globals()))
    assert two_writes(names["State"]) == [1, 2]


@pytest.mark.parametrize("base", [TypedDict, BaseModel])
@pytest.mark.parametrize(
    ("annotation", "first", "second", "expected"),
    [
        (Annotated[list | None, operator.add], [1], [2], [1, 2]),
        (Annotated[list, operator.add] | None, [1], [2], [1, 2]),
        (Annotated[dict | None, operator.or_], {"a": 1}, {"b": 2}, {"a": 1, "b": 2}),
        (Annotated[dict | None, lambda a, b: {**a, **b}], {"a": 1}, {"b": 2}, {"a": 1, "b": 2}),
        (Annotated[int | None, operator.add], 1, 2, 3),
        (Annotated[float | None, max], -2.0, -1.0, -1.0),
        (Annotated[list | None, lambda log, item: [*log, item]], 1, 2, [1, 2]),
        (Annotated[int | None, lambda n, _: 100 if n is None else n + 1], 1, 2, 101),
    ],
)
def test_an_optional_under_a_reducer_takes_its_first_update(
    base, annotation, first, second, expected
):
    if base is BaseModel:
        schema = pydantic.create_model("State", log=(annotation, None))
    else:
        schema = with_log(annotation, False)
    assert two_writes(schema, first, second) == expected

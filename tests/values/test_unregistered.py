"""Classes that nobody registered, and the saver that allows none."""

import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, StrEnum
from importlib import import_module
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, HttpUrl, SecretStr, create_model

from tests.processes import run_python
from yaab._values import modules
from yaab.exceptions import InvalidArgumentError, InvalidUpdateError, SerializationError
from yaab.graph import (
    START,
    MemorySaver,
    SavedException,
    SQLiteSaver,
    StateGraph,
    allow_imports,
    open_saver,
    register_type,
)

T = TypeVar("T")


class Shop:
    class Size(Enum):
        BIG = 1

    class Spot(NamedTuple):
        row: int


@dataclass
class Usage:
    tokens: Any


@dataclass(slots=True)
class Slim:
    tokens: Any


class Box(BaseModel, Generic[T]):
    item: T


@dataclass
class Listed:
    n: int


@dataclass
class Closing:
    def __del__(self):
        pass


def line(*nodes, saver=None, schema=None, **options):
    graph, last = StateGraph(schema), START
    for number, node in enumerate(nodes):
        graph.add_node(f"n{number}", node).add_edge(last, last := f"n{number}")
    return graph.compile(saver, **options)


def test_top_level_and_nested_classes_come_back(codec):
    values = [Shop.Size.BIG, Shop.Spot(1), Usage(1), Slim(1), Box(item=1)]
    copies = codec.copy_value(values)
    assert copies == values
    assert list(map(type, copies)) == list(map(type, values))


def test_a_class_that_loading_would_not_build_is_refused_with_the_reason(codec):
    with pytest.raises(SerializationError, match=r"__del__.*register_type\(Closing\)"):
        codec.copy_value(Closing())
    for name in ("Nowhere", "Box"):
        stranger = create_model(name, other=(int, 1), __module__=__name__)
        with pytest.raises(SerializationError, match="not at the top level"):
            codec.copy_value(stranger())


def test_a_member_of_a_str_enum_that_cannot_be_found_is_saved_as_its_text(codec):
    copy = codec.copy_value(StrEnum("Colour", ["red"]).red)
    assert (type(copy), copy) == (str, "red")


def test_a_generic_keeps_its_arguments_unless_they_cannot_be_named(codec):
    for argument in (int, list[Usage], dict[str, Box[int] | None], tuple[int, ...], Any):
        assert type(codec.copy_value(Box[argument].model_construct(item=1))) is Box[argument]
    for argument in (Literal[1], Annotated[int, "a"], TypeVar("U")):
        copy = codec.copy_value(value := Box[argument](item=1))
        assert (type(copy), copy) == (Box, value)
        assert codec.encode_checkpoint(copy) == codec.encode_checkpoint(value)


def test_a_subclass_of_str_is_stored_exactly_as_a_str(codec):
    text = type("Text", (str,), {"__str__": lambda self: "other"})
    shapes = lambda make: [make("é"), {make("k"): 1, 2: 3}, {make("b"), "a"}, {make("\ud800"): 1}]  # noqa: E731
    assert codec.encode_checkpoint(shapes(text)) == codec.encode_checkpoint(shapes(str))


def test_an_exception_comes_back_with_its_name_and_its_message(engine):
    graph = StateGraph().set_entry_point("a")
    graph.add_node("a", lambda state: 1 / 0, on_error=lambda state, error: {"error": error})
    error = graph.compile(engine=engine).invoke({}).state["error"]
    assert error == SavedException("ZeroDivisionError", "division by zero")
    assert (error.type_name, str(error)) == ("ZeroDivisionError", "division by zero")


def test_equal_mappings_have_one_digest(codec):
    assert codec.digest(defaultdict(int, a=1, b=2)) == codec.digest(defaultdict(int, b=2, a=1))


def test_an_encoder_still_comes_before_a_form_of_our_own(codec):
    class Refusal(Exception):
        pass

    register_type(Refusal, encode=str, decode=Refusal)
    assert type(codec.copy_value(Refusal("no"))) is Refusal


CHANGES = {
    "dataclass": (lambda: Usage([1]), lambda value: value.tokens.append(2)),
    "slots": (lambda: Slim(1), lambda value: setattr(value, "tokens", 2)),
    "generic": (lambda: Box[int](item=1), lambda value: setattr(value, "item", 2)),
    "defaultdict": (lambda: defaultdict(list, a=[]), lambda value: value["a"].append(1)),
    "set": (lambda: {1}, lambda value: value.add(2)),
    "tuple": (lambda: ([1],), lambda value: value[0].append(2)),
    "list": (lambda: [{"a": 1}], lambda value: value.insert(0, {"b": [2]})),
}


@pytest.mark.parametrize(("make", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_in_place_is_saved_and_a_kept_reference_stays_in_the_state(engine, make, change):
    kept, expected = [], make()
    change(expected)
    app = line(
        lambda state: kept.append(state["v"]),
        lambda state: change(kept[0]),
        lambda state: {"is_same": state["v"] is kept[0]},
        engine=engine,
    )
    app.invoke({"v": make()}, thread_id="t")
    assert app.get_state("t").state == {"v": expected, "is_same": True}


@pytest.mark.parametrize(("make", "change"), CHANGES.values(), ids=CHANGES)
def test_only_a_real_change_is_refused_beside_siblings(engine, make, change):
    def run(node):
        graph = StateGraph().add_node("a", node).add_node("b", lambda state: None)
        graph.add_edge(START, "a").add_edge(START, "b").compile(engine=engine).invoke({"v": make()})

    run(lambda state: None)
    with pytest.raises(InvalidUpdateError, match="in place"):
        run(lambda state: change(state["v"]))


@pytest.fixture
def late(tmp_path, monkeypatch):
    """The name of a module that is not imported yet."""
    name = f"late_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text("import enum\nColour = enum.Enum('Colour', 'RED')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(modules, "_users_packages", set())
    yield name
    sys.modules.pop(name, None)


def test_a_module_first_imported_after_compile_is_warned_of_once(late, engine):
    app = line(lambda state: {"v": import_module(late).Colour.RED}, engine=engine)
    with pytest.warns(RuntimeWarning, match=f"Colour.*after compile.*allow_imports.'{late}'"):
        app.invoke({}, thread_id="t")
    with warnings.catch_warnings(action="error"):
        app.invoke({}, thread_id="u")


def test_a_class_that_is_missing_loses_nothing(late, engine):
    import_module(late)
    app = line(
        lambda state: {"v": sys.modules[late].Colour.RED},
        lambda state, ctx: {"answer": ctx.interrupt()},
        engine=engine,
    )
    step = app.invoke({}, thread_id="t") and app.get_state("t").step
    del sys.modules[late]
    with pytest.raises(SerializationError, match=f"{late}:Colour"):
        app.invoke(thread_id="t", resume=1)
    allow_imports(late)
    assert (app.get_state("t").step, app.get_state("t").status) == (step, "paused")
    assert app.invoke(thread_id="t", resume=1).state["v"].name == "RED"


def test_a_restricted_saver_loads_only_registered_classes(place, engine):
    class State(TypedDict):
        v: Listed

    with place.open() as lax, place.open(registered_only=True) as strict:
        line(lambda state: None, saver=lax, engine=engine).invoke({"v": Usage(1)}, thread_id="t")
        app = line(lambda state: None, saver=strict, schema=State, engine=engine)
        for load in (
            *(strict.get, strict.history, app.get_state, lambda name: list(app.history(name))),
            *(lambda name: app.invoke(thread_id=name), lambda name: app.fork(name, to="u")),
            lambda name: app.update_state(name, {}),
        ):
            assert lax.get("t")[1]["state"] == {"v": Usage(1)}
            with pytest.raises(SerializationError, match=r":Usage'.*registered_only"):
                load("t")
        allowed = [Listed(1), SecretStr("a"), HttpUrl("http://localhost/"), defaultdict(int)]
        assert app.invoke({"v": allowed}, thread_id="v").state["v"] == allowed


class Wrapping(MemorySaver):
    def get(self, thread_id):
        return super().get(thread_id)


@pytest.mark.parametrize(
    "make",
    [
        *(MemorySaver, Wrapping, lambda **options: SQLiteSaver(":memory:", **options)),
        lambda **options: open_saver("memory:", **options),
    ],
)
def test_a_restricted_saver_refuses_to_save_what_it_would_not_load(make, engine):
    with pytest.raises(InvalidArgumentError, match="True or False"):
        make(registered_only="yes")
    saver = make(registered_only=True)
    with pytest.raises(SerializationError, match=r"registered_only.*register_type\(Usage\)"):
        saver.put("t", 0, {"v": Usage(1)})
    with pytest.raises(SerializationError, match=r"node 'n0'.*registered_only"):
        line(lambda state: {"v": Usage(1)}, saver=saver, engine=engine).invoke({}, thread_id="t")


SCRIPT = """
import dataclasses, sys, typing, pydantic
from yaab.graph import SQLiteSaver, StateGraph
T = typing.TypeVar("T")

@dataclasses.dataclass
class Item:
    n: int

class Box(pydantic.BaseModel, typing.Generic[T]):
    item: T

def count(state, ctx):
    assert type(state["box"]) is Box[Item] and type(state["box"].item) is Item
    state["box"].item.n += ctx.interrupt(Item(state["box"].item.n)).n

graph = StateGraph().add_node("make", lambda state: {"box": Box[Item](item=Item(0))})
graph.add_node("count", count).set_entry_point("make").add_edge("make", "count")
app = graph.add_edge("count", "count").compile(SQLiteSaver(__file__ + ".db"))

def main():
    answer = {"resume": Item(1)} if app.checkpointer.threads() else {}
    print(app.invoke(thread_id="t", **answer).interrupt_value.n)

if __name__ == "__main__":
    main()
"""


@pytest.mark.slow
def test_a_scripts_classes_load_whether_it_is_run_or_imported(tmp_path):
    (script := tmp_path / "till.py").write_text(SCRIPT)
    run = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    imported = f"import sys; sys.path.append({str(tmp_path)!r}); import till; till.main()"
    assert [run_python(code) for code in (run, imported, run)] == ["0\n", "1\n", "2\n"]

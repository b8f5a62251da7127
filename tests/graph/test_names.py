from importlib import import_module

import pydantic
import pytest

import yaab.graph
from tests.graphs import chain, noop
from tests.processes import run_python
from yaab import exceptions
from yaab.graph import END, START, Channel, Checkpointer, CompiledGraph, GraphResult, MemorySaver

HOMES = {
    "yaab.graph.state": "StateGraph CompiledGraph GraphResult GraphContext Channel RetryPolicy"
    " interrupt START END",
    "yaab.graph.checkpoint": "Checkpointer MemorySaver SQLiteSaver PostgresSaver RedisSaver",
}


@pytest.mark.parametrize(
    ("module", "name"), [(home, name) for home, names in HOMES.items() for name in names.split()]
)
def test_a_name_is_the_same_object_in_both_its_modules(module, name):
    assert getattr(import_module(module), name) is getattr(yaab.graph, name)


def test_the_package_has_the_names_of_its_modules_and_no_others():
    state, checkpoint = yaab.graph.state, yaab.graph.checkpoint
    names = {name: getattr(home, name) for home in (state, checkpoint) for name in home.__all__}
    names["current_context"] = import_module("yaab.graph.current").current_context
    background = import_module("yaab.graph.background")
    names |= {name: getattr(background, name) for name in ("RunHandle", "Worker")}
    names["Schedule"] = import_module("yaab._worker.schedules").Schedule
    names["OpenQuestion"] = import_module("yaab._storage.tenants.questions").OpenQuestion
    names["WatchedState"] = import_module("yaab._worker.following.watching").WatchedState
    assert {name: getattr(yaab.graph, name) for name in yaab.graph.__all__} == names
    assert not hasattr(yaab.graph, "Stategraph")


def test_names_are_listed_before_they_are_loaded():
    code = """
import sys, yaab.graph
assert {"state", "checkpoint", *yaab.graph.__all__} <= set(dir(yaab.graph))
assert "yaab._core" not in sys.modules
assert yaab.exceptions.YaabError and yaab.graph.checkpoint.Saver and yaab.graph.state.Send"""
    run_python(code)


def test_the_first_call_imports_nothing():
    code = """
import sys
from yaab.graph import START, StateGraph
graph = StateGraph().add_node("ask", lambda state, ctx: {"ok": ctx.interrupt("ok?")})
app = graph.add_edge(START, "ask").compile()
before = set(sys.modules)
assert app.invoke({}, thread_id="t").interrupted
assert app.invoke(thread_id="t", resume=True).state == {"ok": True}
print(sorted(sys.modules.keys() - before))"""
    assert run_python(code) == "[]\n"


@pytest.mark.parametrize("name", sorted({names[0] for names in yaab.graph._NAMES.values()}))
def test_a_name_can_be_the_first_that_is_imported(name):
    run_python(f"from yaab.graph import {name}")


def test_start_and_end_are_plain_strings():
    assert (START, END) == ("__start__", "__end__")


@pytest.mark.parametrize(
    ("name", "also"),
    [
        ("Interrupt", Exception),
        ("GraphBuildError", Exception),
        ("InvalidUpdateError", Exception),
        ("StepLimitError", Exception),
        ("ThreadStateError", Exception),
        ("ThreadBusyError", Exception),
        ("StorageError", Exception),
        ("SerializationError", TypeError),
        ("CorruptCheckpointError", ValueError),
    ],
)
def test_every_error_is_a_yaab_error(name, also):
    assert issubclass(getattr(exceptions, name), exceptions.YaabError)
    assert issubclass(getattr(exceptions, name), also)


def test_an_interrupt_carries_its_value():
    assert exceptions.Interrupt({"amount": 5}).value == {"amount": 5}


def test_a_channel_defaults_to_last_value():
    assert (Channel().reducer, Channel().default) == ("last_value", None)


def test_a_result_needs_only_a_state():
    result = GraphResult(state={"a": 1})
    assert isinstance(result, pydantic.BaseModel)
    assert (result.interrupted, result.interrupt_value) == (False, None)
    assert (result.steps, result.retries, result.interrupts) == (0, {}, [])


def test_the_result_of_a_run_survives_json(invoke):
    app = chain({}, a=lambda s: {"x": 1}, b=lambda s, ctx: ctx.interrupt("ok?")).compile()
    result = invoke(app, {})
    assert GraphResult.model_validate_json(result.model_dump_json()) == result


def test_a_compiled_graph_shows_its_checkpointer():
    saver = MemorySaver()
    app = chain(a=noop).compile(saver)
    assert isinstance(app, CompiledGraph)
    assert app.checkpointer is saver
    assert isinstance(chain(a=noop).compile().checkpointer, Checkpointer)

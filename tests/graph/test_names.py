from importlib import import_module

import pydantic
import pytest

import yaab.graph
from tests.graphs import chain, noop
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

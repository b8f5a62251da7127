"""A graph keeps its own classes when its script runs again, as in Streamlit or a notebook."""

import asyncio
import gc
import sys
import weakref
from types import ModuleType

import pytest

from yaab._values.structures import structure_form
from yaab.graph import MemorySaver

SCRIPT = """
import dataclasses, enum, typing
import pydantic
from yaab.graph import START, Channel, Send, StateGraph, register_type

class Mood(enum.Enum):
    GLAD = 1

@dataclasses.dataclass
class Item:
    mood: Mood

class Order(pydantic.BaseModel):
    items: list[Item]

class Money:
    pass

register_type(Money, name="money", encode=lambda money: 0, decode=lambda _: Money())

class Loose(typing.TypedDict, total=False):
    order: Order
    money: typing.Any
    log: list

class Model(pydantic.BaseModel):
    order: Order
    money: typing.Any = None
    log: list = []

@dataclasses.dataclass
class Record:
    order: Order
    money: typing.Any = None
    log: list = dataclasses.field(default_factory=list)

def new_order():
    return Order(items=[Item(Mood.GLAD)])

def check(order, ctx):
    seen = [order, ctx.once("make", new_order), ctx.interrupt(new_order())]
    return {"log": all(type(one) is Order and one == new_order() for one in seen)}

async def check_later(order, ctx):
    import asyncio
    await asyncio.sleep(0)
    return check(order, ctx)

def fan_out(state):
    state = state if type(state) is dict else vars(state)
    assert type(state["money"]) is Money
    return [Send(node, state["order"]) for node in ("check", "later", "later", "timed")]

def build(schema, saver, engine):
    graph = StateGraph(globals().get(schema), channels={"log": Channel("append")})
    graph.add_node("check", check).add_node("later", check_later)
    graph.add_node("timed", check_later, timeout=60)
    return graph.add_conditional_edges(START, fan_out).compile(saver, engine=engine)
"""
SCHEMAS = ["none", "Loose", "Model", "Record"]


@pytest.fixture
def rerun(monkeypatch):
    """Runs the script in a new `__main__`, as Streamlit does."""

    def run(script=None):
        script = script or ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", script)
        exec(SCRIPT, vars(script))
        return script

    return run


def inputs(script):
    return {"order": script.new_order(), "money": script.Money()}


@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_graph_loads_its_own_classes_and_takes_their_namesakes(
    rerun, engine, schema, is_async, max_concurrency
):
    def call(*arguments, **options):
        options |= {"thread_id": "t", "max_concurrency": max_concurrency}
        if is_async:
            return asyncio.run(app.ainvoke(*arguments, **options))
        return app.invoke(*arguments, **options)

    saver, first = MemorySaver(), rerun()
    app = first.build(schema, saver, engine)
    second = rerun()
    other = second.build(schema, saver, engine)

    paused = call(inputs(second))
    assert {type(question.value) for question in paused.interrupts} == {first.Order}
    assert type(other.get_state("t").state["order"]) is second.Order
    assert type(app.update_state("t", inputs(second)).state["order"]) is first.Order
    done = call(answers={question.id: second.new_order() for question in paused.interrupts})
    assert done.state["log"] == [True] * 4
    views = [app.get_state("t"), app.fork("t", to="copy"), *app.history("t"), done]
    assert {type(view.state["order"]) for view in views} == {first.Order}


def test_a_stream_keeps_its_classes_while_another_graph_runs_between_its_events(rerun, engine):
    first = rerun()
    app = first.build("none", None, engine)
    second = rerun()
    other = second.build("none", None, engine)
    questions = []
    for event in app.stream(inputs(first), thread_id="t"):
        assert type(other.invoke(inputs(first), restart=True).state["order"]) is second.Order
        questions += [event.data.value] if event.kind == "interrupt" else []
    assert questions == [first.new_order()] * 4


def test_without_a_schema_a_notebooks_graph_loads_the_class_that_its_nodes_now_see(rerun, engine):
    notebook = rerun()
    app = notebook.build("none", None, engine)
    paused = app.invoke(inputs(notebook), thread_id="t")
    rerun(notebook)
    assert type(app.get_state("t").state["order"]) is notebook.Order
    assert type(app.checkpointer.get("t")[1]["state"]["order"]) is notebook.Order
    answers = {question.id: notebook.new_order() for question in paused.interrupts}
    assert app.invoke(thread_id="t", answers=answers).state["log"] == [True] * 4


def test_a_class_that_was_defined_again_is_not_kept_alive(monkeypatch):
    def define():
        script = ModuleType("__main__")
        sys.modules["__main__"] = script
        exec(SCRIPT.replace("register_type(Money", "dict(money=Money"), vars(script))
        script.build("Record", None, "native").checkpointer.put("t", 0, {"v": script.Item(1)})
        return weakref.ref(script.Item)

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    first = define()
    define()
    structure_form.cache_clear()  # It is bounded, as are the caches of typing.
    for clear in sys.modules["typing"]._cleanups:
        clear()
    gc.collect()
    gc.collect()
    assert first() is None

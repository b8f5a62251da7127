"""A payment in two versions: the first counts dollars as `amount`, and the second `cents`."""

from operator import add
from typing import Annotated, TypedDict

from pydantic import BaseModel, create_model

from tests.graphs import noop
from yaab.graph import START, StateGraph


class Dollars(BaseModel):
    amount: int = 0
    log: Annotated[list, add] = []


class Cents(BaseModel):
    cents: int = 0
    log: Annotated[list, add] = []


class DollarsDict(TypedDict, total=False):
    amount: int
    log: Annotated[list, add]


class CentsDict(TypedDict, total=False):
    cents: int
    log: Annotated[list, add]


SCHEMAS = {"model": (Dollars, Cents), "dict": (DollarsDict, CentsDict), "none": (None, None)}


def to_cents(state):
    if "amount" in state:
        state["cents"] = state.pop("amount") * 100
    return state


SECOND = {"version": 2, "migrations": {1: to_cents}}


def approve(state, ctx):
    ctx.interrupt("pay?")


def pay(state):
    return {"log": [f"paid {dict(state).get('cents')}"]}


def payment(schema, first=approve, **beside):
    """`first` and the nodes `beside` it, and then `pay`."""
    graph = StateGraph(schema).add_node("pay", pay)
    for name, node in {"approve": first, **beside}.items():
        graph.add_node(name, node).add_edge(START, name).add_edge(name, "pay")
    return graph


def model(**fields):
    return create_model(
        "State", log=(Annotated[list, add], []), **{k: (int, v) for k, v in fields.items()}
    )


def graph_of(schema, first=approve, **beside):
    graph = payment(schema, first, **beside)
    graph.nodes["pay"] = noop
    return graph


def never(state):
    raise AssertionError("it had finished")


def around(schema, inner):
    graph = StateGraph(schema).add_node("inner", inner).add_node("again", pay)
    return graph.add_edge(START, "inner").add_edge("inner", "again")


def all_of(app, thread_id):
    """What is stored of the thread."""
    return app.checkpointer.history(thread_id)

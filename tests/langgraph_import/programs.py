"""A LangGraph program with a subgraph, siblings, Sends, a join, questions and a delta channel."""

import operator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, TypedDict

from tests.langgraph_saver.helpers import config, extend


@dataclass
class Price:
    amount: Decimal


def refund_graph(checkpointer, ran=None):
    """It pauses in the subgraph "review", twice, after its siblings have finished."""
    from langchain_core.messages import AIMessage
    from langgraph.channels import DeltaChannel
    from langgraph.graph import START, StateGraph, add_messages
    from langgraph.types import Send, interrupt

    class State(TypedDict, total=False):
        messages: Annotated[list, add_messages]
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=4)]
        paid: Annotated[int, operator.add]
        price: Price
        approved: bool

    class Review(TypedDict):
        price: Price
        approved: bool

    def logging(name, **update):
        def node(state):
            if ran is not None:
                ran.append(name)
            return {"log": [f"{name}{state}" if type(state) is int else name], **update}

        return node

    def ask(state):
        return {"approved": interrupt(f"Pay {state['price'].amount}?") and interrupt("Sure?")}

    review = StateGraph(Review).add_node(ask).add_edge(START, "ask").compile()
    builder = StateGraph(State)
    builder.add_node("quote", logging("quote", price=Price(Decimal("12.50"))))
    builder.add_node("check", logging("check")).add_node("audit", logging("audit"))
    builder.add_node("review", review)
    builder.add_node("pay", logging("pay", paid=1, messages=[AIMessage("Refunded.")]))
    builder.add_edge(START, "quote").add_edge("quote", "review").add_edge("quote", "audit")
    builder.add_conditional_edges("quote", lambda state: [Send("check", n) for n in range(3)])
    return builder.add_edge(["review", "audit"], "pay").compile(checkpointer)


def start(graph, thread_id="t"):
    return graph.invoke({"messages": [("user", "It broke.")]}, config(thread_id))


def answer(graph, thread_id="t"):
    from langgraph.types import Command

    return graph.invoke(Command(resume=True), config(thread_id))


def refund(graph, thread_id="t"):
    start(graph, thread_id)
    answer(graph, thread_id)
    return answer(graph, thread_id)


def turn_log(turns):
    return ["quote", "audit", "check0", "check1", "check2", "pay"] * turns


def serializer():
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    return JsonPlusSerializer(allowed_msgpack_modules=[(__name__, "Price")])


@contextmanager
def their_saver(kind, path=":memory:"):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    if kind == "InMemorySaver":
        yield InMemorySaver(serde=serializer())
    else:
        with SqliteSaver.from_conn_string(str(path)) as saver:
            saver.serde = serializer()
            yield saver


def contents(checkpointer, thread_id="t"):
    listed = checkpointer.list({"configurable": {"thread_id": thread_id}})
    return sorted(listed, key=lambda each: each.checkpoint["id"])

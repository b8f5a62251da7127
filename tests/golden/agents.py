"""LangGraph's threads in the stored data of format 3. The graphs must stay as they are."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

import yaab.graph
from yaab.langgraph import LangGraphSaver, as_node

CONFIG = {"configurable": {"thread_id": "on our saver"}}
QUESTIONS = ["Pay 1?", "Pay 2?"]


class Payments(MessagesState):
    paid: Annotated[list, operator.add]


class Ticket(TypedDict):
    messages: Annotated[list, yaab.graph.add_messages]
    paid: Annotated[list, operator.add]


def pay(task):
    return {"paid": [(task["amount"], interrupt(f"Pay {task['amount']}?"))]}


def agent():
    """It pauses in two Sends that each hold the chat, inside a subgraph."""
    inner = StateGraph(Payments).add_node(pay)
    inner.add_conditional_edges(START, lambda s: [Send("pay", s | {"amount": n}) for n in (1, 2)])
    steps = [("reply", lambda _: {"messages": AIMessage("On it.")}), ("payments", inner.compile())]
    return StateGraph(Payments).add_sequence(steps).add_edge(START, "reply")


def on_our_saver(saver):
    return agent().compile(LangGraphSaver(saver))


def around(saver):
    graph = yaab.graph.StateGraph(Ticket).add_node("agent", as_node(agent()))
    return graph.set_entry_point("agent").compile(saver)


def fill(saver):
    inputs = {"messages": [{"role": "user", "content": "Pay both."}]}
    on_our_saver(saver).invoke(inputs, CONFIG)
    around(saver).invoke(inputs, thread_id="as a node")

"""Two people approve an order that was edited while it waited. In a fork, one of them refuses."""

import operator
import time
from dataclasses import dataclass, field
from typing import Annotated, Any
from uuid import uuid4

from yaab.graph import END, START, GraphContext, SQLiteSaver, StateGraph


@dataclass
class Order:
    amount: int = 0
    votes: Annotated[list[bool], operator.add] = field(default_factory=list)
    outcome: str = "refused"


def draft(order: Order) -> dict[str, Any]:
    return {"amount": 1000}


def approver(order: Order, ctx: GraphContext) -> dict[str, Any]:
    return {"votes": [ctx.interrupt(f"Spend {order.amount} EUR?")]}


def pay(order: Order) -> dict[str, Any]:
    time.sleep(0.3)
    return {"outcome": f"paid {order.amount} EUR"}


review = (
    StateGraph(Order)
    .add_node("finance", approver)
    .add_node("legal", approver)
    .add_edge(START, "finance")
    .add_edge(START, "legal")
)

app = (
    StateGraph(Order)
    .add_node("draft", draft)
    .add_node("review", review)
    .add_node("pay", pay)
    .add_edge(START, "draft")
    .add_edge("draft", "review")
    .add_conditional_edges("review", lambda order: "pay" if all(order.votes) else END)
    .compile(SQLiteSaver("approval.db"))
)

if __name__ == "__main__":
    # With no inputs, this starts the order or picks it up where it stopped.
    result = app.invoke(thread_id="order")
    if result.interrupted:
        app.update_state("order", {"amount": 800})
    for question in result.interrupts:
        print(f"{question.node}: {question.value} Yes, at 800.")
        result = app.invoke(thread_id="order", answers={question.id: True})
    print("order:", result.state["outcome"])

    last_pause = next(past for past in app.history("order") if past.interrupts)
    what_if = f"what-if-{uuid4()}"
    [question] = app.fork("order", last_pause.step, to=what_if).interrupts
    result = app.invoke(thread_id=what_if, resume=False)
    print(f"had {question.node} said no:", result.state["outcome"])

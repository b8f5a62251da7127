"""An agent whose tools run side by side. The one that moves money asks for approval itself."""

import asyncio
import operator
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from yaab.graph import END, START, SQLiteSaver, StateGraph, current_context


@dataclass
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass
class Message:
    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class Conversation(TypedDict):
    messages: Annotated[list[Message], operator.add]


async def model(messages: list[Message]) -> Message:
    """Stands in for a language model. It calls three tools, and then reports what they said."""
    if messages[-1].role == "tool":
        return Message("assistant", "; ".join(m.text for m in messages if m.role == "tool"))
    calls = [
        ToolCall("look_up", {"order": "A1"}),
        ToolCall("refund", {"order": "A1", "amount": 20}),
        ToolCall("refund", {"order": "B2", "amount": 900}),
    ]
    return Message("assistant", calls=calls)


def bank(order: str, amount: int, idempotency_key: str) -> str:
    return f"refunded {amount} EUR for {order}"


def mail(receipt: str) -> str:
    return f"{receipt}, and mailed the receipt"


async def look_up(order: str) -> str:
    return f"{order} arrived broken"


async def refund(order: str, amount: int) -> str:
    """It takes only the model's arguments, and finds its task's context by itself."""
    ctx = current_context()
    if not ctx.interrupt({"refund": order, "amount": amount}, expects=bool):
        return f"the refund for {order} was declined"
    key = f"{ctx.idempotency_key}-{order}"
    return mail(await ctx.aonce(f"refund {order}", lambda: bank(order, amount, key)))


TOOLS: dict[str, Callable[..., Awaitable[str]]] = {"look_up": look_up, "refund": refund}


async def agent(state: Conversation) -> Conversation:
    return {"messages": [await model(state["messages"])]}


async def tools(state: Conversation) -> Conversation:
    calls = state["messages"][-1].calls
    results = await asyncio.gather(*(TOOLS[call.name](**call.arguments) for call in calls))
    return {"messages": [Message("tool", result) for result in results]}


app = (
    StateGraph(Conversation)
    .add_node(agent)
    .add_node(tools)
    .add_edge(START, "agent")
    .add_conditional_edges("agent", lambda state: "tools" if state["messages"][-1].calls else END)
    .add_edge("tools", "agent")
    .compile(SQLiteSaver("tool_agent.db"))
)

if __name__ == "__main__":
    # While the run is unfinished, the same inputs pick it up where it stopped.
    request = Message("user", "Refund my orders A1 and B2.")
    result = app.invoke({"messages": [request]}, thread_id="support")
    while result.interrupted:
        answers = {}
        for question in result.interrupts:
            answers[question.id] = question.value["amount"] <= 100
            print(question.value, "approved" if answers[question.id] else "declined")
        result = app.invoke(thread_id="support", answers=answers)
    print(result.state["messages"][-1].text)

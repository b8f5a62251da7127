"""A chat agent that asks before it refunds. Try "refund 20", and kill it whenever you like."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any
from uuid import uuid4

from pydantic import BaseModel, Field

from yaab.graph import END, GraphContext, RemoveMessage, SQLiteSaver, StateGraph, add_messages

WINDOW = 6


class Message(BaseModel):
    role: str
    text: str
    id: str = Field(default_factory=lambda: uuid4().hex)


class Chat(BaseModel):
    messages: Annotated[list[Message], add_messages] = []


def model(history: list[Message]) -> Iterator[str]:
    """Stands in for a language model. It calls the tool by saying "Refunding ..."."""
    match history[-1].text.split() if history else []:
        case []:
            text = "How can I help?"
        case ["refund", amount]:
            text = f"Refunding {amount}"
        case words:
            text = f"I read {len(history)} messages. The last was: {' '.join(words)}"
    for word in text.split():
        time.sleep(0.02)
        yield f"{word} "


def refund(amount: str) -> str:
    return f"receipt for {amount} EUR"


def mail(receipt: str) -> str:
    time.sleep(0.3)
    return f"mailed the {receipt}"


def agent(chat: Chat, ctx: GraphContext) -> dict[str, Any]:
    text = ""
    for token in model(chat.messages):
        ctx.emit(token)
        text += token
    ctx.emit("\n")
    return {"messages": Message(role="assistant", text=text)}


def tool(chat: Chat, ctx: GraphContext) -> dict[str, Any]:
    amount = chat.messages[-1].text.split()[1]
    if ctx.interrupt(f"Refund {amount} EUR? (yes/no)") != "yes":
        return {"messages": Message(role="tool", text="declined")}
    receipt = ctx.once("refund", lambda: refund(amount))
    return {"messages": Message(role="tool", text=mail(receipt))}


def trim(chat: Chat) -> dict[str, Any]:
    return {"messages": [RemoveMessage(message.id) for message in chat.messages[:-WINDOW]]}


def after_agent(chat: Chat) -> str:
    return "tool" if chat.messages[-1].text.startswith("Refunding") else END


app = (
    StateGraph(Chat)
    .add_node("trim", trim)
    .add_node("agent", agent)
    .add_node("tool", tool)
    .set_entry_point("trim")
    .add_edge("trim", "agent")
    .add_conditional_edges("agent", after_agent)
    .add_edge("tool", "trim")
    .compile(SQLiteSaver("chat.db"), multi_turn=True)
)


def talk(inputs: Any = None, **answer: Any) -> bool:
    """Print one turn as it happens. True if it ends in a question."""
    for event in app.stream(inputs, thread_id="chat", **answer):
        if event.kind == "custom":
            print(event.data, end="", flush=True)
        elif event.kind == "interrupt":
            print(event.data.value, flush=True)
    return bool(event.data.interrupted)


if __name__ == "__main__":
    is_asking = talk()  # With no inputs, this starts the chat or picks it up where it stopped.
    for line in map(str.strip, sys.stdin):
        message = Message(role="user", text=line)
        is_asking = talk(resume=line) if is_asking else talk({"messages": message})

"""LangGraph's names, and small graphs made of them."""

import json
import sqlite3
from contextlib import closing
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Overwrite, Send, interrupt
from pydantic import Field

import yaab.graph
from yaab.langgraph import as_node

__all__ = [
    "Command",
    "HumanMessage",
    "MessagesState",
    "Overwrite",
    "RemoveMessage",
    "Send",
    "interrupt",
]

APPROVE = {"decisions": [{"type": "approve"}]}


class Chat(TypedDict):
    messages: Annotated[list[Any], yaab.graph.add_messages]


class Model(BaseChatModel):
    """For "pay 5 7" it calls the tool `pay` twice. It repeats any other message."""

    calls: list[str] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _reply(self, messages):
        self.calls.append(text := str(messages[-1].text))
        if messages[-1].type == "human" and text.startswith("pay "):
            calls = [
                {"name": "pay", "args": {"amount": int(word)}, "id": f"call {len(messages)} {at}"}
                for at, word in enumerate(text.split()[1:])
            ]
            return AIMessage("On it.", tool_calls=calls)
        return AIMessage(f"So: {text}")

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, *_, **__):
        reply = self._reply(messages)
        calls = [
            call | {"args": json.dumps(call["args"]), "index": index, "type": "tool_call_chunk"}
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(reply.text[:3]))
        yield ChatGenerationChunk(message=AIMessageChunk(reply.text[3:], tool_call_chunks=calls))


def agent(on_pay=lambda amount: None, *, model=None, asks=None, middleware=(), **options):
    """`asks` is the middleware's `interrupt_mode`, if payments need approval."""

    def pay(amount: int) -> str:
        """Pay an amount."""
        return on_pay(amount) or f"paid {amount}"

    if asks is not None:
        middleware = [HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=asks), *middleware]
    return create_agent(model or Model(), [pay], middleware=middleware, **options)


def chain(schema, *functions, **options):
    """A LangGraph graph of nodes "n0", "n1" and so on, in a row."""
    graph = StateGraph(schema).add_sequence([(f"n{i}", fn) for i, fn in enumerate(functions)])
    return graph.add_edge(START, "n0").compile(**options)


def side_by_side(schema, *functions):
    graph = StateGraph(schema)
    for index, fn in enumerate(functions):
        graph.add_node(f"n{index}", fn).add_edge(START, f"n{index}")
    return graph.compile()


def around(inner, schema=Chat, node=None, **options):
    """A graph of ours whose only node is `inner`. `node` has the options of `add_node`."""
    graph = yaab.graph.StateGraph(schema)
    return graph.add_node("agent", as_node(inner, **options), **node or {}).set_entry_point("agent")


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(state):
    return [m["content"] if type(m) is dict else m.text for m in state["messages"]]


def bytes_in(path):
    """Of the records in a SQLite store."""
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT sum(length(frame)) FROM yaab_records").fetchone()[0]

"""The names for building and running graphs."""

from yaab._values import Overwrite, RemoveMessage, register_type
from yaab.graph.builder import StateGraph
from yaab.graph.channel import Channel
from yaab.graph.commands import Command, Send
from yaab.graph.compiled import CompiledGraph
from yaab.graph.context import GraphContext, interrupt
from yaab.graph.messages import add_messages
from yaab.graph.result import GraphResult, Question, StateSnapshot
from yaab.graph.retry import RemoteRetryPolicy, RetryJitter, RetryPolicy
from yaab.graph.streaming import Event
from yaab.graph.topology import END, START

__all__ = [
    "END",
    "START",
    "Channel",
    "Command",
    "CompiledGraph",
    "Event",
    "GraphContext",
    "GraphResult",
    "Overwrite",
    "Question",
    "RemoteRetryPolicy",
    "RemoveMessage",
    "RetryJitter",
    "RetryPolicy",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "add_messages",
    "interrupt",
    "register_type",
]

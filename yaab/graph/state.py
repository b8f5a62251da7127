"""The names for building and running graphs."""

from yaab._values import register_type
from yaab.graph.builder import StateGraph
from yaab.graph.channel import Channel
from yaab.graph.compiled import CompiledGraph
from yaab.graph.context import GraphContext, interrupt
from yaab.graph.result import GraphResult, Question
from yaab.graph.retry import RetryPolicy
from yaab.graph.topology import END, START

__all__ = [
    "END",
    "START",
    "Channel",
    "CompiledGraph",
    "GraphContext",
    "GraphResult",
    "Question",
    "RetryPolicy",
    "StateGraph",
    "interrupt",
    "register_type",
]

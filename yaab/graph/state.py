"""The names for building and running graphs."""

from .._program.channel import Channel
from .._program.commands import END, START, Command, Send
from .._program.limit import Limit
from .._program.messages import REMOVE_ALL_MESSAGES, add_messages
from .._program.retry import RemoteRetryPolicy, RetryJitter, RetryPolicy
from .._run.context import GraphContext, interrupt
from .._run.events import Event
from .._thread.subgraph_views import SubgraphState
from .._thread.views import GraphResult, Question, StateSnapshot
from .._values import Overwrite, RemoveMessage, SavedException, allow_imports, register_type
from .builder import StateGraph
from .compiled import CompiledGraph

__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "Channel",
    "Command",
    "CompiledGraph",
    "Event",
    "GraphContext",
    "GraphResult",
    "Limit",
    "Overwrite",
    "Question",
    "RemoteRetryPolicy",
    "RemoveMessage",
    "RetryJitter",
    "RetryPolicy",
    "SavedException",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "SubgraphState",
    "add_messages",
    "allow_imports",
    "interrupt",
    "register_type",
]

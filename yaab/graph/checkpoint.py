"""The checkpointer protocol and the savers."""

from yaab.graph.savers.base import Checkpointer, Saver, ThreadInfo
from yaab.graph.savers.memory import MemorySaver
from yaab.graph.savers.opening import open_saver
from yaab.graph.savers.postgres import PostgresSaver
from yaab.graph.savers.redis import RedisSaver
from yaab.graph.savers.retention import Pruned
from yaab.graph.savers.sqlite import SQLiteSaver

__all__ = [
    "Checkpointer",
    "MemorySaver",
    "PostgresSaver",
    "Pruned",
    "RedisSaver",
    "SQLiteSaver",
    "Saver",
    "ThreadInfo",
    "open_saver",
]

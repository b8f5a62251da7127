"""The checkpointer protocol and the savers."""

from yaab.graph.savers.base import Checkpointer
from yaab.graph.savers.memory import MemorySaver
from yaab.graph.savers.postgres import PostgresSaver
from yaab.graph.savers.redis import RedisSaver
from yaab.graph.savers.sqlite import SQLiteSaver

__all__ = ["Checkpointer", "MemorySaver", "PostgresSaver", "RedisSaver", "SQLiteSaver"]

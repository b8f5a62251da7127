"""The checkpointer protocol and the savers."""

from .._storage.backends.memory import MemorySaver
from .._storage.backends.postgres.saver import PostgresSaver
from .._storage.backends.redis.saver import RedisSaver
from .._storage.backends.sqlite.saver import SQLiteSaver
from .._storage.listing import ThreadInfo
from .._storage.opening import open_saver
from .._storage.retention import Pruned
from .._storage.saver import Checkpointer, Saver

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

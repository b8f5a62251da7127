"""A durable graph runtime: build a StateGraph, compile it with a saver, and invoke it."""

from importlib import import_module
from typing import TYPE_CHECKING

from .. import exceptions  # noqa: F401  `import yaab.graph` is enough to catch its errors.

# A name is imported on first use, so that reading a store loads neither pydantic nor the run loop,
# and a run loads only the saver that it has.
_NAMES = {
    ".state": (
        *("END", "START", "Channel", "CompiledGraph", "GraphContext", "StateGraph", "interrupt"),
        *("Event", "GraphResult", "Question", "StateSnapshot", "SubgraphState"),
        *("Command", "Overwrite", "RemoveMessage", "Send", "add_messages"),
        *("RemoteRetryPolicy", "RetryJitter", "RetryPolicy"),
        *("Limit", "REMOVE_ALL_MESSAGES"),
    ),
    ".._values": ("SavedException", "allow_imports", "register_type"),
    ".current": ("current_context",),
    ".background": ("RunHandle", "Worker"),
    ".._worker.following.watching": ("WatchedState",),
    ".._worker.schedules": ("Schedule",),
    ".._storage.saver": ("Checkpointer", "Saver"),
    ".._storage.listing": ("ThreadInfo",),
    ".._storage.tenants.questions": ("OpenQuestion",),
    ".._storage.backends.memory": ("MemorySaver",),
    ".._storage.opening": ("open_saver",),
    ".._storage.backends.postgres.saver": ("PostgresSaver",),
    ".._storage.backends.redis.saver": ("RedisSaver",),
    ".._storage.retention": ("Pruned",),
    ".._storage.backends.sqlite.saver": ("SQLiteSaver",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
_SUBMODULES = ("checkpoint", "state")

if TYPE_CHECKING:
    from .._storage.tenants.questions import OpenQuestion as OpenQuestion
    from .._worker.following.watching import WatchedState as WatchedState
    from .._worker.schedules import Schedule as Schedule
    from . import checkpoint as checkpoint
    from . import state as state
    from .background import RunHandle as RunHandle
    from .background import Worker as Worker
    from .checkpoint import *  # noqa: F403
    from .current import *  # noqa: F403
    from .state import *  # noqa: F403
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_SUBMODULES})

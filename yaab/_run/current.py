"""Which attempt the calling code is a part of.

Most nodes never ask, so an attempt is only a list until one does. csrc/core/loop.c makes such
lists too. Its items are the scope, the node, the task's index, the attempt's number and its
context. The scope is None once the attempt has ended, and the context is None until it is needed.
"""

from contextvars import ContextVar
from typing import Any, Final, TypeAlias

Running: TypeAlias = list[Any]

SCOPE: Final = 0
CONTEXT: Final = 4
#: The native loop adds its last frame, step and frontier, which it has not yet told the scope.
FRAME: Final = 5

RUNNING: Final[ContextVar[Running | None]] = ContextVar("yaab_running", default=None)


def current_scope() -> Any:
    """The scope of the task that the calling code is a part of, or None."""
    running = RUNNING.get()
    return running and running[SCOPE]

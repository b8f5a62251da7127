"""How updates to one key of the state are combined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._values import unknown_reducer


@dataclass
class Channel:
    """`reducer` is "last_value", "append", "add" or a function of the current value and an update.

    Every new run starts with its own copy of `default` under the channel's key.
    """

    reducer: str | Callable[[Any, Any], Any] = "last_value"
    default: Any = None

    def __post_init__(self) -> None:
        if not callable(self.reducer) and self.reducer not in ("last_value", "append", "add"):
            raise unknown_reducer(self.reducer)

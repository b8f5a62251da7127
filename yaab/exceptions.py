"""Every error that the graph runtime raises."""

from typing import Any

_PATH_STEPS_SHOWN = 12


class YaabError(Exception):
    """The base of all of this package's errors."""


class Interrupt(YaabError):
    """Pauses the run. `value` is the question that the caller sees."""

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value


class InvalidArgumentError(YaabError, ValueError, TypeError):
    """An argument has the wrong type or is out of range."""


class GraphBuildError(YaabError):
    """The graph's definition is invalid."""


class InvalidUpdateError(YaabError):
    """A node or a router produced something that cannot be applied."""

    #: Which of a superstep's updates could not be folded, when that is the cause.
    update_index: int | None = None


class StepLimitError(YaabError):
    """The call used up its supersteps. The thread can be continued."""


class ThreadStateError(YaabError):
    """The call does not fit the thread's status. Nothing was changed."""


class ThreadBusyError(YaabError):
    """Another runner holds the thread."""


class SerializationError(YaabError, TypeError):
    """A value cannot be saved, or a saved value's class is unknown here."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        #: The keys and indexes that lead to the value, filled in as the encoder unwinds.
        self.path: list[Any] = []
        self.node: str | None = None

    def __str__(self) -> str:
        places = [] if self.node is None else [f"node {self.node!r}"]
        if self.path:
            shown = "".join(f"[{step!r:.80}]" for step in self.path[:_PATH_STEPS_SHOWN])
            places.append(f"at {shown}{'...' if len(self.path) > _PATH_STEPS_SHOWN else ''}")
        return f"{', '.join(places)}: {self.reason}" if places else self.reason


class CorruptCheckpointError(YaabError, ValueError):
    """A stored record is damaged or missing."""


class NodeTimeoutError(YaabError, TimeoutError):
    """An attempt of an async node took longer than its timeout."""


class StorageError(YaabError):
    """The store cannot be read or written."""

    #: True when the same call may succeed a moment later. Savers retry these until their timeout.
    transient = False

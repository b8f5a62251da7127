"""Every error that the graph runtime raises."""

from typing import Any

_PATH_STEPS_SHOWN = 12


class YaabError(Exception):
    """The base of all of this package's errors.

    An exception that a node raises is not wrapped in one. It reaches the caller as it is.
    """


class Interrupt(YaabError):
    """Pauses the run. `value` is the question that the caller sees.

    `ctx.interrupt` raises it, and the caller gets a paused GraphResult instead of an error. A node
    that raises it directly also pauses, but gets no answer: on resume it just runs again.
    """

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value


class InvalidArgumentError(YaabError, ValueError, TypeError):
    """An argument has the wrong type or is out of range.

    It is also a ValueError and a TypeError.
    """


class GraphBuildError(YaabError):
    """The graph's definition is invalid.

    A method of StateGraph raises it for a part that is wrong by itself, such as a duplicate node.
    `compile` raises it for parts that do not fit together, such as an edge to an unknown node.
    """


class InvalidUpdateError(YaabError):
    """A node or a router produced something that cannot be applied.

    Examples are an update that the reducer or the schema refuses, a route to an unknown node, and a
    change in place beside siblings.
    """

    #: Which of a superstep's updates could not be folded, when that is the cause.
    update_index: int | None = None


class InvalidAnswerError(YaabError, ValueError):
    """An answer is not of the type that its question `expects`.

    The thread is still paused, and the question is still open. It is also a ValueError.
    """


class StepLimitError(YaabError):
    """The call used up its `max_supersteps`.

    No work is lost. Call `invoke` with only the thread's id to continue.
    """


class ThreadStateError(YaabError):
    """The call does not fit the thread's status. Nothing was changed.

    Examples are an answer for a thread that is not paused, and new inputs for one that is. The
    message says which call would work.

    A run that ends while a join still waits for one of its sources raises this too.
    """


class MigrationError(ThreadStateError):
    """The thread was stored by other code, and this code cannot take it. Nothing was changed.

    Its version is newer, a migration has raised, or a field seems to have been renamed without one.
    Workers leave such a thread as it is. `yaab check` finds them before a deploy.
    """


class ThreadBusyError(YaabError):
    """Another runner holds the thread, or has taken it over.

    A thread has one runner at a time. Try again when the other has finished, or its lease has
    lapsed.
    """


class SerializationError(YaabError, TypeError):
    """A value cannot be saved, or a saved value's class is unknown here.

    `register_type` makes a class known. This error is also a TypeError.

    Attributes:
        reason: What is wrong with the value.
        path: The keys and indexes that lead to the value.
        node: The node that produced the value, or None.
    """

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
    """A stored record is damaged or missing.

    Damaged data never loads as another value. `yaab verify` finds the threads that are affected.
    This error is also a ValueError.
    """


class NodeTimeoutError(YaabError, TimeoutError):
    """An attempt of an async node took longer than its timeout, and was cancelled.

    A retry policy or `on_error` can handle it like any other failure. It is also a TimeoutError.
    """


class WaitTimeoutError(YaabError, TimeoutError):
    """A question or a receive with no `default` has timed out, or `result` has waited its time.

    It is also a TimeoutError.
    """


class RunFailedError(YaabError):
    """A submitted run has failed. The message has the type and the text of its exception."""


class RunCancelledError(YaabError):
    """The run was cancelled, or its request was dropped before it started."""


class StorageError(YaabError):
    """The store cannot be read or written.

    A saver waits out an outage or a lock for its `timeout` before it raises this. A node's retry
    policy never retries it.
    """

    #: True when the same call may succeed a moment later. Savers retry these until their timeout.
    transient = False


class EncryptionError(StorageError):
    """The saver's keys do not fit what is stored. Nothing was changed.

    It has no keys and the store is encrypted, it lacks the key of some record, or it has keys and a
    record is in clear. The message says which.
    """

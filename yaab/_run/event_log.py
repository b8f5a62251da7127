"""What a run tells the worker that stores its events. _worker/following has the other side."""

from typing import Any, Protocol, TypeVar

from .._needs import Work
from .._program.commands import Update
from .._program.nodes import Node

S_contra = TypeVar("S_contra", contravariant=True)


class EventLog(Protocol[S_contra]):
    """Its parameter is the class Scope. `key` is that of a task."""

    def before_claim(self, scope: S_contra) -> None:
        """The snapshot is about to be recorded."""

    def after_claim(self, scope: S_contra) -> Work[None]:
        """The claim is stored, and no node has run."""

    def begin_step(self, scope: S_contra) -> None:
        """The frontier's tasks are about to run, but for those that have finished or wait."""

    def begin_again(self, scope: S_contra, key: str) -> None:
        """A task is about to make another attempt."""

    def emit(self, scope: S_contra, node: Node, key: str, data: Any) -> None:
        """Any OS thread may call this. It blocks while the log is far behind."""

    def retry(self, scope: S_contra, name: str, key: str, details: dict[str, Any]) -> None:
        """An attempt has failed."""

    def is_full(self) -> bool:
        """Whether an async node should await `room` before it goes on."""

    async def room(self) -> None:
        """Until it is no longer full."""

    def catch_up(self, scope: S_contra) -> Work[None]:
        """To wait until what was emitted so far is stored."""

    def report(self, scope: S_contra, node: Node, index: int, updates: list[Update]) -> None:
        """A sibling has finished, and the recorder has its result."""

    def before_fold(self, scope: S_contra) -> None:
        """The superstep's tasks have finished."""

    def after_fold(self, scope: S_contra) -> Work[None]:
        """Nothing of the folded step is recorded yet."""

    def before_end(self) -> None:
        """The record that leaves the thread done is about to be made."""

    def after_save(self, scope: S_contra) -> None:
        """The step is recorded, and the recorder's lock is still held."""

    def before_pause(self, scope: S_contra) -> Work[None]:
        """The record that leaves the thread paused or waiting is about to be made."""

    def ending(self, status: str) -> dict[str, Any]:
        """What to add to the note that ends a run which an exception has stopped."""

    def must_hand_over(self, error: BaseException) -> bool:
        """Whether `error` only says that the log was out of reach."""

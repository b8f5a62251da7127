"""What a node can know about its run, and how it asks a question."""

from typing import Any

from yaab.exceptions import Interrupt


class GraphContext:
    """Given to a node that has a second required parameter, or one named `ctx`."""

    __slots__ = ("_answers", "_pause", "deps", "thread_id")

    def __init__(self, thread_id: str, deps: Any = None, answers: list[Any] | None = None) -> None:
        self.thread_id = thread_id
        #: Whatever the caller passed as `deps`. It is never saved.
        self.deps = deps
        self._answers = answers
        # Kept here as well as raised, so that a node that swallows it still pauses.
        self._pause: Interrupt | None = None

    def interrupt(self, value: Any = None) -> Any:
        """Pause the run with `value` as the question.

        On resume the node runs again from its start, and this call returns the answer. A node's
        calls get their answers in the order in which it makes them.
        """
        if self._answers:
            return self._answers.pop(0)
        if self._pause is None:
            self._pause = Interrupt(value)
        raise self._pause


def interrupt(ctx: GraphContext, value: Any = None) -> Any:
    """The same as `ctx.interrupt(value)`."""
    return ctx.interrupt(value)
